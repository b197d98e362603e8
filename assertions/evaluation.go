package assertions

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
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

// evaluation is the state of judging one valid assertion. It keeps only the
// findings that decide, so its memory does not grow with the intervals.
type evaluation struct {
	Assertion
	def      *metric.Metric
	rec      *results.Recording
	load     load
	signals  signalSamples
	scope    scope
	selected metric.Selection
	// clockError is the most by which a follower's times can be off.
	clockError time.Duration
	backlogs   backlogs
	// discarded is the time that counts neither for nor against the bound, because the generator was late in it.
	discarded scope
	// Only allowForAbsence sets these. excused reports whether an absent worker
	// could explain a breach, and breaches collects the times of all breaches.
	excused  func(finding) bool
	breaches map[results.Span]bool

	// deciding is the worst finding among those with the worst verdict.
	// It is not always the worst of all, which may be the generator's doing.
	deciding, worst *finding
	greatest        float64
	verdicts        map[Verdict]int
	windows         []StaleWindow
	missingWrites   []results.Write
	leaks           []Leak
	notes           []string
}

func (t *evaluation) report(f finding) {
	if f.verdict == Fail && t.breaches != nil {
		t.breaches[f.when] = true
	}
	if f.verdict == Fail && t.excused != nil && t.excused(f) {
		f.verdict, f.reason = Inconclusive, f.reason+", but the load that a worker did not send could explain that"
	}
	if t.discardsInterval(f) {
		return
	}
	t.verdicts[f.verdict]++
	t.keepWorst(f)
}

func (t *evaluation) keepWorst(f finding) {
	if d := t.deciding; d == nil || f.verdict.outranks(d.verdict) || f.verdict == d.verdict && t.severity(&f) > t.severity(d) {
		t.deciding = &f
	}
	if f.value != nil {
		t.greatest = max(t.greatest, *f.value)
		if t.worst == nil || t.severity(&f) > t.severity(t.worst) {
			t.worst = &f
		}
	}
}

func (t *evaluation) severity(f *finding) float64 {
	switch {
	case f.value == nil:
		return math.Inf(-1)
	case f.atLeast:
		return math.Inf(1)
	}
	return t.excess(*f.value)
}

// doubt reports that the scope as a whole lacks evidence.
func (t *evaluation) doubt(reason string, evidence ...string) {
	t.keepWorst(finding{verdict: Inconclusive, when: t.scope.extent(), reason: reason, evidence: evidence})
}

func (t *evaluation) note(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *evaluation) result() Result {
	r := Result{Assertion: t.Assertion, Unit: t.unit(), Scope: t.scope, Windows: t.windows, Leaks: t.leaks, Missing: t.missingWrites}
	if t.deciding == nil {
		r.Verdict, r.Reason = Inconclusive, "no samples: nothing that the scope selects happened in the run"
		return r
	}
	r.Verdict, r.Reason = t.deciding.verdict, t.deciding.reason
	r.Evidence = firstThree(append([]string{t.intervalSummary()}, t.deciding.evidence...)...)
	if t.worst != nil {
		r.Observed, r.AtLeast, r.When = t.worst.value, t.worst.atLeast, &t.worst.when
		if r.AtLeast {
			r.Observed = &t.greatest
		}
		r.OnlyFigure = r.Verdict == Fail && t.worst == t.deciding && !t.worst.explained && !r.AtLeast && length(*r.When) > 0
	}
	return r
}

func (t *evaluation) intervalSummary() string {
	all := t.verdicts[Pass] + t.verdicts[Inconclusive] + t.verdicts[Fail]
	switch {
	case all <= 1:
		return ""
	case t.verdicts[Fail] > 0:
		return fmt.Sprintf("broken in %s of %s", units.Count(t.verdicts[Fail]), units.Counted(all, "interval"))
	case t.verdicts[Inconclusive] > 0:
		return fmt.Sprintf("undecided in %s of %s", units.Count(t.verdicts[Inconclusive]), units.Counted(all, "interval"))
	}
	return "held in all " + units.Counted(all, "interval")
}

// cells yields the selected workloads' cells, with those of like workloads merged.
func (t *evaluation) cells(s scope) iter.Seq[*results.Cell] { return t.load.merged(t.load.selected, s) }

