package assertions

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const (
	minTick            = 10 * time.Millisecond
	samplesPerInterval = 4
	maxSamplePeriod    = 250 * time.Millisecond
)

// Tick returns the width of the cells in which a run must be recorded. It is
// coarser for longer runs, but divides every edge of a scope that the plan
// gives, unless that would take a tick under 10ms.
func Tick(list []Assertion, plan results.Plan) time.Duration {
	tick := time.Second
	switch {
	case plan.Duration <= 2*time.Minute:
		tick = 100 * time.Millisecond
	case plan.Duration <= 20*time.Minute:
		tick = 500 * time.Millisecond
	}
	for _, a := range list {
		edges := []time.Duration{a.width()}
		for _, piece := range a.plannedScope(plan) {
			edges = append(edges, piece.From, piece.To)
		}
		for _, edge := range edges {
			if edge > 0 && edge < plan.Duration && edge%minTick == 0 {
				tick = gcd(tick, edge)
			}
		}
	}
	return tick
}

func gcd(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// SamplePeriod returns how often a signal must be sampled: four times in the
// narrowest interval that is judged on it, and at least every 250ms.
func SamplePeriod(list []Assertion, signal string) time.Duration {
	period := maxSamplePeriod
	for _, a := range list {
		if a.Metric != signal {
			continue
		}
		widths := []time.Duration{a.width()}
		if a.To != nil {
			widths = append(widths, *a.To-a.From)
		}
		for _, width := range widths {
			if width >= minTick {
				period = min(period, width/samplesPerInterval)
			}
		}
	}
	return period
}

// StaleBounds returns the distinct stale_window bounds on a read route, in
// rising order. Each needs a read that is sent more than that long after a key's
// last write is known.
func StaleBounds(list []Assertion, readRoute string) []time.Duration {
	var bounds []time.Duration
	for _, a := range list {
		if a.Metric == metric.StaleWindow.Name && a.Max != nil && (a.Read == "" || a.Read == readRoute) {
			bounds = append(bounds, toDuration(a.Max.Value))
		}
	}
	slices.Sort(bounds)
	return slices.Compact(bounds)
}

const (
	// An interval that expects ten requests is empty once in 22,000 times.
	minRequests = 10
	// Where five bad requests are allowed, a target that averages one breaks the
	// bound once in 1,700 intervals. Where none is, a fifth of one does so once in six.
	minAllowance = 5
	// After the first maxExamined intervals, at most as many again stand for the rest.
	maxExamined = 10_000
)

// Advise warns, before a run, where an interval will hold so few requests that
// chance alone could break the bound or leave it without evidence, and where
// a signal is too coarse for it. Expected gives
// the number of requests that a workload, by its index in the plan, has due in a span.
func Advise(a Assertion, plan results.Plan, expected func(workload int, span results.Span) float64) []string {
	m, err := metric.Resolve(plan, a.Metric, a.filter())
	switch {
	case err != nil || a.Validate(plan) != nil:
		return nil
	case m.Source == metric.Samples:
		return adviseResolution(a, m.Signal, plan)
	case a.width() == 0:
		return nil
	}
	planned, selected := a.plannedScope(plan), m.Select(plan, a.filter())
	quietest := func(width time.Duration) (where results.Span, fewest float64) {
		fewest = math.Inf(1)
		index, stride := -1, 1+int(planned.length()/width/maxExamined)
		for interval := range planned.intervals(width) {
			span := interval.extent()
			if !activeIn(selected, plan, span) {
				continue
			}
			index++
			if index > maxExamined && index%stride > 0 {
				continue
			}
			if n := expectedIn(selected, plan, span, expected); n < fewest {
				where, fewest = span, n
			}
		}
		return where, fewest
	}

	needed := a.requestsNeeded()
	where, fewest := quietest(a.width())
	if fewest >= needed {
		return nil
	}
	remedy := `raise the rate, or judge the scope as a whole`
	for _, width := range roundWidths(a.width(), planned.length()) {
		if _, n := quietest(width); n >= needed {
			remedy = "use every: " + width.String()
			break
		}
	}
	return []string{fmt.Sprintf("%s: only about %s requests are due %s, so few that chance alone could decide the verdict; %s",
		a, units.Number(fewest), between(where), remedy)}
}

// expectedIn is infinite if a closed loop runs, whose rate no plan can tell.
func expectedIn(selected metric.Selection, plan results.Plan, span results.Span, expected func(int, results.Span) float64) (n float64) {
	for i, w := range plan.Workloads {
		switch {
		case !selected.Has(i):
		case !w.ClosedLoop:
			n += expected(i, span)
		case w.Span.From < span.To && span.From < w.Span.To:
			return math.Inf(1)
		}
	}
	return n
}

// requestsNeeded is how many an interval should hold. A bound that allows no bad
// request at all means just that, and is not broken by chance.
func (a Assertion) requestsNeeded() float64 {
	var allowed []float64
	switch {
	case a.Metric == metric.Latency.Name:
		allowed = append(allowed, 1-a.Percentile/100)
	case a.Max != nil:
		allowed = append(allowed, a.Max.Value)
	}
	if a.Min != nil {
		allowed = append(allowed, 1-a.Min.Value)
	}
	needed := float64(minRequests)
	for _, share := range allowed {
		if share > 0 {
			needed = max(needed, math.Round(minAllowance/share))
		}
	}
	// An expected count is an integral, and may fall a rounding error short.
	return needed - 0.01
}

// roundWidths lists the multiples of width by 2, 5, 10, 20 and so on, up to longest.
func roundWidths(width, longest time.Duration) []time.Duration {
	var widths []time.Duration
	for ; width < longest; width *= 10 {
		for _, wider := range []time.Duration{2 * width, 5 * width, 10 * width} {
			if wider <= longest {
				widths = append(widths, wider)
			}
		}
	}
	return widths
}

// adviseResolution warns of a bound on less time than its signal can show.
func adviseResolution(a Assertion, signal results.Signal, plan results.Plan) []string {
	width := a.intervalIn(a.plannedScope(plan).length())
	// A counter's least comes from samples inside the interval, which takes two.
	needsTwo := signal.Kind == results.Ratio || signal.Kind == results.Counter && a.Min != nil
	if signal.Resolution == 0 || width > signal.Resolution || width == signal.Resolution && !needsTwo {
		return nil
	}
	return []string{fmt.Sprintf("%s: its source has a resolution of %s and cannot show %s, so the bound cannot pass; judge at least %s at a time, or use a finer source",
		a, units.Duration(signal.Resolution), units.Duration(width), units.Duration(samplesPerInterval*signal.Resolution))}
}
