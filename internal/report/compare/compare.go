// Package compare sets two judged runs side by side, and finds what got worse. It is pure.
package compare

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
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
		rows = append(rows, report.ComparisonRow{
			Label: r.Assertion.String(), Before: report.Reading{Text: notBounded}, After: reading(r, r.Verdict),
			Change: "new", Unknown: p.margin.Stated && r.Verdict != assertions.Pass,
		})
	}
	return rows
}

const notBounded = "not bounded"

func (p pair) bound(before assertions.Result, after *assertions.Result) report.ComparisonRow {
	row := report.ComparisonRow{Label: before.Assertion.String(), Before: reading(before, before.Verdict)}
	if after == nil {
		row.After, row.Change, row.Unknown = report.Reading{Text: notBounded}, "missing after", p.margin.Stated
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
		row.Regressed, row.Change = true, joined(row.Change, "REGRESSED")
	case verdict == assertions.Inconclusive:
		row.Unknown, row.Change = true, joined(row.Change, "cannot tell")
	}
	return row
}

// figure is an overall figure. It is read as a bound's worst value is, so that both have one
// definition; the limit only says which way is worse.
type figure struct {
	label string
	assertions.Assertion
}

func overallFigures() []figure {
	half := &assertions.Limit{Value: 0.5, Unit: assertions.Ratio}
	instant := &assertions.Limit{Value: 1e-6, Unit: assertions.Seconds}
	rate := &assertions.Limit{Value: 1, Unit: assertions.PerSecond}
	return []figure{
		{"hit ratio", assertions.Assertion{Metric: "hit_ratio", Min: half}},
		{"error ratio", assertions.Assertion{Metric: "error_ratio", Max: half}},
		{"degraded ratio", assertions.Assertion{Metric: "degraded_ratio", Max: half}},
		{"latency p50", assertions.Assertion{Metric: "latency", Percentile: 50, Max: instant}},
		{"latency p90", assertions.Assertion{Metric: "latency", Percentile: 90, Max: instant}},
		{"latency p99", assertions.Assertion{Metric: "latency", Percentile: 99, Max: instant}},
		{"latency p99.9", assertions.Assertion{Metric: "latency", Percentile: 99.9, Max: instant}},
		{"db_qps, mean", assertions.Assertion{Metric: "db_qps", Max: rate}},
		{"db_qps, worst second", assertions.Assertion{Metric: "db_qps", Max: rate, Every: time.Second}},
		{"db_demand, mean", assertions.Assertion{Metric: "db_demand", Max: rate}},
		{"db_demand, worst second", assertions.Assertion{Metric: "db_demand", Max: rate, Every: time.Second}},
		{"stale window", assertions.Assertion{Metric: "stale_window", Max: instant}},
	}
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
