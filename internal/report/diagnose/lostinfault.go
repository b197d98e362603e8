package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// lostInFault: the write came during a fault, and the copy from before it was served afterwards. That the
// service invalidates at other times must show: other writes arrived, or this one was held up by the fault.
func lostInFault(c *staleCase) *Cause {
	f, during := c.faultAtWrite()
	if !during || !c.keptOldCopy() || c.AtLeast && c.othersWentLate() || c.LastStale < f.Acted.To && !c.AtLeast {
		return nil
	}
	outside := func(w fate) bool { return !overlap(f.Acted, results.Span{From: w.Sent, To: w.Ended + 1}) }
	fates := c.fates(c.Route, c.bound)
	// A write just before the fault may have had its invalidation still on the way.
	if countFates(fates, func(w fate) bool {
		return outside(w) && w.late && (w.Sent > f.Acted.From || w.Ended+c.bound < f.Acted.From)
	}) > 0 {
		return nil
	}
	control := Finding{Claim: OthersArrived, Count: countFates(fates, func(w fate) bool { return outside(w) && w.inTime() })}
	if control.Count == 0 {
		const heldUp, minWait = 5, 50 * time.Millisecond
		took, source := c.Known-c.Written, c.sourceTime()
		if source == 0 || !c.AtLeast || took < max(heldUp*source, minWait) || !f.has(fault.StallsCache|fault.ReplacesNode) {
			return nil
		}
		control = Finding{Claim: WriteWasHeldUp, Length: took, Usual: source}
	}
	return &Cause{
		Kind:     LostInFault,
		Summary:  Finding{Claim: InvalidationLost, Fault: f},
		Evidence: evidence(Finding{Claim: WrittenDuringFault, Key: c.Key, Written: c.Known, Until: c.LastStale}, control, c.comebackEvidence(), c.onlyHitsEvidence()),
		Defences: []string{changeStream, "empty a cache node before it takes traffic again", "a shorter TTL"},
	}
}

// faultAtWrite finds a fault that may have kept the write from the cache.
func (c *staleCase) faultAtWrite() (Fault, bool) {
	for _, f := range c.faults(anyEffect) {
		harmless := f.has(holdsReplicaBack | fault.RemovesEntriesOnce | fault.ShrinksCache | fault.FailsOrigin)
		if !harmless && f.Acted.From <= c.Known && c.Written < f.Acted.To {
			return f, true
		}
	}
	return Fault{}, false
}

func (c *staleCase) cacheStalledAtWrite() bool {
	f, during := c.faultAtWrite()
	return during && f.has(fault.StallsCache)
}

// cameBackAfterFault reports whether reads went past the cache during a fault, and found its old copy when that ended.
func (c *staleCase) cameBackAfterFault() bool {
	const noticed = time.Second
	f, during := c.faultAtWrite()
	return during && c.fresh.Count > 0 && c.fresh.FirstEnd < c.old.Resumed && c.old.Resumed >= f.Acted.To-noticed && c.fresh.FirstEnd < f.Acted.To+noticed
}

// keptOldCopy reports whether the old value is known to be the copy from before the write.
func (c *staleCase) keptOldCopy() bool {
	return c.sameEntry() || !c.mayBeRefilled() && c.onlyHits()
}
