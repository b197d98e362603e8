package run

import (
	"fmt"
	"strings"

	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// Leftovers is what a run could not put back. It is known even if the recording was lost.
type Leftovers struct {
	Faults []results.Step
	Keys   []results.Unrestored
}

// Any reports whether anything was left.
func (l Leftovers) Any() bool { return len(l.Faults)+len(l.Keys) > 0 }

// Error says what to do by hand.
func (l Leftovers) Error() string {
	const maxKeysNamed = 5
	var lines []string
	for _, step := range l.Faults {
		what := fmt.Sprintf("the fault %s is still in force", step.Name)
		if step.Name == control.FillStep {
			what = "filler is still in the cache"
		}
		lines = append(lines, what+"; "+step.ByHand, "  why: "+step.Problem)
	}
	for _, key := range l.Keys[:min(len(l.Keys), maxKeysNamed)] {
		lines = append(lines, fmt.Sprintf("%q was not restored; %s", key.Key, journal.RestoreByHand(key)), "  why: "+key.Problem)
	}
	if more := len(l.Keys) - maxKeysNamed; more > 0 {
		lines = append(lines, fmt.Sprintf("%d more keys are left too; undo.jsonl has their originals", more))
	}
	return strings.Join(lines, "\n")
}
