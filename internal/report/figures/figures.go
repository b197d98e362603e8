// Package figures says by which figures runs are compared, and which way is worse. It is pure.
package figures

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Overall is a metric over the whole run. It is measured by judging a made-up bound, so that figures
// and verdicts cannot disagree. The bound's limit matters only in saying which direction is worse.
type Overall struct {
	Name string
	assertions.Assertion
}

// All lists the overall figures, in the order in which reports show them.
func All() []Overall {
	limits := map[metric.Unit]float64{metric.Ratio: 0.5, metric.Seconds: 1e-6, metric.PerSecond: 1}
	var all []Overall
	add := func(m *metric.Metric, name string, a assertions.Assertion) {
		limit := &assertions.Limit{Value: limits[m.Units[0]], Unit: assertions.Unit(m.Units[0])}
		a.Metric, a.Max = m.Name, limit
		if m.LowIsBad {
			a.Min, a.Max = limit, nil
		}
		all = append(all, Overall{name, a})
	}
	// The hit ratio comes first, wherever the table has it.
	others := slices.DeleteFunc(metric.Ordinary(), func(m *metric.Metric) bool { return m == metric.HitRatio })
	for _, m := range append([]*metric.Metric{metric.HitRatio}, others...) {
		add(m, strings.ReplaceAll(m.Name, "_", " "), assertions.Assertion{})
	}
	for _, p := range []float64{50, 90, 99, 99.9} {
		add(metric.Latency, fmt.Sprint("latency p", p), assertions.Assertion{Percentile: p})
	}
	for _, m := range []*metric.Metric{metric.DBQPS, metric.DBDemand} {
		add(m, m.Name+", mean", assertions.Assertion{})
		add(m, m.Name+", worst second", assertions.Assertion{Every: time.Second})
	}
	add(metric.StaleWindow, "stale window", assertions.Assertion{})
	return all
}

// Measure has a result for each of All, in one pass over the recording.
func Measure(rec *results.Recording) []assertions.Result {
	var bounds []assertions.Assertion
	for _, f := range All() {
		bounds = append(bounds, f.Assertion)
	}
	return assertions.Judge(rec, bounds).Results
}

// Figure is one measurement of a run. Pipelines read its fields in summary.json.
type Figure struct {
	Name   string          `json:"name"`
	Metric string          `json:"metric"`
	Unit   assertions.Unit `json:"unit"`
	// LowIsBad is set if a lower value is worse.
	LowIsBad bool    `json:"low_is_bad"`
	Value    float64 `json:"value"`
	AtLeast  bool    `json:"at_least"`
	// Bounded is set if the profile has a bound on the figure.
	Bounded bool `json:"bounded"`
}

// Of lists the overall figures that a run measured, and then the worst value in the scope of each other bound.
// A bound with both a min and a max has no worse side, and is left out.
func Of(rec *results.Recording, judgement assertions.Judgement) []Figure {
	all, measured := All(), Measure(rec)
	figures := []Figure{}
	var subjects []assertions.Assertion
	for i, r := range slices.Concat(measured, judgement.Results) {
		a := r.Assertion
		if r.Observed == nil || a.Min != nil && a.Max != nil {
			continue
		}
		known := slices.IndexFunc(subjects, func(other assertions.Assertion) bool { return SameSubject(a, other) })
		if known >= 0 {
			figures[known].Bounded = true
			continue
		}
		f := From(r)
		if i < len(all) {
			f.Name = all[i].Name
		} else {
			f.Name, f.Bounded = nameOf(a), true
		}
		figures, subjects = append(figures, f), append(subjects, a)
	}
	return figures
}

// From is the figure that a result observed, without a name. Observed must be set.
func From(r assertions.Result) Figure {
	return Figure{Metric: r.Assertion.Metric, Unit: r.Unit, LowIsBad: r.Assertion.Min != nil, Value: *r.Observed, AtLeast: r.AtLeast}
}

// nameOf leaves out the limit, so that a figure keeps its name when its bound is tightened.
func nameOf(a assertions.Assertion) string {
	lowIsBad, side := a.Min != nil, ""
	switch usual := metric.Named(a.Metric).LowIsBad; {
	case lowIsBad && !usual:
		side = ", lowest"
	case !lowIsBad && usual:
		side = ", highest"
	}
	a = canonical(a)
	a.Min, a.Max = nil, nil
	return a.String() + side
}

// canonical gives one form to the ways of writing one bound.
func canonical(a assertions.Assertion) assertions.Assertion {
	a.During, a.Except = slices.Sorted(slices.Values(a.During)), slices.Sorted(slices.Values(a.Except))
	if a.Every == 0 && a.After != "" && metric.Named(a.Metric).Source != metric.Writes {
		a.Every = time.Second
	}
	return a
}

// SameBound reports whether two assertions ask for the same thing.
func SameBound(a, b assertions.Assertion) bool { return reflect.DeepEqual(canonical(a), canonical(b)) }

// SameSubject reports whether two assertions bound the same figure from the same sides, whatever their limits.
func SameSubject(a, b assertions.Assertion) bool {
	if (a.Min == nil) != (b.Min == nil) || (a.Max == nil) != (b.Max == nil) {
		return false
	}
	b.Min, b.Max, b.FlagOptional = a.Min, a.Max, a.FlagOptional
	return SameBound(a, b)
}

// Cost turns a value into one that is higher when it is worse, and of whose size a margin is a share.
// For a hit ratio that is the misses: from 99% to 90% is ten times the misses, not a tenth fewer hits.
// The cost of a cost is the value again.
func (f Figure) Cost(value float64) float64 {
	switch {
	case f.LowIsBad && f.Unit == assertions.Ratio:
		return 1 - value
	case f.LowIsBad:
		return -value
	}
	return value
}

// Allowance is by how much a value may get worse within a margin, which is 0.1 for 10%. It is never less
// than the change that is too small to tell from chance between two runs, however large a share that is.
func (f Figure) Allowance(value, margin float64) float64 {
	floor := 0.0
	switch {
	case f.Metric == metric.StaleWindow.Name:
		floor = 0.1
	case f.Unit == assertions.Seconds:
		floor = 0.002
	case f.Unit == assertions.Ratio && f.LowIsBad:
		floor = 0.01
	case f.Unit == assertions.Ratio:
		floor = 0.001
	case f.Unit == assertions.PerSecond:
		floor = 5
	}
	return max(margin*math.Abs(f.Cost(value)), floor)
}

// Fewer reports whether a number of requests fell by more than random arrivals explain:
// four standard deviations, or the given share if that is more.
func Fewer(was, is int64, share float64) bool {
	return float64(was-is) > max(4*math.Sqrt(float64(was+is)), share*float64(was))
}
