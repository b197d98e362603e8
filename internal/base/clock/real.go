package clock

import (
	"sync/atomic"
	"time"
)

// Real is the machine's monotonic clock. Its tasks are goroutines.
type Real struct{ origin time.Time }

// NewReal returns a real clock that reads zero now.
func NewReal() *Real { return &Real{origin: time.Now()} }

// Now implements Clock.
func (r *Real) Now() time.Duration { return time.Since(r.origin) }

// Sleep implements Clock.
func (*Real) Sleep(d time.Duration) { time.Sleep(d) }

// Go implements Clock.
func (*Real) Go(task func()) { go task() }

// NewEvent implements Clock.
func (*Real) NewEvent() Event { return &realEvent{done: make(chan struct{})} }

type realEvent struct {
	fired atomic.Bool
	done  chan struct{}
}

func (e *realEvent) Fire() {
	if e.fired.CompareAndSwap(false, true) {
		close(e.done)
	}
}

func (e *realEvent) Fired() bool { return e.fired.Load() }

func (e *realEvent) Wait(timeout time.Duration) bool {
	if timeout <= 0 || e.Fired() {
		return e.Fired()
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-e.done:
		return true
	case <-timer.C:
		return e.Fired()
	}
}

func isReal(c Clock) bool {
	if inner, ok := c.(shifted); ok {
		return isReal(inner.Clock)
	}
	_, ok := c.(*Real)
	return ok
}
