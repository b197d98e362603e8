package metric

import (
	"math"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

const (
	// drainTimes is how many times longer than a stall its queue may last: the target is taken to have a tenth of its capacity to spare.
	drainTimes = 10
	// NoticeableBacklog is above what an ordinary busy machine leaves.
	NoticeableBacklog = 50 * time.Millisecond
)

// DrainTime is how long the target may take to work off a backlog.
func DrainTime(backlog time.Duration) time.Duration { return drainTimes * backlog }

// Backlog is the most work, in time, that the generator's own lag may have left queued in the target.
//
// Reads that are sent up to 200ms late leave a queue at most 200ms longer than the schedule would
// have, since no reply is then more than 200ms later. A second on, 100ms of that may be left.
// The zero value has seen no lag.
type Backlog struct {
	// ClearAt is when the last of it will have been worked off.
	ClearAt time.Duration
}

// Add takes in a cell. Writes are left out: they are few, and their lag is mostly the wait for the journal.
func (b *Backlog) Add(plan *results.Plan, cell *results.Cell) {
	w := cell.Workload
	if cell.Lag.Max > 0 && w >= 0 && w < len(plan.Workloads) && !plan.Workloads[w].Writes {
		b.ClearAt = max(b.ClearAt, cell.At+plan.Tick+DrainTime(cell.Lag.Max))
	}
}

// At is what is left for the requests due in the tick that ends at the given time. The cells up to then must have been added.
func (b Backlog) At(tickEnd time.Duration) time.Duration {
	return max(b.ClearAt-max(tickEnd, 0), 0) / drainTimes
}

// FromBunching is how many requests bunched load may have added to the metric's count, and how many it may have taken from it.
//
// Bunching explains only how much worse those requests fared than the others. If 10% of the others
// failed, and 30 of 100 bunched ones, it explains about 20 errors. So a target that fails all along still does so on a busy machine.
func (m *Metric) FromBunching(plan *results.Plan, c results.Counts) (added, taken int64) {
	b := c.Bunched
	offered, count := c.Due-c.Lost, m.Count(c)
	bunchedCount := m.Count(results.Counts{Due: b.Due, Sent: b.Due, Failed: b.Errors, Hits: b.Hits, Degraded: b.Degraded})
	excess := func(inBunches, inAll int64) int64 {
		others := float64(max(inAll-inBunches, 0))
		// Less two standard deviations, since a few stray errors make no rate.
		usual := max(others-2*math.Sqrt(others), 0) / float64(max(offered-b.Due, 1))
		worse := int64(math.Ceil(max(float64(inBunches)-usual*float64(b.Due), 0)))
		// A worker knows only of its own bunches, which every other worker's requests meet too.
		return min(worse*int64(max(plan.Workers, 1)), max(inAll, 0))
	}
	return excess(bunchedCount, count), excess(b.Due-bunchedCount, offered-count)
}
