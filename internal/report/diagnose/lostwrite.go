package diagnose

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// LostWrite is the cause of writes that were acknowledged before they were safe.
const LostWrite Kind = "lost-write"

// lostWrite: acknowledged writes never reached the store. A fault is blamed only
// if all of them came before it ended, and some write that was not in its reach survived.
func lostWrite(run *timeline, result assertions.Result) *Cause {
	lost := *result.When
	cause := &Cause{
		Kind:     LostWrite,
		Summary:  "writes were acknowledged before they were stored, and never arrived",
		Defences: []string{"commit before acknowledging (write-through)", "queue writes in a durable log", "keep write-behind for data that can be lost"},
		acted:    lost,
	}
	if !slices.ContainsFunc(result.Missing, func(w results.Write) bool { return !overwritten(run, w) }) {
		cause.Summary = "writes crossed in the store: an older one ended last, and overwrote the newer"
		cause.Defences = []string{"have the store compare versions, and refuse the older", "lock the row for the whole of a write"}
		cause.Evidence = lines("the lost writes were acknowledged "+between(lost), "the store holds the value of an earlier write that was still under way then")
		return cause
	}
	var trigger, served string
	for _, f := range slices.Backward(run.faults()) {
		survivor := slices.ContainsFunc(run.Writes, func(w results.Write) bool {
			return w.Outcome == results.Acknowledged && (w.Ended < lost.From || w.Ended > f.acted.To)
		})
		if f.Evicts && survivor && lost.To <= f.acted.To {
			cause.Summary = "writes were acknowledged before they were stored, and were lost with the cache's entries, as under write-behind"
			trigger = fmt.Sprintf("all were acknowledged before the end of %s", f)
			break
		}
	}
	if at := slices.IndexFunc(run.Sightings, func(s results.Sighting) bool {
		return slices.ContainsFunc(result.Missing, func(w results.Write) bool { return w.Key == s.Key && w.Value == s.Value && s.FirstEnd >= w.Sent })
	}); at >= 0 {
		s := run.Sightings[at]
		served = fmt.Sprintf("readers of %q were served a lost value from %s until %s", s.Key, units.Moment(s.FirstEnd), units.Moment(max(s.FirstEnd, s.LastSent)))
	}
	cause.Evidence = lines("the lost writes were acknowledged "+between(lost), trigger, served)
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
