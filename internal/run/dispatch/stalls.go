package dispatch

import (
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	heartbeat = 10 * time.Millisecond
	// minStall is above ordinary scheduling noise.
	minStall = 20 * time.Millisecond
)

// stallDetector measures how long the generator itself stood still, as when it is
// paused or starved of CPU. That time is inside every request that was in flight,
// and must not be blamed on the target.
type stallDetector struct {
	clock clock.Clock
	state atomic.Pointer[stallState]
}

type stallState struct{ lastBeat, stalled time.Duration }

func newStallDetector(c clock.Clock) *stallDetector {
	d := &stallDetector{clock: c}
	d.state.Store(&stallState{lastBeat: c.Now()})
	return d
}

func (d *stallDetector) run(finished clock.Event) {
	for !finished.Fired() {
		d.clock.Sleep(heartbeat)
		now := d.clock.Now()
		d.state.Store(&stallState{now, d.total(now)})
	}
}

// total includes a stall that the heartbeat has not yet woken up to notice.
func (d *stallDetector) total(now time.Duration) time.Duration {
	state := d.state.Load()
	if overdue := now - state.lastBeat - heartbeat; overdue > minStall {
		return state.stalled + overdue
	}
	return state.stalled
}
