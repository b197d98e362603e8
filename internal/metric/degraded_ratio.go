package metric

import "github.com/cachedrill/cachedrill/results"

// DegradedRatio is fallback answers over reads due.
var DegradedRatio = &Metric{
	Name: "degraded_ratio", Source: Requests, Units: []Unit{Ratio},
	Selects: allReads,
	Count:   func(c results.Counts) int64 { return c.Degraded }, Verb: "were degraded",
	Reported: func(c results.Counts) int64 { return c.DegradedField },
	Chart:    "Errors", Line: "degraded", NeedsApplication: true,
}
