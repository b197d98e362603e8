package html

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/report"
)

// finding is a run's finding with its places on the page.
type finding struct {
	report.RunFinding
	// ID names its card, and Moment its flag on the timeline. Moment is empty if it has none.
	ID, Moment string
	// More leads to a section with details, if there is one.
	More *link
}

// link leads to the element of the page that has the ID.
type link struct{ ID, Text string }

// findingsOf flags each finding on the charts of the bounds that it broke, or else on the first chart.
func findingsOf(v *report.View, p *plot) (findings []finding) {
	for _, f := range v.Findings {
		next := finding{RunFinding: f, ID: fmt.Sprint("finding-", f.Number), More: detailsOf(f)}
		if f.When != nil && len(p.Charts) > 0 {
			next.Moment = fmt.Sprint("moment-", f.Number)
			p.flag(next)
		}
		p.Overview = append(p.Overview, link{next.ID, report.Sanitize(f.Heading())})
		findings = append(findings, next)
	}
	return findings
}

func (p *plot) flag(f finding) {
	charts := slices.DeleteFunc(slices.Clone(p.Charts), func(c *chart) bool { return !slices.Contains(c.findings, f.Number) })
	if len(charts) == 0 {
		charts = p.Charts[:1]
	}
	m := moment{ID: f.Moment, Label: fmt.Sprint("finding ", f.Number), From: p.within(f.When.From), To: p.within(f.When.To)}
	for _, c := range charts {
		c.Moments = append(c.Moments, m)
		m.ID = "" // the link leads to the first
	}
}

func detailsOf(f report.RunFinding) *link {
	for _, b := range f.Bounds {
		switch {
		case len(b.StaleWindows) > 0:
			return &link{"stale", "What each copy held"}
		case len(b.Leaks) > 0:
			return &link{"leaks", "Who saw what"}
		}
	}
	return nil
}
