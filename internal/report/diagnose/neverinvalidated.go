package diagnose

// neverInvalidated: the entry from before the write went on being served.
func neverInvalidated(c *staleCase) *Cause {
	if c.mayBeRefilled() || !c.onlyHits() && !c.sameEntry() {
		return nil
	}
	// Old and new in turns are several copies, of which the write reached only some.
	inTurns := c.fresh.Count > 0 && c.fresh.FirstEnd < c.LastStale
	toTheEnd := c.AtLeast || inTurns && c.fresh.LastSent-c.LastStale < c.Age/20
	// A value that went away by itself may have had a late invalidation, unless another route's came in time.
	var elsewhere Finding
	if other := c.healedElsewhere(func(other *staleCase) bool { return other.fresh.Hits > 0 && other.Age <= c.bound }); other != nil {
		elsewhere = Finding{Claim: HealedElsewhere, Route: other.Route}
	} else if !toTheEnd && !c.rewritten() {
		return nil
	}
	summary := Finding{Claim: NoInvalidation}
	if inTurns {
		summary = Finding{Claim: PartialInvalidation}
	}
	return &Cause{
		Kind:     NeverInvalidated,
		Summary:  summary,
		Evidence: evidence(c.onlyHitsEvidence(), c.sameEntryEvidence(), elsewhere),
		Defences: []string{"invalidate from the database's change stream, which retries", "a new key for each version, also for listings", "a shorter TTL"},
	}
}
