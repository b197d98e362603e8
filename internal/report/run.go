// Package report puts a judged run into words: for a terminal, for programs and for CI servers.
package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// Run is a recording and the judgement on it.
type Run struct {
	Recording *results.Recording
	Judgement assertions.Judgement
	// Dir is where the run is saved, or empty if it is not.
	Dir string
	// AfterKill is set for a killed run of which it is known what was put back.
	AfterKill *AfterKill
	// Undoable is set if the run's journal has something left for undo to try.
	Undoable bool
}

// AfterKill is what became of a killed run's changes.
type AfterKill struct {
	// Undone names the chaos steps that were undone at some time after the recording ends.
	Undone     []string
	Restored   int
	Unrestored []results.Unrestored
	Restore    *results.Restore
	NotUndone  []results.Step
}

// NotUndone reports whether a fault or a key is known not to have been put back.
func (r Run) NotUndone() bool {
	return len(r.end().Unrestored)+len(r.end().NotUndone) > 0 || slices.ContainsFunc(r.steps(), step.leftBehind) || r.writesUnaccounted()
}

// writesUnaccounted reports whether a killed run wrote keys, and no journal says what became of them.
func (r Run) writesUnaccounted() bool {
	return r.Recording.End == nil && r.AfterKill == nil && r.writes()[results.Refused] < len(r.Recording.Writes)
}

// elapsed is how long the load ran.
func (r Run) elapsed() time.Duration {
	switch rec := r.Recording; {
	case rec.End != nil:
		return rec.End.At
	case len(rec.Cells) > 0:
		return min(rec.Cells[len(rec.Cells)-1].At+rec.Plan.Tick, rec.Plan.Duration)
	}
	return 0
}

// end stands in for the closing record that a killed run lacks.
func (r Run) end() results.End {
	if r.Recording.End == nil {
		end := results.End{At: r.elapsed(), Stopped: "killed"}
		if r.AfterKill != nil {
			end.Restored, end.Unrestored, end.Restore = r.AfterKill.Restored, r.AfterKill.Unrestored, r.AfterKill.Restore
			end.NotUndone = r.AfterKill.NotUndone
		}
		return end
	}
	return *r.Recording.End
}

// count is the number of bounds with the given verdict.
func (r Run) count(verdict assertions.Verdict) (n int) {
	for _, result := range r.Judgement.Results {
		if result.Verdict == verdict {
			n++
		}
	}
	return n
}

// step is a planned chaos step and what became of it.
type step struct {
	results.Step
	planned results.PlannedStep
	began   bool
	// undoneLater is set if the undo came after a kill, at a time that is not known.
	undoneLater bool
	// unheard is set if the last records were lost with a leader, so that the step may have begun unseen.
	unheard bool
}

// steps are in the profile's order.
func (r Run) steps() []step {
	steps := make([]step, len(r.Recording.Plan.Steps))
	for i, planned := range r.Recording.Plan.Steps {
		steps[i] = step{Step: results.Step{Name: planned.Name}, planned: planned, unheard: r.Recording.End == nil && r.Recording.Plan.Workers > 0}
		steps[i].undoneLater = r.AfterKill != nil && slices.Contains(r.AfterKill.Undone, planned.Name)
		for _, recorded := range r.Recording.Steps {
			if recorded.Name == planned.Name {
				steps[i].Step, steps[i].began = recorded, true
			}
		}
	}
	return steps
}

func (s step) leftBehind() bool { return s.began && !s.Undone }

func (s step) wentWell() bool { return s.Confirmed && s.Undone && s.Recovered }

// outcome says how far the step got, and how quickly.
func (s step) outcome() string {
	if !s.began && s.unheard {
		return "not on record"
	}
	if !s.began {
		return "never began"
	}
	confirmed := "not confirmed"
	if s.Confirmed {
		confirmed = "confirmed in " + units.Duration(s.ConfirmedAt-s.Began)
	}
	switch {
	case !s.Undone:
		return confirmed + ", NOT UNDONE"
	case s.undoneLater:
		return confirmed + ", undone after the kill"
	case !s.Confirmed:
		return confirmed
	case !s.Recovered:
		return confirmed + ", recovery not confirmed"
	case s.RecoveredAt == s.ConfirmedAt:
		return confirmed
	}
	return confirmed + ", recovered in " + units.Duration(s.RecoveredAt-s.UndoneAt)
}

// comparison puts the asked figure beside the measured one.
func (s step) comparison() string {
	return join("; ", prefixed("asked: ", s.Asked), prefixed("measured: ", s.Measured))
}

// leftover is a change to the target that the run did not take back.
type leftover struct {
	what, byHand string
}

// leftovers lists faults first, and at most mostKeys keys one by one.
func (r Run) leftovers(mostKeys int) []leftover {
	var all []leftover
	for _, s := range r.steps() {
		if !s.leftBehind() {
			continue
		}
		left := leftover{join(": ", fmt.Sprintf("%s (%s) may still be in force", s.Name, s.planned.Type), s.Problem), s.ByHand}
		if left.byHand == "" {
			left.byHand = "look at the target, and take the fault back if it is there"
		}
		all = append(all, left)
	}
	for _, left := range r.end().NotUndone {
		all = append(all, leftover{join(": ", left.Name+" was not taken back", left.Problem), left.ByHand})
	}
	keys := r.end().Unrestored
	for _, key := range keys[:min(len(keys), mostKeys)] {
		all = append(all, leftover{join(": ", fmt.Sprintf("key %q was not restored", key.Key), key.Problem), RestoreByHand(key)})
	}
	if more := len(keys) - mostKeys; more > 0 {
		all = append(all, leftover{units.Counted(more, "more key") + " not restored", "set each back to its original, listed under unrestored in summary.json"})
	}
	if r.writesUnaccounted() {
		all = append(all, leftover{"the run was killed, so the keys that it wrote may still hold its values", "set them back to the values that the recording shows before the first write"})
	}
	return all
}

// writes counts the writes by outcome.
func (r Run) writes() map[results.WriteOutcome]int {
	counts := map[results.WriteOutcome]int{}
	for _, write := range r.Recording.Writes {
		counts[write.Outcome]++
	}
	return counts
}

// worst writes a result's observed value.
func worst(result assertions.Result) string {
	switch {
	case result.Observed == nil:
		return "no figure"
	case result.AtLeast:
		return "at least " + result.Unit.Format(*result.Observed)
	}
	return result.Unit.Format(*result.Observed)
}

func when(span *results.Span) string {
	switch {
	case span == nil:
		return ""
	case units.Moment(span.From) == units.Moment(span.To):
		return units.Moment(span.From)
	}
	return strings.TrimSuffix(units.Moment(span.From), "s") + "–" + units.Moment(span.To)
}
