package diagnose

import "time"

// failover: the new value was served, and the old one came back from the cache as a node was replaced.
func failover(c *staleCase) *Cause {
	const election = 2 * time.Second
	if !c.cameBack() {
		return nil
	}
	for _, f := range c.faults("failover", "kill-shard") {
		refilled := c.missedOld() && c.old.LastMissEnd >= f.acted.From
		if refilled || c.old.Resumed < f.acted.From || c.old.Resumed > f.acted.To+election {
			continue
		}
		return &Cause{
			Kind:     Failover,
			Summary:  "the old value came back with " + f.String() + ": the cache node that took over had missed the invalidation",
			Evidence: lines(c.comebackLine(), c.onlyHitsLine(), c.sameEntryLine()),
			Defences: []string{"replay recent invalidations when a node is promoted", "empty a promoted node that was behind", "a shorter TTL"},
		}
	}
	return nil
}
