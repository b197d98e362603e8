// Package trend reads many saved runs of one profile, and follows each figure over them.
package trend

import (
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/compare"
	"github.com/cachedrill/cachedrill/internal/report/drift"
	"github.com/cachedrill/cachedrill/internal/report/figures"
)

// Follow finds each figure's shifts, and holds it to the margin.
func (s Series) Follow(margin compare.Margin) report.Trend {
	latest := s.runs[len(s.runs)-1]
	t := report.Trend{Profile: latest.Profile, Simulated: latest.Simulated, Order: s.order, Skipped: s.skipped, SkippedSince: s.skippedSince}
	if margin.Stated {
		t.Margin = &margin.Share
	}
	for i, name := range s.names() {
		r := s.runs[i]
		t.Runs = append(t.Runs, report.TrendRun{Dir: r.dir, Name: name, Started: r.Started, Labels: r.Labels, Verdict: r.Verdict})
	}
	columns := s.columns()
	costs := make([][]float64, len(columns))
	for i, c := range columns {
		costs[i] = c.costs
	}
	for i, found := range drift.Analyse(costs) {
		c := columns[i]
		f := c.describe(found, t.Runs)
		if margin.Stated {
			c.judge(&f, found, margin.Share)
		}
		t.Figures = append(t.Figures, f)
	}
	return t
}

// names leave out the start and the end that all the runs' paths share.
func (s Series) names() []string {
	parts := make([][]string, len(s.runs))
	for i, r := range s.runs {
		parts[i] = strings.Split(filepath.ToSlash(r.dir), "/")
	}
	allShare := func(part func([]string) string) bool {
		return !slices.ContainsFunc(parts, func(p []string) bool { return len(p) < 2 || part(p) != part(parts[0]) })
	}
	for allShare(func(p []string) string { return p[0] }) {
		for i := range parts {
			parts[i] = parts[i][1:]
		}
	}
	for allShare(func(p []string) string { return p[len(p)-1] }) {
		for i := range parts {
			parts[i] = parts[i][:len(parts[i])-1]
		}
	}
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = strings.Join(p, "/")
	}
	return names
}

// column is one figure, as the latest run that has it describes it, with an entry for each run that has it.
type column struct {
	figures.Figure
	runs          []int
	values, costs []float64
	atLeast       []bool
	// dropped is set if only a bound measured the figure, and the latest run's profile no longer has that bound.
	dropped bool
}

func (s Series) columns() (all []*column) {
	type identity struct {
		name string
		unit assertions.Unit
	}
	known := map[identity]*column{}
	for i, r := range slices.Backward(s.runs) {
		for _, f := range r.Figures {
			if known[identity{f.Name, f.Unit}] == nil {
				c := &column{Figure: f, dropped: i < len(s.runs)-1 && !s.runs[len(s.runs)-1].mayMeasure(f, r)}
				known[identity{f.Name, f.Unit}], all = c, append(all, c)
			}
		}
	}
	for i, r := range s.runs {
		for _, f := range r.Figures {
			c := known[identity{f.Name, f.Unit}]
			c.runs, c.atLeast = append(c.runs, i), append(c.atLeast, f.AtLeast)
			c.values, c.costs = append(c.values, f.Value), append(c.costs, c.Cost(f.Value))
		}
	}
	return slices.DeleteFunc(all, func(c *column) bool { return c.dropped })
}

// mayMeasure reports whether r still sets out to measure a figure that an earlier run has.
// The figure of a bound goes with the bound, and must not keep a trend inconclusive for good.
func (r *run) mayMeasure(f figures.Figure, earlier *run) bool {
	overall := slices.ContainsFunc(figures.All(), func(o figures.Overall) bool { return o.Name == f.Name })
	return overall || !slices.ContainsFunc(r.values.Differing(earlier.values), func(path string) bool { return strings.HasPrefix(path, "assertions") })
}

func directionOf(from, to float64) report.Direction {
	if to > from {
		return report.Worse
	}
	return report.Better
}

func (c *column) describe(found drift.Series, runs []report.TrendRun) report.TrendFigure {
	level := func(l drift.Level) report.TrendLevel {
		return report.TrendLevel{First: c.runs[l.From], Last: c.runs[l.To-1], Value: c.Cost(l.Value), Noise: found.Noise(l.Value)}
	}
	f := report.TrendFigure{
		Name: c.Name, Metric: c.Metric, Unit: c.Unit, LowIsBad: c.LowIsBad, Bounded: c.Bounded,
		Values: make([]*float64, len(runs)), Early: level(found.Early), Recent: level(found.Recent), Shifts: []report.TrendShift{},
	}
	for i, at := range c.runs {
		f.Values[at] = &c.values[i]
	}
	for _, s := range found.Shifts {
		first := c.runs[s.First]
		f.Shifts = append(f.Shifts, report.TrendShift{
			First: first, Last: c.runs[s.Last], From: c.Cost(s.From), To: c.Cost(s.To), Direction: directionOf(s.From, s.To),
			Dir: runs[first].Dir, Labels: runs[first].Labels,
		})
	}
	net := directionOf(found.Early.Value, found.Recent.Value)
	if found.Apart(found.Early.Value, found.Recent.Value) && slices.ContainsFunc(f.Shifts, func(s report.TrendShift) bool { return s.Direction == net }) {
		f.Direction = net
	}
	return f
}

// judge fails a figure only for a shift that the tests confirmed, and passes it only if a drift by the margin would have shown.
func (c *column) judge(f *report.TrendFigure, found drift.Series, margin float64) {
	early := found.Early.Value
	worse := found.Recent.Value - early
	if f.Direction == report.Worse && worse > margin*math.Abs(early) {
		f.Verdict = assertions.Fail
		return
	}
	// One or two odd runs at the end are bad nights. A third is worth waiting for.
	const latest = 3
	n, allowance := len(c.costs), c.Allowance(f.Early.Value, margin)
	f.Verdict = assertions.Inconclusive
	switch {
	case n < drift.MinValues:
		f.Doubt = report.TooFewRuns
	case c.runs[n-1] < len(f.Values)-latest:
		f.Doubt = report.NotMeasured
	case !slices.Contains(c.atLeast[n-latest:], false):
		f.Doubt = report.OnlyAtLeast
	case worse > max(allowance, 3*found.Uncertainty()), slices.Min(c.costs[n-latest:])-early > max(allowance, 3*found.Noise(early)):
		f.Doubt = report.Unconfirmed
	case max(worse, 0) > allowance, 2*found.Uncertainty() > allowance-min(worse, 0):
		f.Doubt = report.TooNoisy
		if early != 0 {
			f.Visible = new(max(worse, 2*found.Uncertainty()) / math.Abs(early))
		}
	default:
		f.Verdict = assertions.Pass
	}
}
