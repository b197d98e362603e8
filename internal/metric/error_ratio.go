package metric

import "github.com/cachedrill/cachedrill/results"

// ErrorRatio is transport errors, timeouts, drops and unexpected statuses over requests due, reads
// and writes alike. A request that the generator lost is no error, since the target never failed it.
var ErrorRatio = &Metric{
	Name: "error_ratio", Source: Requests, Units: []Unit{Ratio},
	Selects: allRequests, CountsDrops: true,
	Count: func(c results.Counts) int64 { return c.Errors() + c.Dropped }, Verb: "failed",
	Chart: "Errors", Line: "errors",
}
