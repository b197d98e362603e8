package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// undoTries is how often a fault's undo is applied before it is given up.
const undoTries = 3

// UseWatchdog has w end the faults that outlive their spans while this process is stopped.
func (c *PreparedRun) UseWatchdog(w control.Watchdog) {
	if c.profile.Shop != nil {
		w = commandsOnly{w}
	}
	c.chaos.UseWatchdog(w)
}

// commandsOnly leaves out the reference shop's own faults, which no other process can reach.
type commandsOnly struct{ control.Watchdog }

func (w commandsOnly) Expect(step string, undo control.Undo, left time.Duration) {
	if undo.Command != nil {
		w.Watchdog.Expect(step, undo, left)
	}
}

// UndoFaults is Undo for the faults of a run that is stopped. That run still owns
// its journal, so each success goes to done.
func UndoFaults(p *profile.Profile, faults []journal.Fault, access Access, done func(step string)) (Leftovers, error) {
	if err := access.Permissions.checkUndo(p, &journal.Pending{Faults: faults}); err != nil {
		return Leftovers{}, err
	}
	w := &Environment{Clock: clock.NewReal(), Signals: map[string]signals.Source{}}
	defer w.Close()
	w.System.Commands, w.System.Env = access.Commands(p), p.Secrets().Env
	return Leftovers{Faults: w.undoFaults(p, done, faults, access.Say)}, nil
}

// undoFaults goes from the last to the first. Faults that need a connection come after
// those that need none, since a dead server or a cut network may be what a command undoes.
func (w *Environment) undoFaults(p *profile.Profile, done func(step string), faults []journal.Fault, say func(string)) []results.Step {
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
			err := w.applyUndo(p, f.Undo)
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

func (w *Environment) applyUndo(p *profile.Profile, undo control.Undo) error {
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
		err = w.openCache(p)
	}
	if undo.Needs().Database && w.System.Replica == nil {
		err = errors.Join(err, w.openDatabase(p))
	}
	if undo.Needs().Target {
		err = w.openValkey(p)
	}
	if err != nil {
		return err
	}
	return undo.Apply(w.System)
}
