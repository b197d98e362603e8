// Package metric defines what a run measures: each metric's name, unit, direction, the
// workloads that count for it, and its arithmetic. Verdicts, abort rules, the live view,
// the page, exports and causes all take these from here.
//
// To add a ratio or a rate of a counter in results.Counts, copy degraded_ratio.go and add
// a row to All. It can then be asserted and watched by an abort rule, and is exported.
package metric

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

// All is the table of metrics, in the order in which messages list them.
var All = []*Metric{
	Latency, ErrorRatio, HitRatio, DegradedRatio, StaleWindow, FalseAbsent, Leaks, LostWrites, MissedOwnWrites,
	DBQPS, DBDemand, ShardShare,
}

// Metric is one thing that can be measured and bounded.
type Metric struct {
	Name   string
	Source Source
	// Units are those that a bound may have, the usual one first. None means any.
	Units []Unit
	// LowIsBad is set if a lower figure is worse, and MaxOnly if a min on it makes no sense.
	LowIsBad, MaxOnly bool

	// Selects says whether a workload counts. Select has applied Filter.Workload already.
	Selects func(results.Plan, Filter, results.Workload) bool
	// Count is the numerator of a ratio or a rate of requests, and Verb words it: 5 requests "were hits".
	Count func(results.Counts) int64
	Verb  string
	// Of is a ratio's denominator, if that is not the requests due.
	Of func(results.Workload, results.Counts) int64
	// Reported counts the replies that carried the field which Count needs, whatever it said.
	// It is nil if Count needs none.
	Reported func(results.Counts) int64
	// CountsDrops is set if a dropped request makes the figure worse. It flatters any other.
	CountsDrops bool

	// Chart is the title of the page's chart for the metric, and Line its name there.
	Chart, Line string
	// NotLive says why an abort rule cannot watch the metric. It is empty if one can.
	NotLive string
	// NeedsApplication is set if the metric means nothing when the target is the cache itself.
	NeedsApplication bool
	// NoSignal is the remedy for a profile that bounds the metric and lacks its signal.
	NoSignal string
	// Signal is the plan's signal that the figure comes from. Resolve sets it.
	Signal results.Signal
}

// Source is the part of a recording that a metric is computed from.
type Source uint8

// The sources.
const (
	// Samples are the readings of a signal.
	Samples Source = iota
	// Requests are the counts and histograms of each tick.
	Requests
	// Writes are the history of each written key.
	Writes
)

// Unit says what a figure measures. The public assertions.Unit has the same values.
type Unit string

// The units. A Ratio runs from 0 to 1.
const (
	Number    Unit = "number"
	Seconds   Unit = "seconds"
	Ratio     Unit = "ratio"
	PerSecond Unit = "per_second"
)

// Named returns the table's metric. Any other name can only be a signal's, and gets a bare metric of Samples.
func Named(name string) *Metric {
	if i := slices.IndexFunc(All, func(m *Metric) bool { return m.Name == name }); i >= 0 {
		return All[i]
	}
	return &Metric{Name: name}
}

// Ordinary lists the ratios and rates that can be measured for any interval, also while the run is going.
func Ordinary() []*Metric {
	return slices.DeleteFunc(slices.Clone(All), func(m *Metric) bool { return m.Count == nil || m.NotLive != "" })
}

// Resolve finds what a name means in a run, or says why it means nothing.
//
// Only hit_ratio has two sources. A signal of that name stands for the whole cache, so
// the replies' own hit fields are used as soon as the filter names a workload or a route.
func Resolve(plan results.Plan, name string, filter Filter) (*Metric, error) {
	m := Named(name)
	signal, isSignal := plan.Signal(name)
	switch {
	case m.Source != Samples && (!isSignal || m == HitRatio && filter != Filter{}):
		return m, nil
	case m.Source != Samples && m != HitRatio:
		return nil, problem.At("metric", "%s is both a built-in metric and a signal; rename the signal", name)
	case isSignal:
		return m.sampledBy(signal), nil
	case m.NoSignal != "":
		return nil, problem.At("metric", "%s has no source; %s", name, m.NoSignal)
	}
	var known []string
	for _, m := range All {
		known = append(known, m.Name)
	}
	for _, s := range plan.Signals {
		if !slices.Contains(known, s.Name) {
			known = append(known, s.Name)
		}
	}
	return nil, problem.At("metric", "there is no metric or signal %s; %s", Quote(name), problem.Suggest(name, known))
}

func (m *Metric) sampledBy(signal results.Signal) *Metric {
	sampled := &Metric{Name: m.Name, Units: m.Units, LowIsBad: m.LowIsBad, Chart: m.Chart, Line: m.Line, Signal: signal}
	switch {
	case m.Units != nil:
	case signal.Kind == results.Counter:
		sampled.Units = []Unit{PerSecond}
	case signal.Kind == results.Ratio:
		sampled.Units = []Unit{Ratio, Number}
	}
	return sampled
}

// Quote makes outside text safe for one line of a terminal.
func Quote(text string) string {
	const maxBytes = 160
	if len(text) > maxBytes {
		text = strings.ToValidUTF8(text[:maxBytes], "") + "…"
	}
	return strconv.Quote(text)
}
