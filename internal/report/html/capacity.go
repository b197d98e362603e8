package html

import (
	"io"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/report"
)

// Search is a capacity search, as far as it has come.
type Search struct {
	Title, Headline, Stopped string
	Verdict                  assertions.Verdict
	Simulated                bool
	Command                  []string
	Variants                 []Variant
}

// Variant is the search under one set of overrides. The only one has no name.
type Variant struct {
	Name, Headroom string
	Facts          []facts.Fact
	Trials         []Trial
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
}

// Capacity writes a search's report.html: its answer, and each bound's worst value against scale.
func Capacity(w io.Writer, s Search) error {
	p := plot{Note: "Each point is the worst value of the trials at that scale; a cross is a broken bound."}
	for _, v := range s.Variants {
		for _, t := range v.Trials {
			p.Scales = append(p.Scales, t.Scale)
		}
	}
	slices.Sort(p.Scales)
	p.Scales = slices.Compact(p.Scales)
	for style, v := range s.Variants {
		for _, t := range v.Trials {
			for _, reading := range t.Bounds {
				p.addReading(style, v.Name, t.Scale, reading)
			}
		}
	}
	// What broke comes first.
	slices.SortStableFunc(p.Charts, func(a, b *chart) int { return min(len(b.Breaches), 1) - min(len(a.Breaches), 1) })
	return page{Kind: "capacity", Title: s.Title, Headline: s.Headline, Verdict: s.Verdict, Simulated: s.Simulated, Plot: p, Body: s}.write(w)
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
		c.Breaches = append(c.Breaches, breach{X: scale, Y: *r.Observed})
	}
}
