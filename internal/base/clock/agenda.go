package clock

import (
	"sync"
	"time"
)

// Agenda starts tasks when they are due, in that order, and only so many at once.
// A task that waits here costs some tens of bytes, where one that sleeps keeps a stack of several kilobytes.
type Agenda struct {
	clock Clock
	stop  Event
	limit int
	tasks *Group

	mu      sync.Mutex
	waiting alarmHeap
	added   uint64
	running int
	// wakeUps has the times at which a sleeper will look at the agenda. The last is the earliest.
	wakeUps []time.Duration
}

// NewAgenda returns an empty agenda. Once stop has fired, it starts no further task.
func NewAgenda(c Clock, stop Event, limit int) *Agenda {
	return &Agenda{clock: c, stop: stop, limit: limit, tasks: NewGroup(c)}
}

// At has task started at the given time, or as soon after it as there is room.
func (a *Agenda) At(at time.Duration, task func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.added++
	a.waiting.push(alarm{at: at, order: a.added, call: task})
	a.arrangeWakeUp()
}

// Wait returns once every task has ended or, after a stop, been dropped.
func (a *Agenda) Wait() { a.tasks.Wait() }

// arrangeWakeUp sees to it that someone will start the first task. Without room, the next task to end does. It needs mu.
func (a *Agenda) arrangeWakeUp() {
	if len(a.waiting) == 0 || a.running == a.limit {
		return
	}
	at := a.waiting[0].at
	if last := len(a.wakeUps) - 1; last >= 0 && a.wakeUps[last] <= at {
		return
	}
	a.wakeUps = append(a.wakeUps, at)
	a.tasks.Go(func() {
		Until(a.clock, at, a.stop)
		a.mu.Lock()
		defer a.mu.Unlock()
		// If sleepers wake out of order, the earlier one's time has come too.
		a.wakeUps = a.wakeUps[:len(a.wakeUps)-1]
		a.startDue()
	})
}

// startDue needs mu.
func (a *Agenda) startDue() {
	if a.stop.Fired() {
		a.waiting = nil
	}
	for len(a.waiting) > 0 && a.running < a.limit && a.waiting[0].at <= a.clock.Now() {
		task := a.waiting.pop().call
		a.running++
		a.tasks.Go(func() {
			task()
			a.mu.Lock()
			defer a.mu.Unlock()
			a.running--
			a.startDue()
		})
	}
	a.arrangeWakeUp()
}
