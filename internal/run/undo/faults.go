package undo

import (
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// undoTries is how often a fault's undo is applied before it is given up.
const undoTries = 3

// Faults is Journal for the faults of a run that is stopped. That run still owns
// its journal, so each success goes to done.
func Faults(p *profile.Profile, faults []journal.Fault, access connect.Access, done func(step string)) (run.Leftovers, error) {
	if err := access.Permissions.CheckUndo(p, &journal.Pending{Faults: faults}); err != nil {
		return run.Leftovers{}, err
	}
	w := &run.Environment{Clock: clock.NewReal(), Signals: map[string]signals.Source{}}
	defer w.Close()
	w.System.Commands, w.System.Env = access.Commands(p), p.Secrets().Env
	return run.Leftovers{Faults: undoFaults(w, p, done, faults, access.Say)}, nil
}

// undoFaults goes from the last to the first. Faults that need a connection come after
// those that need none, since a dead server or a cut network may be what a command undoes.
func undoFaults(w *run.Environment, p *profile.Profile, done func(step string), faults []journal.Fault, say func(string)) []results.Step {
	faults = slices.Clone(faults)
	slices.Reverse(faults)
	connects := func(f journal.Fault) int {
		if needs := f.Undo.Needs(); needs.Cache || needs.Database || needs.Target {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(faults, func(a, b journal.Fault) int { return connects(a) - connects(b) })
	var left []results.Step
	for try := range undoTries {
		w.Clock.Sleep(time.Duration(min(len(faults), 1)*try) * time.Second)
		left = nil
		faults = slices.DeleteFunc(faults, func(f journal.Fault) bool {
			err := applyUndo(w, p, f.Undo)
			if err != nil {
				left = append(left, results.Step{Name: f.Step, Problem: err.Error(), ByHand: f.Undo.ByHand()})
				return false
			}
			done(f.Step)
			say("undid " + f.Step)
			return true
		})
	}
	return left
}

func applyUndo(w *run.Environment, p *profile.Profile, undo fault.Undo) error {
	var blocks []string
	for block, needed := range map[string]bool{"cache": undo.Needs().Cache, "database": undo.Needs().Database} {
		if needed {
			blocks = append(blocks, block)
		}
	}
	err := p.RequireCredentials(blocks...)
	if err != nil {
		return err
	}
	if undo.Needs().Cache && w.System.Cache == nil {
		err = connect.OpenCache(w, p)
	}
	if undo.Needs().Database && w.System.Replica == nil {
		err = errors.Join(err, connect.OpenDatabase(w, p))
	}
	if undo.Needs().Target {
		err = connect.OpenValkey(w, p)
	}
	if err != nil {
		return err
	}
	return undo.Apply(w.System)
}
