package metric

import (
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// drainTimes is how many times longer than a stall its queue may last: the target is taken to have a tenth of its capacity to spare.
const drainTimes = 10

// Backlog is the most work, in time, that the generator's own lag may have left queued in the target.
//
// Reads that are sent up to 200ms late leave a queue at most 200ms longer than the schedule would
// have, since no reply is then more than 200ms later. A second on, 100ms of that may be left.
// The zero value has seen no lag.
type Backlog struct{ clearAt time.Duration }

// Add takes in a cell. Writes are left out: they are few, and their lag is mostly the wait for the journal.
func (b *Backlog) Add(plan *results.Plan, cell *results.Cell) {
	if w := cell.Workload; cell.Lag.Max > 0 && w >= 0 && w < len(plan.Workloads) && !plan.Workloads[w].Writes {
		b.clearAt = max(b.clearAt, cell.At+plan.Tick+drainTimes*cell.Lag.Max)
	}
}

// At is what is left for the requests due in the tick that ends at the given time. The cells up to then must have been added.
func (b Backlog) At(tickEnd time.Duration) time.Duration {
	return max(b.clearAt-tickEnd, 0) / drainTimes
}

// NoticeableBacklog is above what an ordinary busy machine leaves.
const NoticeableBacklog = 50 * time.Millisecond
