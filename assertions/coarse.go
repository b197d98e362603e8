package assertions

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// A source with a resolution has samples only at times of its own, which miss the
// edges of an interval. What a counter did between two samples may have happened
// on either side of an edge, so an interval has a least and a most, and passes
// only if both keep the bound. A mean would spread a spike over its neighbours.
//
// With samples at 0s, 10s, 20s and 30s, the interval from 5s to 25s had at least
// the rise from 10s to 20s, and at most the rise from 0s to 30s.

// earliest and latest bound the time at which a sample's value was true.
func earliest(s results.Sample) time.Duration { return s.At - s.Took/2 }
func latest(s results.Sample) time.Duration   { return s.At + s.Took/2 }

// bracket is a counter's increase around and inside an interval.
type bracket struct {
	// outer runs between samples that enclose the interval, inner between those that it
	// encloses. inScope is outer without the samples that lie outside the whole scope.
	outer, inner, inScope metric.Increase
	gap                   string
}

func (s series) bracket(interval, whole scope, resolution time.Duration) (b bracket) {
	for _, piece := range interval {
		around := whole.pieceAround(piece)
		before, after := s.lastBy(piece.From), s.firstFrom(piece.To)
		if before < 0 && piece.From == 0 && earliest(s.good.Item(0)) < 0 {
			before = 0 // begun before the load, and slow to answer
		}
		b.gap = cmp.Or(b.gap, s.gapAround(piece, before, after, resolution))
		s.addRise(&b.outer, before, after)
		s.addRise(&b.inner, s.firstFrom(piece.From), s.lastBy(piece.To))
		s.addRise(&b.inScope, max(before, s.firstFrom(around.From)), min(after, s.lastBy(around.To)))
	}
	if b.gap == "" && (b.outer.Value < b.inner.Value || b.inner.Value < 0 || b.outer.Of < b.inner.Of || b.inner.Of < 0) {
		b.gap = "the counter went backwards " + between(interval.extent())
	}
	return b
}

// without takes out what the run's own requests added: the least from the outer rise, and the most from those that can fail.
func (b bracket) without(own overhead) bracket {
	if own.signal.Kind == results.Ratio {
		b.outer, b.inner, b.inScope = own.lookupsWithout(b.outer), own.lookupsWithout(b.inner), own.lookupsWithout(b.inScope)
		return b
	}
	b.outer.Value -= own.partOf(b.outer).least
	b.inner.Value = max(b.inner.Value-own.partOf(b.inner).most, 0)
	b.inScope.Value = max(b.inScope.Value-own.partOf(b.inScope).most, 0)
	return b
}

// lastBy returns the index of the last sample that is wholly before a moment, or -1.
func (s series) lastBy(at time.Duration) int {
	i := s.good.FirstFrom(at+1) - 1
	for i >= 0 && latest(s.good.Item(i)) > at {
		i--
	}
	return i
}

// firstFrom returns the index of the first sample that is wholly after a moment, or their number.
func (s series) firstFrom(at time.Duration) int {
	i := s.good.FirstFrom(at)
	for i < s.good.Len() && earliest(s.good.Item(i)) < at {
		i++
	}
	return i
}

// addRise adds the rise from sample i to sample j, if both exist and are in order.
func (s series) addRise(sum *metric.Increase, i, j int) {
	if 0 <= i && i < j && j < s.good.Len() {
		sum.Add(s.good.Item(i), s.good.Item(j))
	}
}

// gapAround says what is missing between the samples that enclose a span, or is empty.
func (s series) gapAround(span results.Span, before, after int, resolution time.Duration) string {
	if before >= 0 {
		span.From = min(span.From, s.good.Item(before).At)
	}
	if after < s.good.Len() {
		span.To = max(span.To, s.good.Item(after).At)
	} else {
		span.To = math.MaxInt64
	}
	switch failure := s.failureIn(span); {
	case failure != "":
		return failure
	case before < 0:
		return because("there is no sample before "+units.Moment(span.From), s.firstProblem())
	case after == s.good.Len():
		return "there are no samples after " + units.Moment(s.good.Last().At)
	}
	for i := before; i < after; i++ {
		if silence := (results.Span{From: s.good.Item(i).At, To: s.good.Item(i + 1).At}); length(silence) > max(2*resolution, 2*time.Second) {
			return noSample(silence)
		}
	}
	return ""
}

func (t *evaluation) judgeCoarse(s series, signal results.Signal, own overhead) {
	stalls := t.stalls()
	for interval := range t.scope.intervals(t.width()) {
		var f finding
		switch signal.Kind {
		case results.Gauge:
			f = t.judgeCoarseGauge(s, interval, signal.Resolution)
		case results.Ratio:
			f = t.judgeCoarseQuotient(s.bracket(interval, t.scope, signal.Resolution).without(own), interval)
		default:
			f = t.judgeCoarseRate(s.bracket(interval, t.scope, signal.Resolution).without(own), interval, stalls)
		}
		f.evidence = append(f.evidence, fmt.Sprintf("source: %s, with a resolution of %s", signal.Source, units.Duration(signal.Resolution)))
		t.report(f)
	}
}

