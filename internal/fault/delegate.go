package fault

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// chooseUndo prefers the user's undo command to the fault's own undo. A fault that someone else ends has none.
func (r *stepRun) chooseUndo(own undoAction) undoAction {
	switch {
	case len(r.Undo) > 0:
		var undo undoCommand
		undo.Command.Line, undo.Command.Timeout, undo.Command.Variables = r.Undo, r.commandTimeout(), r.variables()
		return undo
	case r.delegated() || r.RestartsItself:
		return nil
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

// runningCommand is a run command under way. Its err and endedAt are valid once ended has fired.
type runningCommand struct {
	cancel  func()
	ended   clock.Event
	endedAt time.Duration
	err     error
}

func (r *stepRun) startCommand() *runningCommand {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := &runningCommand{cancel: cancel, ended: r.clock.NewEvent()}
	r.clock.Go(func() {
		_, cmd.err = r.system.Commands.Run(ctx, r.Run, r.commandTimeout(), r.variables()...)
		cmd.endedAt = r.clock.Now()
		cmd.ended.Fire()
	})
	return cmd
}

// awaitCommand waits for the command, but ends it if the run ends first. It reports whether it had to.
func (r *stepRun) awaitCommand(cmd *runningCommand) (cut bool) {
	defer cmd.cancel()
	for !cmd.ended.Fired() {
		cut = r.stop.Fired() || r.clock.Now() >= r.end
		if cut {
			cmd.cancel()
			cmd.ended.Wait(clock.Forever)
			break
		}
		cmd.ended.Wait(noticeStopEvery)
	}
	return cut
}

// runCommand has the user's command inject the fault, and returns when it is time
// to undo it. It probes while the command runs, since one that waits for a restart
// returns only after its fault is over.
func (r *stepRun) runCommand() {
	r.allowRestarts()
	fleeting, isFleeting := r.fault.(fleetingFault)
	if isFleeting {
		if err := fleeting.lastLook(); err != nil {
			r.addProblem("not injected: %v", err)
			return
		}
	}
	cmd := r.startCommand()
	confirmWithin, last := cmp.Or(r.Confirm, r.heldFor(), r.end), r.end
	if r.instant && r.Confirm == 0 {
		confirmWithin, last = instantConfirm, clock.Forever
	}
	deadline := func() time.Duration {
		switch {
		case !cmd.ended.Fired():
			return r.end
		case cmd.err != nil:
			return cmd.endedAt
		default:
			return min(cmd.endedAt+confirmWithin, last)
		}
	}
	owed := r.wholeTry(r.state.Began)
	owed.wake, owed.since = cmd.ended, func() time.Duration {
		switch {
		case !cmd.ended.Fired():
			return r.state.Began
		case cmd.err != nil:
			return noTry
		default:
			return cmd.endedAt
		}
	}
	measured, err := pollWhole(&r.poller, owed, deadline, func() (string, error) {
		if isFleeting && !cmd.ended.Fired() {
			return "", errNoAnswer
		}
		mayYetCome := r.Confirm > 0 || !cmd.ended.Fired()
		return r.probe(mayYetCome)
	})
	r.state.Measured = measured
	if err == nil {
		r.state.Confirmed, r.state.ConfirmedAt = true, r.clock.Now()
		r.record(r.state)
	}
	r.confirmFinished.Fire()

	from := r.state.ConfirmedAt
	r.watch(r.undoTime(from), func() bool { return cmd.ended.Fired() && cmd.err != nil })
	switch cut := r.awaitCommand(cmd); {
	case cmd.err != nil && !cut:
		// Whatever was seen, it is not known to be all that the command was to do.
		r.state.Confirmed, r.state.ConfirmedAt = false, 0
		r.addProblem("the run command failed: %v", cmd.err)
		return
	case err != nil && cut:
		r.addProblem("the run command was still going when the run ended, and no fault had shown: %v", err)
		return
	case err != nil:
		r.addProblem("the run command succeeded, but no fault showed: %v", err)
		from = cmd.endedAt
	}
	r.awaitUndoTime(from)
}

// probe confirms once. While the fault may yet come, its absence is not final.
func (r *stepRun) probe(mayYetCome bool) (string, error) {
	measured, err := r.fault.confirm()
	var final permanentError
	if mayYetCome && errors.As(err, &final) {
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
	// The fault may have come just after the last probe that missed it began.
	type sighting struct {
		measured string
		since    time.Duration
	}
	missedAt := r.state.Began
	seen, err := pollWhole(&r.poller, r.wholeTry(r.state.Began), func() time.Duration { return until }, func() (sighting, error) {
		began := r.clock.Now()
		measured, err := r.probe(true)
		if err != nil {
			missedAt = began
		}
		return sighting{measured, missedAt}, err
	})
	r.confirmFinished.Fire()
	r.state.Measured = seen.measured
	if err != nil {
		r.addProblem("the fault was not seen between %s and %s: %v", units.Moment(r.state.Began), units.Moment(r.clock.Now()), err)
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
// says when it was undone, so the time of the recovery is recorded for both.
func (r *stepRun) awaitEnd(due time.Duration) {
	r.state.Undone, r.state.UndoneAt = true, r.clock.Now()
	r.awaitRecovery(max(due, r.clock.Now()))
	r.state.UndoneAt = r.clock.Now()
	if r.state.Recovered {
		r.state.UndoneAt = r.state.RecoveredAt
	}
}

// undoCommand is a step's undo line, with what it needs to run. It can take the place of any fault's own undo.
type undoCommand struct {
	Command struct {
		Line    command.Line  `json:"line"`
		Timeout time.Duration `json:"timeout"`
		// Variables are added to the environment, as NAME=value.
		Variables []string `json:"variables,omitempty"`
	} `json:"command"`
}

func (undoCommand) needs() Resources { return Resources{Commands: true} }

func (u undoCommand) apply(system control.System) error {
	_, err := system.Commands.Run(context.Background(), u.Command.Line, u.Command.Timeout, u.Command.Variables...)
	return err
}

func (u undoCommand) byHand() string {
	line := u.Command.Line
	if len(u.Command.Variables) > 0 {
		line = slices.Concat(command.Line{"env"}, u.Command.Variables, line)
	}
	if strings.Contains(line.String(), "${env:") {
		return "in the profile's folder, with each ${env:NAME} filled in, run: " + line.String()
	}
	return "in the profile's folder, run: " + line.String()
}

// CommandLine is the user's command, if that is what the undo runs.
func (u Undo) CommandLine() (line command.Line, runs bool) {
	action, runs := u.action.(undoCommand)
	return action.Command.Line, runs
}

// WithCommandLine returns a copy of an undo that runs a command, with another line. Any other undo is returned as it is.
func (u Undo) WithCommandLine(line command.Line) Undo {
	if action, runs := u.action.(undoCommand); runs {
		action.Command.Line = line
		u.action = action
	}
	return u
}