func (t *evaluation) total(s scope) (sum results.Counts) {
	for cell := range t.cells(s) {
		sum.Add(cell.Counts)
	}
	return sum
}

func (t *evaluation) wholeRun() scope { return scope{{To: t.rec.Plan.Duration}} }

// judgeRequests judges each interval by the requests that were due in it. One
// in which none was due has no evidence, unless none was planned either.
func (t *evaluation) judgeRequests(judge func(f finding, interval scope, c results.Counts) finding) {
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
		case slices.ContainsFunc(t.discarded, func(s results.Span) bool { return s.From < span.To && span.From < s.To }):
		case activeIn(t.selected, plan, span):
			t.report(finding{verdict: Inconclusive, when: span, reason: "no samples: no request was due " + between(span)})
		}
	}
}

// splitsTick reports whether "from" or "to" cut off a part of a tick that was to
// be judged. It takes a run that was recorded for other assertions.
func (t *evaluation) splitsTick() bool {
	plan, extent := t.rec.Plan, t.scope.extent()
	return t.From%plan.Tick != 0 && extent.From == roundUp(t.From, plan.Tick) && t.plannedScope(plan).contains(t.From) ||
		t.To != nil && *t.To < plan.Duration && *t.To%plan.Tick != 0 && t.plannedScope(plan).contains(*t.To-1)
}

// activeIn reports whether the plan has a selected workload running at some time in span.
func activeIn(selected metric.Selection, plan results.Plan, span results.Span) bool {
	meets := func(own results.Span) bool {
		return own.From < span.To && (own.To > span.From || own.From >= span.From)
	}
	for i, w := range plan.Workloads {
		if selected.Has(i) && (w.Times <= 1 && meets(w.Span) || w.Times > 1 && slices.ContainsFunc(w.Spans(), meets)) {
			return true
		}
	}
	return false
}

func (t *evaluation) figure(f finding) string {
	return fmt.Sprintf("%s %s was %s", t.Metric, between(f.when), t.against(*f.value))
}

func quoteValue(v results.Value) string {
	if v.Absent {
		return v.String()
	}
	return metric.Quote(v.Text)
}

// because appends a recorded problem, if there is one.
func because(text, problem string) string {
	if problem == "" {
		return text
	}
	return text + ": " + metric.Quote(problem)
}

func between(span results.Span) string {
	if span.From == span.To {
		return "at " + units.Moment(span.From)
	}
	return "from " + units.Moment(span.From) + " to " + units.Moment(span.To)
}

func outOf(part, whole int64) string {
	return fmt.Sprintf("%s of %s", units.Count(part), units.Counted(whole, "request"))
}

// describeCounts says what became of the requests, and always shows planned, sent and dropped.
func describeCounts(c results.Counts) string {
	text := fmt.Sprintf("%s planned, %s sent, %s dropped", units.Count(c.Due), units.Count(c.Sent), units.Count(c.Dropped))
	if c.Timeouts > 0 {
		text += ", " + units.Count(c.Timeouts) + " timed out"
	}
	if c.Lost > 0 {
		text += ", " + units.Count(c.Lost) + " lost by the generator"
	}
	return text
}

// topCauses lists the most frequent causes, or is empty.
func topCauses(causes map[string]int64) string {
	const shown = 3
	names := slices.SortedFunc(maps.Keys(causes), func(a, b string) int {
		return cmp.Or(cmp.Compare(causes[b], causes[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, units.Count(causes[name])+" × "+metric.Quote(name))
	}
	return strings.Join(parts, ", ")
}

// firstThree keeps the first three lines that are not empty.
func firstThree(all ...string) []string {
	const most = 3
	all = slices.DeleteFunc(all, func(line string) bool { return line == "" })
	return all[:min(len(all), most)]
}

// occurrences counts how often a problem came up, and describes the first time.
type occurrences struct {
	first string
	count int
}

func (c *occurrences) add(words func() string) {
	c.count++
	if c.count == 1 {
		c.first = words()
	}
}

func (c *occurrences) String() string {
	if c.count > 1 {
		return fmt.Sprintf("%s (and %s more)", c.first, units.Count(c.count-1))
	}
	return c.first
}
