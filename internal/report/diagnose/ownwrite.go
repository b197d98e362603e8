package diagnose

import (
	"fmt"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// OwnWrite is the cause of a writer being served a copy from before their write.
const OwnWrite Kind = "own-write"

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
		for _, route := range run.Plan.Reads {
			if route.Name == run.Plan.Workloads[w.Workload].ReadBack && route.Hit {
				marked++
			}
		}
		if w.ReadBack.Hit {
			hits++
		}
		if look := stored[w.Key]; look.Original && !look.Hit && !look.Value.Absent {
			unstored++
		}
	}
	missed := float64(len(result.Missing))
	if float64(unstored) >= most*missed {
		return lostWrite(run, result)
	}
	cause := &Cause{
		Kind:     OwnWrite,
		Summary:  "writers were served a copy from before their own write",
		Defences: []string{"read at least the version that the write returned", "send a writer's reads to the primary for a while", "show the write's own reply"},
		acted:    *result.When,
	}
	var source, trigger string
	if marked > 0 {
		source = fmt.Sprintf("%s of %d such replies were cache hits", percent(float64(hits)/float64(marked)), marked)
	}
	switch {
	case float64(hits) >= most*missed:
		cause.Summary += ", which the cache still held"
	case float64(marked-hits) >= most*missed:
		cause.Summary += ", from behind the cache, as by a lagging replica"
	}
	for _, f := range run.faults("replica-lag", "pause-replication") {
		if f.acted.From <= result.When.From && result.When.To <= f.acted.To {
			trigger = "all came during " + f.String()
		}
	}
	cause.Evidence = lines("the missed writes were acknowledged "+between(*result.When), source, trigger)
	return cause
}
