package fault

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	defaultProbeEvery = 50 * time.Millisecond
	// noticeStopEvery bounds how long a slow probe can hide that the run has stopped.
	noticeStopEvery = 10 * time.Millisecond
	abandonedWait   = 2 * time.Second
)

var (
	errStopped  = errors.New("the run stopped first")
	errNoAnswer = errors.New("no measurement finished in time")
)

// poller probes the system without being held up by it: a probe that
// hangs must not delay an undo.
type poller struct {
	clock clock.Clock
	stop  clock.Event
	// every is the pause between two probes.
	every time.Duration
	// abandoned holds an event for the end of each probe that was not waited for.
	abandoned []clock.Event
}

// poll repeats probe until it succeeds, the deadline passes, or the run has been
// stopped for afterStop. It returns the outcome of the last probe that finished.
func poll[T any](p *poller, deadline, afterStop time.Duration, probe func() (T, error)) (T, error) {
	return pollUntil(p, func() time.Duration { return deadline }, afterStop, probe)
}

// pollUntil is poll with a deadline that may move.
func pollUntil[T any](p *poller, due func() time.Duration, afterStop time.Duration, probe func() (T, error)) (T, error) {
	return pollWithin(p, wholeTry{since: func() time.Duration { return noTry }}, due, afterStop, probe)
}

// pollWhole is pollUntil for a confirmation, which ends as soon as the run is stopped.
func pollWhole[T any](p *poller, owed wholeTry, due func() time.Duration, probe func() (T, error)) (T, error) {
	return pollWithin(p, owed, due, 0, probe)
}

// wholeTry is a probe that begins after the injection and is let finish, even past the deadline. Without it,
// a machine that stalls for the length of a short step would leave only a probe from before the fault, which says that there was none.
type wholeTry struct {
	// since is when the injection ended, or noTry if no probe is owed.
	since func() time.Duration
	// limit is how far past the deadline the probe may go.
	limit time.Duration
	// wake, if set, fires when the injection ends, and cuts a pause short.
	wake clock.Event
}

// noTry is earlier than any probe.
const noTry = -clock.Forever

func pollWithin[T any](p *poller, owed wholeTry, due func() time.Duration, afterStop time.Duration, probe func() (T, error)) (T, error) {
	stopped, latest := false, clock.Forever
	// tried is when the last probe that finished began.
	tried, overtime := noTry, clock.Forever
	deadline := func() time.Duration {
		end := due()
		if tried < owed.since() && p.clock.Now() >= end {
			overtime = min(overtime, p.clock.Now()+owed.limit)
			end = overtime
		}
		return min(end, latest)
	}
	// await reports whether the event fired before until, and in time.
	await := func(event clock.Event, until time.Duration) bool {
		for {
			if !stopped && p.stop.Fired() {
				stopped, latest = true, p.clock.Now()+afterStop
			}
			left := min(until, deadline()) - p.clock.Now()
			if left <= 0 {
				return false
			}
			if event.Wait(min(left, noticeStopEvery)) {
				return true
			}
		}
	}

	var seen T
	var failure error
	never := p.clock.NewEvent()
	for p.clock.Now() < deadline() {
		var value T
		var err error
		done, began, pause := p.clock.NewEvent(), p.clock.Now(), never
		if owed.wake != nil && !owed.wake.Fired() {
			pause = owed.wake
		}
		p.clock.Go(func() {
			value, err = probe()
			done.Fire()
		})
		if !await(done, clock.Forever) {
			p.abandoned = append(p.abandoned, done)
			break
		}
		if err == nil || errors.As(err, new(permanentError)) {
			return value, err
		}
		seen, failure, tried = value, err, began
		await(pause, p.clock.Now()+p.every)
	}
	switch {
	case failure != nil && tried >= owed.since():
		return seen, failure
	case stopped:
		return seen, errStopped
	default:
		return seen, errNoAnswer
	}
}

// awaitAbandoned gives abandoned probes a moment to end. Their outcome is not used.
func (p *poller) awaitAbandoned() {
	deadline := p.clock.Now() + abandonedWait
	for _, done := range p.abandoned {
		done.Wait(deadline - p.clock.Now())
	}
}
