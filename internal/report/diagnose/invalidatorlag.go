package diagnose

import "time"

// invalidatorLagSignal is the age, in seconds, of the oldest change that awaits its invalidation.
const invalidatorLagSignal = "invalidator_lag"

// invalidatorLag: the invalidation came, or was on its way, but late.
func invalidatorLag(c *staleCase) *Cause {
	if c.mayBeRefilled() {
		return nil
	}
	var detail Finding
	lag, at, sampled := c.lagNearLastStale()
	expiry, known := c.expiry()
	switch {
	case sampled && float64(lag) >= mainShare*float64(c.Age):
		detail = Finding{Claim: InvalidatorBacklog, Name: invalidatorLagSignal, Length: lag, At: at}
	// An early refresh also replaces an entry, but near its end or with no miss.
	case !sampled && known && !c.AtLeast && expiry > c.healedBy()+c.Age && c.fresh.Misses > 0 && !c.rewritten() && !c.mayBeEvicted():
		detail = Finding{Claim: GoneBeforeExpiry, At: c.healedBy(), Until: expiry}
	case sampled || known || c.AtLeast || c.rewritten() || !c.onlyHits():
		return nil
	case c.steadyDelay().Claim == EndedAfterWrites:
		detail = c.steadyDelay()
	case c.outlivedBy().Claim != NoClaim && !c.mayBeEvicted():
		detail = c.outlivedBy()
	default:
		return nil
	}
	return &Cause{
		Kind:     InvalidatorLag,
		Summary:  Finding{Claim: InvalidationsLate},
		Evidence: evidence(c.staleFor(), detail),
		Defences: []string{"give the invalidator the throughput for the busiest burst of writes", "alarm on its lag", "also invalidate in the write itself"},
	}
}

// lagNearLastStale is the signal's peak within a second or so of the last stale read.
func (c *staleCase) lagNearLastStale() (lag, at time.Duration, sampled bool) {
	for s := range c.SampleLists()[invalidatorLagSignal].All() {
		if s.Problem == "" && (s.At-c.LastStale).Abs() <= time.Second+s.Took {
			if value := time.Duration(s.Value * float64(time.Second)); !sampled || value > lag {
				lag, at, sampled = value, s.At, true
			}
		}
	}
	return lag, at, sampled
}

// mayBeEvicted holds if the cache is known to evict, or the key was read too rarely to be safe from that.
func (c *staleCase) mayBeEvicted() bool {
	if evictions := c.signal(cacheEvictions); evictions != nil {
		return evictions.sum(seconds{secondOf(c.LastStale), secondOf(c.healedBy()) + 1}) > 0
	}
	return c.healedBy()-c.LastStale > time.Second
}
