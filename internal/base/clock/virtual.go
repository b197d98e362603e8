package clock

import (
	"errors"
	"iter"
	"time"
)

// ErrDeadlock means that every task waits for an event that nothing can fire.
var ErrDeadlock = errors.New("every task in virtual time is waiting for ever")

// Virtual is simulated time. One task runs at a time, in order of waking time
// and then of scheduling, so a program has exactly one history. Nothing outside
// Run's own tasks may use it while Run is active.
type Virtual struct {
	now time.Duration
	// lead is how far the running task is ahead of now. No task parks with one.
	lead    time.Duration
	alarms  alarmQueue
	running *coroutine
	idle    []*coroutine
	all     []*coroutine
	// hosting is set while a task runs the others, in sleepAsHost.
	hosting bool
	// finished is set once Run's main task has returned, and abandoning while the others are unwound.
	finished, abandoning bool
}

// coroutine runs one task after another: creating one costs far more than a switch.
type coroutine struct {
	task   func()
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	// wakes counts resumptions, which tells a live alarm from an outdated one.
	wakes uint64
	// mayLead is set by AllowAhead.
	mayLead bool
}

// abandoned unwinds a task that is still waiting when Run ends.
type abandoned struct{}

// NewVirtual returns a virtual clock that reads zero.
func NewVirtual() *Virtual { return &Virtual{} }

// Run runs main, and the tasks that it starts, until main returns. Tasks that
// are still waiting then are abandoned.
func (v *Virtual) Run(main func()) error {
	defer v.abandonTasks()
	v.Go(func() {
		main()
		v.finished = true
	})
	for !v.finished {
		if !v.advance() {
			return ErrDeadlock
		}
		v.running.resume()
	}
	return nil
}

// advance moves on to the next task that is due, without resuming it. It reports false if none ever will be.
func (v *Virtual) advance() bool {
	for {
		next, ok := v.alarms.pop()
		if !ok {
			return false
		}
		if next.call != nil {
			v.now = next.at
			next.call()
		} else if next.wakes == next.sleeper.wakes {
			v.now, v.running = next.at, next.sleeper
			v.running.wakes++
			return true
		}
	}
}

func (v *Virtual) abandonTasks() {
	v.abandoning = true
	// By index: a deferred call in an abandoned task may start another.
	for i := 0; i < len(v.all); i++ {
		v.running = v.all[i]
		v.running.stop()
	}
	*v = Virtual{now: v.now}
}

// Now implements Clock.
func (v *Virtual) Now() time.Duration { return v.now + v.lead }

// Sleep implements Clock.
func (v *Virtual) Sleep(d time.Duration) {
	v.catchUp()
	if !v.skip(d) {
		v.wake(v.running, d)
		v.park()
	}
}

// skip lets the time pass if nothing else happens meanwhile, since there is then no need to leave the task.
func (v *Virtual) skip(d time.Duration) bool {
	next, _ := v.alarms.first()
	if next == nil || d < 0 || d >= next.at-v.now || v.abandoning {
		return false
	}
	v.now += d
	return true
}

// sleepAsHost is Sleep for a task that wakes before every request. It takes Run's place until it is
// due itself, which saves the switches to Run and back. The order of the tasks is the same.
func (v *Virtual) sleepAsHost(d time.Duration) {
	v.catchUp()
	if v.hosting || v.abandoning {
		v.Sleep(d)
		return
	}
	if v.skip(d) {
		return
	}
	v.wake(v.running, d)
	if !v.host() {
		v.park()
	}
}

// host runs other tasks, and reports whether it stopped because the caller is due.
func (v *Virtual) host() bool {
	self := v.running
	v.hosting = true
	defer func() { v.hosting, v.running = false, self }()
	for !v.finished && v.advance() {
		if v.running == self {
			return true
		}
		v.running.resume()
	}
	return false
}

// Go implements Clock.
func (v *Virtual) Go(task func()) {
	var c *coroutine
	if last := len(v.idle) - 1; last >= 0 {
		c, v.idle = v.idle[last], v.idle[:last]
	} else {
		c = v.newCoroutine()
	}
	c.task = task
	v.wake(c, 0)
}

// NewEvent implements Clock.
func (v *Virtual) NewEvent() Event { return &virtualEvent{clock: v} }

func (v *Virtual) newCoroutine() *coroutine {
	c := &coroutine{}
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (abandoned{}) {
				panic(cause)
			}
		}()
		c.yield = yield
		for {
			c.task()
			c.task, c.mayLead, v.lead = nil, false, 0
			v.idle = append(v.idle, c)
			if !yield(struct{}{}) {
				return
			}
		}
	})
	v.all = append(v.all, c)
	return c
}

func (v *Virtual) wake(c *coroutine, after time.Duration) {
	if after < Forever-v.Now() {
		after = v.lead + max(after, 0)
		v.alarms.push(after, alarm{at: v.now + after, sleeper: c, wakes: c.wakes})
	}
}

func (v *Virtual) park() {
	if !v.running.yield(struct{}{}) {
		panic(abandoned{})
	}
}

type virtualEvent struct {
	clock   *Virtual
	fired   bool
	waiters []waiter
}

type waiter struct {
	sleeper *coroutine
	wakes   uint64
}

func (w waiter) waiting() bool { return w.wakes == w.sleeper.wakes }

func (e *virtualEvent) Fire() {
	e.fired = true
	for _, w := range e.waiters {
		if w.waiting() {
			e.clock.wake(w.sleeper, 0)
		}
	}
	e.waiters = nil
}

func (e *virtualEvent) Fired() bool { return e.fired }

func (e *virtualEvent) Wait(timeout time.Duration) bool {
	if timeout > 0 {
		e.clock.catchUp()
	}
	if e.fired || timeout <= 0 {
		return e.fired
	}
	if len(e.waiters) == cap(e.waiters) {
		e.forgetTimedOut()
	}
	self := e.clock.running
	e.waiters = append(e.waiters, waiter{self, self.wakes})
	e.clock.wake(self, timeout)
	e.clock.park()
	return e.fired
}

// forgetTimedOut keeps an event that is polled for hours from growing.
func (e *virtualEvent) forgetTimedOut() {
	kept := e.waiters[:0]
	for _, w := range e.waiters {
		if w.waiting() {
			kept = append(kept, w)
		}
	}
	e.waiters = kept
}
