package diagnose

import (
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
)

// longWatch is how many bounds a value must stay stale for, before a late invalidation is no longer expected.
const longWatch = 3

// neverInvalidated: the entry from before the write went on being served.
func neverInvalidated(c *staleCase) *Cause {
	if !c.keptOldCopy() || c.othersWentLate() {
		return nil
	}
	// Old and new in turns are several copies, of which the write reached only some.
	inTurns := c.fresh.Count > 0 && c.fresh.FirstEnd < c.LastStale && !c.cameBackAfterFault()
	toTheEnd := c.AtLeast || inTurns && c.fresh.LastSent-c.LastStale < c.Age/20
	fates := c.fates(c.Route, c.bound)
	// The invalidation may only have been late, unless others came in time or it had long enough.
	var control Finding
	if n := countFates(fates, func(w fate) bool { return w.inTime() && w.Key != c.Key }); n > 0 && (toTheEnd || c.rewritten()) {
		control = Finding{Claim: SomeArrived, Count: n, Of: int64(len(fates))}
	} else if other := c.healedElsewhere(func(other *staleCase) bool { return other.cached() && other.Age <= c.bound }); other != nil {
		control = Finding{Claim: HealedElsewhere, Route: other.Route, At: other.healedBy()}
	} else if !c.replacedByNextWrite() && (!toTheEnd || c.Age < longWatch*c.bound && !c.sameEntry()) {
		return nil
	}
	// A race also strikes only some writes, and its fill from another cache may be too quick to show.
	if control.Claim == SomeArrived && c.timedHits() && c.old.Timings.Around.Count > 0 && !c.sameEntry() && !c.cameBackAfterFault() {
		return nil
	}
	cause := &Cause{
		Kind:     NeverInvalidated,
		Summary:  Finding{Claim: CopyNotInvalidated},
		Defences: []string{changeStream, keyPerVersion, "a shorter TTL"},
	}
	var step Finding
	switch f, during := c.faultAtWrite(); {
	case inTurns:
		cause.Summary.Claim = PartialInvalidation
	case during && countFates(fates, func(w fate) bool { return w.late && (w.Ended < f.Acted.From || w.Sent > f.Acted.To) }) == 0:
		step = Finding{Claim: PerhapsLostInFault, Fault: f}
	case control.Claim == NoClaim && c.noWriteArrived():
		cause.Kind, cause.Summary = NoInvalidation, Finding{Claim: NothingInvalidates, Route: c.Route}
		cause.Defences = []string{"remove or replace the cached copy on every write", changeStream, "a TTL within the bound"}
		control = Finding{Claim: NoneArrived, Count: int64(len(fates))}
	}
	cause.Evidence = evidence(c.onlyHitsEvidence(), step, c.sameEntryEvidence(), control)
	return cause
}

// othersWentLate reports whether another old value on the route went by itself, after about as long as this one was watched or longer.
func (c *staleCase) othersWentLate() bool {
	return slices.ContainsFunc(c.windows, func(w assertions.StaleWindow) bool {
		return w.Route == c.Route && w.Key != c.Key && !w.AtLeast && w.Age > c.bound && w.Age >= c.Age*3/4 && !newStaleCase(c.timeline, w, c.bound).rewritten()
	})
}

// noWriteArrived reports whether several writes were watched, and every one left the old value past the bound.
func (c *staleCase) noWriteArrived() bool {
	fates := c.fates(c.Route, c.bound)
	return c.AtLeast && len(fates) > 1 && !slices.ContainsFunc(fates, func(w fate) bool { return !w.late })
}

// replacedByNextWrite reports whether the old value went with a later write, and so soon after it that chance is unlikely.
func (c *staleCase) replacedByNextWrite() bool {
	fates := c.fates(c.Route, c.bound)
	return c.rewritten() && (countFates(fates, fate.inTime) > 1 || c.healedBy()-c.LastStale < 2*sameMoment && len(fates) <= 2)
}
