package diagnose

import (
	"slices"

	"github.com/cachedrill/cachedrill/results"
)

// crossedWrites: the old value is that of a write which was still under way when the newer one was done.
func crossedWrites(c *staleCase) *Cause {
	i := slices.IndexFunc(c.writes, func(w results.Write) bool { return w.Value == c.Stale })
	if i < 0 || c.missedOld() {
		return nil
	}
	older := c.writes[i]
	// It must not have been served all along, or else it is the newer write that never reached the cache.
	if older.Outcome != results.Acknowledged || older.Ended < c.Known || max(c.old.FirstEnd, c.old.Resumed) < c.Written {
		return nil
	}
	return &Cause{
		Kind:    CrossedWrites,
		Summary: Finding{Claim: OlderWriteCachedLast},
		Evidence: evidence(
			Finding{Claim: WritesOverlapped, Old: c.Stale, Span: results.Span{From: older.Sent, To: older.Ended}, New: c.Fresh, Written: c.Known},
			c.comebackEvidence(), c.onlyHitsEvidence()),
		Defences: []string{compareVersions, "delete the entry on a write, in place of storing it"},
	}
}
