package assertions

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// A source with a resolution has samples only at times of its own, which miss the
// edges of an interval. What a counter did between two samples may have happened
// on either side of an edge, so an interval has a least and a most, and passes
// only if both keep the bound. A mean would spread a spike over its neighbours.

// earliest and latest bound the time at which a sample's value was true.
func earliest(s results.Sample) time.Duration { return s.At - s.Took/2 }
func latest(s results.Sample) time.Duration   { return s.At + s.Took/2 }

// bracket is a counter's increase around and inside an interval.
type bracket struct {
	// outer runs between samples that enclose the interval, inner between those that it
	// encloses. inScope is outer without the samples that lie outside the whole scope.
	outer, inner, inScope increase
	gap                   string
}

func (s series) bracket(interval, whole scope, resolution time.Duration) (b bracket) {
	for _, piece := range interval {
		around, _ := find(whole, func(p results.Span) bool { return piece.From < p.To })
		before, after := s.lastBy(piece.From), s.firstFrom(piece.To)
		if before < 0 && piece.From == 0 && earliest(s.good[0]) < 0 {
			before = 0 // begun before the load, and slow to answer
		}
		b.gap = cmp.Or(b.gap, s.gapAround(piece, before, after, resolution))
		b.outer.add(s.good, before, after)
		b.inner.add(s.good, s.firstFrom(piece.From), s.lastBy(piece.To))
		b.inScope.add(s.good, max(before, s.firstFrom(around.From)), min(after, s.lastBy(around.To)))
	}
	if b.gap == "" && (b.outer.value < b.inner.value || b.inner.value < 0 || b.outer.of < b.inner.of || b.inner.of < 0) {
		b.gap = "the counter went backwards " + between(interval.extent())
	}
	return b
}

// lastBy returns the index of the last sample that is wholly before a moment, or -1.
func (s series) lastBy(at time.Duration) int {
	i := firstSampleFrom(s.good, at+1) - 1
	for i >= 0 && latest(s.good[i]) > at {
		i--
	}
	return i
}

// firstFrom returns the index of the first sample that is wholly after a moment, or their number.
func (s series) firstFrom(at time.Duration) int {
	i := firstSampleFrom(s.good, at)
	for i < len(s.good) && earliest(s.good[i]) < at {
		i++
	}
	return i
}

func (sum *increase) add(samples []results.Sample, i, j int) {
	if i < 0 || j >= len(samples) || i >= j {
		return
	}
	first, last := samples[i], samples[j]
	sum.value += last.Value - first.Value
	sum.of += last.Of - first.Of
	sum.parts = append(sum.parts, results.Span{From: first.At, To: last.At})
	sum.measured += last.At - first.At
	sum.unsure += (first.Took + last.Took) / 2
}

// gapAround says what is missing between the samples that enclose a span, or is empty.
func (s series) gapAround(span results.Span, before, after int, resolution time.Duration) string {
	if before >= 0 {
		span.From = min(span.From, s.good[before].At)
	}
	if after < len(s.good) {
		span.To = max(span.To, s.good[after].At)
	} else {
		span.To = math.MaxInt64
	}
	if failed := samplesIn(s.failed, span); len(failed) > 0 {
		return because("the sample at "+units.Moment(failed[0].At)+" failed", failed[0].Problem)
	}
	switch {
	case before < 0:
		return because("there is no sample before "+units.Moment(span.From), s.firstProblem())
	case after == len(s.good):
		return "there are no samples after " + units.Moment(s.good[len(s.good)-1].At)
	}
	for i := before; i < after; i++ {
		if silence := (results.Span{From: s.good[i].At, To: s.good[i+1].At}); length(silence) > max(2*resolution, 2*time.Second) {
			return noSample(silence)
		}
	}
	return ""
}

func (t *trial) judgeCoarse(s series, signal results.Signal) {
	stalls := newStalls(t.rec)
	for interval := range t.scope.intervals(t.width()) {
		var f finding
		switch signal.Kind {
		case results.Gauge:
			f = t.judgeCoarseGauge(s, interval, signal.Resolution)
		case results.Ratio:
			f = t.judgeCoarseQuotient(s.bracket(interval, t.scope, signal.Resolution), interval)
		default:
			f = t.judgeCoarseRate(s.bracket(interval, t.scope, signal.Resolution), interval, stalls)
		}
		f.evidence = append(f.evidence, fmt.Sprintf("source: %s, with a resolution of %s", signal.Source, units.Duration(signal.Resolution)))
		t.report(f)
	}
}

