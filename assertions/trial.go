package assertions

import (
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// finding is the verdict on one interval.
type finding struct {
	verdict Verdict
	when    results.Span
	// value is nil if the interval has no figure.
	value    *float64
	atLeast  bool
	reason   string
	evidence []string
	// explained is set if the reason for a breach says more than the figure does.
	explained bool
}

// trial is one valid assertion on its way to a result. It keeps only the
// findings that decide, so its memory does not grow with the intervals.
type trial struct {
	Assertion
	def    *metric.Metric
	rec    *results.Recording
	scope  scope
	chosen metric.Selection
	// unsure is the most by which a follower's times can be off.
	unsure time.Duration
	// excused, if set, tells the breaches that an absent worker could explain.
	// breaches, if set, collects the times of all.
	excused  func(finding) bool
	breaches map[results.Span]bool

	// deciding is the worst finding among those with the worst verdict.
	// It is not always the worst of all, which may be the generator's doing.
	deciding, worst *finding
	greatest        float64
	tally           map[Verdict]int
	windows         []StaleWindow
	missingWrites   []results.Write
	leaks           []Leak
	notes           []string
}

func (t *trial) report(f finding) {
	if f.verdict == Fail && t.breaches != nil {
		t.breaches[f.when] = true
	}
	if f.verdict == Fail && t.excused != nil && t.excused(f) {
		f.verdict, f.reason = Inconclusive, f.reason+", but the load that a worker did not send could explain that"
	}
	t.tally[f.verdict]++
	t.weigh(f)
}

func (t *trial) weigh(f finding) {
	if d := t.deciding; d == nil || f.verdict.outranks(d.verdict) || f.verdict == d.verdict && t.badness(&f) > t.badness(d) {
		t.deciding = &f
	}
	if f.value != nil {
		t.greatest = max(t.greatest, *f.value)
		if t.worst == nil || t.badness(&f) > t.badness(t.worst) {
			t.worst = &f
		}
	}
}

func (t *trial) badness(f *finding) float64 {
	switch {
	case f.value == nil:
		return math.Inf(-1)
	case f.atLeast:
		return math.Inf(1)
	}
	return t.excess(*f.value)
}

// doubt reports that the scope as a whole lacks evidence.
func (t *trial) doubt(reason string, evidence ...string) {
	t.weigh(finding{verdict: Inconclusive, when: t.scope.extent(), reason: reason, evidence: evidence})
}

func (t *trial) note(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *trial) result() Result {
	r := Result{Assertion: t.Assertion, Unit: t.unit(), Scope: t.scope, Windows: t.windows, Leaks: t.leaks, Missing: t.missingWrites}
	if t.deciding == nil {
		r.Verdict, r.Reason = Inconclusive, "no samples: nothing that the scope selects happened in the run"
		return r
	}
	r.Verdict, r.Reason = t.deciding.verdict, t.deciding.reason
	r.Evidence = lines(append([]string{t.intervalTally()}, t.deciding.evidence...)...)
	if t.worst != nil {
		r.Observed, r.AtLeast, r.When = t.worst.value, t.worst.atLeast, &t.worst.when
		if r.AtLeast {
			r.Observed = &t.greatest
		}
		r.OnlyFigure = r.Verdict == Fail && t.worst == t.deciding && !t.worst.explained && !r.AtLeast && length(*r.When) > 0
	}
	return r
}

func (t *trial) intervalTally() string {
	all := t.tally[Pass] + t.tally[Inconclusive] + t.tally[Fail]
	switch {
	case all <= 1:
		return ""
	case t.tally[Fail] > 0:
		return fmt.Sprintf("broken in %s of %s", units.Count(t.tally[Fail]), units.Counted(all, "interval"))
	case t.tally[Inconclusive] > 0:
		return fmt.Sprintf("undecided in %s of %s", units.Count(t.tally[Inconclusive]), units.Counted(all, "interval"))
	}
	return "held in all " + units.Counted(all, "interval")
}

// cells yields the selected workloads' cells.
func (t *trial) cells(s scope) iter.Seq[*results.Cell] {
	return func(yield func(*results.Cell) bool) {
		for cell := range s.cellsIn(t.rec) {
			if t.chosen.Has(cell.Workload) && !yield(cell) {
				return
			}
		}
	}
}

func (t *trial) total(s scope) (sum results.Counts) {
	for cell := range t.cells(s) {
		sum.Add(cell.Counts)
	}
	return sum
}

func (t *trial) wholeRun() scope { return scope{{To: t.rec.Plan.Duration}} }

// judgeRequests judges each interval by the requests that were due in it. One
// in which none was due has no evidence, unless none was planned either.
func (t *trial) judgeRequests(judge func(f finding, interval scope, c results.Counts) finding) {
	plan := t.rec.Plan
	if t.width()%plan.Tick != 0 && t.width() < plan.Duration {
		t.doubt(fmt.Sprintf("the source is too coarse: the run was recorded in ticks of %s, which do not make intervals of %s", plan.Tick, t.width()))
		return
	}
	if t.splitsTick() {
		t.doubt(fmt.Sprintf("the source is too coarse: the run was recorded in ticks of %s, and the scope starts or ends inside one", plan.Tick))
	}
	for interval := range t.scope.intervals(t.width()) {
		span := interval.extent()
		switch c := t.total(interval); {
		case c.Due > 0:
			t.report(judge(finding{verdict: Inconclusive, when: span}, interval, c))
		case activeIn(t.chosen, plan, span):
			t.report(finding{verdict: Inconclusive, when: span, reason: "no samples: no request was due " + between(span)})
		}
	}
}

// splitsTick reports whether "from" or "to" cut off a part of a tick that was to
// be judged. It takes a run that was recorded for other assertions.
func (t *trial) splitsTick() bool {
	plan, extent := t.rec.Plan, t.scope.extent()
	return t.From%plan.Tick != 0 && extent.From == roundUp(t.From, plan.Tick) && t.plannedScope(plan).contains(t.From) ||
		t.To != nil && *t.To < plan.Duration && *t.To%plan.Tick != 0 && t.plannedScope(plan).contains(*t.To-1)
}

// activeIn reports whether the plan has a selected workload running at some time in span.
func activeIn(selected metric.Selection, plan results.Plan, span results.Span) bool {
	for i, w := range plan.Workloads {
		if selected.Has(i) && w.Span.From < span.To && (w.Span.To > span.From || w.Span.From >= span.From) {
			return true
		}
	}
	return false
}

func (t *trial) figure(f finding) string {
	return fmt.Sprintf("%s %s was %s", t.Metric, between(f.when), t.against(*f.value))
}
