// Package clock lets blocking code run unchanged in real or in virtual time.
//
// Code that must run on both starts tasks only with Go, blocks only in Sleep
// and Event.Wait, and holds no mutex while it blocks.
package clock

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/ratelimit"
)

// Forever is the timeout that never comes.
const Forever = time.Duration(math.MaxInt64)

// Clock tells monotonic time and runs tasks that wait on it.
type Clock interface {
	// Now is the time since the clock's origin.
	Now() time.Duration
	Sleep(d time.Duration)
	// Go starts task beside the caller.
	Go(task func())
	NewEvent() Event
}

// Event happens at most once, and any number of tasks can wait for it.
type Event interface {
	// Fire wakes all waiters. Firing again does nothing.
	Fire()
	Fired() bool
	// Wait reports whether the event fired before the timeout.
	Wait(timeout time.Duration) bool
}

// From returns c with its origin moved to the given reading of c.
func From(c Clock, origin time.Duration) Clock { return shifted{c, origin} }

type shifted struct {
	Clock
	origin time.Duration
}

func (s shifted) Now() time.Duration { return s.Clock.Now() - s.origin }

// Until waits for the moment at. It reports false if stop fired first.
func Until(c Clock, at time.Duration, stop Event) bool {
	return !stop.Wait(at - c.Now())
}

// Group waits for tasks, as sync.WaitGroup does for goroutines.
type Group struct {
	clock   Clock
	mu      sync.Mutex
	running int
	idle    Event
}

// NewGroup returns an empty group whose tasks run on c.
func NewGroup(c Clock) *Group { return &Group{clock: c} }

// Go starts task as a member of the group.
func (g *Group) Go(task func()) {
	g.mu.Lock()
	g.running++
	g.mu.Unlock()
	g.clock.Go(func() {
		task()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running--
		if g.running == 0 && g.idle != nil {
			g.idle.Fire()
			g.idle = nil
		}
	})
}

// Wait returns once no task of the group is running.
func (g *Group) Wait() {
	g.mu.Lock()
	if g.running == 0 {
		g.mu.Unlock()
		return
	}
	if g.idle == nil {
		g.idle = g.clock.NewEvent()
	}
	idle := g.idle
	g.mu.Unlock()
	idle.Wait(Forever)
}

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

// source is the clock whose time c tells.
func source(c Clock) Clock {
	if inner, ok := c.(shifted); ok {
		return source(inner.Clock)
	}
	return c
}

func isReal(c Clock) bool {
	_, ok := source(c).(*Real)
	return ok
}

// Yield lets the tasks that are ready run first, and reports whether time may have passed. In virtual time it does nothing.
func Yield(c Clock) bool {
	yields := isReal(c)
	if yields {
		runtime.Gosched()
	}
	return yields
}

// NewThrottle limits setup and cleanup requests to perSecond on c. A throttle forgives missed
// turns, so it must never pace load.
func NewThrottle(c Clock, perSecond int) ratelimit.Limiter {
	return ratelimit.New(max(perSecond, 1), ratelimit.WithClock(throttleClock{c}))
}

type throttleClock struct{ Clock }

// Now starts well after the Unix epoch, which ratelimit takes for "never used".
func (c throttleClock) Now() time.Time { return time.Unix(1e9, 0).Add(c.Clock.Now()) }

// Worker runs one task again and again. On the real clock it keeps its goroutine,
// because growing a new one's stack costs a tenth of an HTTP request.
type Worker struct {
	clock Clock
	task  func()
	// starts is nil in virtual time, which pools its tasks anyway.
	starts chan struct{}
}

// NewWorker returns an idle worker on c.
func NewWorker(c Clock, task func()) *Worker {
	w := &Worker{clock: c, task: task}
	if isReal(c) {
		w.starts = make(chan struct{}, 1)
		go func() {
			for range w.starts {
				task()
			}
		}()
	}
	return w
}

// Start runs the task beside the caller. The previous run must have nothing left to do but return.
func (w *Worker) Start() {
	if w.starts == nil {
		w.clock.Go(w.task)
		return
	}
	w.starts <- struct{}{}
}

// Close ends an idle worker.
func (w *Worker) Close() {
	if w.starts != nil {
		close(w.starts)
	}
}
