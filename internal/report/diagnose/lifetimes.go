package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// lastFill is when a value last came from behind the route's cache, by the replies' word or by their times.
func (c *staleCase) lastFill(s results.Sighting) (at time.Duration, known bool) {
	before := s.Timings.Before
	if s.Hits+s.Misses == 0 && typical(before) > 0 && before.Slowest >= slowFactor*typical(before) && c.sourceTime() > 0 {
		return before.SlowestSent, before.Slowest > c.sourceTime()*2/3 && before.Slowest < 2*c.sourceTime()+slowFactor*typical(before)
	}
	if s.Misses == 0 {
		return s.FirstEnd, s.Hits > 0 // or earlier
	}
	return s.LastMissEnd, s.Hits > 0
}

// outlivedBy finds a copy on the same route that lived clearly longer than the old value's did. Then no TTL ended that one.
func (c *staleCase) outlivedBy() Finding {
	const jitter = 1.25
	filled, known := c.lastFill(c.old)
	if !known || c.old.Misses == 0 {
		return Finding{}
	}
	lived, longest := c.healedBy()-filled, time.Duration(0)
	for _, s := range c.Sightings {
		if s.Route == c.Route && s.Hits > 0 && s.Misses > 0 {
			longest = max(longest, s.LastSent-s.LastMissEnd)
		}
	}
	if float64(longest) < jitter*float64(lived) {
		return Finding{}
	}
	return Finding{Claim: GoneBeforeOthers, Length: lived, Usual: longest}
}

// ending is when one old value went: between from and to.
type ending struct{ filled, written, from, to time.Duration }

// endings has one for each window on the route whose value went by itself, and whose fill is known.
func (c *staleCase) endings() []ending {
	var all []ending
	for _, w := range c.windows {
		if w.Route != c.Route || w.AtLeast {
			continue
		}
		other := newStaleCase(c.timeline, w, c.bound)
		if filled, known := other.lastFill(other.old); known && other.onlyHits() && !other.rewritten() {
			all = append(all, ending{filled, other.Known, other.LastStale, other.healedBy()})
		}
	}
	return all
}

// commonDelay reports whether all the values went about equally long after the moment that start picks, and how long.
func commonDelay(endings []ending, start func(ending) time.Duration) (delay time.Duration, common bool) {
	const jitter = 1.15
	least, most := time.Duration(0), time.Duration(1<<62)
	for _, e := range endings {
		least, most = max(least, e.from-start(e)), min(most, e.to-start(e))
	}
	return (least + most) / 2, float64(least) <= jitter*float64(most)
}

// steadyDelay finds that several values went equally long after their fills but not their writes, as by a TTL, or the reverse.
func (c *staleCase) steadyDelay() Finding {
	endings := c.endings()
	afterFill, byFill := commonDelay(endings, func(e ending) time.Duration { return e.filled })
	afterWrite, byWrite := commonDelay(endings, func(e ending) time.Duration { return e.written })
	switch {
	case byFill && !byWrite:
		return Finding{Claim: EndedAfterFills, Count: int64(len(endings)), Length: afterFill}
	// A copy from before the run may be of any age, so two could agree by chance.
	case byWrite && !byFill && len(endings) > 2:
		return Finding{Claim: EndedAfterWrites, Count: int64(len(endings)), Length: afterWrite}
	}
	return Finding{}
}
