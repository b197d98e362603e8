package html

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// These keep a page under 5 MB, whatever the profile.
const (
	maxLines  = 6
	maxCharts = 20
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
	t.incident(run)
	t.load()
	// These come first, in the order of cause and effect. Drawing a metric twice adds nothing.
	leading := append([]*metric.Metric{metric.HitRatio, metric.DBDemand, metric.DBQPS, metric.Latency}, metric.Ordinary()...)
	for _, m := range leading {
		t.drawUnbounded(m)
	}
	for _, b := range run.Bounds {
		c := t.draw(b)
		if c != nil {
			c.addBound(b, t.elapsed)
		}
	}
	for _, m := range metric.All {
		if !slices.Contains(leading, m) {
			t.drawUnbounded(m)
		}
	}
	t.resources()
	return t.charts
}

func (t *timeline) chart(title string, unit assertions.Unit) *chart {
	i := slices.IndexFunc(t.charts, func(c *chart) bool { return c.Title == title })
	if i >= 0 {
		return t.charts[i]
	}
	if len(t.charts) == maxCharts {
		return nil
	}
	t.charts = append(t.charts, &chart{Title: title, Unit: unit, Log: title == metric.Latency.Chart})
	return t.charts[len(t.charts)-1]
}

// add draws a line, unless the chart has it or is full. It returns the chart if the line is on it.
func (t *timeline) add(c *chart, name string, lowIsBad bool, measure sampler) *chart {
	if c == nil {
		return nil
	}
	c.latest = report.Sanitize(name)
	if slices.ContainsFunc(c.Lines, func(l line) bool { return l.Name == c.latest }) {
		return c
	}
	if len(c.Lines) == maxLines {
		return nil
	}
	l := t.trace(name, t.elapsed, lowIsBad, measure)
	l.Style = len(c.Lines)
	c.Lines = append(c.Lines, l)
	return c
}

const loadChart = "Load"

func (t *timeline) load() {
	due := func(c results.Counts) int64 { return c.Due }
	c := t.chart(loadChart, assertions.PerSecond)
	t.add(c, "all due", false, t.rate(due, ""))
	t.add(c, "all answered", true, t.rate(metric.Answered, ""))
	reads := slices.DeleteFunc(slices.Clone(t.rec.Plan.Workloads), func(w results.Workload) bool { return w.Writes })
	if len(reads) < 2 || len(reads) > maxLines-len(c.Lines) {
		return
	}
	for _, read := range reads {
		t.add(c, read.Name, false, t.rate(due, read.Name))
	}
}

// rate measures a count of one workload's requests, or of all if no name is given.
func (t *timeline) rate(count func(results.Counts) int64, workload string) sampler {
	return func(span results.Span) (float64, bool) {
		var n int64
		for cell := range metric.CellsIn(t.rec.CellList(), span).All() {
			if workload == "" || workload == t.rec.Plan.Workloads[cell.Workload].Name {
				n += count(cell.Counts)
			}
		}
		return float64(n) / (span.To - span.From).Seconds(), false
	}
}

// drawUnbounded draws a metric for the whole load. A count of rare trouble, such as leaks, is left out if there was none.
func (t *timeline) drawUnbounded(m *metric.Metric) {
	percentiles := []float64{0}
	switch {
	case m == metric.Latency:
		percentiles = []float64{99, 50}
	case m.Count != nil && m.NotLive != "":
		count, _ := m.Select(t.rec.Plan, metric.Filter{}).Fraction(t.rec.CellList(), t.elapsed)
		if count == 0 {
			return
		}
	}
	for _, p := range percentiles {
		t.draw(report.Bound{Result: assertions.Result{Assertion: assertions.Assertion{Metric: m.Name, Percentile: p}}})
	}
}

// draw adds the figure that a bound is about, and returns its chart, or nil if the run has no such figure.
func (t *timeline) draw(b report.Bound) *chart {
	a := b.Assertion
	filter := metric.Filter{Workload: a.Workload, Read: a.Read}
	m, err := metric.Resolve(t.rec.Plan, a.Metric, filter)
	switch {
	case err != nil:
		return nil
	case m.Source == metric.Requests:
		return t.requests(m, filter, b)
	case m.Source == metric.Writes:
		return t.writes(m, b)
	case filter != metric.Filter{}:
		return nil
	}
	return t.signal(m, a, b.Unit)
}

func (t *timeline) requests(m *metric.Metric, filter metric.Filter, b report.Bound) *chart {
	selection, percentile := m.Select(t.rec.Plan, filter), b.Assertion.Percentile
	title, name, unit := m.Chart, m.Line, assertions.Unit(m.Units[0])
	if b.Unit != unit && slices.Contains(m.Units, metric.Unit(b.Unit)) {
		title, unit = fmt.Sprintf("%s, as a %s", title, b.Unit), b.Unit
	}
	measure := selection.Value
	switch {
	case m == metric.Latency && percentile > 0 && percentile <= 100:
		name = fmt.Sprint("p", percentile)
		measure = func(cells metric.Cells, _ time.Duration) float64 { return selection.Latency(cells, percentile) }
	case m.Count == nil || !selection.Reported(t.rec.CellList()):
		return nil
	case unit == assertions.Number:
		measure = func(cells metric.Cells, took time.Duration) float64 {
			count, _ := selection.Fraction(cells, took)
			return count
		}
	}
	if filter != (metric.Filter{}) {
		name += ", " + strings.TrimSpace(filter.Workload+" "+filter.Read)
	}
	return t.add(t.chart(title, unit), name, m.LowIsBad, func(span results.Span) (float64, bool) {
		return measure(metric.CellsIn(t.rec.CellList(), span), span.To-span.From), false
	})
}

// faultsOf runs a fault that was never undone, or never recovered from, to the end.
func faultsOf(run *report.View) (faults []fault) {
	for _, step := range run.Recording.Steps {
		end := max(run.End.At, step.Began).Seconds()
		f := fault{Name: report.Sanitize(step.Name), From: step.Began.Seconds(), To: end, Recovered: end}
		if step.Undone {
			f.To = step.UndoneAt.Seconds()
		}
		if step.EndedEarlyAt > 0 {
			f.To, f.Name = step.EndedEarlyAt.Seconds(), f.Name+" (ended early)"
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
