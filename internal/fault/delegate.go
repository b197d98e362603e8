package fault

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// reversal puts the user's undo, or none, in the place of the fault's own.
func (r *stepRun) reversal(own control.Undo) control.Undo {
	switch {
	case len(r.Undo) > 0:
		return control.Undo{Command: &control.UndoCommand{Line: r.Undo, Timeout: r.commandTimeout(), Variables: r.variables()}}
	case r.delegated() || r.RestartsItself:
		return control.Undo{}
	default:
		return own
	}
}

func (r *stepRun) variables() []string {
	if described, ok := r.fault.(describedFault); ok {
		return described.variables()
	}
	return nil
}

// allowRestarts keeps later steps working: what a command or someone else does may restart a cache server.
func (r *stepRun) allowRestarts() {
	if identities, ok := r.system.Cache.(control.CacheIdentities); ok {
		identities.AllowRestarts()
	}
}

// launch is a run command under way. Its err and endedAt are valid once ended has fired.
type launch struct {
	cancel  func()
	ended   clock.Event
	endedAt time.Duration
	err     error
}

func (r *stepRun) launch() *launch {
	ctx, cancel := context.WithCancel(context.Background())
	l := &launch{cancel: cancel, ended: r.clock.NewEvent()}
	r.clock.Go(func() {
		_, l.err = r.system.Commands.Run(ctx, r.Run, r.commandTimeout(), r.variables()...)
		l.endedAt = r.clock.Now()
		l.ended.Fire()
	})
	return l
}

// finish waits for the command, but ends it if the run ends first. It reports whether it had to.
func (r *stepRun) finish(l *launch) (cut bool) {
	defer l.cancel()
	for !l.ended.Fired() {
		cut = r.stop.Fired() || r.clock.Now() >= r.end
		if cut {
			l.cancel()
			l.ended.Wait(clock.Forever)
			break
		}
		l.ended.Wait(noticeStopEvery)
	}
	return cut
}

// runCommand has the user's command inject the fault, and returns when it is time
// to undo it. It looks while the command runs, since one that waits for a restart
// returns only after its fault is over.
func (r *stepRun) runCommand() {
	r.allowRestarts()
	l := r.launch()
	patience, last := cmp.Or(r.Confirm, r.heldFor(), r.end), r.end
	if r.instant && r.Confirm == 0 {
		patience, last = instantConfirm, clock.Forever
	}
	deadline := func() time.Duration {
		switch {
		case !l.ended.Fired():
			return r.end
		case l.err != nil:
			return l.endedAt
		default:
			return min(l.endedAt+patience, last)
		}
	}
	measured, err := watchUntil(&r.watcher, deadline, 0, func() (string, error) {
		mayYetCome := r.Confirm > 0 || !l.ended.Fired()
		return r.look(mayYetCome)
	})
	r.state.Measured = measured
	if err == nil {
		r.state.Confirmed, r.state.ConfirmedAt = true, r.clock.Now()
		r.record(r.state)
	}
	r.seen.Fire()

	from := r.state.ConfirmedAt
	switch cut := r.finish(l); {
	case l.err != nil && !cut:
		// Whatever was seen, it is not known to be all that the command was to do.
		r.state.Confirmed, r.state.ConfirmedAt = false, 0
		r.complain("the run command failed: %v", l.err)
		return
	case err != nil && cut:
		r.complain("the run command was still going when the run ended, and no fault had shown: %v", err)
		return
	case err != nil:
		r.complain("the run command succeeded, but no fault showed: %v", err)
		from = l.endedAt
	}
	r.waitOut(from)
}

// look confirms once. While the fault may yet come, its absence is not final.
func (r *stepRun) look(mayYetCome bool) (string, error) {
	measured, err := r.fault.confirm()
	if final := (hopeless{}); mayYetCome && errors.As(err, &final) {
		err = final.error
	}
	return measured, err
}

// observe follows a fault that someone else injects and ends.
func (r *stepRun) observe() {
	r.allowRestarts()
	r.state.Undone, r.state.UndoneAt = true, r.state.Began
	r.record(r.state)
	until := r.span(r.end).To
	// The fault may have come just after the last look that missed it began.
	type sighting struct {
		measured string
		since    time.Duration
	}
	missedAt := r.state.Began
	seen, err := watch(&r.watcher, until, 0, func() (sighting, error) {
		began := r.clock.Now()
		measured, err := r.look(true)
		if err != nil {
			missedAt = began
		}
		return sighting{measured, missedAt}, err
	})
	r.seen.Fire()
	r.state.Measured = seen.measured
	if err != nil {
		r.complain("the fault was not seen between %s and %s: %v", units.Moment(r.state.Began), units.Moment(r.clock.Now()), err)
		r.state.UndoneAt = r.clock.Now()
		return
	}
	if seen.since > r.state.Began {
		r.state.Began, r.state.Lag = seen.since, 0
	}
	r.state.Confirmed, r.state.ConfirmedAt = true, r.clock.Now()
	if r.instant {
		r.released.Fire()
		r.record(r.state)
		clock.Until(r.clock, until, r.stop)
	}
	r.awaitEnd(until)
}

// awaitEnd waits for a fault that ends by itself, and should have by due. Nobody
// says when it was undone, so the recovery stands for both.
func (r *stepRun) awaitEnd(due time.Duration) {
	r.state.Undone, r.state.UndoneAt = true, r.clock.Now()
	r.awaitRecovery(max(due, r.clock.Now()))
	r.state.UndoneAt = r.clock.Now()
	if r.state.Recovered {
		r.state.UndoneAt = r.state.RecoveredAt
	}
}
