package metric

import "github.com/cachedrill/cachedrill/results"

// MissedOwnWrites is the number of acknowledged writes that the writer's next read did not show.
var MissedOwnWrites = &Metric{
	Name: "missed_own_writes", Source: Writes, Units: []Unit{Number}, MaxOnly: true,
	Selects: func(_ results.Plan, f Filter, w results.Workload) bool {
		return w.ReadBack != "" && (f.Read == "" || f.Read == w.ReadBack)
	},
	Chart: "Writes that the writer missed", Line: "missed so far",
	NotLive: "missed_own_writes is counted only after the run; move this to assertions", NeedsApplication: true,
}
