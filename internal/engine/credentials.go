package engine

import (
	"github.com/cachedrill/cachedrill/internal/control"
	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/results"
	"slices"
)

// maskingJournal keeps the credentials that were typed into an undo command off the disk.
type maskingJournal struct {
	control.Journal
	profile *profiles.Profile
}

func (j maskingJournal) Pending(step string, undo control.Undo) error {
	if undo.Command != nil {
		masked := *undo.Command
		masked.Line = j.profile.MaskCommand(masked.Line)
		undo.Command = &masked
	}
	return j.Journal.Pending(step, undo)
}

// unmaskFaults puts back what maskingJournal took out. A fault whose credential is not at hand is left.
func unmaskFaults(p *profiles.Profile, faults []journal.Fault) (ready []journal.Fault, left []results.Step) {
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

// requireCredentials says what must be given again before the keys can be restored.
func requireCredentials(p *profiles.Profile, keys []journal.Key) error {
	var routes []string
	for _, key := range keys {
		if !slices.Contains(routes, key.Route) {
			routes = append(routes, key.Route)
		}
	}
	return p.RequireWriteCredentials(routes...)
}
