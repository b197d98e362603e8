package engine

import (
	"fmt"
	"strings"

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
	const mostKeysNamed = 5
	var lines []string
	for _, step := range l.Faults {
		lines = append(lines, fmt.Sprintf("the fault %s is still in force; %s", step.Name, step.ByHand), "  why: "+step.Problem)
	}
	for _, key := range l.Keys[:min(len(l.Keys), mostKeysNamed)] {
		if key.Persona != "" {
			key.Route += ", as " + key.Persona
		}
		if key.Original.Absent {
			lines = append(lines, fmt.Sprintf("%q was created and not removed; delete it through the route %s", key.Key, key.Route))
			continue
		}
		lines = append(lines, fmt.Sprintf("%q was not restored; set it to %q through the route %s", key.Key, key.Original, key.Route))
	}
	if len(l.Keys) > 0 {
		lines = append(lines, "  why: "+l.Keys[0].Problem)
	}
	if more := len(l.Keys) - mostKeysNamed; more > 0 {
		lines = append(lines, fmt.Sprintf("%d more keys are left too; undo.jsonl has their originals", more))
	}
	return strings.Join(lines, "\n")
}
