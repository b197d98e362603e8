package assertions

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// longestEventLag is how late the generator may be for a chaos step or a write.
const longestEventLag = 250 * time.Millisecond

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
		case !step.Recovered:
			doubts = append(doubts, because("recovery from "+name+" was not confirmed", step.Problem))
		}
	}
	return doubts
}

// Nor does a bound pass if, within its scope, the generator lost over 1% of the
// planned requests or sent them more than a second late, or was over 250ms late
// while a chaos step began or a write was sent.
func generatorDoubt(rec *results.Recording, s scope, c results.Counts) string {
	if metric.GeneratorFellBehind(c) {
		return fmt.Sprintf("the generator lost %s of %s and sent %s over a second late",
			units.Count(c.Lost), units.Counted(c.Due, "request"), units.Count(c.Late))
	}
	for _, step := range rec.Steps {
		if step.Lag > longestEventLag && (s.contains(step.Began) || s.contains(step.Began-step.Lag)) {
			return fmt.Sprintf("the generator was %s late for chaos step %s", units.Duration(step.Lag), metric.Quote(step.Name))
		}
	}
	for i := range rec.Writes {
		if w := &rec.Writes[i]; w.Lag > longestEventLag && (s.contains(w.Due) || s.contains(w.Sent)) {
			return fmt.Sprintf("the generator was %s late for a write to %s", units.Duration(w.Lag), metric.Quote(w.Key))
		}
	}
	return ""
}

// displaced counts an interval's requests that were sent so late that they may have
// met a fault which the scope leaves out. Like lost ones, they cannot break a bound.
func (t *trial) displaced(interval scope) (count int64) {
	const ordinaryLag = 20 * time.Millisecond
	for cell := range t.cells(interval) {
		room := cell.Lag.Max
		for _, step := range t.rec.Steps {
			if step.Began >= cell.At && !t.scope.contains(step.Began) {
				room = min(room, max(step.Began-cell.At-t.rec.Plan.Tick, ordinaryLag))
			}
		}
		count += t.misdated(cell)
		if room < cell.Lag.Max {
			count += cell.Lag.Over(room)
		}
	}
	return count
}

// A dropped request counts against latency and the error and hit ratios. It
// flatters every other figure, because the target never had to serve it.
func dropDoubt(c results.Counts) string {
	if !overOnePercent(c.Dropped, c.Due) {
		return ""
	}
	return "max_in_flight held back part of the load (" + fate(c) + ")"
}

// scopeDoubts looks at the selected workloads alone, so that a large one cannot
// hide the loss of a small one, and at all together, since all are the load
// under which the bound was to hold.
func (t *trial) scopeDoubts() []string {
	all, selected := t.scope.total(t.rec), t.total(t.scope)
	doubts := []string{generatorDoubt(t.rec, t.scope, selected), generatorDoubt(t.rec, t.scope, all), t.clockDoubt()}
	if !t.def.CountsDrops {
		doubts = append(doubts, dropDoubt(selected), dropDoubt(all))
	}
	return slices.DeleteFunc(doubts, func(doubt string) bool { return doubt == "" })
}

// A profile without assertions passes if its load was delivered: at least 99%
// of it was sent in time, and something answered.
func undelivered(rec *results.Recording, whole scope) string {
	c := whole.total(rec)
	if doubt := generatorDoubt(rec, whole, c); doubt != "" {
		return doubt
	}
	switch {
	case c.Due == 0:
		return "no request was due"
	case overOnePercent(c.Dropped+c.Lost+c.Late, c.Due):
		return fate(c)
	case metric.Answered(c) == 0:
		return "no request got an expected reply"
	}
	return ""
}
