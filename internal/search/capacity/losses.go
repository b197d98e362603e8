package capacity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// losses has the cases in which something goes at the peak, in place of the profile's own faults. isShort is set if the search's trials were shortened.
func losses(p *profile.Profile, isShort bool) []*question {
	peak, name := firstPeak(p), "loss"
	// It leaves a second before, to find the busiest shard in, and a third of the run after.
	at := max(time.Second, min(peak.From, (p.Duration*2/3).Truncate(time.Second)))
	// Under a large steady load the trials are short here too, and end soon after a failover would.
	brief := at + max(10*time.Second, 3*p.Shop.Cache.FailoverTime)
	for slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Name == name }) {
		name += "-2"
	}
	chaos := func(step string) string { return fmt.Sprintf("chaos=[{name: %s, type: %s, at: %s}]", name, step, at) }
	bounds := boundsInALoss(p, peak, at)
	shard := &question{topic: aboutLoss, name: "the busiest shard lost", set: []string{chaos("kill-shard, shard: busiest"), boundsOverride(bounds)}}
	replica := &question{topic: aboutLoss, name: "a database replica lost", set: []string{chaos("lose-replica"), boundsOverride(bounds)}}
	cold := &question{topic: aboutLoss, name: "a cold cache", set: []string{chaos("flush"), boundsOverride(bounds)}}
	if p.Shop.Database.Replicas < 2 {
		replica.skip = "there is only one"
	}

	if isShort && brief < p.Duration {
		for _, q := range []*question{shard, replica, cold} {
			q.set = append(q.set, "duration="+brief.String())
		}
	}

	from, duration := recoveryWindow(p, at, isShort)
	for i := range bounds {
		bounds[i].From = from
	}
	recovery := &question{
		topic: aboutRecovery, name: "back within bounds " + units.Duration(from-at) + " after a flush",
		set: []string{chaos("flush"), boundsOverride(bounds), "duration=" + duration.String()},
	}
	all := []*question{shard, replica, cold, recovery}
	if p.Duration < 3*time.Second {
		for _, q := range all {
			q.skip = "the profile is too short; give it a duration of 3s or more"
		}
	}
	return all
}

// firstPeak is the interval in which the load first comes near its peak: if it can be, one in which all bounds have begun.
func firstPeak(p *profile.Profile) results.Span {
	const parts = 200
	width := max(time.Second, (p.Duration / parts).Truncate(time.Second))
	var rates []float64
	for from := time.Duration(0); from < p.Duration; from += width {
		var requests float64
		for _, w := range p.Workloads {
			requests += w.Expected(p.Catalog(), p.Duration, 1, from, from+width)
		}
		rates = append(rates, requests)
	}
	peak := slices.Max(rates)
	isPeak := func(rate float64) bool { return rate >= 0.98*peak }
	first, begun := slices.IndexFunc(rates, isPeak), min(int((allBegun(p.Assertions)+width-1)/width), len(rates))
	later := slices.IndexFunc(rates[begun:], isPeak)
	if later >= 0 {
		first = begun + later
	}
	return results.Span{From: time.Duration(first) * width, To: time.Duration(first+1) * width}
}

// allBegun is the latest start of a bound on the service, such as one that waits for a cold cache to fill.
func allBegun(bounds []assertions.Assertion) (from time.Duration) {
	for _, a := range bounds {
		if isOnService(a) {
			from = max(from, a.From)
		}
	}
	return from
}

// isOnService reports whether a bound says that users are still served. A hit ratio falls with a shard at any load.
func isOnService(a assertions.Assertion) bool {
	return a.Min == nil && slices.Contains([]string{metric.Latency.Name, metric.ErrorRatio.Name, metric.DegradedRatio.Name, metric.DBDemand.Name, metric.DBQPS.Name}, a.Metric)
}

