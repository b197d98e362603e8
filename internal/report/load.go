package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// load sums a recording's cells.
type load struct {
	results.Counts
	latency, service, lag timing
	// byWorkload follows Plan.Workloads.
	byWorkload []workloadLoad
	// rate is the requests sent per second.
	rate float64
}

type workloadLoad struct {
	results.Workload
	results.Counts
	// rate is the requests sent per second of the workload's own time.
	rate float64
}

func (r Run) load() *load {
	plan := r.Recording.Plan
	l := &load{byWorkload: make([]workloadLoad, len(plan.Workloads))}
	busyUntil := make([]time.Duration, len(plan.Workloads))
	for _, cell := range r.Recording.Cells {
		l.Add(cell.Counts)
		l.byWorkload[cell.Workload].Add(cell.Counts)
		busyUntil[cell.Workload] = cell.At + plan.Tick
		l.latency.Add(cell.Latency)
		l.service.Add(cell.Service)
		l.lag.Add(cell.Lag)
	}
	for workload, owed := range r.absentReads() {
		if owed > 0 {
			lost := results.Counts{Due: owed, Lost: owed, Causes: map[string]int64{absentCause: owed}}
			l.Add(lost)
			l.byWorkload[workload].Add(lost)
		}
	}
	l.latency.unanswered, l.service.unanswered = l.Timeouts+l.Dropped, l.Timeouts
	l.rate = perSecond(l.Sent, r.elapsed())
	for i, planned := range plan.Workloads {
		to := min(planned.Span.To, r.elapsed())
		if planned.ClosedLoop {
			// A closed-loop scan can be done long before its span ends.
			to = min(to, busyUntil[i])
		}
		w := &l.byWorkload[i]
		w.Workload, w.rate = planned, perSecond(w.Sent, to-planned.Span.From)
	}
	return l
}

func perSecond(n int64, in time.Duration) float64 {
	if in <= 0 {
		return 0
	}
	return float64(n) / in.Seconds()
}

// timing is a distribution, and the requests that rank above all of it for want of a reply.
// Leaving those out would make a target look faster the more requests it ignored.
type timing struct {
	results.Distribution
	unanswered int64
}

// at returns the p-th percentile, or false if that request got no reply or there is none.
func (t *timing) at(p float64) (time.Duration, bool) {
	rank := results.NearestRank(p, t.Count()+t.unanswered)
	if rank > t.Count() {
		return 0, false
	}
	_, most := t.Rank(rank)
	return most, true
}

type cause struct {
	name  string
	count int64
}

// causes says why requests failed or were not sent, commonest first.
func (l *load) causes() []cause {
	counts := map[string]int64{}
	maps.Copy(counts, l.Causes)
	counts["timeout"] += l.Timeouts
	counts["max_in_flight reached"] += l.Dropped
	var all []cause
	for name, count := range counts {
		if count > 0 {
			all = append(all, cause{name, count})
		}
	}
	slices.SortFunc(all, func(a, b cause) int { return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.name, b.name)) })
	return all
}

// usage is the generator's use of the machine.
type usage struct {
	cpu time.Duration
	// cores is the mean number of cores in use.
	cores      float64
	peakMemory uint64
}

// usage sums up all workers.
func (r Run) usage() (sum usage, measured bool) {
	used := r.usageByWorker()
	for _, index := range slices.Sorted(maps.Keys(used)) {
		u := used[index]
		sum = usage{sum.cpu + u.cpu, sum.cores + u.cores, sum.peakMemory + u.peakMemory}
	}
	return sum, len(used) > 0
}

// usageByWorker has those that were measured after the load began.
func (r Run) usageByWorker() map[int]usage {
	used, peaks := map[int]usage{}, map[int]uint64{}
	for _, sample := range r.Recording.Usage {
		peaks[sample.Worker] = max(peaks[sample.Worker], sample.Memory)
		if sample.At > 0 {
			used[sample.Worker] = usage{sample.CPU, sample.CPU.Seconds() / sample.At.Seconds(), peaks[sample.Worker]}
		}
	}
	return used
}
