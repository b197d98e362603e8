package html

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
)

// addBound draws a bound on the line that was last added, with a cross where it was broken worst.
func (c *chart) addBound(b report.Bound, end time.Duration) {
	if b.Finding > 0 {
		c.findings = append(c.findings, b.Finding)
	}
	a, subject := b.Assertion, ""
	switch {
	case a.Metric == metric.Latency.Name:
		subject = fmt.Sprint("p", a.Percentile, " ")
	case slices.ContainsFunc(metric.All, func(m *metric.Metric) bool { return m.Chart == c.Title && m.Name != a.Metric }):
		subject = strings.TrimSuffix(a.Metric, "_ratio") + " "
	}
	ofWrites, overall := metric.Named(a.Metric).Source == metric.Writes, ""
	if a.Every == 0 && a.After == "" && !ofWrites {
		overall = " overall" // single steps may cross such a bound without breaking it
	}
	side := limit{Verdict: b.Verdict, Line: c.latest}
	for _, span := range b.Scope {
		side.Spans = append(side.Spans, [2]float64{span.From.Seconds(), span.To.Seconds()})
	}
	if a.Max != nil && len(side.Spans) > 0 {
		side.Label, side.Value = subject+"≤ "+a.Max.String()+overall, a.Max.Value
		c.Limits = append(c.Limits, side)
	}
	if a.Min != nil && len(side.Spans) > 0 {
		side.Label, side.Value, side.Floor = subject+"≥ "+a.Min.String()+overall, a.Min.Value, true
		c.Limits = append(c.Limits, side)
	}

	switch {
	case b.Verdict != assertions.Fail || b.When == nil || b.Observed == nil:
	case ofWrites:
		c.Breaches = append(c.Breaches, breach{min(b.When.To, end).Seconds(), *b.Observed, b.Worst, c.latest})
	case overall == "" && !b.AtLeast:
		c.Breaches = append(c.Breaches, breach{(b.When.From + b.When.To).Seconds() / 2, *b.Observed, b.Worst, c.latest})
	}
}
