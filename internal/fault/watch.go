package fault

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	lookEvery = 50 * time.Millisecond
	// noticeStopEvery bounds how long a slow look can hide that the run has stopped.
	noticeStopEvery = 10 * time.Millisecond
	settleLimit     = 2 * time.Second
)

var (
	errStopped  = errors.New("the run stopped first")
	errNoAnswer = errors.New("no measurement finished in time")
)

// watcher looks at the system without being held up by it: a measurement that
// hangs must not delay an undo.
type watcher struct {
	clock clock.Clock
	stop  clock.Event
	// every is the pause between two looks.
	every time.Duration
	// abandoned holds an event for the end of each look that was not waited for.
	abandoned []clock.Event
}

// watch repeats look until it succeeds, the deadline passes, or the run has been
// stopped for afterStop. It returns the outcome of the last look that finished.
func watch[T any](w *watcher, deadline, afterStop time.Duration, look func() (T, error)) (T, error) {
	return watchUntil(w, func() time.Duration { return deadline }, afterStop, look)
}

// watchUntil is watch with a deadline that may move.
func watchUntil[T any](w *watcher, due func() time.Duration, afterStop time.Duration, look func() (T, error)) (T, error) {
	stopped, latest := false, clock.Forever
	deadline := func() time.Duration { return min(due(), latest) }
	// await reports whether the event fired before until, and in time.
	await := func(event clock.Event, until time.Duration) bool {
		for {
			if !stopped && w.stop.Fired() {
				stopped, latest = true, w.clock.Now()+afterStop
			}
			left := min(until, deadline()) - w.clock.Now()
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
	for never := w.clock.NewEvent(); w.clock.Now() < deadline(); await(never, w.clock.Now()+w.every) {
		var value T
		var err error
		done := w.clock.NewEvent()
		w.clock.Go(func() {
			value, err = look()
			done.Fire()
		})
		if !await(done, clock.Forever) {
			w.abandoned = append(w.abandoned, done)
			break
		}
		if err == nil || errors.As(err, new(hopeless)) {
			return value, err
		}
		seen, failure = value, err
	}
	switch {
	case failure != nil:
		return seen, failure
	case stopped:
		return seen, errStopped
	default:
		return seen, errNoAnswer
	}
}

// settle gives abandoned looks a moment to end. Their outcome is not used.
func (w *watcher) settle() {
	deadline := w.clock.Now() + settleLimit
	for _, done := range w.abandoned {
		done.Wait(deadline - w.clock.Now())
	}
}
