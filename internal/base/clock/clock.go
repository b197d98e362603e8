// Package clock lets blocking code run unchanged in real or in virtual time.
//
// Code that must run on both starts tasks only with Go, blocks only in Sleep
// and Event.Wait, and holds no mutex while it blocks.
package clock

import (
	"math"
	"sync"
	"time"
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