// A breach is certain if even the least breaks the bound, or if a stretch in
// the scope that is no shorter than the interval does.
func (t *trial) judgeCoarseRate(b bracket, interval scope, stalls stalls) finding {
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: b.gap}
	width := interval.length()
	var early, late time.Duration
	for _, piece := range interval {
		early, late = early+stalls.backlog(piece.From), late+stalls.backlog(piece.To)
	}
	for _, part := range b.inScope.parts {
		early = max(early, stalls.backlog(part.From))
	}
	if c := interval.total(t.rec); c.Lost > 0 {
		late += time.Duration(float64(width) * float64(c.Lost) / float64(max(c.Due, c.Lost)))
	}
	rate := func(rise increase, over time.Duration) float64 { return rise.value / max(over, 1).Seconds() }
	least, most := rate(b.inner, width), rate(b.outer, width)
	stretch, shortest := b.inScope, b.inScope.measured-b.inScope.unsure
	if b.gap != "" {
		most = math.Inf(1)
	}
	if mean, measured := find([]increase{stretch, b.outer}, func(rise increase) bool { return rise.measured > 0 }); measured {
		f.value = new(min(max(rate(mean, mean.measured), least), most))
	}
	switch {
	case f.value == nil:
		return f
	case b.gap == "" && t.holds(least) && t.holds(most):
		f.verdict = Pass
	case t.tooHigh(rate(b.inner, width+early)), t.tooHigh(rate(stretch, max(width, stretch.measured+stretch.unsure)+early)):
		f.verdict = Fail
	case b.gap != "":
		return f
	case t.tooLow(rate(b.outer, width-late)), shortest >= width && t.tooLow(rate(stretch, shortest-late)):
		f.verdict = Fail
	}
	return t.describeRange(f, b.gap, units.Rate(least), units.Rate(most))
}

func (t *trial) judgeCoarseQuotient(b bracket, interval scope) finding {
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: b.gap}
	inner, outer := b.inner, b.outer
	switch {
	case b.gap != "":
		return f
	case t.Metric == hitRatioName && outer.value > outer.of*mostSkew && outer.of > 0:
		f.reason = overWhole(f.when)
		return f
	case outer.of <= 0:
		f.reason = fmt.Sprintf("no samples: the counter that %s divides by did not move %s", t.Metric, between(f.when))
		return f
	}
	least, most := inner.value/outer.of, math.Inf(1)
	if extra := outer.value - inner.value; inner.value <= inner.of && extra <= outer.of-inner.of {
		// A share of a whole is least with only the misses from beyond the inner samples, and most with only the hits.
		least, most = inner.value/(outer.of-extra), outer.value/(inner.of+extra)
	} else if inner.of > 0 {
		most = outer.value / inner.of
	}
	if inner.of <= 0 {
		least, most = 0, math.Inf(1)
	}
	stretch := b.inScope
	if stretch.of <= 0 {
		stretch = outer
	}
	f.value = new(min(max(stretch.value/stretch.of, least), most))
	switch {
	case inner.of > 0 && t.holds(least) && t.holds(most):
		f.verdict = Pass
	case t.tooHigh(least), t.tooLow(most), b.inScope.of > 0 && stretch.measured >= interval.length() && !t.holds(*f.value):
		f.verdict = Fail
	}
	if math.IsInf(most, 1) {
		return t.describeRange(f, "", units.Percent(least), "any share")
	}
	return t.describeRange(f, "", units.Percent(least), units.Percent(most))
}

func (t *trial) describeRange(f finding, gap, least, most string) finding {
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
func (t *trial) judgeCoarseGauge(s series, interval scope, resolution time.Duration) finding {
	var inside, astride []results.Sample
	var gap string
	for _, piece := range interval {
		around, _ := find(t.scope, func(p results.Span) bool { return piece.From < p.To })
		gap = cmp.Or(gap, s.gapAround(piece, max(firstSampleFrom(s.good, piece.From+1)-1, s.beganBy(piece.From)), firstSampleFrom(s.good, piece.To), resolution))
		for _, sample := range s.good[min(s.lastBy(piece.From)+1, s.firstFrom(piece.From)):s.firstFrom(piece.To)] {
			if earliest(sample) >= around.From && latest(sample) <= around.To {
				inside = append(inside, sample)
			} else {
				astride = append(astride, sample)
			}
		}
	}
	if len(inside)+len(astride) == 0 {
		gap = cmp.Or(gap, noSample(interval.extent()))
	}
	if f := t.judgeLevels(inside, interval, "no samples"); f.verdict == Fail {
		return f
	}
	f := t.judgeLevels(slices.Concat(inside, astride), interval, gap)
	if f.verdict == Fail {
		f.verdict, f.reason = Inconclusive, f.reason+", but that sample also covers time outside the scope"
	}
	return f
}

// beganBy returns 0 if the first sample reaches back to a moment, and otherwise -1.
func (s series) beganBy(at time.Duration) int {
	if earliest(s.good[0]) <= at {
		return 0
	}
	return -1
}

// adviseResolution warns of a bound on less time than its signal can show.
func adviseResolution(a Assertion, plan results.Plan) []string {
	signal, _ := find(plan.Signals, func(s results.Signal) bool { return s.Name == a.Metric })
	width := a.plannedScope(plan).length()
	if a.width() > 0 {
		width = min(width, a.width())
	}
	// A counter's least comes from samples inside the interval, which takes two.
	needsTwo := signal.Kind == results.Ratio || signal.Kind == results.Counter && a.Min != nil
	if signal.Resolution == 0 || width > signal.Resolution || width == signal.Resolution && !needsTwo {
		return nil
	}
	return []string{fmt.Sprintf("%s: its source has a resolution of %s and cannot show %s, so the bound cannot pass; judge at least %s at a time, or use a finer source",
		a, units.Duration(signal.Resolution), units.Duration(width), units.Duration(samplesPerInterval*signal.Resolution))}
}
