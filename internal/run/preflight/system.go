package preflight

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// probeTarget probes the routes, and refuses to fill what could not be cleaned up or would push other keys out.
func (r *PreparedRun) probeTarget() error {
	if err := r.probeRoutes(); err != nil || r.Filler == nil {
		return err
	}
	config := r.Env.TargetConfig
	servers, evicts := r.Filler.Survey()
	r.Filled = control.Filler{Mark: r.Filler.Mark(), Key: config.Key, MaxTTL: config.MaxTTL(), Servers: strings.Join(servers, " "), Seen: time.Now()}
	err := r.Filler.CheckRemoval()
	switch {
	case err != nil:
	// The faults' connection is the target's unless the profile names another cache.
	case slices.Equal(r.Profile.Cache.URLs, []string{r.Profile.Target.URL}):
		err = fault.CheckFill(r.Env.System)
	case evicts && !r.Profile.Cache.Disposable:
		err = errors.New("on a server that evicts, filling could lose more than cache entries, and with another cache.url the target's keys are not looked at; " +
			"remove cache.url, or, if everything on these servers may go, add disposable: true to cache")
	}
	return problem.Under("target.fill", err)
}

// signalReading is a signal's first reading.
type signalReading struct {
	signal  results.Signal
	reading signals.Reading
}

// probeSignals reads each signal once, and so learns its resolution. One that cannot be read is an error
// if the profile declares it or a bound depends on it, and is otherwise left out of the plan.
func (r *PreparedRun) probeSignals() error {
	var problems problem.List
	var readable []results.Signal
	for _, signal := range r.Plan.Signals {
		reading, err := r.Env.Signals[signal.Name].Read()
		_, declared := r.Profile.Signals[signal.Name]
		switch {
		case err == nil:
			signal.Resolution = reading.Resolution
			if !declared && signal.Name == signals.DatabaseQueries.Name {
				problems.Add("", r.findCoverage(&signal))
			}
			readable, r.signals = append(readable, signal), append(r.signals, signalReading{signal, reading})
		case declared:
			problems.Addf("signals."+signal.Name, "it cannot be read: %v; check the source, and what the signal asks of it", err)
		case signal.Name == signals.ShardShare.Name:
			problems.Addf("cache", "%s cannot be read: %v; every server must give its statistics, unless you add a signal of that name with share_by", signal.Name, err)
		case r.Profile.HasAssertionOn(signal.Name):
			problems.Addf("database", "%s cannot be read: %v", signal.Name, err)
		default:
			r.Warnf("%s is not recorded: %v", signal.Name, err)
		}
	}
	r.Plan.Signals = readable
	// Loading the profile has already warned of intervals with too few requests.
	enoughRequests := func(int, results.Span) float64 { return math.Inf(1) }
	for _, a := range r.Profile.Assertions {
		if slices.ContainsFunc(readable, func(s results.Signal) bool { return s.Name == a.Metric && s.Resolution > 0 }) {
			r.Warnings = append(r.Warnings, assertions.Advise(a, r.Plan, enoughRequests)...)
		}
	}
	return problems.Err()
}

// findCoverage notes which of the database's servers its own count of queries takes in.
// A missing grant that would keep a max from passing is an error.
func (r *PreparedRun) findCoverage(queries *results.Signal) error {
	database, knows := r.Env.System.Replica.(driver.ServerFinder)
	if !knows {
		return nil
	}
	coverage := database.Coverage()
	queries.Primary, queries.WithoutWrites, queries.Uncounted = coverage.Primary, coverage.WithoutWrites, r.Profile.Secrets().Redact(coverage.Uncounted)
	hasMax := slices.ContainsFunc(r.Profile.Assertions, func(a assertions.Assertion) bool { return a.Metric == queries.Name && a.Max != nil })
	if queries.Uncounted == "" || !hasMax {
		return nil
	}
	uncounted := problem.At("database", "no max on %s can pass: %s", queries.Name, queries.Uncounted)
	if coverage.Denied {
		return uncounted
	}
	r.Warnf("%v", r.Profile.Locate(uncounted))
	return nil
}

// probeLayers reads some of the keys that will be written from the cache and the database, so that
// a stale entry can later be recognised by its expiry. What does not work is only a warning.
func (r *PreparedRun) probeLayers() {
	const maxKeys = 20
	if !r.Env.Layers.Any() || !r.Profile.HasAssertionOn(metric.StaleWindow.Name) {
		return
	}
	warnings := len(r.Warnings)
	for _, key := range r.Written.All[:min(len(r.Written.All), maxKeys)] {
		route := slices.IndexFunc(key.Views, func(v *writes.View) bool { return v != nil })
		if route < 0 || key.Views[route].Before.Absent {
			continue
		}
		at := r.Env.Clock.Now()
		probe := r.Env.Layers.Probe(key.ID, results.NewValue(string(key.Views[route].Before.Text)), nil)
		probe.At = at
		r.LayerProbes = append(r.LayerProbes, probe)
		for _, layer := range FailedLayers(probe) {
			r.Warnf("%s cannot be looked at for stale values: %s", layer.Name, r.Profile.Secrets().Redact(layer.Problem))
		}
		if holds := probe.Primary.Holds; holds == results.HoldsOther || holds == results.HoldsNothing {
			r.Warnf("database.value does not give the value that %q has on the route %s; select the same field, in the same unit", key.ID, r.Plan.Reads[route].Name)
		}
		if len(r.Warnings) > warnings {
			return
		}
	}
}

// FailedLayer is a layer that a probe could not read.
type FailedLayer struct{ Name, Problem string }

// FailedLayers lists them for one probe.
func FailedLayers(probe results.Look) []FailedLayer {
	all := []FailedLayer{{"the cache", probe.Cache.Problem}, {"the primary", probe.Primary.Problem}, {"the replica", probe.Replica.Problem}}
	return slices.DeleteFunc(all, func(layer FailedLayer) bool { return layer.Problem == "" })
}
