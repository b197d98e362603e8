package html

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// These keep a page under 5 MB, whatever the profile.
const (
	mostLines  = 6
	mostCharts = 20
)

// timeline draws one run on a grid.
type timeline struct {
	grid
	rec     *results.Recording
	elapsed time.Duration
	charts  []*chart
}

func chartsOf(run *report.View, g grid) []*chart {
	t := &timeline{grid: g, rec: run.Recording, elapsed: run.End.At}
	if t.elapsed <= 0 {
		return nil
	}
	t.load()
	for _, usual := range []assertions.Assertion{
		{Metric: "hit_ratio"}, {Metric: "db_demand"}, {Metric: "db_qps"},
		{Metric: "latency", Percentile: 99}, {Metric: "latency", Percentile: 50}, {Metric: "error_ratio"}, {Metric: "degraded_ratio"},
	} {
		t.draw(usual, "")
	}
	for _, result := range run.Judgement.Results {
		if c := t.draw(result.Assertion, result.Unit); c != nil {
			c.addBound(result)
		}
	}
	return t.charts
}

func (t *timeline) chart(title string, unit assertions.Unit) *chart {
	if i := slices.IndexFunc(t.charts, func(c *chart) bool { return c.Title == title }); i >= 0 {
		return t.charts[i]
	}
	if len(t.charts) == mostCharts {
		return nil
	}
	t.charts = append(t.charts, &chart{Title: title, Unit: unit, Log: title == "Latency"})
	return t.charts[len(t.charts)-1]
}

// add draws a line, unless the chart has it or is full. It returns the chart if the line is on it.
func (t *timeline) add(c *chart, name string, lowIsBad bool, measure gauge) *chart {
	if c == nil {
		return nil
	}
	c.latest = report.Visible(name)
	if slices.ContainsFunc(c.Lines, func(l line) bool { return l.Name == c.latest }) {
		return c
	}
	if len(c.Lines) == mostLines {
		return nil
	}
	l := t.trace(name, t.elapsed, lowIsBad, measure)
	l.Look = len(c.Lines)
	c.Lines = append(c.Lines, l)
	return c
}

func (t *timeline) load() {
	c, all := t.chart("Load", assertions.PerSecond), choose(t.rec, func(results.Workload) bool { return true })
	t.add(c, "all due", false, all.rate(due))
	t.add(c, "all answered", true, all.rate(answered))
	reads := slices.DeleteFunc(slices.Clone(t.rec.Plan.Workloads), func(w results.Workload) bool { return w.Writes })
	if len(reads) < 2 || len(reads) > mostLines-len(c.Lines) {
		return
	}
	for _, read := range reads {
		t.add(c, read.Name, false, choose(t.rec, func(w results.Workload) bool { return w.Name == read.Name }).rate(due))
	}
}

// draw adds the figure that an assertion is about, and returns its chart, or nil if the run has no such figure.
func (t *timeline) draw(a assertions.Assertion, unit assertions.Unit) *chart {
	only := strings.TrimSpace(a.Workload + " " + a.Read)
	if signal, ok := signalNamed(t.rec.Plan, a.Metric); ok && only == "" {
		return t.signal(signal, a, unit)
	}
	named := func(name string) string { return strings.TrimSuffix(name+", "+only, ", ") }
	r := choose(t.rec, func(w results.Workload) bool { return counts(a, t.rec.Plan, w) })
	switch {
	case a.Metric == "latency" && a.Percentile > 0 && a.Percentile <= 100:
		return t.add(t.chart("Latency", assertions.Seconds), named(fmt.Sprint("p", a.Percentile)), false, r.latency(a.Percentile))
	case a.Metric == "error_ratio":
		return t.add(t.chart("Errors", assertions.Ratio), named("errors"), false, r.share(failed))
	case a.Metric == "degraded_ratio" && r.ever(func(c *results.Cell) int64 { return c.DegradedField }):
		return t.add(t.chart("Errors", assertions.Ratio), named("degraded"), false, r.share(degraded))
	case a.Metric == "hit_ratio" && r.ever(func(c *results.Cell) int64 { return c.HitField }):
		return t.add(t.chart("Hit ratio", assertions.Ratio), named("hits"), true, r.share(hits))
	}
	return nil
}

