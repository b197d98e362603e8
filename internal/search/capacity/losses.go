package capacity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/workloads"
)

// losses has the cases in which something goes at the peak, in place of the profile's own faults. isShort is set if the search's trials were shortened.
func losses(p *profile.Profile, isShort bool) []*question {
	at, name := peakBegins(p), "loss"
	// Under a large steady load the trials are short here too, and end soon after a failover would.
	brief := at + max(10*time.Second, 3*p.Shop.Cache.FailoverTime)
	for slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Name == name }) {
		name += "-2"
	}
	chaos := func(step string) string { return fmt.Sprintf("chaos=[{name: %s, type: %s, at: %s}]", name, step, at) }
	bounds := boundsInALoss(p)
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

// peakBegins is when the load first comes near its peak. It leaves a second before, to find the busiest shard in, and a third of the run after.
func peakBegins(p *profile.Profile) time.Duration {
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
	first := time.Duration(slices.IndexFunc(rates, func(rate float64) bool { return rate >= 0.98*peak })) * width
	return max(time.Second, min(first, (p.Duration*2/3).Truncate(time.Second)))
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

// boundsInALoss has the profile's bounds that say whether users are still served, each for the whole run. A hit ratio falls
// with a shard at any load, and a bound that the profile keeps clear of its own faults was not meant for one.
func boundsInALoss(p *profile.Profile) (bounds []assertions.Assertion) {
	isStep := func(name string) bool {
		return slices.ContainsFunc(p.Chaos, func(step fault.Step) bool { return step.Name == name })
	}
	ofService := []string{metric.Latency.Name, metric.ErrorRatio.Name, metric.DegradedRatio.Name, metric.DBDemand.Name, metric.DBQPS.Name}
	for _, a := range p.Assertions {
		clearOfFaults := a.After != "" || slices.ContainsFunc(a.Except, isStep) || a.To != nil && *a.To < p.Duration
		if slices.Contains(ofService, a.Metric) && a.Min == nil && !clearOfFaults {
			a.From, a.To, a.During, a.Except = 0, nil, nil, nil
			bounds = append(bounds, a)
		}
	}
	return withCeiling(bounds, metric.ErrorRatio)
}

// withCeiling adds a bound of 1% on a ratio of all requests that has none.
func withCeiling(bounds []assertions.Assertion, m *metric.Metric) []assertions.Assertion {
	if slices.ContainsFunc(bounds, func(a assertions.Assertion) bool { return a.Metric == m.Name }) {
		return bounds
	}
	return append(slices.Clip(bounds), assertions.Assertion{Metric: m.Name, Max: &assertions.Limit{Value: 0.01, Unit: assertions.Ratio}})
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
