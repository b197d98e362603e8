package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/control"
	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/internal/signals"
	"github.com/cachedrill/cachedrill/results"
)

// lastWritesLand is how long the writes that a killed run had in flight get, before their keys are restored.
const lastWritesLand = 500 * time.Millisecond

// Undo puts back what a journal has pending, and notes each success in it. p needs
// only to reach the system. The error is a refusal, before anything was contacted.
func Undo(p *profiles.Profile, j *journal.Journal, pending *journal.Pending, access Access) (Leftovers, error) {
	var keepers []string
	for _, key := range pending.Keys {
		keepers = append(keepers, key.Persona)
	}
	unusable := p.KeepOnlyPersonas(keepers)
	if err := access.Permissions.checkUndo(p, pending); err != nil {
		return Leftovers{}, err
	}
	w := &World{Clock: clock.NewReal(), Signals: map[string]signals.Source{}}
	defer w.Close()
	w.System.Commands, w.System.Env = access.runner(p), p.Secrets().Env
	left := Leftovers{Faults: w.undoFaults(p, j, pending.Faults, access.Say)}
	if len(pending.Keys) > 0 {
		w.Clock.Sleep(lastWritesLand - w.Clock.Now())
		left.Keys = w.restoreKeys(p, j, pending.Keys, cmp.Or(unusable, w.openTarget(p)))
		access.Say(fmt.Sprintf("restored %d of %d keys", len(pending.Keys)-len(left.Keys), len(pending.Keys)))
	}
	return left, nil
}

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
	for try := range housekeepingTries {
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

// restoreKeys leaves every key, for that reason, if unreachable is set.
func (w *World) restoreKeys(p *profiles.Profile, j *journal.Journal, keys []journal.Key, unreachable error) []results.Unrestored {
	// Fast enough to be done in five seconds, within what housekeeping may ask of a target.
	chores := housekeeper{world: w, rate: min(max(leastHousekeepingRate, len(keys)/5), greatestHousekeepingRate), atOnce: 32}
	var mu sync.Mutex
	var left []results.Unrestored
	// One key's entries go in order; each is an index into keys, which is also its row of cells.
	var groups [][]int
	groupOf := map[string]int{}
	for i, key := range keys {
		if _, seen := groupOf[key.ID]; !seen {
			groupOf[key.ID], groups = len(groups), append(groups, nil)
		}
		groups[groupOf[key.ID]] = append(groups[groupOf[key.ID]], i)
	}
	chores.each(len(groups), func(group int, take func()) {
		slices.SortStableFunc(groups[group], func(a, b int) int { return existenceFirst(p.Target, keys[a], keys[b]) })
		for _, i := range groups[group] {
			err := unreachable
			if err == nil {
				err = chores.putBack(p.Target, keys[i], int64(i+1), p.Personas.Number(keys[i].Persona), take)
			}
			if err == nil {
				j.Restored(keys[i].KeyID)
				continue
			}
			mu.Lock()
			left = append(left, unrestored(keys[i], err))
			mu.Unlock()
		}
	})
	return left
}
