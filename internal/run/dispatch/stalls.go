package dispatch

import (
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	heartbeat = time.Millisecond
	// A simulated generator is never short of a processor, and each beat is an event to simulate.
	simulatedHeartbeat = 10 * time.Millisecond
	// timerNoise is how late a timer may fire on an idle machine.
	timerNoise = time.Millisecond
	// longStall is above ordinary scheduling noise.
	longStall = 20 * time.Millisecond
)

// stallDetector measures how long the generator itself stood still, as when it is
// paused or starved of CPU. That time must not be blamed on the target.
//
// A long stall is taken out of every request that was in flight. Of the short ones, only the last
// before a reply is, since only that can have kept the reply waiting. On a busy machine all of
// them together would excuse most of a reply that really was slow.
type stallDetector struct {
	clock    clock.Clock
	interval time.Duration
	lastBeat atomic.Int64
	// state changes only after a stall, and before lastBeat does.
	state atomic.Pointer[stallState]
}

type stallState struct {
	// long is the sum of the long stalls.
	long time.Duration
	// The latest stall ran from from to to. Short ones with no punctual beat between them make one, and a long one is empty.
	from, to time.Duration
}

func newStallDetector(c clock.Clock, simulated bool) *stallDetector {
	d := &stallDetector{clock: c, interval: heartbeat}
	if simulated {
		d.interval = simulatedHeartbeat
	}
	now := c.Now()
	d.lastBeat.Store(int64(now))
	d.state.Store(&stallState{from: now, to: now})
	return d
}

func (d *stallDetector) run(finished clock.Event) {
	pacer := clock.NewPacer(d.clock)
	defer pacer.Close()
	for !finished.Fired() {
		pacer.Sleep(d.interval)
		now := d.clock.Now()
		state := d.stateAt(now)
		if state.to == now {
			d.state.Store(new(state))
		}
		d.lastBeat.Store(int64(now))
	}
}

// stateAt includes a stall that the heartbeat has not yet woken up to notice.
func (d *stallDetector) stateAt(now time.Duration) stallState {
	now -= clock.Lead(d.clock) // the heartbeat is not late for a request that has run ahead
	lastBeat := time.Duration(d.lastBeat.Load())
	state := *d.state.Load()
	lastBeat = max(lastBeat, state.to)
	switch overdue := now - lastBeat - d.interval; {
	case overdue > longStall:
		return stallState{state.long + overdue, now, now}
	case overdue <= timerNoise:
		return state
	case state.to == lastBeat:
		return stallState{state.long, max(state.from, now-2*longStall), now}
	}
	return stallState{state.long, lastBeat, now}
}

// total is the sum of the long stalls so far.
func (d *stallDetector) total(now time.Duration) time.Duration { return d.stateAt(now).long }

// lastShort is how much of a request's time the latest stall took, if that was a short one.
func (d *stallDetector) lastShort(sent, ended time.Duration) time.Duration {
	state := d.stateAt(ended)
	return max(min(state.to, ended)-max(state.from, sent), 0)
}
