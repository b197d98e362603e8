package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// fault is a chaos step that was seen to take effect.
type fault struct {
	results.PlannedStep
	// acted runs from its injection to its recovery, as measured.
	acted results.Span
}

// faults are those of the given types, or of all if none is given, the latest first.
func (t *timeline) faults(types ...string) []fault {
	var found []fault
	for _, step := range slices.Backward(t.Steps) {
		i := slices.IndexFunc(t.Plan.Steps, func(p results.PlannedStep) bool { return p.Name == step.Name })
		if i < 0 || !step.Confirmed || len(types) > 0 && !slices.Contains(types, t.Plan.Steps[i].Type) {
			continue
		}
		f := fault{t.Plan.Steps[i], results.Span{From: step.Began, To: t.Plan.Duration}}
		switch {
		case f.Type == "flush" || f.Type == "expire": // "for" only gives them a span
			f.acted.To = max(step.ConfirmedAt, step.Began+1)
		case step.Undone:
			f.acted.To = max(step.UndoneAt, step.RecoveredAt, step.Began+1)
		}
		found = append(found, f)
	}
	return found
}

func (f fault) String() string {
	if f.acted.To-f.acted.From < 200*time.Millisecond {
		return fmt.Sprintf("step %q (%s) at %s", f.Name, f.Type, units.Moment(f.acted.From))
	}
	return fmt.Sprintf("step %q (%s) %s", f.Name, f.Type, between(f.acted))
}

// culprit finds the fault that set off the trouble. To coincide is not enough: the
// trouble must rise when the fault comes, last from then until the peak, and be
// mostly new since then.
func (s *scene) culprit(trouble series, types ...string) (fault, bool) {
	for _, f := range s.faults(types...) {
		began := secondOf(f.acted.From)
		if began > s.peak {
			continue
		}
		before := trouble.mean(seconds{max(began-2, 0), began})
		first, rise := max(trouble(began), trouble(began+1)), trouble(s.peak)-before
		lasted := true
		for second := began + 1; second < s.peak; second++ {
			lasted = lasted && trouble(second)-before >= rise/5
		}
		if lasted && beyondChance(first, before) && rise >= most*(trouble(s.peak)-s.usual(trouble)) {
			return f, true
		}
	}
	return fault{}, false
}

// disturbed reports whether a fault that can cost hits was in force in w.
func (t *timeline) disturbed(w seconds, except ...string) bool {
	harmless := append([]string{"replica-lag", "pause-replication"}, except...)
	return slices.ContainsFunc(t.faults(), func(f fault) bool { return !slices.Contains(harmless, f.Type) && overlap(f.acted, w.span()) })
}

// originFailed reports whether reads failed while the origin behind an edge was made to.
func (s *scene) originFailed() bool {
	return s.rose(s.count(ordinary, failed)) &&
		slices.ContainsFunc(s.faults("fail-origin"), func(f fault) bool { return overlap(f.acted, s.window.span()) })
}
