package diagnose

import (
	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// ownWrite: the read that followed a write went to a copy that lacked it. Whether the
// replies were hits tells the cache from what is behind it. Writes that the store never
// got are another failure, and are named as such.
func ownWrite(run *timeline, result assertions.Result) *Cause {
	stored := map[string]results.Readout{}
	for _, a := range run.Audits {
		stored[a.Key] = a.Stored
	}
	var hits, marked, unstored int
	for _, w := range result.Missing {
		if run.Plan.ReadRoute(run.Plan.Workloads[w.Workload].ReadBack).Hit {
			marked++
		}
		if w.ReadBack.Hit {
			hits++
		}
		if held := stored[w.Key]; held.Original && !held.Hit && !held.Value.Absent {
			unstored++
		}
	}
	missed := float64(len(result.Missing))
	if float64(unstored) >= mainShare*missed {
		return lostWrite(run, result)
	}
	cause := &Cause{
		Kind:     OwnWrite,
		Summary:  Finding{Claim: OwnWriteMissed},
		Defences: []string{atLeastVersion, "send a writer's reads to the primary for a while", "show the write's own reply"},
		acted:    *result.When,
	}
	var source, trigger Finding
	if marked > 0 {
		source = Finding{Claim: ReadBackHits, Percent: percent(float64(hits) / float64(marked)), Count: int64(marked)}
	}
	switch {
	case float64(hits) >= mainShare*missed:
		cause.Summary.Claim = OwnWriteMissedInCache
	case float64(marked-hits) >= mainShare*missed:
		cause.Summary.Claim = OwnWriteMissedBehindCache
	}
	for _, f := range run.faults(holdsReplicaBack) {
		if f.Acted.From <= result.When.From && result.When.To <= f.Acted.To {
			trigger = Finding{Claim: MissedDuringFault, Fault: f}
		}
	}
	cause.Evidence = evidence(Finding{Claim: MissedWriteTimes, Span: *result.When}, source, trigger)
	return cause
}
