package html

import (
	"cmp"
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
	t.load()
	// These come first, in the order of cause and effect. Drawing a metric twice adds nothing.
	for _, m := range append([]*metric.Metric{metric.HitRatio, metric.DBDemand, metric.DBQPS, metric.Latency}, metric.Ordinary()...) {
		if m == metric.Latency {
			t.draw(assertions.Assertion{Metric: m.Name, Percentile: 99}, "")
			t.draw(assertions.Assertion{Metric: m.Name, Percentile: 50}, "")
		} else {
			t.draw(assertions.Assertion{Metric: m.Name}, "")
		}
	}
	for _, b := range run.Bounds {
		if c := t.draw(b.Assertion, b.Unit); c != nil {
			c.addBound(b.Result)
		}
	}
	t.resources()
	return t.charts
}

func (t *timeline) chart(title string, unit assertions.Unit) *chart {
	if i := slices.IndexFunc(t.charts, func(c *chart) bool { return c.Title == title }); i >= 0 {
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

// compareWith draws a series from outside the run on a metric's chart, even if that is full.
func (t *timeline) compareWith(m *metric.Metric, name string, measure sampler) {
	c := t.chart(m.Chart, assertions.Unit(m.Units[0]))
	if c == nil {
		return
	}
	l := t.trace(name, t.elapsed, m.LowIsBad, measure)
	l.Style = len(c.Lines)
	c.Lines = append(c.Lines, l)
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

// draw adds the figure that an assertion is about, and returns its chart, or nil if the run has no such figure.
func (t *timeline) draw(a assertions.Assertion, unit assertions.Unit) *chart {
	filter := metric.Filter{Workload: a.Workload, Read: a.Read}
	m, err := metric.Resolve(t.rec.Plan, a.Metric, filter)
	if err != nil {
		return nil
	}
	if m.Source == metric.Samples && filter == (metric.Filter{}) {
		return t.signal(m, a, unit)
	}
	selection, name := m.Select(t.rec.Plan, filter), m.Line
	var measure func(cells metric.Cells, took time.Duration) float64
	switch {
	case m == metric.Latency && a.Percentile > 0 && a.Percentile <= 100:
		name = fmt.Sprint("p", a.Percentile)
		measure = func(cells metric.Cells, _ time.Duration) float64 { return selection.Latency(cells, a.Percentile) }
	case slices.Contains(metric.Ordinary(), m) && selection.Reported(t.rec.CellList()):
		measure = selection.Value
	default:
		return nil
	}
	if filter != (metric.Filter{}) {
		name += ", " + strings.TrimSpace(a.Workload+" "+a.Read)
	}
	return t.add(t.chart(m.Chart, assertions.Unit(m.Units[0])), name, m.LowIsBad, func(span results.Span) (float64, bool) {
		return measure(metric.CellsIn(t.rec.CellList(), span), span.To-span.From), false
	})
}

func (t *timeline) signal(m *metric.Metric, a assertions.Assertion, unit assertions.Unit) *chart {
	title, name := "Signal "+report.Sanitize(m.Name), m.Name
	if m.Chart != "" {
		title, name, unit = m.Chart, m.Line, assertions.Unit(m.Units[0])
	}
	if metric.Named(m.Name).Source != metric.Samples {
		name = m.Name + " signal" // the replies' own figure may be on the same chart
	}
	c := t.chart(title, cmp.Or(unit, assertions.Number))
	// A point that stands for many readings shows the highest, so a min needs a line with the lowest.
	if many := t.perPoint > 1 || m.Signal.Kind == results.Gauge; many && a.Min != nil && !m.LowIsBad {
		t.add(c, name+", lowest", true, t.sampled(m.Signal, true))
		if a.Max == nil {
			return c
		}
	}
	lowIsBad := a.Max == nil && (a.Min != nil || m.LowIsBad)
	return t.add(c, name, lowIsBad, t.sampled(m.Signal, lowIsBad))
}

// sampled measures a signal. A gauge's figure is its worst reading in the interval.
func (t *timeline) sampled(signal results.Signal, lowIsBad bool) sampler {
	good, failed := metric.Split(t.rec, signal.Name)
	return func(span results.Span) (float64, bool) {
		if inside := good.Within(span); signal.Kind == results.Gauge && inside.Len() > 0 {
			worst := noValues(1)
			for sample := range inside.All() {
				worst.keepWorst(0, sample.Value, lowIsBad)
			}
			return worst[0], false
		}
		first, last, ok := edges(good, signal.Resolution, span)
		switch {
		case !ok || failed.Within(span).Len() > 0:
			return 0, true
		case signal.Kind == results.Gauge:
			return first.Value, signal.Resolution == 0
		case last.Value < first.Value || last.Of < first.Of:
			return 0, true
		}
		return metric.Between(signal.Kind, first, last), false
	}
}

// edges returns the samples nearest the edges of span. Those of a coarse source may enclose it instead.
func edges(samples metric.Series, resolution time.Duration, span results.Span) (first, last results.Sample, ok bool) {
	half := (span.To - span.From) / 2
	if resolution <= half {
		return samples.Edges(span)
	}
	i := samples.FirstFrom(span.From + half)
	if i == 0 || i == samples.Len() {
		return first, last, false
	}
	first, last = samples.Item(i-1), samples.Item(i)
	return first, last, last.At-first.At <= 2*resolution
}

func (c *chart) addBound(result assertions.Result) {
	var spans [][2]float64
	for _, span := range result.Scope {
		spans = append(spans, [2]float64{span.From.Seconds(), span.To.Seconds()})
	}
	a, subject := result.Assertion, ""
	switch {
	case a.Metric == metric.Latency.Name:
		subject = fmt.Sprint("p", a.Percentile, " ")
	case slices.ContainsFunc(metric.All, func(m *metric.Metric) bool { return m.Chart == c.Title && m.Name != a.Metric }):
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
