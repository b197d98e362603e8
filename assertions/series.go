package assertions

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// series is a signal's samples, with the failed ones set apart. Both are in order of time.
type series struct{ good, failed metric.Series }

// near keeps the samples in the scope, at its very edges, and after the end of the run.
func (s series) near(whole scope, end time.Duration) series {
	s.good = slices.DeleteFunc(slices.Clone(s.good), func(sample results.Sample) bool {
		at := min(max(sample.At, 0), end)
		return !whole.contains(at-finestTick) && !whole.contains(at+finestTick) && !whole.contains(at)
	})
	return s
}

func (s series) firstProblem() string {
	if len(s.failed) == 0 {
		return ""
	}
	return s.failed[0].Problem
}

// reach is how far from an edge of span a sample may lie and still stand for it:
// half of a short span, a second of a longer one, a tenth of a long one.
func reach(span results.Span) time.Duration {
	return max(length(span)/10, min(length(span)/2, time.Second))
}

// gapIn says what is missing from a span, or is empty. A span has a gap if a
// reading in it failed, if it has no sample, or if there is a silence in it of
// more than twice its reach.
func (s series) gapIn(span results.Span) string {
	if failure := s.failureIn(span); failure != "" {
		return failure
	}
	previous, inside := span.From, s.good.Within(span)
	for _, sample := range inside {
		if sample.At-previous > 2*reach(span) {
			return noSample(results.Span{From: previous, To: sample.At})
		}
		previous = sample.At
	}
	if len(inside) == 0 || span.To-previous > 2*reach(span) {
		return noSample(results.Span{From: previous, To: span.To})
	}
	return ""
}

func (s series) failureIn(span results.Span) string {
	if failed := s.failed.Within(span); len(failed) > 0 {
		return because("the sample at "+units.Moment(failed[0].At)+" failed", failed[0].Problem)
	}
	return ""
}

func noSample(span results.Span) string { return "there are no samples " + between(span) }

// increase is how far a signal's counters rose over an interval.
type increase struct {
	metric.Increase
	// gap is set if the samples do not cover the interval. It always is if nothing was measured.
	gap string
}

// increase measures between the samples nearest the edges of each piece of the
// interval. To bridge a gap it reaches into other intervals, but not out of the
// whole scope, where the bound need not hold.
func (s series) increase(interval, whole scope) increase {
	var sum increase
	for _, piece := range interval {
		around, _ := find(whole, func(p results.Span) bool { return piece.From < p.To })
		usable := s.good.Within(results.Span{From: around.From - reach(piece), To: around.To + reach(piece) + 1})
		gap := s.gapIn(piece)
		if len(usable) < 2 {
			sum.gap = cmp.Or(sum.gap, gap, "there are too few samples "+between(piece))
			continue
		}
		i, j := usable.Nearest(piece.From), usable.Nearest(piece.To)
		switch {
		case i < j:
		case j+1 < len(usable) && (i == 0 || usable[i].At <= piece.From):
			j++
		default:
			i--
		}
		first, last := usable[i], usable[j]
		if (first.At-piece.From).Abs() > reach(piece) || (last.At-piece.To).Abs() > reach(piece) || first.At >= last.At {
			gap = cmp.Or(gap, "there are no samples near both ends of the time "+between(piece))
		}
		if last.Value < first.Value || last.Of < first.Of {
			sum.gap = cmp.Or(sum.gap, "the counter went backwards "+between(piece))
			continue
		}
		sum.gap = cmp.Or(sum.gap, gap)
		sum.Add(first, last)
	}
	return sum
}
