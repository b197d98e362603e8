package assertions

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// intervalsPerError is how many times longer than the clocks' uncertainty an interval must be.
const intervalsPerError = 10

// No bound passes unless every worker did all its share, and in time.
func workerDoubts(rec *results.Recording) []string {
	var doubts []string
	for _, w := range rec.Crew() {
		switch {
		case w.Problem != "":
			doubts = append(doubts, because(w.String()+" did not do its share", w.Problem))
		case w.Late():
			doubts = append(doubts, fmt.Sprintf("%s started %s late", w, units.Duration(w.StartedLate)))
		case w.Index > 0 && !w.Finished && rec.End != nil && rec.End.At > 0:
			doubts = append(doubts, fmt.Sprintf("%s did not finish: its records end at %s", w, units.Moment(w.Reached)))
		}
	}
	return doubts
}

// withAbsentLoad is the recording with the reads that absent workers owed counted as lost by the
// generator, or nil if none was absent. Shares are equal, so the others' reads say how many those were.
func withAbsentLoad(rec *results.Recording) *results.Recording {
	absences := rec.Absences()
	if len(absences) == 0 {
		return nil
	}
	padded := *rec
	padded.Cells = slices.Clone(rec.Cells)
	for i := range padded.Cells {
		cell, absent := &padded.Cells[i], int64(0)
		for _, span := range absences {
			if span.From < cell.At+rec.Plan.Tick && cell.At < span.To {
				absent++
			}
		}
		if w := cell.Workload; absent > 0 && w >= 0 && w < len(rec.Plan.Workloads) && !rec.Plan.Workloads[w].Writes {
			present := max(int64(rec.Plan.Workers)-absent, 1)
			owed := (cell.Due*absent + present - 1) / present
			cell.Due, cell.Lost = cell.Due+owed, cell.Lost+owed
		}
	}
	return &padded
}

// allowForAbsence finds the breaches that stand even if all the absent load had gone the target's way.
func (t *trial) allowForAbsence(padded *results.Recording) {
	if padded == nil || t.def.Source == metric.Writes {
		return
	}
	best := *t
	best.rec, best.tally, best.breaches = padded, map[Verdict]int{}, map[results.Span]bool{}
	rulesFor(t.def).judge(&best)
	// A counter is taken to rise in step with the load. How far any other signal falls with it is unknown.
	unscaled, absences := t.def.Source == metric.Samples && (t.def.Signal.Kind != results.Counter || t.def.Signal.Resolution > 0), t.rec.Absences()
	t.excused = func(f finding) bool {
		return !best.breaches[f.when] || unscaled && f.value != nil && t.tooLow(*f.value) &&
			slices.ContainsFunc(absences, func(s results.Span) bool { return s.From <= f.when.To && f.when.From <= s.To })
	}
}

// clockDoubt says why the workers' clocks are too unsure for the bound's times, or is empty.
// A bound on the whole run has none.
func (t *trial) clockDoubt() string {
	unsure := t.rec.ClockUncertainty()
	if unsure == 0 || t.def.Source == metric.Writes {
		return ""
	}
	words := "the workers' clocks are unsure by " + units.Duration(unsure)
	for _, piece := range t.scope {
		interval := length(piece)
		if t.width() > 0 {
			interval = min(interval, t.width())
		}
		if interval < t.rec.Plan.Duration && unsure*intervalsPerError > interval {
			return fmt.Sprintf("%s, too much for an interval of %s", words, units.Duration(interval))
		}
	}
	for _, name := range slices.Concat([]string{t.After}, t.During, t.Except) {
		if _, isStep := t.rec.Plan.Step(name); isStep && unsure > longestEventLag {
			return fmt.Sprintf("%s, too much to place requests around chaos step %s", words, metric.Quote(name))
		}
	}
	return ""
}

// misdated estimates how many of a cell's requests the clocks' error may have put into a fault that the scope leaves out.
func (t *trial) misdated(cell *results.Cell) int64 {
	if t.unsure == 0 {
		return 0
	}
	tick := t.rec.Plan.Tick
	var overlap time.Duration
	for _, step := range t.rec.Steps {
		if room := step.Began - cell.At - tick; room >= 0 && !t.scope.contains(step.Began) {
			overlap = max(overlap, t.unsure-room)
		}
		if room := cell.At - step.RecoveredAt; step.Recovered && room >= 0 && !t.scope.contains(step.RecoveredAt-1) {
			overlap = max(overlap, t.unsure-room)
		}
	}
	// Twice the mean, since arrivals bunch.
	return int64(math.Ceil(float64(cell.Sent) * min(1, 2*float64(overlap)/float64(tick))))
}

// surelyLast is a time at or after which the value was read, whatever the clocks' error.
func (t *trial) surelyLast(s *results.Sighting) time.Duration {
	if s.LeaderLastSent > 0 {
		return max(s.LastSent-t.unsure, s.LeaderLastSent)
	}
	return s.LastSent - t.unsure
}
