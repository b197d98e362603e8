package html

import (
	"io"
	"path/filepath"
	"slices"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
)

type comparisonBody struct {
	report.Comparison
	Sides []side
}

type side struct {
	*report.View
	Name, Folder string
}

// Comparison writes two runs side by side, with each figure of both on one chart.
func Comparison(w io.Writer, c report.Comparison) error {
	before, after := c.Before, c.After
	g := newGrid(before, after)
	p := g.plot()
	p.overlay("before", 1, chartsOf(before, g))
	p.overlay("after", 0, chartsOf(after, g))
	p.Faults = faultsOf(after)
	p.Note += " Faults are those of the run after."
	whole := document[comparisonBody]{
		Kind: "comparison", Title: before.Title + " → " + after.Title, Headline: c.Headline(), Verdict: c.Verdict(), Plot: p,
		Simulated: before.Recording.Plan.Simulated && after.Recording.Plan.Simulated,
		Body:      comparisonBody{c, []side{{before, "Before", filepath.Base(before.Dir)}, {after, "After", filepath.Base(after.Dir)}}},
	}
	if !c.Judged() {
		// Nothing was asked of the comparison, so it has no verdict of its own.
		whole.Verdict, whole.Word = after.Judgement.Verdict, "after: "+string(after.Judgement.Verdict)
	}
	return whole.write(w)
}

// overlay gives each line of a run a chart, which it shares with the same line of the other run.
func (p *plot) overlay(run string, style int, charts []*chart) {
	for _, from := range charts {
		for n, l := range from.Lines {
			limits := slices.DeleteFunc(slices.Clone(from.Limits), func(b limit) bool { return b.Line != l.Name })
			paired := from.Title == loadChart || from.Title == metric.DBQPS.Chart // what was asked for, and what was done
			if usual := n == 0 || n == 1 && paired; !usual && len(limits) == 0 {
				continue
			}
			title := from.Title
			if n > 0 || paired || title == metric.Latency.Chart {
				title += ": " + l.Name
			}
			i := slices.IndexFunc(p.Charts, func(c *chart) bool { return c.Title == title })
			if i < 0 {
				if len(p.Charts) == maxCharts {
					continue
				}
				i, p.Charts = len(p.Charts), append(p.Charts, &chart{Title: title, Unit: from.Unit, Log: from.Log})
			}
			c := p.Charts[i]
			l.Name, l.Style = run, style
			c.Lines = append(c.Lines, l)
			if len(limits) > 0 {
				c.Limits = limits
			}
			for i := range limits {
				limits[i].Verdict = "" // it would be that of one run only
			}
		}
	}
}
