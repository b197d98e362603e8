package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// replicaLag: the route was stale for about as long as the database replica did not have the write.
func replicaLag(c *staleCase) *Cause {
	f, caughtUp, lagged := c.laggingReplica()
	probe, seen := c.replicaBehind()
	// Misses that keep returning the old value show the source to be stale, and not just a copy of it.
	sourceStale := c.missedOld() && float64(c.old.LastMissSent-c.Known) >= mainShare*float64(c.Age)
	slack := max(2*sameMoment, c.Age/5)
	fetched := c.fetchedEachTime()
	switch {
	case fetched.Claim != NoClaim:
	case lagged && c.healedAt(caughtUp, slack):
	case lagged && sourceStale && caughtUp+slack >= c.old.LastMissSent:
	case seen && sourceStale:
	// With nothing in the cache, the replica is the only layer that the old value can have come from.
	case seen && probe.Cache.Holds == results.HoldsNothing && !c.onlyHits() && float64(probe.At-c.Known) >= mainShare*float64(c.Age)/2:
	default:
		return nil
	}
	var step, misses, layer Finding
	if lagged {
		step = Finding{Claim: ReplicaHeldBack, Fault: f, Until: caughtUp}
	}
	if sourceStale {
		misses = Finding{Claim: MissesWereStale, At: c.old.LastMissSent}
	}
	if seen {
		layer = Finding{Claim: ReplicaHeldOld, At: probe.At}
	}
	return &Cause{
		Kind:     ReplicaLag,
		Summary:  Finding{Claim: ReplicaLagged},
		Evidence: evidence(c.staleFor(), step, misses, layer, fetched),
		Defences: []string{readPrimary, storeOnWrite, "take a lagging replica out of service"},
	}
}

// laggingReplica finds a fault that held the write back, and when it let go.
func (c *staleCase) laggingReplica() (f Fault, caughtUp time.Duration, found bool) {
	for _, f := range c.faults(holdsReplicaBack) {
		if f.Acted.From > c.Known || f.Acted.To < c.Known {
			continue
		}
		if f.has(fault.DelaysReplica) {
			return f, min(f.Acted.To, c.Known+f.lag), true
		}
		return f, f.Acted.To, true
	}
	return Fault{}, 0, false
}
