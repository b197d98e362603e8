package diagnose

import "time"

// untilExpiry: the old value went when its entry's time was up, and not before.
func untilExpiry(c *staleCase) *Cause {
	if c.AtLeast || c.missedOld() || c.cameBack() || c.rewritten() {
		return nil
	}
	var detail Finding
	expiry, known := c.expiry()
	lifetime, measured := c.lifetime()
	switch ttl := c.Plan.CacheTTL; {
	case known && c.healedAt(expiry, 2*sameMoment):
		detail = Finding{Claim: EndedAtExpiry, At: expiry}
	case known:
		return nil
	case measured && c.missesEvery(lifetime):
		detail = Finding{Claim: EndedAfterLifetime, Length: lifetime}
	case ttl > 0 && (c.healedAt(c.Known+ttl, 2*sameMoment) || measured && c.healedAt(c.old.LastMissEnd+ttl, 2*sameMoment)):
		detail = Finding{Claim: EndedAfterTTL, Length: ttl}
	case c.steadyDelay().Claim == EndedAfterFills:
		detail = c.steadyDelay()
	default:
		return nil
	}
	return &Cause{
		Kind:     TTL,
		Summary:  Finding{Claim: ServedUntilTTL},
		Evidence: evidence(c.staleFor(), detail, c.onlyHitsEvidence()),
		Defences: []string{"invalidate on every write, with a change stream as the guarantee", "a TTL within the bound"},
	}
}

// lifetime runs from the miss that cached the old value to the first read of a newer one.
func (c *staleCase) lifetime() (time.Duration, bool) {
	return c.fresh.FirstEnd - c.old.LastMissEnd, c.old.Misses > 0 && c.old.Hits > 0
}

// missesEvery reports whether the last miss of the new value came one, two or three lifetimes after its first.
func (c *staleCase) missesEvery(lifetime time.Duration) bool {
	since := c.fresh.LastMissEnd - c.fresh.FirstEnd
	for n := time.Duration(1); n <= 3; n++ {
		if c.fresh.Misses > int64(n) && (since-n*lifetime).Abs() <= min(n*sameMoment, lifetime/10) {
			return true
		}
	}
	return false
}
