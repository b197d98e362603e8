package undo

import (
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/results"
)

// unmaskFaults puts back what maskingJournal took out. A fault whose credential is not at hand is left.
func unmaskFaults(p *profile.Profile, faults []journal.Fault) (ready []journal.Fault, left []results.Step) {
	for _, fault := range faults {
		if fault.Undo.Command != nil {
			whole := *fault.Undo.Command
			line, err := p.WholeUndo(fault.Step, whole.Line)
			if err != nil {
				left = append(left, results.Step{Name: fault.Step, Problem: err.Error(), ByHand: fault.Undo.ByHand()})
				continue
			}
			whole.Line, fault.Undo.Command = line, &whole
		}
		ready = append(ready, fault)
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
		if err := p.UnmaskCells(key.ID, key.Cells); err != nil {
			return err
		}
	}
	return p.RequireCredentials(slices.Sorted(maps.Keys(paths))...)
}
