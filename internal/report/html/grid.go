package html

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// maxPoints gives each second of an hour a point.
const maxPoints = 3600

// grid cuts time into the intervals in which figures are measured, and gathers those into points.
type grid struct {
	width, end time.Duration
	perPoint   int
}

// newGrid measures by the second, or as finely as the finest bound does.
func newGrid(runs ...*report.View) grid {
	const maxIntervals = 200_000
	var end time.Duration
	for _, run := range runs {
		end = max(end, run.End.At)
	}
	width, tick := time.Second, time.Duration(1)
	if end < 10*time.Second {
		width = time.Second / 2
	}
	for _, run := range runs {
		tick = commonMultiple(tick, max(run.Recording.Plan.Tick, 1))
		for _, result := range run.Judgement.Results {
			if every := result.Assertion.Every; every > 0 {
				width = min(width, every)
			}
		}
	}
	width = max(width, end/maxIntervals)
	g := grid{width: (width + tick - 1).Truncate(tick), end: end}
	g.perPoint = (g.intervals() + maxPoints - 1) / maxPoints
	return g
}

func commonMultiple(a, b time.Duration) time.Duration {
	divisor := a
	for rest := b; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	return max(a/divisor*b, a, b)
}

func (g grid) intervals() int { return max(1, int(g.end/g.width)) }
func (g grid) points() int    { return (g.intervals() + g.perPoint - 1) / g.perPoint }

func (g grid) plot() plot {
	step := g.width * time.Duration(g.perPoint)
	p := plot{Step: step.Seconds(), End: g.end.Seconds(), Note: "Each step is " + units.Duration(step) + "."}
	if g.perPoint > 1 {
		p.Note = fmt.Sprintf("Each step is the worst %s in %s.", units.Duration(g.width), units.Duration(step))
	}
	return p
}

// sampler measures one interval. The value is NaN if there was nothing to measure and +Inf
// if the request at a percentile got no reply. Missing is set if a reading should be there and is not.
type sampler func(results.Span) (value float64, missing bool)

// trace measures every interval up to until, in order; a remainder joins the last one.
// A point keeps its worst interval, and says if one was missing, so that no spike or gap vanishes.
func (g grid) trace(name string, until time.Duration, lowIsBad bool, measure sampler) line {
	l := line{Name: report.Sanitize(name), Values: noValues(g.points())}
	count := max(1, int(until/g.width))
	for i := 0; i < count && until > 0; i++ {
		span := results.Span{From: time.Duration(i) * g.width, To: time.Duration(i+1) * g.width}
		if i == count-1 {
			span.To = until
		}
		value, missing := measure(span)
		switch point := i / g.perPoint; {
		case missing:
			l.Holes = append(l.Holes, point)
		case math.IsInf(value, 1):
			l.Endless = append(l.Endless, point)
		case !math.IsNaN(value):
			l.Values.keepWorst(point, value, lowIsBad)
		}
	}
	l.Holes, l.Endless = slices.Compact(l.Holes), slices.Compact(l.Endless)
	return l
}
