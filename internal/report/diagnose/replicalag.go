package diagnose

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// replicaLag: the route was stale for about as long as the database replica did not have the write.
func replicaLag(c *staleCase) *Cause {
	f, caughtUp, lagged := c.laggingReplica()
	look, seen := c.replicaBehind()
	// Misses that keep returning the old value show the source to be stale, and not just a copy of it.
	sourceStale := c.missedOld() && float64(c.old.LastMissSent-c.Known) >= most*float64(c.Age)
	slack := max(2*instant, c.Age/5)
	switch {
	case lagged && c.healedAt(caughtUp, slack):
	case lagged && sourceStale && caughtUp+slack >= c.old.LastMissSent:
	case seen && sourceStale:
	// With nothing in the cache, the replica is the only layer that the old value can have come from.
	case seen && look.Cache.Holds == results.HoldsNothing && !c.onlyHits() && float64(look.At-c.Known) >= most*float64(c.Age)/2:
	default:
		return nil
	}
	var step, misses, layer string
	if lagged {
		step = fmt.Sprintf("%s kept the write from the replica until about %s", f, units.Moment(caughtUp))
	}
	if sourceStale {
		misses = "misses still returned the old value at " + units.Moment(c.old.LastMissSent)
	}
	if seen {
		layer = "the replica still had it at " + units.Moment(look.At)
	}
	return &Cause{
		Kind:     ReplicaLag,
		Summary:  "reads were stale for as long as the database replica lagged",
		Evidence: lines(fmt.Sprintf("%s was stale for %s, until %s", c.subject(), c.lasted(), units.Moment(c.LastStale)), step, misses, layer),
		Defences: []string{"read from the primary for a while after a write", "have the write store the new value", "take a lagging replica out of service"},
	}
}

// laggingReplica finds a fault that held the write back, and when it let go.
func (c *staleCase) laggingReplica() (f fault, caughtUp time.Duration, found bool) {
	for _, f := range c.faults("replica-lag", "pause-replication") {
		if f.acted.From > c.Known || f.acted.To < c.Known {
			continue
		}
		if f.Type == "replica-lag" {
			return f, min(f.acted.To, c.Known+f.Lag), true
		}
		return f, f.acted.To, true
	}
	return fault{}, 0, false
}
