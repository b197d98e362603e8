// Package compare sets two judged runs side by side, and finds what got worse. It is pure.
package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// Compare matches the runs' bounds and overall figures, and holds each to the margin.
func Compare(before, after report.Run, margin Margin) report.Comparison {
	c := report.Comparison{Before: report.NewView(before), After: report.NewView(after), Notes: differences(before, after)}
	if margin.Stated {
		c.Margin = &margin.Share
	}
	p := pair{before, after, margin}
	c.Bounds, c.Figures = p.bounds(), append(p.figures(), p.easierTest()...)
	return c
}

type pair struct {
	before, after report.Run
	margin        Margin
}

// subject is what an assertion bounds, and from which sides, whatever its limits.
func subject(a assertions.Assertion) string {
	if a.Min != nil {
		a.Min = &assertions.Limit{}
	}
	if a.Max != nil {
		a.Max = &assertions.Limit{}
	}
	a.During, a.Except = slices.Sorted(slices.Values(a.During)), slices.Sorted(slices.Values(a.Except))
	return a.String()
}

// bounds are in the order of the run before, and then come those that only the run after has.
func (p pair) bounds() (rows []report.ComparisonRow) {
	earlier, unmatched := p.before.Judgement.Results, slices.Clone(p.after.Judgement.Results)
	partners := make([]*assertions.Result, len(earlier))
	// Of two bounds on one subject, each goes with its own limit if it can.
	for _, key := range []func(assertions.Assertion) string{assertions.Assertion.String, subject} {
		keys := make([]string, len(unmatched))
		for i, r := range unmatched {
			keys[i] = key(r.Assertion)
		}
		for i, r := range earlier {
			if at := slices.Index(keys, key(r.Assertion)); partners[i] == nil && at >= 0 {
				partners[i] = new(unmatched[at])
				unmatched, keys = slices.Delete(unmatched, at, at+1), slices.Delete(keys, at, at+1)
			}
		}
	}
	for i, r := range earlier {
		rows = append(rows, p.bound(r, partners[i]))
	}
	for _, r := range unmatched {
		row := report.ComparisonRow{Label: r.Assertion.String(), Before: report.Reading{Text: notBounded}, After: reading(r, r.Verdict), Change: "new"}
		if p.margin.Stated && r.Verdict != assertions.Pass {
			row.Kept = assertions.Inconclusive
		}
		rows = append(rows, row)
	}
	return rows
}

const notBounded = "not bounded"

func (p pair) bound(before assertions.Result, after *assertions.Result) report.ComparisonRow {
	row := report.ComparisonRow{Label: before.Assertion.String(), Before: reading(before, before.Verdict)}
	if after == nil {
		row.After, row.Change = report.Reading{Text: notBounded}, "missing after"
		if p.margin.Stated {
			row.Kept = assertions.Inconclusive
		}
		return row
	}
	row.After, row.Change = reading(*after, after.Verdict), change(before, *after)
	if now := after.Assertion.String(); now != row.Label {
		row.Label += ", then " + now
	}
	verdict := p.kept(before, *after)
	switch {
	case before.Verdict == assertions.Pass && after.Verdict == assertions.Fail:
		verdict, row.Change = assertions.Fail, joined(row.Change, "now broken")
	case before.Verdict == assertions.Fail && after.Verdict == assertions.Pass:
		row.Change = joined(row.Change, "now held")
	case verdict == assertions.Pass && after.Verdict != assertions.Pass && after.Verdict != before.Verdict:
		verdict = assertions.Inconclusive
	}
	return p.marked(row, verdict)
}

func (p pair) marked(row report.ComparisonRow, verdict assertions.Verdict) report.ComparisonRow {
	switch {
	case !p.margin.Stated:
	case verdict == assertions.Fail:
		row.Kept, row.Change = verdict, joined(row.Change, "REGRESSED")
	case verdict == assertions.Inconclusive:
		row.Kept, row.Change = verdict, joined(row.Change, "cannot tell")
	}
	return row
}

// figure is a metric over the whole run. It is measured by judging a made-up bound, so that figures
// and verdicts cannot disagree. The bound's limit matters only in saying which direction is worse.
type figure struct {
	label string
	assertions.Assertion
}