// counts reports whether a workload's requests are part of an assertion's metric.
func counts(a assertions.Assertion, plan results.Plan, w results.Workload) bool {
	switch {
	case a.Workload != "" && a.Workload != w.Name, a.Read != "" && (w.Writes || a.Read != w.Route):
		return false
	case a.Metric == "hit_ratio":
		marked := slices.ContainsFunc(plan.Reads, func(r results.ReadRoute) bool { return r.Name == w.Route && r.Hit })
		return marked && !w.Writes && (!w.Absent || a.Workload != "")
	}
	return a.Metric != "degraded_ratio" || !w.Writes
}

func (t *timeline) signal(signal results.Signal, a assertions.Assertion, unit assertions.Unit) *chart {
	title, name, lowIsBad := "Signal "+report.Visible(signal.Name), signal.Name, a.Min != nil && a.Max == nil
	switch signal.Name {
	case "hit_ratio":
		title, name, unit, lowIsBad = "Hit ratio", "hit_ratio signal", assertions.Ratio, a.Max == nil
	case "db_demand", "db_qps":
		title, unit = "Database", assertions.PerSecond
		name = map[string]string{"db_demand": "demand (db_demand)", "db_qps": "ran (db_qps)"}[name]
	}
	c, r := t.chart(title, cmp.Or(unit, assertions.Number)), readingsOf(t.rec, signal)
	// Where a point stands for many readings, a bound on the other side needs the other extreme.
	if many := t.perPoint > 1 || signal.Kind == results.Gauge; many && a.Min != nil && title != "Hit ratio" {
		t.add(c, name+", lowest", true, r.gauge(true))
		if a.Max == nil {
			return c
		}
	}
	return t.add(c, name, lowIsBad, r.gauge(lowIsBad))
}

func (c *chart) addBound(result assertions.Result) {
	var spans [][2]float64
	for _, span := range result.Scope {
		spans = append(spans, [2]float64{span.From.Seconds(), span.To.Seconds()})
	}
	a, subject := result.Assertion, ""
	switch {
	case a.Metric == "latency":
		subject = fmt.Sprint("p", a.Percentile, " ")
	case c.Title == "Database" || c.Title == "Errors":
		subject = strings.TrimSuffix(a.Metric, "_ratio") + " "
	}
	overall := ""
	if a.Every == 0 && a.After == "" {
		overall = " overall" // single steps may cross such a bound without breaking it
	}
	if a.Max != nil && len(spans) > 0 {
		c.Limits = append(c.Limits, limit{subject + "≤ " + a.Max.String() + overall, a.Max.Value, false, spans, result.Verdict, c.latest})
	}
	if a.Min != nil && len(spans) > 0 {
		c.Limits = append(c.Limits, limit{subject + "≥ " + a.Min.String() + overall, a.Min.Value, true, spans, result.Verdict, c.latest})
	}
	if when := result.When; result.Verdict == assertions.Fail && overall == "" && when != nil && result.Observed != nil && !result.AtLeast {
		c.Breaches = append(c.Breaches, breach{(when.From + when.To).Seconds() / 2, *result.Observed, result.Unit.Format(*result.Observed)})
	}
}

// faultsOf runs a fault that was never undone, or never recovered from, to the end.
func faultsOf(run *report.View) (faults []fault) {
	for _, step := range run.Recording.Steps {
		end := max(run.End.At, step.Began).Seconds()
		f := fault{Name: report.Visible(step.Name), From: step.Began.Seconds(), To: end, Recovered: end}
		if step.Undone {
			f.To = step.UndoneAt.Seconds()
		}
		if step.Recovered {
			f.Recovered = step.RecoveredAt.Seconds()
		}
		if !step.Confirmed {
			f.Name += " (not confirmed)"
		}
		faults = append(faults, f)
	}
	return faults
}
