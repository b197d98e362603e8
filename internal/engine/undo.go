package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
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
	unusable := cmp.Or(p.KeepOnlyPersonas(keepers), requireCredentials(p, pending.Keys))
	if err := access.Permissions.checkUndo(p, pending); err != nil {
		return Leftovers{}, err
	}
	w := &World{Clock: clock.NewReal(), Signals: map[string]signals.Source{}}
	defer w.Close()
	w.System.Commands, w.System.Env = access.runner(p), p.Secrets().Env
	faults, masked := unmaskFaults(p, pending.Faults)
	left := Leftovers{Faults: append(masked, w.undoFaults(p, j.Done, faults, access.Say)...)}
	if len(pending.Keys) > 0 {
		w.Clock.Sleep(lastWritesLand - w.Clock.Now())
		left.Keys = w.restoreKeys(p, j, pending.Keys, cmp.Or(unusable, w.openTarget(p)))
		access.Say(fmt.Sprintf("restored %d of %d keys", len(pending.Keys)-len(left.Keys), len(pending.Keys)))
	}
	return left, nil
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
