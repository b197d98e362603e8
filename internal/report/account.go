package report

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

// Account is a run in the terminal's own words, for a page with a layout of its own.
type Account struct {
	Title, Setting, Tally string
	// Elapsed is how long the load ran.
	Elapsed time.Duration
	Bounds  []BoundAccount
	Steps   []StepAccount
	// Leftovers pair what was not put back with how to do that by hand.
	Leftovers []Fact
	// Load has the totals, and Causes the commonest reasons why requests failed.
	Load, Causes []Fact
	// Timings has a heading row, and a row each for latency, service time and send lag.
	Timings [][]string
}

// BoundAccount is the verdict on one bound.
type BoundAccount struct {
	Verdict                    assertions.Verdict
	Bound, Worst, When, Reason string
	Evidence                   []string
	// Cause is the likely cause of a failure, if one is known.
	Cause *diagnose.Cause
}

// StepAccount is what became of a chaos step.
type StepAccount struct {
	Verdict                           assertions.Verdict
	Name, Type, When, Outcome, Detail string
}

// Visible spells out the characters in text that could hide or reorder what is around them.
func Visible(text string) string { return tame(text) }

// Account puts the run into words.
func (r Run) Account() Account {
	const mostItems = 20
	a := Account{Title: r.title(), Setting: r.setting(), Tally: tally(r), Elapsed: r.elapsed()}
	likely := r.likelyCauses()
	for i, result := range r.Judgement.Results {
		a.Bounds = append(a.Bounds, BoundAccount{
			Verdict: result.Verdict, Bound: result.Assertion.String(), Worst: worst(result), When: when(result.When),
			Reason: ownReason(r.Judgement, result), Evidence: r.evidence(result), Cause: likely[i],
		})
	}
	for _, s := range r.steps() {
		verdict := assertions.Inconclusive
		if s.leftBehind() {
			verdict = assertions.Fail
		} else if s.wentWell() {
			verdict = assertions.Pass
		}
		a.Steps = append(a.Steps, StepAccount{verdict, s.Name, s.planned.Type, stepTime(s), s.outcome(), join("; ", s.comparison(), s.Problem)})
	}
	for _, left := range r.leftovers(mostItems) {
		a.Leftovers = append(a.Leftovers, Fact{left.what, left.byHand})
	}
	if retry := r.retryCommand(); retry != "" {
		a.Leftovers = append(a.Leftovers, Fact{"To try again", retry})
	}
	l := r.load()
	a.Load, a.Timings = r.totals(l), l.percentileRows()
	causes := l.causes()
	for _, c := range causes[:min(len(causes), mostItems)] {
		a.Causes = append(a.Causes, Fact{c.name, units.Count(c.count)})
	}
	return a
}

func (r Run) totals(l *load) []Fact {
	facts := []Fact{
		{"Planned", units.Count(l.Due)},
		{"Sent", fmt.Sprintf("%s (%s)", units.Count(l.Sent), units.Rate(l.rate))},
		{"Errors", units.Count(l.Errors())},
		{"Dropped", join(", ", units.Count(l.Dropped+l.Lost), ifAny(l.Lost, "lost by the generator"))},
	}
	if l.Late > 0 {
		facts = append(facts, Fact{"Sent over 1s late", units.Count(l.Late)})
	}
	for _, w := range l.byWorkload {
		if w.ClosedLoop {
			facts = append(facts, Fact{"Closed loop", fmt.Sprintf("%s reached %s, and slows down when the target does", w.Name, units.Rate(w.rate))})
		}
	}
	if end, writes := r.end(), r.writes(); len(writes) > 0 {
		facts = append(facts, Fact{"Writes", join(", ", units.Count(writes[results.Acknowledged])+" acknowledged",
			ifAny(writes[results.Refused], "refused"), ifAny(writes[results.Uncertain], "uncertain"),
			r.writeChecks(), sideReads(end))})
	}
	for _, line := range r.restoreLines() {
		facts = append(facts, Fact{"Restore", line})
	}
	if u, measured := r.usage(); measured {
		facts = append(facts, Fact{"Generator", fmt.Sprintf("%.0f%% of a core, %s MB at peak", u.cores*100, units.Number(float64(u.peakMemory)/1e6))})
	}
	if workers := r.workerFacts(); workers != nil {
		facts = append(facts, Fact{"Workers", join(", ", workers...)})
	}
	return facts
}

func (l *load) percentileRows() [][]string {
	if l.Sent == 0 {
		return nil
	}
	rows := [][]string{{"", "Latency", "Service", "Send lag"}}
	for _, p := range []float64{50, 75, 90, 95, 99, 99.9, 99.99, 100} {
		row := []string{fmt.Sprint("p", p)}
		if p == 100 {
			row[0] = "max"
		}
		for _, t := range []*timing{&l.latency, &l.service, &l.lag} {
			text := "no reply"
			if d, answered := t.at(p); answered {
				text = units.Duration(d)
			}
			row = append(row, text)
		}
		rows = append(rows, row)
	}
	return rows
}
