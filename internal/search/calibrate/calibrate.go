// Package calibrate makes a model of a real system, as a shop profile, from a few gentle runs against it.
// It reads their folders, and contacts nothing. docs/reference/calibrate.md has the method.
package calibrate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/workloads"
)

// Result is a model, and how far it can be trusted.
type Result struct {
	// Profile is the model as YAML.
	Profile []byte
	// Verdict fails if the model does not fit the runs, and is inconclusive if they were too gentle to show a limit.
	Verdict assertions.Verdict
	// Resource runs out first, at Limit reads a second. Limit is infinite if the runs show none.
	Resource resource.Resource
	Limit    float64

	model       *model
	comparisons []comparison
	// eachFill scales the model's queries to those that the database counts.
	eachFill float64
	// unseen says why the runs were too gentle.
	unseen []string
}

var fitOf = map[assertions.Verdict]calibration.Fit{
	assertions.Pass: calibration.Fits, assertions.Inconclusive: calibration.TooGentle, assertions.Fail: calibration.DoesNotFit,
}

// Calibrate makes a model from the runs in the folders. It takes its traffic and bounds from the first.
func Calibrate(ctx context.Context, dirs []string) (*Result, error) {
	runs, err := openRuns(dirs)
	if err != nil {
		return nil, err
	}
	return fromRuns(ctx, runs)
}

func fromRuns(ctx context.Context, runs []*run) (*Result, error) {
	first := runs[0]
	plain := first.traffic
	plain.WarmUp, plain.Assertions = nil, nil
	p, err := first.onShop(plain, "shop: {}\n")
	if err != nil {
		return nil, err
	}
	m, err := newModel(runs, demandOf(p))
	if err != nil {
		return nil, err
	}
	result := &Result{model: m}
	result.Resource, result.Limit = m.firstLimit()
	for _, r := range runs {
		c, err := m.compare(ctx, r)
		if err != nil {
			return nil, err
		}
		result.comparisons = append(result.comparisons, c)
	}
	result.judge()
	result.Profile, err = m.profileYAML(result.traffic(), result.headline(), fitOf[result.Verdict])
	if err != nil {
		return nil, err
	}
	// What is written must run, at either end of its ranges too.
	written, err := profile.Parse("the model", result.Profile, profile.Options{})
	if err != nil {
		return nil, err
	}
	for _, set := range [][]string{written.Calibration.Worst(), written.Calibration.Best()} {
		_, err = profile.Parse("the model", result.Profile, profile.Options{Set: set})
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (r *Result) judge() {
	m := r.model
	r.eachFill = queriesEachFill(r.comparisons)
	if r.eachFill == 0 || near(r.eachFill, 1, 1.25) {
		r.eachFill = 1
	} else {
		m.note("The database counts %s queries for each of the model's, which stands for all that a fill does. Its queries are shown times that.", units.Number(r.eachFill))
	}
	for _, c := range r.comparisons {
		var unlike []string
		for _, row := range c.rows(r.eachFill) {
			if !row.fits {
				unlike = append(unlike, row.name)
			}
		}
		if len(unlike) > 0 {
			m.misfit("%s differs from the model in: %s.", c.run.dir, strings.Join(unlike, "; "))
		}
	}
	switch {
	case !slices.ContainsFunc(r.comparisons, func(c comparison) bool { return c.start.warm != "all" }):
		m.set("warm", "all", calibration.Inferred, "the runs hit more often than a cache that only their traffic had filled")
	case !slices.ContainsFunc(r.comparisons, func(c comparison) bool { return c.start == steady }):
		m.note("No run found the cache in its steady state, from which the model starts. A cache that is still filling bears less.")
	}
	r.findUnseen()
	switch {
	case len(m.misfits) > 0:
		r.Verdict = assertions.Fail
	case len(r.unseen) > 0:
		r.Verdict = assertions.Inconclusive
	default:
		r.Verdict = assertions.Pass
	}
}

// findUnseen asks whether a limit that no run showed could come before the one that is known.
func (r *Result) findUnseen() {
	const margin = 0.85
	m := r.model
	crowds := map[resource.Resource]string{
		resource.Database: fmt.Sprintf("The database served %d misses at once without a wait", m.timing.missCrowd),
		resource.Servers:  fmt.Sprintf("The servers handled %d reads at once without a wait", m.timing.crowd),
	}
	for _, kind := range resource.All() {
		floor, unseen := m.floors[kind]
		if unseen && floor < margin*r.Limit {
			r.unseen = append(r.unseen, fmt.Sprintf("%s, which proves only about %s.", crowds[kind], units.Rate(floor)))
		}
	}
	switch {
	case len(r.unseen) > 0:
	case math.IsInf(r.Limit, 1):
		r.unseen = []string{"No read had to wait for another."}
	case !m.sawLimit():
		r.unseen = []string{fmt.Sprintf("The first limit is %s times the busiest run's rate, and another may well come before it.", units.Number(r.Limit/m.busiest))}
	}
}

// traffic is the first run's, as the model's profile has it.
func (r *Result) traffic() traffic {
	m, first := r.model, r.model.runs[0]
	t := first.traffic
	t.Name = strings.TrimSuffix(cmp.Or(t.Name, first.rec.Plan.Profile), "-model") + "-model"
	t.Assertions = slices.DeleteFunc(slices.Clone(t.Assertions), func(a assertions.Assertion) bool {
		unlike := countsQueries(a) && r.eachFill != 1
		if unlike {
			t.leftOut = append(t.leftOut, a.String())
		}
		return unlike
	})
	if len(t.leftOut) > 0 {
		m.note("The model's profile leaves out %s.", strings.Join(t.leftOut, "; "))
	}
	if len(t.Assertions) == 0 {
		t.Assertions = []assertions.Assertion{
			{Metric: metric.ErrorRatio.Name, Max: &assertions.Limit{Value: 0.01, Unit: assertions.Ratio}},
			{Metric: metric.Latency.Name, Percentile: 99, Max: &assertions.Limit{Value: max(1, math.Ceil(10*m.timing.miss.mean)), Unit: assertions.Seconds}},
		}
		m.note("No bound carries over, so it has %s and %s. Put in your own.", t.Assertions[0], t.Assertions[1])
	}
	if slices.ContainsFunc(t.Workloads, inBursts) {
		m.note("The model's traffic comes in bursts, as in %s. To plan for steady traffic, name a run without them first.", first.dir)
	}
	return t
}

func inBursts(w workloads.Workload) bool { return w.Arrivals == workloads.Bursts }
