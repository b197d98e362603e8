package calibrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/workloads"
)

// traffic is the part of a run's profile that a model takes over.
type traffic struct {
	Name       string                 `yaml:"name"`
	Seed       uint64                 `yaml:"seed"`
	Duration   time.Duration          `yaml:"duration"`
	Keys       *workloads.Keys        `yaml:"keys"`
	WarmUp     *profile.WarmUp        `yaml:"warm_up"`
	Workloads  []workloads.Workload   `yaml:"workloads"`
	Assertions []assertions.Assertion `yaml:"assertions"`

	// leftOut names the workloads and bounds that the shop has no counterpart for.
	leftOut []string
}

var trafficKeys = []string{"name", "seed", "duration", "keys", "warm_up", "workloads", "assertions"}

// SetDefaults is as for a profile.
func (t *traffic) SetDefaults() { t.Seed = 1 }

func (t traffic) describeKeys() string {
	if t.Keys == nil {
		return "the default"
	}
	return t.Keys.String()
}

// fitToShop sends every read to the shop's product page, and drops what only the real target has.
func (t *traffic) fitToShop(r *run, path string) error {
	routes := map[string]bool{}
	var reads []workloads.Workload
	for _, w := range t.Workloads {
		if w.Writes() {
			t.leftOut = append(t.leftOut, "the writes of "+w.Name)
			continue
		}
		for _, planned := range r.rec.Plan.Workloads {
			if planned.Name == w.Name {
				w.Read = planned.Route
			}
		}
		routes[w.Read] = true
		// A replay finds its ids by the route's path, and the shop's is another.
		page := strings.ReplaceAll(r.stated["target.reads."+w.Read+".path"], "${id:path}", "${id}")
		if w.Type == workloads.Replay && strings.Count(page, "${") == 1 && strings.Contains(page, "${id}") {
			w.Pattern = cmp.Or(w.Pattern, page)
		}
		w.Read, w.Client, w.Personas, w.Query = "", "", nil, nil
		reads = append(reads, w)
	}
	if len(reads) == 0 {
		return fmt.Errorf("%s: it has no read workload, though the recording has reads; use an untouched copy of the run", path)
	}
	t.Workloads, t.Seed = reads, r.rec.Plan.Seed
	written := t.Assertions
	t.Assertions = nil
	for _, a := range written {
		carried := a
		if len(routes) == 1 && routes[a.Read] {
			carried.Read = ""
		}
		carried.Except = slices.DeleteFunc(slices.Clone(a.Except), t.lacks)
		if t.canJudge(carried) {
			t.Assertions = append(t.Assertions, carried)
		} else {
			t.leftOut = append(t.leftOut, a.String())
		}
	}
	for _, step := range r.rec.Plan.Steps {
		t.leftOut = append(t.leftOut, "the fault "+step.Name)
	}
	return nil
}

// lacks reports whether a scope names something that is no read workload.
func (t *traffic) lacks(name string) bool {
	return name != "" && !slices.ContainsFunc(t.Workloads, func(w workloads.Workload) bool { return w.Name == name })
}

func (t *traffic) canJudge(a assertions.Assertion) bool {
	modelled := []string{metric.Latency.Name, metric.ErrorRatio.Name, metric.HitRatio.Name}
	return (slices.Contains(modelled, a.Metric) || countsQueries(a)) && a.Read == "" &&
		!t.lacks(a.Workload) && !t.lacks(a.After) && !slices.ContainsFunc(a.During, t.lacks)
}

func countsQueries(a assertions.Assertion) bool {
	return a.Metric == metric.DBQPS.Name || a.Metric == metric.DBDemand.Name
}

// yaml writes some of the keys.
func (t traffic) yaml(keys ...string) ([]byte, error) {
	empty, err := yamldoc.Parse("the model", []byte("{}"))
	if err != nil {
		return nil, err
	}
	return yamldoc.Rewrite(empty, &t, yamldoc.Rewriting{
		Keys:   keys,
		Origin: func(string, int) string { return "" },
		Text:   func(_ []string, text string) string { return text },
	}).Render(nil)
}
