package metric

import "github.com/cachedrill/cachedrill/results"

// HitRatio is hits over reads due, on routes that define a hit. Errors and degraded answers are not
// hits. An absent key cannot be a hit in most caches, so its workload counts only if it is named.
var HitRatio = &Metric{
	Name: "hit_ratio", Source: Requests, Units: []Unit{Ratio}, LowIsBad: true,
	Selects: func(plan results.Plan, f Filter, w results.Workload) bool {
		return f.KeepsReads(w) && plan.ReadRoute(w.Route).Hit && (!w.Absent || f.Workload == w.Name)
	},
	Count: func(c results.Counts) int64 { return c.Hits }, Verb: "were hits", CountsDrops: true,
	Reported: func(c results.Counts) int64 { return c.HitField },
	Chart:    "Hit ratio", Line: "hits",
}
