package metric

import (
	"math"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Latency is a percentile of the time from when a request was due to its last byte.
var Latency = &Metric{
	Name: "latency", Source: Requests, Units: []Unit{Seconds}, MaxOnly: true,
	Selects: allRequests, CountsDrops: true,
	Chart: "Latency",
}

// Percentile ranks the requests without a reply above all the durations, and is false if it falls
// on one of them. Leaving them out would make a target look faster the more requests it ignored.
func Percentile(durations *results.Distribution, noReply int64, p float64) (time.Duration, bool) {
	rank := results.NearestRank(p, durations.Count()+noReply)
	if rank > durations.Count() {
		return 0, false
	}
	_, most := durations.Rank(rank)
	return most, true
}

// Latency is the p-th percentile in seconds, among all selected requests that were due.
// It is NaN if none was, and +Inf if it falls on one without a reply.
func (s Selection) Latency(cells Cells, p float64) float64 {
	var durations results.Distribution
	var due int64
	for cell := range cells.All() {
		if s.Has(cell.Workload) {
			due += cell.Due
			durations.Add(cell.Latency)
		}
	}
	d, answered := Percentile(&durations, due-durations.Count(), p)
	switch {
	case due == 0:
		return math.NaN()
	case !answered:
		return math.Inf(1)
	}
	return d.Seconds()
}
