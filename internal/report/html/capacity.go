package html

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/resource"
)

// Search is a capacity search, as far as it has come.
type Search struct {
	Title, Headline, Stopped, Doubt string
	Verdict                         assertions.Verdict
	// Word stands in for the verdict's own, if it is set.
	Word      string
	Simulated bool
	Command   []string
	Variants  []Variant
}

// Variant is the search under one set of overrides. The only one has no name.
type Variant struct {
	Name, Headroom string
	Facts          []facts.Fact
	Tables         []Table
	Trials         []Trial
	// Curve has trials that are only drawn.
	Curve []Trial
}

// Table is a part of a plan. Its first row is the heading.
type Table struct {
	Title, Note string
	Rows        [][]string
}

// Trial is one run of a search.
type Trial struct {
	Scale                 float64
	Seed                  uint64
	Verdict               assertions.Verdict
	Purpose, Peak, Detail string
	// Report is the path of the run's own page, from the search's.
	Report string
	Bounds []report.TrialBound
	// P50 and P99 are nil if the request at that rank got no reply.
	P50, P99 *float64
	Uses     []resource.Use
}

// Capacity writes a search's report.html: its answer and plan, and latency, each resource and each bound against scale.
func Capacity(w io.Writer, s Search) error {
	p := plot{Note: "Each point is the worst value of the trials at that scale; a cross is a broken bound. Scale 1 is the planned load."}
	for _, v := range s.Variants {
		for _, t := range slices.Concat(v.Trials, v.Curve) {
			p.Scales = append(p.Scales, t.Scale)
		}
	}
	slices.Sort(p.Scales)
	p.Scales = slices.Compact(p.Scales)
	for style, v := range s.Variants {
		for _, t := range slices.Concat(v.Trials, v.Curve) {
			for _, reading := range t.Bounds {
				p.addReading(style, v.Name, t.Scale, reading)
			}
		}
	}
	// What broke comes first.
	slices.SortStableFunc(p.Charts, func(a, b *chart) int { return min(len(b.Breaches), 1) - min(len(a.Breaches), 1) })
	p.Charts = append(loadCharts(s.Variants, p.Scales), p.Charts...)
	return document[Search]{
		Kind: "capacity", Title: s.Title, Headline: s.Headline, Verdict: s.Verdict, Word: s.Word,
		Simulated: s.Simulated, Plot: p, Body: s,
	}.write(w)
}

// loadCharts draws latency, and then the use of each resource that was measured.
func loadCharts(variants []Variant, scales []float64) []*chart {
	latency := &chart{Title: "Latency of all requests", Unit: assertions.Seconds, Log: true}
	for i, v := range variants {
		name := func(percentile string) string { return strings.TrimSuffix(percentile+", "+v.Name, ", ") }
		latency.addCurve(name("p99"), i, v, scales, func(t Trial) float64 { return orEndless(t.P99) })
		if len(variants) == 1 {
			latency.addCurve(name("p50"), 1, v, scales, func(t Trial) float64 { return orEndless(t.P50) })
		}
	}
	charts := []*chart{latency}
	for _, r := range resource.All() {
		c := &chart{Title: "Use of the " + string(r), Unit: assertions.Ratio, Limits: []limit{{Label: "used up", Value: 1}}}
		for i, v := range variants {
			c.addCurve(cmp.Or(v.Name, "in the busiest seconds"), i, v, scales, func(t Trial) float64 {
				at := slices.IndexFunc(t.Uses, func(use resource.Use) bool { return use.Resource == r })
				if at < 0 {
					return math.NaN()
				}
				return t.Uses[at].Peak
			})
		}
		charts = append(charts, c)
	}
	return slices.DeleteFunc(charts, func(c *chart) bool { return len(c.Lines) == 0 })
}

func orEndless(seconds *float64) float64 {
	if seconds == nil {
		return math.Inf(1)
	}
	return *seconds
}

// addCurve adds a line of the worst value at each scale, unless no trial has a finite one.
func (c *chart) addCurve(name string, style int, v Variant, scales []float64, valueOf func(Trial) float64) {
	l, drawn := line{Name: report.Sanitize(name), Style: style, Values: noValues(len(scales))}, false
	for _, t := range slices.Concat(v.Trials, v.Curve) {
		at, value := slices.Index(scales, t.Scale), valueOf(t)
		if math.IsInf(value, 1) {
			l.Endless = append(l.Endless, at)
		} else if !math.IsNaN(value) {
			l.Values.keepWorst(at, value, false)
			drawn = true
		}
	}
	if drawn {
		c.Lines = append(c.Lines, l)
	}
}

func (p *plot) addReading(style int, variant string, scale float64, r report.TrialBound) {
	title := report.Sanitize(r.Bound)
	i := slices.IndexFunc(p.Charts, func(c *chart) bool { return c.Title == title })
	if i < 0 {
		c := &chart{Title: title, Unit: r.Unit}
		if r.Max != nil {
			c.Limits = append(c.Limits, limit{Label: "≤ " + assertions.Limit{Value: *r.Max, Unit: r.Unit}.String(), Value: *r.Max})
		}
		if r.Min != nil {
			c.Limits = append(c.Limits, limit{Label: "≥ " + assertions.Limit{Value: *r.Min, Unit: r.Unit}.String(), Value: *r.Min, Floor: true})
		}
		i, p.Charts = len(p.Charts), append(p.Charts, c)
	}
	c := p.Charts[i]
	if len(c.Lines) == 0 || c.Lines[len(c.Lines)-1].Style != style {
		if variant == "" {
			variant = "worst value"
		}
		c.Lines = append(c.Lines, line{Name: report.Sanitize(variant), Style: style, Values: noValues(len(p.Scales))})
	}
	if r.Observed == nil {
		return
	}
	lowIsBad := r.Min != nil && (r.Max == nil || *r.Observed < *r.Min)
	c.Lines[len(c.Lines)-1].Values.keepWorst(slices.Index(p.Scales, scale), *r.Observed, lowIsBad)
	if r.Verdict == assertions.Fail {
		c.Breaches = append(c.Breaches, breach{X: scale, Y: *r.Observed, Line: c.Lines[len(c.Lines)-1].Name})
	}
}
