package assertions

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const (
	finestTick         = 10 * time.Millisecond
	samplesPerInterval = 4
	longestSampling    = 250 * time.Millisecond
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
			if edge > 0 && edge < plan.Duration && edge%finestTick == 0 {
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
	period := longestSampling
	for _, a := range list {
		if a.Metric != signal {
			continue
		}
		widths := []time.Duration{a.width()}
		if a.To != nil {
			widths = append(widths, *a.To-a.From)
		}
		for _, width := range widths {
			if width >= finestTick {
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
