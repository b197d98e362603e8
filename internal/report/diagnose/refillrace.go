package diagnose

import "github.com/cachedrill/cachedrill/results"

// refillRace: the old value was put into the cache after the write, and stayed. A fresh read in between
// shows that, but on a busy key there is none: the first read after the delete is the one that refills.
func refillRace(c *staleCase) *Cause {
	// Misses that went past a cache which hung filled nothing.
	if c.sameEntry() || c.cacheStalledAtWrite() && c.cameBackAfterFault() {
		return nil
	}
	var miss, entry Finding
	kept := c.old.Hits > 0 && float64(c.LastStale-c.old.LastMissEnd) >= (1-mainShare)*float64(c.Age)/2
	// Many HTTP caches are never purged. A fill that began before the write and ended before its
	// acknowledgement looks the same on those, where it is an ordinary expiry that fell on the write.
	chance := c.route().Proxy && c.old.LastMissSent < c.Written && c.old.LastMissEnd <= c.Known
	if c.missedOld() && kept && !chance {
		miss = Finding{Claim: MissReturnedOld, Key: c.Key, Written: c.Known, Route: c.Route, At: c.old.LastMissEnd, Until: c.LastStale}
	}
	// Where some copies ended up fresh, the slow read may have been the fill of one of those.
	someFresh := c.fresh.Count > 0 && c.fresh.FirstEnd < c.LastStale && !c.cameBack()
	if timed := c.timedRefill(); timed.Claim != NoClaim && !someFresh {
		miss = timed
	}
	// A miss in front that took as long as a read of the source went through this cache too.
	if front, source := c.fetchedInFront(), c.sourceTime(); miss.Claim == NoClaim && front != nil && source > 0 && c.old.Hits > 0 {
		if fetch := front.refillAfterPurge(); front.missedOld() && front.old.LastMissEnd-front.old.LastMissSent >= source {
			miss = fetch
		}
	}
	f, _, lagged := c.laggingReplica()
	// A write that removed the entry while the replica lacked its value is all that a race needs.
	if expiry, _ := c.expiry(); lagged && c.replacedEntry() {
		first, _ := c.firstExpiry()
		entry = Finding{Claim: EntryWasReplaced, At: first, Until: expiry}
	}
	if at, stored := c.storedAfterWrite(); stored && (miss.Claim != NoClaim || at <= c.Known+c.bound) {
		entry = Finding{Claim: StoredAfterWrite, At: at}
	}
	// If only misses return the old value, no cache has kept it. One that comes back long after the write is another node's copy.
	soonBack := c.cameBack() && !c.missedOld() && !c.cameBackAfterFault() && c.old.Resumed <= c.Known+c.bound
	if miss.Claim == NoClaim && entry.Claim == NoClaim && !soonBack {
		return nil
	}
	if entry.Claim == NoClaim && c.fetchedInFront() == nil && c.mostKeptTheirCopy() {
		return nil
	}
	cause := &Cause{
		Kind:     RefillRace,
		Summary:  Finding{Claim: OldValueRefilled},
		Defences: []string{tombstones, fillOnlyEmpty},
	}
	var source Finding
	switch {
	case c.missedOld() && c.old.LastMissSent < c.Written && c.old.LastMissEnd > c.Known+sameMoment:
		source = Finding{Claim: SlowFill, Span: results.Span{From: c.old.LastMissSent, To: c.old.LastMissEnd}}
		cause.Defences = append(cause.Defences, leases)
	case lagged:
		source = Finding{Claim: FilledFromReplica, Fault: f}
		fallthrough
	case c.missedOld() && c.old.LastMissSent > c.Known:
		cause.Defences = append(cause.Defences, replicaStream)
	}
	cause.Evidence = evidence(miss, source, c.comebackEvidence(), entry)
	return cause
}