// A breach is certain if even the least breaks the bound. It is also certain if the mean between two
// samples in the scope breaks it, and they are at least an interval apart: then some interval did.
func (t *evaluation) judgeCoarseRate(b bracket, interval scope, stalls stalls) finding {
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: b.gap}
	width := interval.length()
	var early, late time.Duration
	for _, piece := range interval {
		early, late = early+stalls.backlog(piece.From), late+stalls.backlog(piece.To)
	}
	for _, part := range b.inScope.Spans {
		early = max(early, stalls.backlog(part.From))
	}
	late += t.lostTime(interval, width)
	rate := func(rise metric.Increase, over time.Duration) float64 { return rise.Value / max(over, 1).Seconds() }
	least, most := rate(b.inner, width), rate(b.outer, width)
	stretch, shortest := b.inScope, b.inScope.Measured-b.inScope.Uncertainty
	if b.gap != "" {
		most = math.Inf(1)
	}
	if mean, measured := find([]metric.Increase{stretch, b.outer}, func(rise metric.Increase) bool { return rise.Measured > 0 }); measured {
		f.value = new(min(max(rate(mean, mean.Measured), least), most))
	}
	switch {
	case f.value == nil:
		return f
	case b.gap == "" && t.holds(least) && t.holds(most):
		f.verdict = Pass
	case t.tooHigh(rate(b.inner, width+early)), t.tooHigh(rate(stretch, max(width, stretch.Measured+stretch.Uncertainty)+early)):
		f.verdict = Fail
	case b.gap != "":
		return f
	case t.tooLow(rate(b.outer, width-late)), shortest >= width && t.tooLow(rate(stretch, shortest-late)):
		f.verdict = Fail
	}
	return t.describeRange(f, b.gap, units.Rate(least), units.Rate(most))
}

func (t *evaluation) judgeCoarseQuotient(b bracket, interval scope) finding {
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: cmp.Or(b.gap, t.undividable(b.outer, interval.extent()))}
	if f.reason != "" {
		return f
	}
	inner, outer := b.inner, b.outer
	least, most := inner.Value/outer.Of, math.Inf(1)
	if extra := outer.Value - inner.Value; inner.Value <= inner.Of && extra <= outer.Of-inner.Of {
		// A share of a whole is least with only the misses from beyond the inner samples, and most with only the hits.
		least, most = inner.Value/(outer.Of-extra), outer.Value/(inner.Of+extra)
	} else if inner.Of > 0 {
		most = outer.Value / inner.Of
	}
	if inner.Of <= 0 {
		least, most = 0, math.Inf(1)
	}
	stretch := b.inScope
	if stretch.Of <= 0 {
		stretch = outer
	}
	f.value = new(min(max(stretch.Value/stretch.Of, least), most))
	switch {
	case inner.Of > 0 && t.holds(least) && t.holds(most):
		f.verdict = Pass
	case t.tooHigh(least), t.tooLow(most), b.inScope.Of > 0 && stretch.Measured >= interval.length() && !t.holds(*f.value):
		f.verdict = Fail
	}
	if math.IsInf(most, 1) {
		return t.describeRange(f, "", units.Percent(least), "any share")
	}
	return t.describeRange(f, "", units.Percent(least), units.Percent(most))
}

func (t *evaluation) describeRange(f finding, gap, least, most string) finding {
	f.reason = t.figure(f)
	switch {
	case gap != "":
		f.evidence = []string{"this is a mean, since " + gap}
	case f.verdict == Inconclusive:
		f.reason = fmt.Sprintf("the source is too coarse to tell: %s %s was anywhere from %s to %s; use a wider every, or scrape more often",
			t.Metric, between(f.when), least, most)
	default:
		f.evidence = []string{fmt.Sprintf("the samples around its edges put it between %s and %s", least, most)}
	}
	return f
}

// A sample of a smoothed gauge is about all the time that it took. Each one that
// overlaps the interval must keep the bound, and only one inside the scope can fail.
func (t *evaluation) judgeCoarseGauge(s series, interval scope, resolution time.Duration) finding {
	var gap string
	overlapping := make([]metric.Series, len(interval))
	for i, piece := range interval {
		gap = cmp.Or(gap, s.gapAround(piece, max(s.good.FirstFrom(piece.From+1)-1, s.beganBy(piece.From)), s.good.FirstFrom(piece.To), resolution))
		overlapping[i].List = s.good.Slice(min(s.lastBy(piece.From)+1, s.firstFrom(piece.From)), s.firstFrom(piece.To))
	}
	if !slices.ContainsFunc(overlapping, func(samples metric.Series) bool { return samples.Len() > 0 }) {
		gap = cmp.Or(gap, noSample(interval.extent()))
	}
	// each yields the samples that lie wholly inside the scope, or else those that straddle its edge.
	each := func(inside bool, yield func(*results.Sample) bool) bool {
		for i, piece := range interval {
			around := t.scope.pieceAround(piece)
			for sample := range overlapping[i].All() {
				if inside == (earliest(*sample) >= around.From && latest(*sample) <= around.To) && !yield(sample) {
					return false
				}
			}
		}
		return true
	}
	f := t.judgeLevels(func(yield func(*results.Sample) bool) { each(true, yield) }, interval, "no samples")
	if f.verdict == Fail {
		return f
	}
	f = t.judgeLevels(func(yield func(*results.Sample) bool) { _ = each(true, yield) && each(false, yield) }, interval, gap)
	if f.verdict == Fail {
		f.verdict, f.reason = Inconclusive, f.reason+", but that sample also covers time outside the scope"
	}
	return f
}

// beganBy returns 0 if the first sample reaches back to a moment, and otherwise -1.
func (s series) beganBy(at time.Duration) int {
	if earliest(s.good.Item(0)) <= at {
		return 0
	}
	return -1
}
