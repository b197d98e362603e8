package diagnose

import (
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
)

// byDepth orders the causes that several bounds can share. Of two that fit one event, the earlier explains the later.
var byDepth = []Kind{MissingKeys, FalseAbsent, SplitKey, SaturatedLink, SaturatedShard, OutOfWorkers, AbsentIDs, SlowCache, DeadShard, Scan, SmallCache, Herd, ColdCache, RisingLoad, ManyKeys, HotShard}

// shareCauses gives the bounds that one event broke the same cause. Each bound sees the event through its
// own metric, and one may see too little: ten slow reads break a p99, and are too few to name a herd.
// breaches has nil for a bound that is not about load.
func shareCauses(breaches []*breach, causes []*Cause) {
	own := slices.Clone(causes)
	depth := func(c *Cause) int {
		if c == nil {
			return len(byDepth)
		}
		return slices.Index(byDepth, c.Kind)
	}
	for i, b := range breaches {
		if b == nil || depth(own[i]) < 0 {
			continue
		}
		var best *Cause
		for j, other := range breaches {
			if other != nil && depth(own[j]) >= 0 && depth(own[j]) < depth(best) && (i == j || b.followsFrom(other, own[j], own[i] != nil)) {
				best = own[j]
			}
		}
		causes[i] = best
	}
}

// followsFrom reports whether the cause of another breach accounts for this one too. explained says that this one has a cause of its own.
func (b *breach) followsFrom(other *breach, cause *Cause, explained bool) bool {
	near := func(w seconds, second int) bool { return w.from-1 <= second && second <= w.to }
	onShard := cause.Kind == SaturatedShard || cause.Kind == SaturatedLink
	during := near(other.window, b.peak) || (!explained || onShard || cause.Kind == OutOfWorkers) && near(secondsOf(cause.acted), b.peak)
	switch {
	case b.metric == metric.ShardShare:
		return onShard && (during || near(b.window, other.peak))
	case cause.Kind == HotShard, cause.Kind == MissingKeys, cause.Kind == FalseAbsent, b.metric == metric.FalseAbsent, b.mostlyRejected():
		return false // these are told by counts of their own, which each bound has seen for itself
	case !during && !b.sameKeyMissed(cause):
		return false
	}
	// Both must be about the same reads: ids that do not exist may load the database while an expiry costs hits.
	mine, theirs := b.misses(anyRead).sum(b.window), other.misses(anyRead).sum(b.window)
	if min(mine, theirs) < mainShare*max(mine, theirs) && (explained || b.metric == metric.HitRatio) {
		return false
	}
	return b.symptomRose() || b.metric.Source == metric.Requests && mine >= mainShare*b.symptom.sum(b.window)
}

// sameKeyMissed reports whether the cause is a herd whose key made this breach's misses too, as when it expires again and again.
func (b *breach) sameKeyMissed(cause *Cause) bool {
	if cause.Kind != Herd {
		return false
	}
	key, count := commonest(b.keyCounts(seconds{b.window.from, b.window.to + 1}, missedKeys))
	return key == cause.Summary.Key && count >= mainShare*b.excess(b.count(anyRead, b.missed))
}

// shareSymptoms gives the cause of a leak or of staleness to a bound that measures the same trouble in another way.
func shareSymptoms(run *timeline, all []assertions.Result, breaches []*breach, causes []*Cause) {
	for i, result := range all {
		for j, other := range all {
			switch cause := causes[j]; {
			case cause == nil || i == j || result.Verdict != assertions.Fail:
			case cause.Kind == InvalidatorLag && result.Assertion.Metric == invalidatorLagSignal:
				causes[i] = cause
			case causes[i] == nil && breaches[i] != nil && breaches[i].metric == metric.ErrorRatio && breaches[i].mostlyRejected():
				causes[i] = cachedErrors(run, cause, other.Leaks)
			}
		}
	}
}

// cachedErrors adds to the cause of some leaks, if most of the run's replies of 4xx were such leaks from the cache.
func cachedErrors(run *timeline, cause *Cause, leaks []assertions.Leak) *Cause {
	// One reply may break several rules, so of the leaks between two visitors only the commonest counts.
	type pair struct{ route, viewer, owner string }
	byPair := map[pair]int64{}
	var cached int64
	for _, leak := range leaks {
		if id := (pair{leak.Route, leak.Viewer, leak.Owner}); leak.Status >= 400 && leak.Hits > byPair[id] {
			cached, byPair[id] = cached+leak.Hits-byPair[id], leak.Hits
		}
	}
	turnedAway := run.count(anyRead, rejected).sum(seconds{0, run.length})
	if cause.Kind != WrongPersona || cached == 0 || float64(cached) < mainShare*turnedAway {
		return nil
	}
	shared := *cause
	shared.Evidence = evidence(append(slices.Clone(cause.Evidence), Finding{Claim: ErrorsWereCached, Count: cached, Of: int64(turnedAway)})...)
	return &shared
}
