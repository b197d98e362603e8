package diagnose

import (
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// lostWrite: acknowledged writes never reached the store. A fault is blamed only
// if all of them came before it ended, and some write that was not in its reach survived.
func lostWrite(run *timeline, result assertions.Result) *Cause {
	lost := *result.When
	cause := &Cause{
		Kind:     LostWrite,
		Summary:  Finding{Claim: WritesNeverStored},
		Defences: []string{"commit before acknowledging (write-through)", "queue writes in a durable log", "keep write-behind for data that can be lost"},
		acted:    lost,
	}
	if !slices.ContainsFunc(result.Missing, func(w results.Write) bool { return !overwritten(run, w) }) {
		cause.Summary = Finding{Claim: WritesCrossedInStore}
		cause.Defences = []string{"have the store compare versions, and refuse the older", "lock the row for the whole of a write"}
		cause.Evidence = evidence(Finding{Claim: LostWriteTimes, Span: lost}, Finding{Claim: StoreHoldsEarlier})
		return cause
	}
	var trigger, served Finding
	for _, f := range slices.Backward(run.faults(anyEffect)) {
		survivor := slices.ContainsFunc(run.Writes, func(w results.Write) bool {
			return w.Outcome == results.Acknowledged && (w.Ended < lost.From || w.Ended > f.Acted.To)
		})
		if f.evicts && survivor && lost.To <= f.Acted.To {
			cause.Summary = Finding{Claim: WritesLostWithCache}
			trigger = Finding{Claim: LostBeforeFaultEnd, Fault: f}
			break
		}
	}
	if at := slices.IndexFunc(run.Sightings, func(s results.Sighting) bool {
		return slices.ContainsFunc(result.Missing, func(w results.Write) bool { return w.Key == s.Key && w.Value == s.Value && s.FirstEnd >= w.Sent })
	}); at >= 0 {
		s := run.Sightings[at]
		served = Finding{Claim: LostValueServed, Key: s.Key, At: s.FirstEnd, Until: max(s.FirstEnd, s.LastSent)}
	}
	cause.Evidence = evidence(Finding{Claim: LostWriteTimes, Span: lost}, trigger, served)
	return cause
}

// overwritten reports whether the store ended up with a write that began before the lost one and ended after it.
func overwritten(run *timeline, lost results.Write) bool {
	return slices.ContainsFunc(run.Audits, func(a results.Audit) bool {
		return a.Key == lost.Key && slices.ContainsFunc(run.Writes, func(w results.Write) bool {
			return w.Key == lost.Key && w.Value == a.Stored.Value && w.Sent < lost.Sent && w.Ended > lost.Ended
		})
	})
}
