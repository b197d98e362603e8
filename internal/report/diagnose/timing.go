package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Where no reply says whether it was a hit, a fill shows by taking longer. A read may also be
// slow by chance, so these rules ask for more than one slow read, and often decide nothing.

// slowFactor is how many hits' time a read must take to be taken for a fill.
const slowFactor = 2

// typical is the mean without the slowest read, or 0 if there are too few.
func typical(t results.Timing) time.Duration {
	const enough = 3
	if t.Count < enough {
		return 0
	}
	return (t.Total - t.Slowest) / time.Duration(t.Count-1)
}

// hitTime is what a read typically took when things were quickest, or 0.
func (c *staleCase) hitTime() (quickest time.Duration) {
	for _, t := range []results.Timing{c.old.Timings.Before, c.old.Timings.Later, c.fresh.Timings.Before} {
		if took := typical(t); took > 0 && (quickest == 0 || took < quickest) {
			quickest = took
		}
	}
	return quickest
}

// sourceTime is what a read of the source of truth took, or 0.
func (c *staleCase) sourceTime() time.Duration {
	for _, a := range c.audits {
		if a.Stored.Problem == "" && !a.Stored.Hit {
			return a.Stored.Ended - a.Stored.Sent
		}
	}
	return 0
}

// timed reports whether the old value's replies did not say what they were, and their times are all known.
func (c *staleCase) timed() bool {
	return c.old.Hits+c.old.Misses == 0 && c.old.Timings.Later.Count > 0 && c.hitTime() > 0 && c.Plan.Workers <= 1
}

// slowSoonAfterWrite returns the reads whose slowest came within the bound, and took as long as a fill might.
func (c *staleCase) slowSoonAfterWrite() (results.Timing, bool) {
	around, later := c.old.Timings.Around, c.old.Timings.Later
	// A fill from another cache adds little, and shows only by being the slowest of many.
	if around.Slowest > later.Slowest && later.Count > around.Count {
		return around, true
	}
	for _, t := range []results.Timing{around, later} {
		if t.Slowest >= slowFactor*c.hitTime() && t.SlowestSent < c.Known+c.bound {
			return t, true
		}
	}
	return results.Timing{}, false
}

// timedRefill finds a read just after the write that was slow and returned the old value, when later ones were quick.
// It must stand out from chance: as the slowest of all by far, or as long as a read of the source.
func (c *staleCase) timedRefill() Finding {
	if !c.timed() || c.cacheStalledAtWrite() {
		return Finding{}
	}
	slow, found := c.slowSoonAfterWrite()
	later, source := c.old.Timings.Later, c.sourceTime()
	if !found || typical(later) == 0 || slow.Slowest < slowFactor*typical(later) {
		return Finding{}
	}
	likeSource := source > 0 && c.rarelyAsSlow(slow) && slow.Slowest > source*2/3 && slow.Slowest < 2*source+slowFactor*c.hitTime()
	if slow != c.old.Timings.Around || !likeSource && slow.Slowest < later.Slowest*3/2 {
		return Finding{}
	}
	return Finding{Claim: SlowReadReturnedOld, Key: c.Key, Written: c.Known, At: slow.SlowestSent, Length: slow.Slowest, Usual: typical(later)}
}

// rarelyAsSlow reports whether a hit is unlikely to have taken as long as the slowest of these reads. If
// hits take 1 ms at best and 2 ms on average, at most one in ten takes 11 ms, however their times vary.
func (c *staleCase) rarelyAsSlow(reads results.Timing) bool {
	mean := typical(c.old.Timings.Later)
	fastest := mean
	for _, round := range c.rounds {
		for _, a := range round.Answers {
			fastest = min(fastest, a.Fastest)
		}
	}
	return time.Duration(reads.Count)*(mean-fastest) < reads.Slowest-fastest
}

// timedHits reports whether the old value came as quickly after the write as before it, and faster than from the source.
func (c *staleCase) timedHits() bool {
	if !c.timed() {
		return false
	}
	_, slow := c.slowSoonAfterWrite()
	return !slow && typical(c.old.Timings.Later) < c.hitTime()*3/2 && c.sourceTime() >= c.hitTime()*3/2
}

// unreadAroundWrite reports whether no read can have raced the write.
func (c *staleCase) unreadAroundWrite() bool {
	_, slow := c.slowSoonAfterWrite()
	return c.timed() && !slow
}

// fetchedEachTime finds that reads past the bound were no longer hits, as they had been
// before the write, and took as long as those of the source. So no cache had the old value.
func (c *staleCase) fetchedEachTime() Finding {
	source := c.sourceTime()
	var took time.Duration
	if c.timed() && typical(c.old.Timings.Later) >= slowFactor*c.hitTime() {
		took = typical(c.old.Timings.Later)
	}
	for _, round := range c.rounds {
		for _, a := range round.Answers {
			switch {
			case round.Sent < c.Known+c.bound || a.Value != c.Stale:
			case a.Hit:
				return Finding{}
			case a.Miss && c.old.Hits > 0:
				took = max(took, (a.Fastest+a.Slowest)/2)
			}
		}
	}
	if source == 0 || took < source*2/3 {
		return Finding{}
	}
	return Finding{Claim: StaleReadsWereSlow, Length: took, Usual: source}
}
