package engine

import (
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	heartbeat = 10 * time.Millisecond
	// shortestStall is above ordinary scheduling noise.
	shortestStall = 20 * time.Millisecond
)

// stallWatch measures how long the generator itself stood still, as when it is
// paused or starved of CPU. That time is inside every request that was in flight,
// and must not be blamed on the target.
type stallWatch struct {
	clock clock.Clock
	state atomic.Pointer[stallState]
}

type stallState struct{ lastBeat, stalled time.Duration }

func newStallWatch(c clock.Clock) *stallWatch {
	w := &stallWatch{clock: c}
	w.state.Store(&stallState{lastBeat: c.Now()})
	return w
}

func (w *stallWatch) watch(finished clock.Event) {
	for !finished.Fired() {
		w.clock.Sleep(heartbeat)
		now := w.clock.Now()
		w.state.Store(&stallState{now, w.total(now)})
	}
}

// total includes a stall that the heartbeat has not yet woken up to notice.
func (w *stallWatch) total(now time.Duration) time.Duration {
	state := w.state.Load()
	if overdue := now - state.lastBeat - heartbeat; overdue > shortestStall {
		return state.stalled + overdue
	}
	return state.stalled
}
