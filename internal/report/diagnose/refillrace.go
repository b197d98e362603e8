package diagnose

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// refillRace: the old value was put into the cache after the write, and stayed. A fresh read in between
// shows that, but on a busy key there is none: the first read after the delete is the one that refills.
func refillRace(c *staleCase) *Cause {
	if c.sameEntry() {
		return nil
	}
	var miss, entry string
	kept := c.old.Hits > 0 && float64(c.LastStale-c.old.LastMissEnd) >= (1-most)*float64(c.Age)/2
	if c.missedOld() && kept {
		miss = fmt.Sprintf("%q was written at %s; a miss on %q returned the old value at %s, and hits then did until %s",
			c.Key, units.Moment(c.Known), c.Route, units.Moment(c.old.LastMissEnd), units.Moment(c.LastStale))
	}
	if at, stored := c.storedAfterWrite(); stored && (miss != "" || at <= c.Known+c.bound) {
		entry = fmt.Sprintf("by the TTL that it had left, the entry was stored at %s, after the write at %s", units.Moment(at), units.Moment(c.Written))
	}
	// If only misses return the old value, no cache has kept it.
	if miss == "" && entry == "" && (!c.cameBack() || c.missedOld()) {
		return nil
	}
	cause := &Cause{
		Kind:     RefillRace,
		Summary:  "a refill race: a read fetched the old value and cached it after the write's invalidation",
		Defences: []string{"versioned tombstones, so that the cache refuses an older fill", "have the write store the new value, and fill only empty keys"},
	}
	var source string
	switch f, _, lagged := c.laggingReplica(); {
	case c.missedOld() && c.old.LastMissSent < c.Written && c.old.LastMissEnd > c.Known+instant:
		source = "that read was slow: it took " + between(results.Span{From: c.old.LastMissSent, To: c.old.LastMissEnd})
		cause.Defences = append(cause.Defences, "leases")
	case lagged:
		source = "the replica was behind, in " + f.String()
		fallthrough
	case c.missedOld() && c.old.LastMissSent > c.Known:
		cause.Defences = append(cause.Defences, "invalidate from the replica that the fills read")
	}
	cause.Evidence = lines(miss, source, c.comebackLine(), entry)
	return cause
}