// recoveryWindow is the last part of a run that has had time to recover from a trigger. A short run is made longer if all its load goes on to the end.
func recoveryWindow(p *profile.Profile, trigger time.Duration, isShort bool) (from, duration time.Duration) {
	const leastAfter = 25 * time.Second
	if !isShort {
		duration = p.Duration
	}
	endsByItself := func(w workloads.Workload) bool {
		_, to := w.Span(p.Catalog(), trigger+leastAfter, 1)
		return isScalable(w) && to < trigger+leastAfter
	}
	if !slices.ContainsFunc(p.Workloads, endsByItself) {
		duration = max(duration, trigger+leastAfter)
	}
	return (trigger + (duration-trigger)*4/5).Truncate(time.Second), duration
}

// boundsInALoss has the profile's bounds on the service, each from the loss or earlier to the end of the run.
// One that the profile keeps clear of its own faults, or of its peak, was not meant for a loss at the peak.
func boundsInALoss(p *profile.Profile, peak results.Span, at time.Duration) (bounds []assertions.Assertion) {
	// A scope's other names are those of chaos steps.
	stepOrPeak := func(name string) bool {
		return !slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool {
			from, to := w.Span(p.Catalog(), p.Duration, 1)
			return w.Name == name && (to <= peak.From || from >= peak.To)
		})
	}
	for _, a := range p.Assertions {
		keptClear := a.After != "" || a.To != nil && *a.To < p.Duration ||
			slices.ContainsFunc(a.Except, stepOrPeak) || len(a.During) > 0 && !slices.ContainsFunc(a.During, stepOrPeak)
		if isOnService(a) && !keptClear {
			a.From, a.To, a.During, a.Except = min(a.From, at), nil, nil, nil
			bounds = append(bounds, a)
		}
	}
	return withCeiling(bounds, metric.ErrorRatio, min(allBegun(p.Assertions), at))
}

// withCeiling adds a bound of 1% on a ratio of all requests that has none.
func withCeiling(bounds []assertions.Assertion, m *metric.Metric, from time.Duration) []assertions.Assertion {
	if slices.ContainsFunc(bounds, func(a assertions.Assertion) bool { return a.Metric == m.Name }) {
		return bounds
	}
	return append(slices.Clip(bounds), assertions.Assertion{Metric: m.Name, From: from, Max: &assertions.Limit{Value: 0.01, Unit: assertions.Ratio}})
}

// boundsOverride replaces a profile's assertions.
func boundsOverride(bounds []assertions.Assertion) string {
	var items []string
	for _, a := range bounds {
		pairs := []string{"metric: " + strconv.Quote(a.Metric)}
		add := func(given bool, key string, value func() string) {
			if given {
				pairs = append(pairs, key+": "+value())
			}
		}
		add(a.Percentile != 0, "percentile", func() string { return scaleText(a.Percentile) })
		add(a.Min != nil, "min", exactly(a.Min))
		add(a.Max != nil, "max", exactly(a.Max))
		add(a.Every != 0, "every", a.Every.String)
		add(a.Workload != "", "workload", quoted(a.Workload))
		add(a.Read != "", "read", quoted(a.Read))
		add(a.From != 0, "from", a.From.String)
		add(a.To != nil, "to", func() string { return a.To.String() })
		add(a.During != nil, "during", func() string { return "[" + quoted(a.During...)() + "]" })
		add(a.Except != nil, "except", func() string { return "[" + quoted(a.Except...)() + "]" })
		add(a.After != "", "after", quoted(a.After))
		add(a.Within != 0, "within", a.Within.String)
		add(a.FlagOptional, "flag_optional", func() string { return "true" })
		items = append(items, "{"+strings.Join(pairs, ", ")+"}")
	}
	return "assertions=[" + strings.Join(items, ", ") + "]"
}

func exactly(limit *assertions.Limit) func() string {
	return func() string { return strings.ReplaceAll(limit.String(), ",", "") }
}

func quoted(names ...string) func() string {
	return func() string {
		var all []string
		for _, name := range names {
			all = append(all, strconv.Quote(name))
		}
		return strings.Join(all, ", ")
	}
}
