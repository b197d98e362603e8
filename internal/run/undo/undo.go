// Package undo puts back what a journal has pending.
package undo

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
)

// Journal puts back what a journal has pending, and notes each success in it. p needs
// only to reach the system. The error is a refusal, before anything was contacted.
func Journal(p *profile.Profile, j *journal.Journal, pending *journal.Pending, access connect.Access) (run.Leftovers, error) {
	var personas []string
	for _, key := range pending.Keys {
		personas = append(personas, key.Persona)
	}
	p, unusable := p.WithPersonas(personas)
	unusable = cmp.Or(unusable, requireCredentials(p, pending.Keys))
	if err := access.Permissions.CheckUndo(p, pending); err != nil {
		return run.Leftovers{}, err
	}
	c := connect.New(p, access)
	defer c.Env.Close()
	faults, masked := unmaskFaults(p, pending.Faults)
	left := run.Leftovers{Faults: append(masked, undoFaults(c, p, faults, j.Done)...)}
	if len(pending.Keys) == 0 {
		return left, nil
	}
	if unusable == nil && pending.ReadsDatabase() {
		unusable = c.OpenDatabase()
	}
	if unusable == nil {
		unusable = c.OpenTarget()
	}
	if unusable != nil {
		left.Keys = pending.Unrestored(unusable.Error())
		return left, nil
	}
	keys, unknown := writes.Resume(p, c.Env.WriteSystem(), j, pending)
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

// undoAttempts is how often a fault's undo is applied before it is given up.
const undoAttempts = 3

// Faults is Journal for the faults of a run that is suspended. That run still owns
// its journal, so each success goes to done.
func Faults(p *profile.Profile, faults []journal.Fault, access connect.Access, done func(step string)) (run.Leftovers, error) {
	if err := access.Permissions.CheckUndo(p, &journal.Pending{Faults: faults}); err != nil {
		return run.Leftovers{}, err
	}
	c := connect.New(p, access)
	defer c.Env.Close()
	return run.Leftovers{Faults: undoFaults(c, p, faults, done)}, nil
}

// undoFaults goes from the last to the first. Faults that need a connection come after
// those that need none, since a dead server or a cut network may be what a command undoes.
func undoFaults(c *connect.Connector, p *profile.Profile, faults []journal.Fault, done func(step string)) []results.Step {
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
	for attempt := range undoAttempts {
		c.Env.Clock.Sleep(time.Duration(min(len(faults), 1)*attempt) * time.Second)
		left = nil
		faults = slices.DeleteFunc(faults, func(f journal.Fault) bool {
			err := applyUndo(c, p, f.Undo)
			if err != nil {
				left = append(left, results.Step{Name: f.Step, Problem: err.Error(), ByHand: f.Undo.ByHand()})
				return false
			}
			done(f.Step)
			c.Env.Say("undid " + f.Step)
			return true
		})
	}
	return left
}

// applyUndo first connects to the part of the system that the undo needs, unless an earlier one has.
func applyUndo(c *connect.Connector, p *profile.Profile, undo fault.Undo) (err error) {
	needs := undo.Needs()
	open := func(block string, connectTo func() error) error {
		if err := p.RequireCredentials(block); err != nil {
			return err
		}
		return connectTo()
	}
	if needs.Cache {
		err = open("cache", c.OpenCache)
	}
	if needs.Database {
		err = errors.Join(err, open("database", c.OpenDatabase))
	}
	if needs.Target && p.TargetIsCache() {
		err = errors.Join(err, c.OpenTarget())
	}
	if err != nil {
		return err
	}
	return undo.Apply(c.Env.System)
}

// unmaskFaults puts back the credentials that the journal's undo commands have masked. A fault whose credential is not given again is left.
func unmaskFaults(p *profile.Profile, faults []journal.Fault) (ready []journal.Fault, left []results.Step) {
	for _, f := range faults {
		if masked, runs := f.Undo.CommandLine(); runs {
			line, err := p.UnmaskUndo(f.Step, masked)
			if err != nil {
				left = append(left, results.Step{Name: f.Step, Problem: err.Error(), ByHand: f.Undo.ByHand()})
				continue
			}
			f.Undo = f.Undo.WithCommandLine(line)
		}
		ready = append(ready, f)
	}
	return ready, left
}

// requireCredentials says what must be given again before the keys can be restored and read back.
// It takes the credentials among their cells from the key file.
func requireCredentials(p *profile.Profile, keys []journal.Key) error {
	if len(keys) == 0 {
		return nil
	}
	paths := map[string]bool{"target.url": true, "target.headers": true, "target.token": true}
	for _, key := range keys {
		paths["target.writes."+key.Route], paths["target.reads."+key.Source] = true, true
		for _, session := range []string{p.Target.Writes[key.Route].Session, p.Target.Reads[key.Source].Session, p.Personas[key.Persona].Session} {
			paths["target.sessions."+session] = true
		}
		if err := p.UnmaskCells(key.ID, key.Cells); err != nil {
			return err
		}
	}
	return p.RequireCredentials(slices.Sorted(maps.Keys(paths))...)
}
