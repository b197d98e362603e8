package assertions

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func validateSignal(a Assertion, plan results.Plan, problems *problem.List) {
	signal, _ := plan.Signal(a.Metric)
	const whole = "%s is a signal, which cannot be split by %s; remove this key"
	if a.Workload != "" {
		problems.Addf("workload", whole, a.Metric, "workload")
	}
	if a.Read != "" {
		problems.Addf("read", whole, a.Metric, "route")
	}
	switch {
	case signal.Kind != results.Counter && signal.Kind != results.Gauge && signal.Kind != results.Ratio:
		problems.Addf("metric", "the signal %s is of the unknown kind %s; make it a counter, a gauge or a ratio", a.Metric, metric.Quote(string(signal.Kind)))
	case signal.Kind == results.Counter && a.unit() != PerSecond:
		problems.Addf("metric", "the signal %s is a counter, which gives a rate; make it a ratio of two counters, or a gauge", a.Metric)
	case signal.Kind == results.Ratio && a.unit() == PerSecond:
		problems.Addf("metric", "the signal %s is a ratio, and this metric is a rate; make it a counter", a.Metric)
	}
}

// A source that changes less often than an interval lasts says nothing about
// that interval: a counter that is updated every ten seconds shows nine seconds
// of calm and one of ten times the truth. A gauge that breaks the bound has
// still broken it.
func judgeSignal(t *evaluation) {
	s, signal := t.samplesOf(t.Metric), t.def.Signal
	if s.good.Len() == 0 {
		t.doubt(because("no samples of "+t.Metric, s.firstProblem()), "source: "+signal.Source)
		return
	}
	if width := t.intervalIn(t.scope.length()); signal.Resolution > width {
		t.doubt(fmt.Sprintf("the source is too coarse: it changes every %s, and the bound is on %s",
			units.Duration(signal.Resolution), units.Duration(width)), "source: "+signal.Source)
		if signal.Kind != results.Gauge {
			return
		}
	}
	t.doubtCounter(s)
	own := newOverhead(t.rec, t.load, signal, s.good)
	if signal.Resolution > 0 {
		t.judgeCoarse(s, signal, own)
		return
	}
	stalls, inScope := t.stalls(), sync.OnceValue(func() series { return s.near(t.scope, t.rec.Plan.Duration) })
	for interval := range t.scope.intervals(t.width()) {
		judge := func(s series) finding {
			switch signal.Kind {
			case results.Gauge:
				return t.judgeGauge(s, interval)
			case results.Ratio:
				return t.judgeQuotient(s.increase(interval, t.scope), interval, own)
			default:
				return t.judgeRate(s.increase(interval, t.scope), interval, stalls, own)
			}
		}
		f := judge(s)
		// The sample nearest an edge may lie just inside a fault that the scope leaves out.
		if f.verdict == Fail {
			if strict := judge(inScope()); strict.value != nil && t.holds(*strict.value) {
				f.verdict, f.reason = Inconclusive, f.reason+", but only with a sample from just outside the scope"
			}
		}
		f.evidence = append(f.evidence, "source: "+signal.Source)
		t.report(f)
	}
}

// A gauge's samples are the figure itself, so each one must keep the bound.
func (t *evaluation) judgeGauge(s series, interval scope) finding {
	var gap string
	for _, piece := range interval {
		gap = cmp.Or(gap, s.gapIn(piece))
	}
	return t.judgeLevels(func(yield func(*results.Sample) bool) {
		for _, piece := range interval {
			for sample := range s.good.Within(piece).All() {
				if !yield(sample) {
					return
				}
			}
		}
	}, interval, gap)
}

// judgeLevels judges a gauge by its worst sample. If there are no samples, gap must say why.
func (t *evaluation) judgeLevels(samples iter.Seq[*results.Sample], interval scope, gap string) finding {
	f := finding{verdict: Inconclusive, when: interval.extent()}
	// A sample that is taken while the generator catches up decides only if no other breaks the bound.
	onlyCalm, count := t.breaksWhileCalm(samples), 0
	for sample := range samples {
		if onlyCalm && t.backlogs.bunched(sample.At) {
			continue
		}
		count++
		if t.Metric == metric.HitRatio.Name && (sample.Value < 0 || sample.Value > 1) {
			gap = fmt.Sprintf("the gauge read %s, and a ratio must run from 0 to 1", units.Number(sample.Value))
		} else if f.value == nil || t.excess(sample.Value) > t.excess(*f.value) {
			f.value, f.when = new(sample.Value), results.Span{From: sample.At, To: sample.At}
		}
	}
	f.evidence = []string{"the worst of " + units.Counted(count, "sample")}
	switch {
	case f.value != nil && !t.holds(*f.value) && t.backlogs.bunched(f.when.From):
		f.reason = t.figure(f) + ", but the generator had just sent a backlog of load"
		return f
	case f.value != nil && !t.holds(*f.value):
		f.verdict = Fail
	case gap != "":
		f.reason = gap
		return f
	default:
		f.verdict = Pass
	}
	f.reason = t.figure(f)
	return f
}

