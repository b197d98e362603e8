package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// outlives is how long an overload must go on after its trigger to be called self-sustaining.
// A queue that merely drains is gone sooner, since its readers time out.
const outlives = 3 * time.Second

var overloadDefences = []string{"cap the fills in flight", "cache an answer even if its reader has gone", "a budget for retries"}

// afterOverload explains a breach within an overload by how that began, since later
// on every kind of read fails alike. The cause is the trigger if the bound's scope
// includes it, and otherwise the overload that it left behind. Both are told.
func afterOverload(s *scene) *Cause {
	spell, found := s.overload()
	if !found || !s.symptomRose() && spell.from > 0 {
		return nil
	}
	cause := s.trigger(spell)
	if cause == nil {
		return nil
	}
	ended := cause.acted.To
	if spell.span().To-ended < outlives {
		if cause.Kind == "" {
			return nil
		}
		return cause
	}
	after := seconds{secondOf(ended) + 1, spell.to}
	aftermath := fmt.Sprintf("%s, with the trigger over, %s of reads still failed", between(after.span()),
		percent(s.count(anyRead, failed).sum(after)/s.count(anyRead, due).sum(after)))
	if demand, ran := s.signal(dbDemand), s.signal(dbQPS); demand != nil && ran != nil {
		aftermath += fmt.Sprintf("; the database was asked for %s and ran %s", rate(demand.mean(after)), rate(ran.mean(after)))
	}
	if cause.Kind != "" && s.inScope(results.Span{From: cause.acted.From, To: ended - time.Millisecond}) {
		cause.Summary += "; the overload then sustained itself"
		cause.Evidence = append(cause.Evidence[:min(len(cause.Evidence), 2)], aftermath)
		if !slices.Contains(cause.Defences, overloadDefences[0]) {
			cause.Defences = append(slices.Clone(cause.Defences), overloadDefences[0])
		}
		return cause
	}
	return &Cause{
		Kind:     SustainedOverload,
		Summary:  "the overload outlived its trigger: reads fail before they can refill the cache, so the misses go on",
		Evidence: lines("the trigger: "+cause.Summary, aftermath),
		Defences: overloadDefences,
	}
}

// overload finds the unbroken seconds, at or just after the peak, in which many reads failed for want of the database.
func (s *scene) overload() (spell seconds, found bool) {
	const failing = 0.02
	failures, reads := s.count(ordinary, failed), s.count(ordinary, due)
	served := s.count(ordinary, hits)
	load, _ := s.database()
	overloaded := func(second int) bool {
		// A target that is simply down serves no hits and asks nothing of its database.
		alive := served(second) > 0
		if load != nil {
			alive = load(second) > 0
		}
		return alive && failures(second) >= max(failing*reads(second), fewest/2)
	}
	for _, second := range []int{s.peak, s.peak + 1, s.peak - 1} {
		if overloaded(second) {
			spell = seconds{second, second + 1}
			for overloaded(spell.from - 1) {
				spell.from--
			}
			for overloaded(spell.to) {
				spell.to++
			}
			return spell, true
		}
	}
	return spell, false
}

// trigger explains the start of an overload. One that is no failure of the cache has no Kind.
func (s *scene) trigger(spell seconds) *Cause {
	start := *s
	start.counted = anyRead
	start.healthy = slices.DeleteFunc(slices.Clone(s.healthy), func(second int) bool { return second >= spell.from && second < spell.to })
	for _, second := range []int{spell.from, spell.from - 1, spell.from + 1} {
		if second < 0 || second >= len(s.cells) {
			continue
		}
		start.window, start.peak = seconds{second, second + 1}, second
		// The trigger may lie outside the bound's scope.
		start.result.Scope = []results.Span{start.window.span()}
		if start.generatorStruggled() {
			return nil
		}
		if cause := start.first(missRules...); cause != nil {
			return cause
		}
	}
	if f, found := start.culprit(s.count(ordinary, failed), "slow-database", "network", "exec"); found {
		return &Cause{Summary: f.String(), acted: f.acted}
	}
	return start.surge(spell)
}

// surge finds a burst of reads at the start of an overload.
func (s *scene) surge(spell seconds) *Cause {
	reads := s.count(anyRead, due)
	usual, end := s.usual(reads), spell.from
	for len(s.healthy) > 0 && beyondChance(reads(end), usual) {
		end++
	}
	if end == spell.from {
		return nil
	}
	burst := seconds{spell.from, end}
	return &Cause{
		Summary: fmt.Sprintf("reads rose from %s to %s, until %s", rate(usual), rate(reads.mean(burst)), units.Moment(burst.span().To)),
		acted:   burst.span(),
	}
}
