package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
)

// failover: the new value was served, and the old one came back from the cache as a node was replaced.
func failover(c *staleCase) *Cause {
	const election = 2 * time.Second
	if !c.cameBack() {
		return nil
	}
	for _, f := range c.faults(fault.ReplacesNode) {
		refilled := c.missedOld() && c.old.LastMissEnd >= f.Acted.From
		if refilled || c.cameBackAfterFault() || c.old.Resumed < f.Acted.From || c.old.Resumed > f.Acted.To+election {
			continue
		}
		return &Cause{
			Kind:     Failover,
			Summary:  Finding{Claim: NodeMissedInvalidation, Fault: f},
			Evidence: evidence(c.comebackEvidence(), c.onlyHitsEvidence(), c.sameEntryEvidence()),
			Defences: []string{rewind, "empty a promoted node that was behind", "a shorter TTL"},
		}
	}
	return nil
}