func overallFigures() []figure {
	limits := map[metric.Unit]float64{metric.Ratio: 0.5, metric.Seconds: 1e-6, metric.PerSecond: 1}
	var figures []figure
	add := func(m *metric.Metric, label string, a assertions.Assertion) {
		limit := &assertions.Limit{Value: limits[m.Units[0]], Unit: assertions.Unit(m.Units[0])}
		a.Metric, a.Max = m.Name, limit
		if m.LowIsBad {
			a.Min, a.Max = limit, nil
		}
		figures = append(figures, figure{label, a})
	}
	// The hit ratio comes first, wherever the table has it.
	others := slices.DeleteFunc(metric.Ordinary(), func(m *metric.Metric) bool { return m == metric.HitRatio })
	for _, m := range append([]*metric.Metric{metric.HitRatio}, others...) {
		add(m, strings.ReplaceAll(m.Name, "_", " "), assertions.Assertion{})
	}
	for _, p := range []float64{50, 90, 99, 99.9} {
		add(metric.Latency, fmt.Sprint("latency p", p), assertions.Assertion{Percentile: p})
	}
	for _, m := range []*metric.Metric{metric.DBQPS, metric.DBDemand} {
		add(m, m.Name+", mean", assertions.Assertion{})
		add(m, m.Name+", worst second", assertions.Assertion{Every: time.Second})
	}
	add(metric.StaleWindow, "stale window", assertions.Assertion{})
	return figures
}

func (p pair) figures() (rows []report.ComparisonRow) {
	for _, f := range overallFigures() {
		before, after := judge(p.before, f.Assertion), judge(p.after, f.Assertion)
		row := report.ComparisonRow{Label: f.label, Before: reading(before, ""), After: reading(after, ""), Change: change(before, after)}
		switch {
		case before.Observed == nil && after.Observed == nil:
		case f.Validate(p.before.Recording.Plan) != nil:
			row.Change = "new" // the run before did not set out to measure it
			rows = append(rows, row)
		default:
			rows = append(rows, p.marked(row, p.kept(before, after)))
		}
	}
	return rows
}

func judge(run report.Run, a assertions.Assertion) assertions.Result {
	return assertions.Judge(run.Recording, []assertions.Assertion{a}).Results[0]
}

func reading(r assertions.Result, verdict assertions.Verdict) report.Reading {
	return report.Reading{Verdict: verdict, Text: report.Figure(r.Unit, r.Observed, r.AtLeast)}
}

// Margin is how much worse a figure may get. The zero value only shows, and finds no regression.
type Margin struct {
	Stated bool
	// Share is of the figure before: 0.1 for 10%.
	Share float64
}

// floor is the change that is too small to count, however large a share it is.
func floor(r assertions.Result) float64 {
	switch {
	case r.Assertion.Metric == metric.StaleWindow.Name:
		return 0.1
	case r.Unit == assertions.Seconds:
		return 0.002
	case r.Unit == assertions.Ratio && r.Assertion.Min != nil:
		return 0.01
	case r.Unit == assertions.Ratio:
		return 0.001
	case r.Unit == assertions.PerSecond:
		return 5
	}
	return 0
}

// kept says whether a figure stayed within the margin. It turns the figure before into a bound
// and has the run after judged against that, so the rules of evidence are those of any verdict:
// a partial run or a gap in a signal does not pass, and the generator's lag is not the target's regression.
func (p pair) kept(before, after assertions.Result) assertions.Verdict {
	a := before.Assertion
	switch {
	case !p.margin.Stated:
		return assertions.Pass
	case len(p.before.Judgement.Doubts) > 0:
		return assertions.Inconclusive // a run that was in doubt is no baseline
	case before.Observed == nil || after.Observed == nil, before.AtLeast && after.AtLeast, before.Unit != after.Unit:
		return assertions.Inconclusive
	case before.AtLeast, a.Min != nil && a.Max != nil:
		return p.passIfComplete() // nothing is worse than a figure without a limit, and a min with a max has no worse side
	}
	base := math.Abs(*before.Observed)
	if a.Min != nil && before.Unit == assertions.Ratio {
		base = math.Abs(1 - base) // from 99% to 90% is ten times the misses, not a tenth fewer hits
	}
	allowance := max(p.margin.Share*base, floor(before))
	if a.Min != nil {
		a.Min = &assertions.Limit{Value: *before.Observed - allowance, Unit: before.Unit}
	} else {
		a.Max = &assertions.Limit{Value: *before.Observed + allowance, Unit: before.Unit}
	}
	if a.Validate(p.after.Recording.Plan) != nil {
		return p.passIfComplete() // the limit lies beyond what the figure can be
	}
	return judge(p.after, a).Verdict
}

// passIfComplete is for a figure that cannot have got worse.
func (p pair) passIfComplete() assertions.Verdict {
	if len(p.after.Judgement.Doubts) > 0 {
		return assertions.Inconclusive
	}
	return assertions.Pass
}

