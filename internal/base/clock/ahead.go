package clock

import "time"

// Most simulated requests end with a sleep, after which they only report what they already know. A task
// that is parked for that holds kilobytes of the processor's cache, and a large shop has a thousand of them at
// any moment. So a task may run ahead: it skips the sleep, and its own clock reads later than the others'.
//
// Its tasks and its events' waiters start at its own time, and it catches up before it blocks. Other
// shared state is its own to look after, with CatchUp or InTurn. On the real clock no task is ever ahead.

// maxLead bounds how early a request that runs ahead is counted.
const maxLead = 50 * time.Millisecond

// AllowAhead says whether the calling task's SleepAhead may skip its sleep from now on. A new task's may not.
func AllowAhead(c Clock, allowed bool) {
	if v, virtual := source(c).(*Virtual); virtual {
		v.running.mayLead = allowed
	}
}

// SleepAhead is Sleep for a task that will probably touch nothing shared for the rest of its life.
func SleepAhead(c Clock, d time.Duration) {
	v, virtual := source(c).(*Virtual)
	if virtual && v.running.mayLead && d >= 0 && d <= maxLead-v.lead {
		v.lead += d
		return
	}
	c.Sleep(d)
}

// Lead is how far the calling task is ahead.
func Lead(c Clock) time.Duration {
	if v, virtual := source(c).(*Virtual); virtual {
		return v.lead
	}
	return 0
}

// CatchUp sleeps for as long as the calling task is ahead.
func CatchUp(c Clock) {
	if v, virtual := source(c).(*Virtual); virtual {
		v.catchUp()
	}
}

// InTurn calls f once all tasks have reached the caller's time, which is at once unless it is ahead. f must not block.
func InTurn(c Clock, f func()) {
	v, virtual := source(c).(*Virtual)
	if !virtual || v.lead == 0 {
		f()
		return
	}
	v.alarms.push(v.lead, alarm{at: v.Now(), call: f})
}

func (v *Virtual) catchUp() {
	if lead := v.lead; lead > 0 {
		v.lead = 0
		v.Sleep(lead)
	}
}
