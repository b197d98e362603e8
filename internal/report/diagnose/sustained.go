package diagnose

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// minAftermath is how long an overload must go on after its trigger to be called self-sustaining.
// A queue that merely drains is gone sooner, since its readers time out.
const minAftermath = 3 * time.Second

// afterOverload explains a breach within an overload by how that began, since later
// on every kind of read fails alike. The cause is the trigger if the bound's scope
// includes it, and otherwise the overload that it left behind. Both are told.
func afterOverload(b *breach) *Cause {
	period, found := b.overload()
	if !found || !b.symptomRose() && period.from > 0 {
		return nil
	}
	cause := b.explainStart(period)
	if cause == nil {
		return nil
	}
	ended := max(cause.acted.To, b.surgeEnd(period))
	if period.span().To-ended < minAftermath {
		if cause.Kind == "" {
			return nil
		}
		return cause
	}
	after := seconds{secondOf(ended) + 1, period.to}
	aftermath := Finding{Claim: StillFailing, Span: after.span(), Percent: percent(b.count(anyRead, failed).sum(after) / b.count(anyRead, due).sum(after))}
	if demand, ran := b.signal(metric.DBDemand.Name), b.signal(metric.DBQPS.Name); demand != nil && ran != nil {
		aftermath.Claim, aftermath.Rate, aftermath.BaseRate = StillQueueing, rate(demand.mean(after)), rate(ran.mean(after))
	}
	if cause.Kind != "" && b.inScope(results.Span{From: cause.acted.From, To: ended - time.Millisecond}) {
		cause.Sustained = true
		cause.Evidence = append(cause.Evidence[:min(len(cause.Evidence), 2)], aftermath)
		if !slices.Contains(cause.Defences, capFills) {
			cause.Defences = append(slices.Clone(cause.Defences), capFills)
		}
		return cause
	}
	return &Cause{
		Kind:     SustainedOverload,
		Summary:  Finding{Claim: OverloadOutlived},
		Trigger:  cause.Summary,
		Evidence: evidence(aftermath),
		Defences: []string{capFills, "cache an answer even if its reader has gone", "a budget for retries"},
	}
}

// overload finds the unbroken seconds, at or just after the peak, in which many reads failed for want of the database.
func (b *breach) overload() (period seconds, found bool) {
	const failing = 0.02
	failures, reads := b.count(ordinary, failed), b.count(ordinary, due)
	served := b.count(ordinary, hits)
	load, _ := b.database()
	overloaded := func(second int) bool {
		// A target that is simply down serves no hits and asks nothing of its database.
		alive := served(second) > 0
		if load != nil {
			alive = load(second) > 0
		}
		return alive && failures(second) >= max(failing*reads(second), minExcess/2)
	}
	for _, second := range []int{b.peak, b.peak + 1, b.peak - 1} {
		if overloaded(second) {
			period = seconds{second, second + 1}
			for overloaded(period.from - 1) {
				period.from--
			}
			for overloaded(period.to) {
				period.to++
			}
			return period, true
		}
	}
	return period, false
}

// explainStart explains the start of an overload. One that is no failure of the cache has no Kind.
func (b *breach) explainStart(period seconds) *Cause {
	start := *b
	start.counted = anyRead
	start.healthy = slices.DeleteFunc(slices.Clone(b.healthy), func(second int) bool { return second >= period.from && second < period.to })
	for _, second := range []int{period.from, period.from - 1, period.from + 1} {
		if second < 0 || second >= b.length {
			continue
		}
		start.window, start.peak = seconds{second, second + 1}, second
		// The trigger may lie outside the bound's scope.
		start.result.Scope = []results.Span{start.window.span()}
		if start.generatorFellBehind() {
			return nil
		}
		if cause := firstCause(&start, missRules...); cause != nil {
			return cause
		}
	}
	if f, found := start.trigger(b.count(ordinary, failed), fault.MayOverload); found {
		return &Cause{Summary: Finding{Claim: FaultAlone, Fault: f}, acted: f.Acted}
	}
	return start.surge(period)
}

// surgeEnd is when the reads were last clearly more than before the overload. While they are, it does not sustain itself.
func (b *breach) surgeEnd(period seconds) time.Duration {
	reads, end := b.count(anyRead, due), period.to
	before := reads.mean(seconds{max(period.from-3, 0), max(period.from-1, 1)})
	for end > period.from && !beyondChance(reads(end-1), before) {
		end--
	}
	if end == period.from {
		return 0
	}
	return seconds{0, end}.span().To
}

// surge finds a burst of reads at the start of an overload.
func (b *breach) surge(period seconds) *Cause {
	reads := b.count(anyRead, due)
	usual, end := b.usual(reads), period.from
	for len(b.healthy) > 0 && beyondChance(reads(end), usual) {
		end++
	}
	if end == period.from {
		return nil
	}
	burst := seconds{period.from, end}
	return &Cause{
		Summary: Finding{Claim: ReadsSurged, BaseRate: rate(usual), Rate: rate(reads.mean(burst)), At: burst.span().To},
		acted:   burst.span(),
	}
}