// change words the step from one figure to the other.
func change(before, after assertions.Result) string {
	switch {
	case before.Observed != nil && after.Observed == nil:
		return "missing after"
	case before.Observed == nil || before.AtLeast || after.AtLeast || before.Unit != after.Unit:
		return ""
	}
	from, to := *before.Observed, *after.Observed
	sign, size := "+", math.Abs(to-from)
	if to < from {
		sign = "-"
	}
	switch {
	case before.Unit.Format(from) == before.Unit.Format(to):
		return "same"
	case before.Unit == assertions.Ratio:
		return sign + units.Number(size*100) + " points"
	case from <= 0:
		return sign + before.Unit.Format(size)
	case to >= 3*from:
		return "×" + units.Number(to/from)
	}
	return sign + units.Percent(size/from)
}

func joined(first, second string) string {
	if first == "" {
		return second
	}
	return first + ", " + second
}

// differences says what, other than the system under test, could explain a change.
func differences(before, after report.Run) (notes []string) {
	a, b := before.Recording.Plan, after.Recording.Plan
	differ := func(what, was, is string) {
		if was != is {
			notes = append(notes, fmt.Sprintf("the runs differ in %s: %s before, %s after", what, was, is))
		}
	}
	differ("kind", kind(a), kind(b))
	differ("target", a.Target, b.Target)
	differ("seed", fmt.Sprint(a.Seed), fmt.Sprint(b.Seed))
	differ("scale", fmt.Sprint(a.Scale), fmt.Sprint(b.Scale))
	differ("duration", units.Duration(a.Duration), units.Duration(b.Duration))
	differ("workloads", workloads(a), workloads(b))
	differ("chaos", steps(a), steps(b))
	dueBefore, dueAfter := due(before.Recording), due(after.Recording)
	for _, w := range a.Workloads {
		was, is := dueBefore[w.Name], dueAfter[w.Name]
		if is > 0 && beyondChance(was, is) {
			differ("the load of "+w.Name, units.Count(was)+" requests", units.Count(is))
		}
	}
	for _, doubt := range before.Judgement.Doubts {
		notes = append(notes, "before, "+doubt)
	}
	for _, doubt := range after.Judgement.Doubts {
		notes = append(notes, "after, "+doubt)
	}
	return notes
}

// beyondChance allows random arrivals four standard deviations, or 2%.
func beyondChance(was, is int64) bool {
	return math.Abs(float64(was-is)) > max(4*math.Sqrt(float64(was+is)), 0.02*float64(was))
}

// easierTest has a row for each way in which the second run was an easier test than the first,
// such as fewer faults. Its figures may then hold although the system got worse.
func (p pair) easierTest() (rows []report.ComparisonRow) {
	if !p.margin.Stated {
		return nil
	}
	spared := func(label, was, is string) {
		row := report.ComparisonRow{Label: label, Before: report.Reading{Text: was}, After: report.Reading{Text: is}, Change: "not the same test"}
		rows = append(rows, p.marked(row, assertions.Inconclusive))
	}
	a, b := p.before.Recording, p.after.Recording
	if a.Plan.Simulated != b.Plan.Simulated {
		spared("kind of run", kind(a.Plan), kind(b.Plan))
	}
	if was, is := scheduled(a), scheduled(b); float64(is)*(1+p.margin.Share) < float64(was) && beyondChance(was, is) {
		spared("requests planned", units.Count(was), units.Count(is))
	}
	if was, is := len(a.Plan.Steps), len(b.Plan.Steps); is < was {
		spared("chaos steps", units.Count(was), units.Count(is))
	}
	return rows
}

// scheduled leaves out closed loops, whose number of requests is the target's doing.
func scheduled(rec *results.Recording) (requests int64) {
	for cell := range rec.CellList().All() {
		if !rec.Plan.Workloads[cell.Workload].ClosedLoop {
			requests += cell.Due
		}
	}
	return requests
}

func kind(plan results.Plan) string {
	if plan.Simulated {
		return "simulated"
	}
	return "real"
}

func workloads(plan results.Plan) string {
	var all []string
	for _, w := range plan.Workloads {
		all = append(all, fmt.Sprintf("%s (%s from %s)", w.Name, w.Type, units.Moment(w.Span.From)))
	}
	return listed(all)
}

func steps(plan results.Plan) string {
	var all []string
	for _, s := range plan.Steps {
		all = append(all, fmt.Sprintf("%s (%s, %s to %s)", s.Name, s.Type, units.Moment(s.Span.From), units.Moment(s.Span.To)))
	}
	return listed(all)
}

func listed(all []string) string {
	if len(all) == 0 {
		return "none"
	}
	return strings.Join(all, " and ")
}

func due(rec *results.Recording) map[string]int64 {
	byName := map[string]int64{}
	for cell := range rec.CellList().All() {
		byName[rec.Plan.Workloads[cell.Workload].Name] += cell.Due
	}
	return byName
}
