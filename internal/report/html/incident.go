package html

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// incident gives each of the incident's figures a chart of its own, since the run is drawn there as coarsely as the dashboard was.
func (t *timeline) incident(run *report.View) {
	for _, l := range run.Incident {
		c := t.chart("Incident: "+l.Name, l.Unit())
		if c == nil {
			return
		}
		c.Note = fmt.Sprintf("Against the incident: %s; %s. Both lines are measured over %s, every %s.", l.Grade, l.Detail, units.Duration(l.Window), units.Duration(l.Step))
		t.add(c, "this run", l.Metric.LowIsBad, func(span results.Span) (float64, bool) { return l.At((span.From + span.To) / 2).Run, false })
		t.add(c, "the incident", l.Metric.LowIsBad, func(span results.Span) (float64, bool) { return l.At((span.From + span.To) / 2).Incident, false })
	}
}
