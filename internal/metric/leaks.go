package metric

import "github.com/cachedrill/cachedrill/results"

// Leaks is the number of replies that broke a persona's rule or were another key's, or their share of all replies.
var Leaks = &Metric{
	Name: "leaks", Source: Requests, Units: []Unit{Number, Ratio}, MaxOnly: true,
	Selects: allRequests,
	Count:   func(c results.Counts) int64 { return c.Privacy.Leaks },
	Of:      func(_ results.Workload, c results.Counts) int64 { return c.Privacy.Searched },
	Chart:   "Leaks", Line: "leaked replies",
	NotLive: "leaks is judged only after the run; move this to assertions", NeedsApplication: true,
}
