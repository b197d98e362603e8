package diagnose

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// Acted is when the cause itself was at work. It is zero if that is not known.
func (c *Cause) Acted() results.Span { return c.acted }

// setOff finds what set a cause off. It claims nothing if there is no telling, or the trouble was there all along.
func (t *timeline) setOff(c *Cause) Finding {
	step := c.namedFault()
	switch {
	case c.SetOff.Claim == KeyWritten && step.Name != "":
		write := c.SetOff
		write.Claim, write.Fault = KeyWrittenWithFault, step
		return write
	case c.SetOff.Claim != NoClaim:
		return c.SetOff
	case step.Name != "":
		return Finding{Claim: FaultAlone, Fault: step}
	}
	switch c.Kind {
	case AbsentIDs:
		return t.soleWorkload(func(w results.Workload) bool {
			return absent(w) && overlap(w.Span, c.acted) && (w.Type == "enumeration") == (c.Summary.Claim == AbsentIDsPass)
		})
	case Scan:
		return t.soleWorkload(func(w results.Workload) bool { return scanning(w) && overlap(w.Span, c.acted) })
	case SplitKey:
		return t.soleWorkload(func(w results.Workload) bool { return len(w.VariedQuery) > 0 })
	case RisingLoad, SaturatedShard, SaturatedLink, OutOfWorkers:
		return t.soleWorkload(func(w results.Workload) bool {
			return anyRead(w) && w.Span.From > 0 && justBefore(w.Span.From, c.acted)
		})
	case HotShard:
		return t.soleWorkload(func(w results.Workload) bool { return w.Type == "hot-key" })
	case ManyKeys:
		return Finding{Claim: EntriesLeft, At: c.acted.From}
	case Herd:
		for _, f := range t.faults(fault.RemovesEntriesOnce | fault.ExpiresEntries) {
			if justBefore(f.Acted.From, c.acted) {
				return Finding{Claim: FaultAlone, Fault: f}
			}
		}
		return Finding{Claim: KeyLeft, Key: c.Summary.Key, At: c.acted.From}
	}
	return Finding{}
}

// namedFault is the step that the summary or the evidence blames, if any.
func (c *Cause) namedFault() Fault {
	for _, f := range slices.Concat([]Finding{c.Summary}, c.Evidence) {
		if f.Fault.Name != "" && f.Claim != PerhapsLostInFault {
			return f.Fault
		}
	}
	return Fault{}
}

// justBefore allows a second either way, since trouble is timed by whole seconds.
func justBefore(at time.Duration, trouble results.Span) bool {
	return (trouble.From - at).Abs() < time.Second
}

// soleWorkload claims nothing if several fit, since any of them may be the one.
func (t *timeline) soleWorkload(chosen filter) Finding {
	found := slices.DeleteFunc(slices.Clone(t.Plan.Workloads), func(w results.Workload) bool { return !chosen(w) })
	if len(found) != 1 {
		return Finding{}
	}
	return Finding{Claim: WorkloadRan, Name: found[0].Name, Behind: found[0].Type, Span: found[0].Span}
}
