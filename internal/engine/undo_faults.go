package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/control"
	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/results"
)

// undoTries is how often a fault's undo is applied before it is given up.
const undoTries = 3

// undoFaults goes from the last to the first. Faults that need a connection come after
// those that need none, since a dead server or a cut network may be what a command undoes.
func (w *World) undoFaults(p *profiles.Profile, j *journal.Journal, faults []journal.Fault, say func(string)) []results.Step {
	faults = slices.Clone(faults)
	slices.Reverse(faults)
	connects := func(f journal.Fault) int {
		if needs := f.Undo.Needs(); needs.Cache || needs.Database {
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
			j.Done(f.Step)
			say("undid " + f.Step)
			return true
		})
	}
	return left
}

func (w *World) applyUndo(p *profiles.Profile, undo control.Undo) error {
	var err error
	if undo.Needs().Cache && w.System.Cache == nil {
		err = w.openCache(p)
	}
	if undo.Needs().Database && w.System.Replica == nil {
		err = errors.Join(err, w.openDatabase(p))
	}
	if err != nil {
		return err
	}
	return undo.Apply(w.System)
}
