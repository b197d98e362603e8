package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// Undo puts back what a journal has pending, and notes each success in it. p needs
// only to reach the system. The error is a refusal, before anything was contacted.
func Undo(p *profile.Profile, j *journal.Journal, pending *journal.Pending, access Access) (Leftovers, error) {
	var keepers []string
	for _, key := range pending.Keys {
		keepers = append(keepers, key.Persona)
	}
	unusable := cmp.Or(p.KeepOnlyPersonas(keepers), requireCredentials(p, pending.Keys))
	if err := access.Permissions.checkUndo(p, pending); err != nil {
		return Leftovers{}, err
	}
	w := &Environment{Clock: clock.NewReal(), Signals: map[string]signals.Source{}, Today: time.Now(), Say: access.Say}
	defer w.Close()
	w.System.Commands, w.System.Env = access.Commands(p), p.Secrets().Env
	faults, masked := unmaskFaults(p, pending.Faults)
	left := Leftovers{Faults: append(masked, w.undoFaults(p, j.Done, faults, access.Say)...)}
	if len(pending.Keys) == 0 {
		return left, nil
	}
	if unusable == nil {
		unusable = w.reachKeys(p, pending)
	}
	if unusable != nil {
		left.Keys = pending.Unrestored(unusable.Error())
		return left, nil
	}
	keys, unknown := writes.Resume(p, w.WriteSystem(), j, pending)
	if access.KeepAsIs {
		keys.KeepAsIs()
	}
	done := keys.Restore()
	left.Keys = slices.Concat(unknown, done.Left)
	for _, line := range report.RestoreLines(results.End{Restored: done.Verified, Unrestored: left.Keys, Restore: &done.Restore}) {
		access.Say(line)
	}
	return left, nil
}

// reachKeys opens what the pending keys are restored and read back through.
func (w *Environment) reachKeys(p *profile.Profile, pending *journal.Pending) error {
	if readsDatabase(pending) && w.System.Replica == nil {
		if err := w.openDatabase(p); err != nil {
			return err
		}
	}
	w.Layers = ServerLayers(w.System)
	return w.openTarget(p)
}

func readsDatabase(pending *journal.Pending) bool {
	return slices.ContainsFunc(pending.Keys, func(key journal.Key) bool { return key.FromDatabase })
}
