package metric

import "github.com/cachedrill/cachedrill/results"

// LostWrites is the number of acknowledged writes that the source of truth lacks after the run.
var LostWrites = &Metric{
	Name: "lost_writes", Source: Writes, Units: []Unit{Number}, MaxOnly: true,
	Selects: func(_ results.Plan, _ Filter, w results.Workload) bool { return w.Writes },
	Chart:   "Lost writes", Line: "lost so far",
	NotLive: "lost_writes is counted only after the run; move this to assertions", NeedsApplication: true,
}
