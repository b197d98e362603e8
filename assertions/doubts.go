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

// maxEventLag is how late the generator may be for a chaos step or a write.
const maxEventLag = 250 * time.Millisecond

func overOnePercent(part, whole int64) bool { return part*100 > whole }

// No bound passes, whatever its scope, unless the run was the one that the
// profile describes: it reached its end, and every chaos step was seen to take
// effect and then to recover.
func runDoubts(rec *results.Recording) []string {
	doubts := workerDoubts(rec)
	stopped := rec.End == nil || rec.End.Stopped != "" || rec.End.At < rec.Plan.Duration
	switch {
	case rec.End == nil:
		doubts = append(doubts, "the run stopped early: its recording has no end")
	case stopped:
		doubts = append(doubts, because("the run stopped early, at "+units.Moment(rec.End.At), rec.End.Stopped))
	}
	for _, planned := range rec.Plan.Steps {
		name := "chaos step " + metric.Quote(planned.Name)
		switch step, began := recordedStep(rec, planned.Name); {
		case !began && stopped:
		case !began:
			doubts = append(doubts, name+" never began")
		case !step.Confirmed:
			doubts = append(doubts, because(name+" was not confirmed", step.Problem))
		case !step.Undone:
			doubts = append(doubts, because(name+" was not undone", step.Problem))
		case step.EndedEarlyAt > 0:
			doubts = append(doubts, because(name+" did not last", step.Problem))
		case !step.Recovered:
			doubts = append(doubts, because("recovery from "+name+" was not confirmed", step.Problem))
		}
	}
	return doubts
}

// Nor does a bound pass if, within its scope, the generator lost over 1% of the
// planned requests or sent them more than a second late, or was too late for chaos steps or writes.
func generatorDoubt(rec *results.Recording, s scope, c results.Counts) string {
	if metric.GeneratorFellBehind(c) {
		return fmt.Sprintf("the generator lost %s of %s and sent %s over a second late",
			units.Count(c.Lost), units.Counted(c.Due, "request"), units.Count(c.Late))
	}
	return lateEventDoubt(rec, s)
}

// displaced counts an interval's requests that were sent so late that they may have met a fault
// which the scope leaves out. Like lost ones, they cannot break a bound. A request due at 9.9s and
// sent 300ms late fails in an outage that began at 10s, and "except: [outage]" must not count that.
func (t *evaluation) displaced(interval scope) (count int64) {
	for cell := range t.cells(interval) {
		if cell.Lag.Max <= ordinaryLag {
			continue
		}
		room := cell.Lag.Max
		for _, step := range t.rec.Steps {
			if step.Began >= cell.At && !t.scope.contains(step.Began) {
				room = min(room, max(step.Began-cell.At-t.rec.Plan.Tick, ordinaryLag))
			}
		}
		if room < cell.Lag.Max {
			count += cell.Lag.Over(room)
		}
	}
	return count + t.displacedByClocks(interval)
}

// A dropped request counts against latency and the error and hit ratios. It
// flatters every other figure, because the target never had to serve it.
func dropDoubt(c results.Counts) string {
	if !overOnePercent(c.Dropped, c.Due) {
		return ""
	}
	return "max_in_flight held back part of the load (" + describeCounts(c) + ")"
}

// scopeDoubts lists why a bound that held in its scope still cannot pass. It checks the selected
// workloads alone, so that a large one cannot hide the loss of a small one. It also checks all
// together, since all of them are the load under which the bound was to hold.
func (t *evaluation) scopeDoubts() []string {
	all, selected := t.load.total(t.scope), t.total(t.scope)
	doubts := []string{generatorDoubt(t.rec, t.scope, selected), generatorDoubt(t.rec, t.scope, all), t.clockDoubt()}
	if !t.def.CountsDrops {
		doubts = append(doubts, dropDoubt(selected), dropDoubt(all))
	}
	return slices.DeleteFunc(doubts, func(doubt string) bool { return doubt == "" })
}

