package assertions

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// backlogs has the metric.Backlog of each tick in which requests were due, in order of time.
// It is empty unless the plan is strict.
type backlogs struct {
	tick  time.Duration
	ticks []tickBacklog
}

type tickBacklog struct {
	at time.Duration
	metric.Backlog
}

func newBacklogs(rec *results.Recording) backlogs {
	b := backlogs{tick: rec.Plan.Tick}
	if !rec.Plan.Strict {
		return b
	}
	var backlog metric.Backlog
	for i := range rec.Cells {
		cell := &rec.Cells[i]
		backlog.Add(&rec.Plan, cell)
		if i+1 == len(rec.Cells) || rec.Cells[i+1].At != cell.At {
			b.ticks = append(b.ticks, tickBacklog{cell.At, backlog})
		}
	}
	return b
}

// at is the most load, in time, that was due before a moment and that the target may still have
// had to serve then only because the generator sent it late.
func (b backlogs) at(moment time.Duration) time.Duration {
	next, _ := slices.BinarySearchFunc(b.ticks, moment+1, func(t tickBacklog, at time.Duration) int { return cmp.Compare(t.at, at) })
	if next == 0 {
		return 0
	}
	last := b.ticks[next-1]
	return last.At(max(moment, last.at+b.tick))
}

// bunched reports whether the target may have been under more load than was planned at a moment, by enough to move a gauge.
func (b backlogs) bunched(moment time.Duration) bool { return b.at(moment) > metric.NoticeableBacklog }
