// Package compare sets two judged runs side by side, and finds what got worse and whether a fix worked. It is pure.
package compare

import (
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/figures"
)

// Run is a judged run with its saved profile.
type Run struct {
	report.Run
	Profile profile.Values
}

// Question is what a comparison is asked. The zero value only shows the runs.
type Question struct {
	Margin Margin
	// ExpectFixed asks whether the run after mends what the run before broke.
	ExpectFixed bool
}

// Margin is how much worse a figure may get. The zero value finds no regression.
type Margin struct {
	Stated bool
	// Share is of the figure before: 0.1 for 10%.
	Share float64
}

// slight is the share by which a figure or a load may change without being pointed out.
const slight = 0.02

// Compare matches the runs' bounds and overall figures, and answers the question.
func Compare(before, after Run, question Question) report.Comparison {
	p := pair{before, after, question}
	c := report.Comparison{
		Before: report.NewView(before.Run), After: report.NewView(after.Run), ExpectFixed: question.ExpectFixed,
		Labels: p.labels(), Profile: differing(before.Profile.Differing(after.Profile), before.Profile, after.Profile),
		Notes: p.notes(), Figures: append(p.figures(), p.easierTest()...),
	}
	if question.Margin.Stated {
		c.Margin = &question.Margin.Share
	}
	if question.ExpectFixed {
		c.Bounds, c.Doubts = p.fixedBounds(), p.doubtsAboutFix()
	} else {
		c.Bounds = p.bounds()
	}
	return c
}

type pair struct {
	before, after Run
	Question
}

// bounds are in the order of the run before, and then come those that only the run after has.
func (p pair) bounds() (rows []report.ComparisonRow) {
	// Of two bounds on one subject, each goes with its own limit if it can.
	partners, unmatched := p.match(figures.SameBound, figures.SameSubject)
	for i, r := range p.before.Judgement.Results {
		rows = append(rows, p.bound(r, partners[i]))
	}
	for _, r := range unmatched {
		row := newBound(r)
		if p.Margin.Stated && r.Verdict != assertions.Pass {
			row.Kept = assertions.Inconclusive
		}
		rows = append(rows, row)
	}
	return rows
}

// match finds for each bound of the run before one of the run after, or nil, by the first rule that gives any.
func (p pair) match(rules ...func(a, b assertions.Assertion) bool) (partners []*assertions.Result, unmatched []assertions.Result) {
	earlier := p.before.Judgement.Results
	partners, unmatched = make([]*assertions.Result, len(earlier)), slices.Clone(p.after.Judgement.Results)
	for _, same := range rules {
		for i, r := range earlier {
			at := slices.IndexFunc(unmatched, func(other assertions.Result) bool { return same(r.Assertion, other.Assertion) })
			if partners[i] == nil && at >= 0 {
				partners[i] = new(unmatched[at])
				unmatched = slices.Delete(unmatched, at, at+1)
			}
		}
	}
	return partners, unmatched
}

const notBounded = "not bounded"

func newBound(r assertions.Result) report.ComparisonRow {
	return report.ComparisonRow{
		Label: r.Assertion.String(), Metric: r.Assertion.Metric, Unit: r.Unit,
		Before: report.Reading{Text: notBounded}, After: reading(r, r.Verdict), Change: "new",
	}
}

func (p pair) bound(before assertions.Result, after *assertions.Result) report.ComparisonRow {
	if after == nil {
		row := boundRow(before, assertions.Result{})
		row.After, row.Change = report.Reading{Text: notBounded}, "missing after"
		if p.Margin.Stated {
			row.Kept = assertions.Inconclusive
		}
		return row
	}
	row := boundRow(before, *after)
	if !figures.SameBound(before.Assertion, after.Assertion) {
		row.Label += ", then " + after.Assertion.String()
	}
	verdict := p.kept(before, *after)
	switch {
	case before.Verdict == assertions.Pass && after.Verdict == assertions.Fail:
		verdict = assertions.Fail
	case verdict == assertions.Pass && after.Verdict != assertions.Pass && after.Verdict != before.Verdict:
		verdict = assertions.Inconclusive
	}
	return p.marked(row, verdict)
}

func boundRow(before, after assertions.Result) report.ComparisonRow {
	row := figureRow(before.Assertion.String(), before, after)
	row.Before.Verdict, row.After.Verdict = before.Verdict, after.Verdict
	row.Repeats = slices.ContainsFunc(figures.All(), func(f figures.Overall) bool { return figures.SameSubject(f.Assertion, before.Assertion) })
	switch {
	case before.Verdict == assertions.Pass && after.Verdict == assertions.Fail:
		row.Change, row.Direction, row.Repeats = joined(row.Change, "now broken"), report.Worse, false
	case before.Verdict == assertions.Fail && after.Verdict == assertions.Pass:
		row.Change = joined(row.Change, "now held")
	}
	return row
}

