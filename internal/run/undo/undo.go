// Package undo puts back what a journal has pending.
package undo

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// Journal puts back what a journal has pending, and notes each success in it. p needs
// only to reach the system. The error is a refusal, before anything was contacted.
func Journal(p *profile.Profile, j *journal.Journal, pending *journal.Pending, access connect.Access) (run.Leftovers, error) {
	var keepers []string
	for _, key := range pending.Keys {
		keepers = append(keepers, key.Persona)
	}
	unusable := cmp.Or(p.KeepOnlyPersonas(keepers), requireCredentials(p, pending.Keys))
	if err := access.Permissions.CheckUndo(p, pending); err != nil {
		return run.Leftovers{}, err
	}
	w := &run.Environment{Clock: clock.NewReal(), Signals: map[string]signals.Source{}, Today: time.Now(), Say: access.Say}
	defer w.Close()
	w.System.Commands, w.System.Env = access.Commands(p), p.Secrets().Env
	faults, masked := unmaskFaults(p, pending.Faults)
	left := run.Leftovers{Faults: append(masked, undoFaults(w, p, j.Done, faults, access.Say)...)}
	if len(pending.Keys) == 0 {
		return left, nil
	}
	if unusable == nil {
		unusable = reachKeys(w, p, pending)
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
func reachKeys(w *run.Environment, p *profile.Profile, pending *journal.Pending) error {
	if pending.ReadsDatabase() && w.System.Replica == nil {
		if err := connect.OpenDatabase(w, p); err != nil {
			return err
		}
	}
	w.Layers = connect.ServerLayers(w.System)
	return connect.OpenTarget(w, p)
}
