package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	// missesToEnd is how many probes in a row must find a fault gone. One could be a busy machine's doing.
	missesToEnd = 3
	// probesPerSpan spaces the probes of a step that is neither very short nor very long.
	probesPerSpan = 25
	// maxUnseen is how long a fault may go without an answer to any probe, beyond the time that probes take.
	maxUnseen = 5 * time.Second
)

// goneError is a probe's finding that a fault is no longer in force, as opposed to a probe that got no answer.
type goneError struct{ error }

func gone(format string, args ...any) error { return goneError{fmt.Errorf(format, args...)} }

// watch probes a confirmed fault until it is due to be undone. It returns sooner if the run stops, if cut
// says so, or if the fault has ended early. That one is undone at once: later, its setting may be someone else's.
func (r *stepRun) watch(until time.Duration, cut func() bool) {
	lasting, lasts := r.fault.(lastingFault)
	if !lasts || !r.state.Confirmed || r.state.EndedEarlyAt > 0 || r.endsItself() || until <= r.clock.Now() {
		return
	}
	r.expectUndoAt(until)
	due := func() time.Duration {
		if cut() {
			return 0
		}
		return until
	}
	span, lastSeen := until-r.state.ConfirmedAt, r.state.ConfirmedAt
	every := min(max(span/probesPerSpan, 2*r.every), 20*r.every)
	if costly, ok := r.fault.(costlyFault); ok {
		every = max(every, costly.restBetweenProbes())
	}
	// A command that holds a fault for 10s ends it before a step of 10s is over, since that began to count when it saw the fault.
	nearlyOver := until - max(span/20, 2*r.every) - min(until-r.undoTime(r.state.Began), span/10)
	longest := r.state.ConfirmedAt - r.state.Began

	var misses int
	var firstMiss time.Duration
	var unanswered error
	for pause := every; r.rest(pause, due); {
		began := r.clock.Now()
		err := r.probeOnce(due, func() error { return lasting.inForce(began - r.state.Began) })
		pause, unanswered = every, nil
		switch {
		case err == nil:
			misses, lastSeen, longest = 0, began, max(longest, r.clock.Now()-began)
		case errors.As(err, new(goneError)):
			if misses == 0 {
				firstMiss = r.clock.Now()
			}
			misses, pause = misses+1, r.every
		default:
			unanswered = err
		}
		if misses >= missesToEnd && firstMiss < nearlyOver && !r.endedByWatchdog() {
			r.state.EndedEarlyAt = firstMiss
			r.addProblem("it ended early, between %s and %s: %v", units.Moment(lastSeen), units.Moment(firstMiss), err)
			r.record(r.state)
			return
		}
	}
	if unanswered != nil && !r.stop.Fired() && r.clock.Now()-lastSeen > maxUnseen+2*(longest+every) && !r.endedByWatchdog() {
		r.state.Confirmed, r.state.ConfirmedAt = false, 0
		r.addProblem("it was last seen in force at %s: %v", units.Moment(lastSeen), unanswered)
	}
}

// rest waits for length, and reports whether the run goes on and the deadline is still ahead.
func (p *poller) rest(length time.Duration, due func() time.Duration) bool {
	for end := p.clock.Now() + length; p.clock.Now() < min(end, due()); {
		if !clock.Until(p.clock, min(end, due(), p.clock.Now()+p.every), p.stop) {
			return false
		}
	}
	return p.clock.Now() < due() && !p.stop.Fired()
}

// probeOnce does not wait for the probe past the deadline.
func (p *poller) probeOnce(due func() time.Duration, probe func() error) error {
	found, err := pollUntil(p, due, 0, func() (error, error) { return probe(), nil })
	if err != nil {
		return err
	}
	return found
}

func (r *stepRun) endedByWatchdog() bool {
	r.awaitWatchdog()
	return r.watchdogEndedAt != nil
}