func figureRow(label string, before, after assertions.Result) report.ComparisonRow {
	return report.ComparisonRow{
		Label: label, Metric: before.Assertion.Metric, Unit: before.Unit,
		Before: reading(before, ""), After: reading(after, ""), Change: change(before, after), Direction: direction(before, after),
	}
}

// marked gives a row its verdict against the margin.
func (p pair) marked(row report.ComparisonRow, verdict assertions.Verdict) report.ComparisonRow {
	switch {
	case !p.Margin.Stated:
	case verdict == assertions.Fail:
		row.Kept, row.Change, row.Direction, row.Repeats = verdict, joined(row.Change, "REGRESSED"), report.Worse, false
	case verdict == assertions.Inconclusive:
		row.Kept, row.Change = verdict, joined(row.Change, "cannot tell")
	}
	return row
}

func (p pair) figures() (rows []report.ComparisonRow) {
	before, after := figures.Measure(p.before.Recording), figures.Measure(p.after.Recording)
	for i, f := range figures.All() {
		row := figureRow(f.Name, before[i], after[i])
		switch {
		case before[i].Observed == nil && after[i].Observed == nil:
		case f.Validate(p.before.Recording.Plan) != nil:
			row.Change = "new" // the run before did not set out to measure it
			rows = append(rows, row)
		default:
			rows = append(rows, p.marked(row, p.kept(before[i], after[i])))
		}
	}
	return rows
}

func (p pair) judgeAfter(a assertions.Assertion) assertions.Result {
	return assertions.Judge(p.after.Recording, []assertions.Assertion{a}).Results[0]
}

func reading(r assertions.Result, verdict assertions.Verdict) report.Reading {
	return report.Reading{Verdict: verdict, Value: r.Observed, AtLeast: r.AtLeast, Text: report.Figure(r.Unit, r.Observed, r.AtLeast)}
}

// measuredAlike reports whether there are two figures, of which at least one is exact.
func measuredAlike(before, after assertions.Result) bool {
	return before.Observed != nil && after.Observed != nil && before.Unit == after.Unit && (!before.AtLeast || !after.AtLeast)
}

// moved also asks that the sign of the step is known. From "at least 5s" to 8s it is not.
func moved(before, after assertions.Result) bool {
	return measuredAlike(before, after) && (!before.AtLeast || *after.Observed < *before.Observed) && (!after.AtLeast || *after.Observed > *before.Observed)
}

func twoSided(a assertions.Assertion) bool { return a.Min != nil && a.Max != nil }

func direction(before, after assertions.Result) report.Direction {
	if !moved(before, after) || twoSided(before.Assertion) {
		return ""
	}
	f := figures.From(before)
	step, least := f.Cost(*after.Observed)-f.Cost(f.Value), f.Allowance(f.Value, slight)
	switch {
	case step > least:
		return report.Worse
	case step < -least:
		return report.Better
	}
	return ""
}

// kept says whether a figure stayed within the margin. It turns the figure before into a bound
// and has the run after judged against that, so the rules of evidence are those of any verdict:
// a partial run or a gap in a signal does not pass, and the generator's lag is not the target's regression.
func (p pair) kept(before, after assertions.Result) assertions.Verdict {
	a := before.Assertion
	switch {
	case !p.Margin.Stated:
		return assertions.Pass
	case len(p.before.Judgement.Doubts) > 0: // a run that was in doubt is no baseline
		return assertions.Inconclusive
	case !measuredAlike(before, after):
		return assertions.Inconclusive
	case before.AtLeast, twoSided(a):
		return p.passIfComplete() // nothing is worse than a figure without a limit, and a min with a max has no worse side
	}
	allowance := figures.From(before).Allowance(*before.Observed, p.Margin.Share)
	if a.Min != nil {
		a.Min = &assertions.Limit{Value: *before.Observed - allowance, Unit: before.Unit}
	} else {
		a.Max = &assertions.Limit{Value: *before.Observed + allowance, Unit: before.Unit}
	}
	if a.Validate(p.after.Recording.Plan) != nil {
		return p.passIfComplete() // the limit lies beyond what the figure can be
	}
	return p.judgeAfter(a).Verdict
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
	case !moved(before, after):
		return ""
	}
	step := report.Change(before.Unit, *before.Observed, *after.Observed)
	if (before.AtLeast || after.AtLeast) && *after.Observed != 0 {
		return step + " or more"
	}
	return step
}

func joined(first, second string) string {
	if first == "" {
		return second
	}
	return first + ", " + second
}