// A profile without assertions passes if its load was delivered: at least 99%
// of it was sent in time, and something answered.
func undelivered(c results.Counts) string {
	switch {
	case c.Due == 0:
		return "no request was due"
	case overOnePercent(c.Dropped+c.Lost+c.Late, c.Due):
		return describeCounts(c)
	case metric.Answered(c) == 0:
		return "no request got an expected reply"
	}
	return ""
}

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

// withAbsentReads is a cell with the reads that absent workers owed counted as lost by the
// generator. Shares are equal, so the others' reads say how many those were.
func withAbsentReads(plan *results.Plan, absences []results.Span, cell results.Cell) results.Cell {
	var absent int64
	for _, span := range absences {
		if span.From < cell.At+plan.Tick && cell.At < span.To {
			absent++
		}
	}
	if w := cell.Workload; absent > 0 && w >= 0 && w < len(plan.Workloads) && !plan.Workloads[w].Writes {
		present := max(int64(plan.Workers)-absent, 1)
		owed := (cell.Due*absent + present - 1) / present
		cell.Due, cell.Lost = cell.Due+owed, cell.Lost+owed
	}
	return cell
}

// allowForAbsence keeps a missing worker from failing the target. It judges once with the missing
// reads counted as lost, and only the breaches that survive that will fail. If one of two workers
// died and the other saw 4% errors, max: 3% is inconclusive, since the whole may have had 2%.
func (t *evaluation) allowForAbsence(withAbsent *mergedLoad) {
	if withAbsent == nil || t.def.Source == metric.Writes {
		return
	}
	best := *t
	best.load, best.verdicts, best.breaches = withAbsent.of(t.selected), map[Verdict]int{}, map[results.Span]bool{}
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
func (t *evaluation) clockDoubt() string {
	if t.clockError == 0 || t.def.Source == metric.Writes {
		return ""
	}
	words := "the workers' clocks are unsure by " + units.Duration(t.clockError)
	for _, piece := range t.scope {
		interval := t.intervalIn(length(piece))
		if interval < t.rec.Plan.Duration && t.clockError*intervalsPerError > interval {
			return fmt.Sprintf("%s, too much for an interval of %s", words, units.Duration(interval))
		}
	}
	for _, name := range slices.Concat([]string{t.After}, t.During, t.Except) {
		if len(t.rec.Plan.StepsOf(name)) > 0 && t.clockError > maxEventLag {
			return fmt.Sprintf("%s, too much to place requests around chaos step %s", words, metric.Quote(name))
		}
	}
	return ""
}

// displacedByClocks estimates how many of an interval's requests the clocks' error may have put into a fault that the scope leaves out.
func (t *evaluation) displacedByClocks(interval scope) (count int64) {
	if t.clockError == 0 {
		return 0
	}
	tick := t.rec.Plan.Tick
	var edges []results.Span
	for _, step := range t.rec.Steps {
		edges = append(edges, results.Span{From: step.Began - tick - t.clockError, To: step.Began}, results.Span{From: step.RecoveredAt, To: step.RecoveredAt + t.clockError})
	}
	for cell := range t.load.unmerged(interval.and(union(edges))) {
		if !t.selected.Has(cell.Workload) {
			continue
		}
		var overlap time.Duration
		for _, step := range t.rec.Steps {
			if room := step.Began - cell.At - tick; room >= 0 && !t.scope.contains(step.Began) {
				overlap = max(overlap, t.clockError-room)
			}
			if room := cell.At - step.RecoveredAt; step.Recovered && room >= 0 && !t.scope.contains(step.RecoveredAt-1) {
				overlap = max(overlap, t.clockError-room)
			}
		}
		// Twice the mean, since arrivals bunch.
		count += int64(math.Ceil(float64(cell.Sent) * min(1, 2*float64(overlap)/float64(tick))))
	}
	return count
}

// earliestLastRead is the earliest that the last read of a value can have been sent, given the clocks' error.
func (t *evaluation) earliestLastRead(s *results.Sighting) time.Duration {
	if s.LeaderLastSent > 0 {
		return max(s.LastSent-t.clockError, s.LeaderLastSent)
	}
	return s.LastSent - t.clockError
}