func (t *evaluation) breaksWhileCalm(samples iter.Seq[*results.Sample]) bool {
	for sample := range samples {
		if !t.holds(sample.Value) && !t.backlogs.bunched(sample.At) {
			return true
		}
	}
	return false
}

// undividable says why the rise of two counters makes no ratio, or is empty.
func (t *evaluation) undividable(rise metric.Increase, when results.Span) string {
	const maxSkew = 1.05 // hits and lookups are counted a moment apart
	switch {
	case rise.Of <= 0:
		return fmt.Sprintf("no samples: the counter that %s divides by did not move %s", t.Metric, between(when))
	case t.Metric == metric.HitRatio.Name && rise.Value > rise.Of*maxSkew:
		return fmt.Sprintf(`there were more hits than lookups %s; if the second counter has the misses, use "misses" in place of "of"`, between(when))
	}
	return ""
}

// minOperations keeps chance from moving a share by much more than ten points.
const minOperations = 100

// A ratio signal is one counter's increase over the other's, and a share is that of the busiest part over
// that of all. Across a gap neither says anything about the interval, nor if the second counter stood still.
func (t *evaluation) judgeQuotient(rise increase, interval scope, own overhead) finding {
	rise.Increase = own.lookupsWithout(rise.Increase)
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: rise.gap}
	switch {
	case f.reason != "":
	case rise.ByPart == nil:
		f.reason = t.undividable(rise.Increase, f.when)
	case rise.Of < minOperations:
		f.reason = fmt.Sprintf("too few samples: there were %s operations %s, and a share needs %d; widen every, or raise the load",
			units.Number(rise.Of), between(f.when), minOperations)
	}
	if f.reason != "" {
		return f
	}
	f.value = new(rise.Figure(results.Ratio))
	f.verdict, f.reason = Pass, t.figure(f)
	f.evidence = []string{fmt.Sprintf("%s of %s in %s", units.Number(rise.Value), units.Number(rise.Of), units.Duration(rise.Measured))}
	if rise.ByPart != nil {
		f.evidence[0] = fmt.Sprintf("the busiest of %d was %s, with %s of %s operations in %s",
			len(rise.ByPart), metric.Quote(rise.Busiest()), units.Number(rise.ByPart[rise.Busiest()]), units.Number(rise.Of), units.Duration(rise.Measured))
	}
	if !t.holds(*f.value) {
		f.verdict = Fail
	}
	if rise.ByPart != nil {
		if share := own.shareWithout(rise.Increase); t.holds(share.least) != t.holds(share.most) {
			f.verdict, f.reason = Inconclusive, f.reason+", but the extra reads of written keys could have decided that; widen every, or write less often"
		}
	}
	return f
}

// A counter's rate is its increase between the samples nearest the interval's
// edges, over the measured time between them.
//
// A gap never passes. But a mean across it that is already over a max fails: 6,000
// queries in a gap of 5s mean that some second had over 1,000.
//
// A breach is the target's only if it survives all that is uncertain about the time. A reading
// was made at some moment while it was being taken, and a generator that stalls moves load into
// the next interval. After a stall of 200ms, 1,100 queries in 1s may be the load of 1.2s, so
// max: 1000/s is inconclusive.
func (t *evaluation) judgeRate(rise increase, interval scope, stalls stalls, own overhead) finding {
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: rise.gap}
	if rise.Measured <= 0 {
		return f
	}
	ours := own.partOf(rise.Increase)
	f.evidence = []string{fmt.Sprintf("the counter rose by %s in %s", units.Number(rise.Value), units.Duration(rise.Measured))}
	if ours.least > 0 {
		f.evidence[0] += fmt.Sprintf(", of which the run's extra reads caused %s", units.Number(math.Round(ours.least)))
	}
	atMost, atLeast := max(rise.Value-ours.least, 0), max(rise.Value-ours.most, 0)
	f.value = new(atMost / rise.Measured.Seconds())

	uncertainty := rise.Uncertainty
	var lag time.Duration
	var broken bool
	switch {
	case t.tooHigh(*f.value):
		for _, part := range rise.Spans {
			lag += stalls.backlog(part.From)
		}
		longest := rise.Measured
		if rise.gap != "" {
			longest = max(longest, interval.length())
		}
		longest += uncertainty + lag
		broken = t.tooHigh(atLeast / longest.Seconds())
		if !broken && rise.gap == "" && t.tooHigh(atMost/longest.Seconds()) {
			f.reason = t.figure(f) + `, but the run's own writes and extra reads could explain that; widen every, write less often, or give each route its "hit"`
			return f
		}
	case rise.gap != "":
	case t.tooLow(*f.value):
		for _, part := range rise.Spans {
			lag += stalls.backlog(part.To)
		}
		lag += t.lostTime(interval, rise.Measured)
		shortest := rise.Measured - uncertainty - lag
		broken = shortest > 0 && t.tooLow(atMost/shortest.Seconds())
	default:
		f.verdict, f.reason = Pass, t.figure(f)
		return f
	}

	switch {
	case broken && rise.gap != "":
		f.when = scope(rise.Spans).extent()
		f.verdict, f.reason = Fail, t.figure(f)
		f.evidence = append(f.evidence, "this is a mean, since "+rise.gap)
	case broken:
		f.verdict, f.reason = Fail, t.figure(f)
	case rise.gap == "":
		f.reason = t.figure(f) + ", but the generator's own lag or the timing of the samples could explain that"
		f.evidence = append(f.evidence, fmt.Sprintf("the generator was %s behind; the samples' times are unsure by %s", units.Duration(lag), units.Duration(uncertainty)))
	}
	return f
}

