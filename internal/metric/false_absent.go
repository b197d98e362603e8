package metric

import (
	"slices"

	"github.com/cachedrill/cachedrill/results"
)

// FalseAbsent is reads that were told "not found" for a key known to exist, over reads due of such keys.
//
// A key that the run creates is known to exist for reads sent after the create was
// acknowledged. There is no grace, since an outdated filter and a lagging replica
// tell the reader the same untruth; a scope can allow for one. A key that the run
// deletes is known to exist for reads that ended before the delete was sent.
var FalseAbsent = &Metric{
	Name: "false_absent", Source: Requests, Units: []Unit{Ratio}, MaxOnly: true,
	Selects: readsExistingKeys,
	Count:   func(c results.Counts) int64 { return c.FalseAbsent },
	Of: func(w results.Workload, c results.Counts) int64 {
		if w.Absent {
			return c.Created
		}
		return c.Due - c.Gone
	},
	Chart: "Keys that exist, and were not found", Line: "false_absent",
	NotLive: "false_absent is judged only after the run; move this to assertions, or watch error_ratio", NeedsApplication: true,
}

// A workload of absent keys comes to read existing ones only if the run creates some.
func readsExistingKeys(plan results.Plan, f Filter, w results.Workload) bool {
	creates := func(other results.Workload) bool { return other.Writes && other.Absent }
	return f.KeepsReads(w) && (!w.Absent || w.Type == "hot-key" && slices.ContainsFunc(plan.Workloads, creates))
}