// lostTime is the generator's losses as a part of the given time: 5% of requests lost in 2s make 100ms without load.
func (t *evaluation) lostTime(interval scope, of time.Duration) time.Duration {
	c := t.load.total(interval)
	return time.Duration(float64(of) * float64(c.Lost) / float64(max(c.Due, c.Lost, 1)))
}

// stalls tells how far behind the generator was at any moment.
type stalls struct {
	load   load
	queued backlogs
	// clockError is the error of the workers' clocks, which moves load as a stall does.
	clockError time.Duration
}

func (t *evaluation) stalls() stalls {
	return stalls{load: t.load, queued: t.backlogs, clockError: t.clockError}
}

// backlog is the most load, in time, that was due before a moment and sent after it.
func (s stalls) backlog(at time.Duration) (most time.Duration) {
	tick := s.queued.tick
	for cell := range s.load.merged(s.load.all, scope{{From: at - s.load.longestLag - tick, To: at}}) {
		if cell.At+tick+cell.Lag.Max > at {
			most = max(most, min(cell.Lag.Max, at-cell.At))
		}
	}
	return max(most, s.queued.at(at)) + s.clockError
}

// series is a signal's samples, with the failed ones set apart. Both are in order of time.
type series struct{ good, failed metric.Series }

// signalSamples has the series of each signal that was asked for, by name.
type signalSamples map[string]series

func (t *evaluation) samplesOf(signal string) series {
	return remembered(t.signals, signal, func() series {
		good, failed := metric.Split(t.rec, signal)
		return series{good, failed}
	})
}

// near keeps the samples in the scope, at its very edges, and after the end of the run.
func (s series) near(whole scope, end time.Duration) series {
	s.good.List = paged.Filter(s.good.List, func(sample *results.Sample) bool {
		at := min(max(sample.At, 0), end)
		return whole.contains(at-minTick) || whole.contains(at+minTick) || whole.contains(at)
	})
	return s
}

func (s series) firstProblem() string {
	if s.failed.Len() == 0 {
		return ""
	}
	return s.failed.Item(0).Problem
}

// edgeTolerance is how far from an edge of span a sample may lie and still stand for it:
// half of a short span, a second of a longer one, a tenth of a long one.
func edgeTolerance(span results.Span) time.Duration {
	return max(length(span)/10, min(length(span)/2, time.Second))
}

// gapIn says what is missing from a span, or is empty. A span has a gap if a
// reading in it failed, if it has no sample, or if there is a silence in it of
// more than twice its edgeTolerance.
func (s series) gapIn(span results.Span) string {
	if failure := s.failureIn(span); failure != "" {
		return failure
	}
	previous, inside := span.From, s.good.Within(span)
	for sample := range inside.All() {
		if sample.At-previous > 2*edgeTolerance(span) {
			return noSample(results.Span{From: previous, To: sample.At})
		}
		previous = sample.At
	}
	if inside.Len() == 0 || span.To-previous > 2*edgeTolerance(span) {
		return noSample(results.Span{From: previous, To: span.To})
	}
	return ""
}

func (s series) failureIn(span results.Span) string {
	if failed := s.failed.Within(span); failed.Len() > 0 {
		return because("the sample at "+units.Moment(failed.Item(0).At)+" failed", failed.Item(0).Problem)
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

// increase measures between the samples nearest the edges of each piece of the interval. Across a
// gap it may use a sample of another interval, but none from outside the scope, where the bound need not hold.
func (s series) increase(interval, whole scope) increase {
	var sum increase
	for _, piece := range interval {
		around := whole.pieceAround(piece)
		usable := s.good.Within(results.Span{From: around.From - edgeTolerance(piece), To: around.To + edgeTolerance(piece) + 1})
		gap := s.gapIn(piece)
		if usable.Len() < 2 {
			sum.gap = cmp.Or(sum.gap, gap, "there are too few samples "+between(piece))
			continue
		}
		i, j := usable.Nearest(piece.From), usable.Nearest(piece.To)
		switch {
		case i < j:
		case j+1 < usable.Len() && (i == 0 || usable.Item(i).At <= piece.From):
			j++
		default:
			i--
		}
		first, last := usable.Item(i), usable.Item(j)
		if (first.At-piece.From).Abs() > edgeTolerance(piece) || (last.At-piece.To).Abs() > edgeTolerance(piece) || first.At >= last.At {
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
