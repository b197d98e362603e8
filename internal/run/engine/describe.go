package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Describe says what preflight found, and what the run would do. The world must still be open.
func (c *PreparedRun) Describe() []report.Section {
	p := c.profile
	routes, bounds, warnings := report.Section{Title: "Routes"}, report.Section{Title: "Bounds"}, report.Section{Title: "Warnings"}
	for _, trial := range c.Routes {
		routes.Facts = append(routes.Facts, report.Fact{Subject: trial.Route, Text: c.describeTrial(trial)})
	}
	signals := report.Section{Title: "Signals"}
	for _, finding := range c.SignalReadings {
		name, text, _ := strings.Cut(finding, ": ")
		signals.Facts = append(signals.Facts, report.Fact{Subject: name, Text: text})
	}
	for _, a := range p.Assertions {
		bounds.Facts = append(bounds.Facts, report.Fact{Subject: "assert", Text: a.String()})
	}
	for _, rule := range p.Abort {
		bounds.Facts = append(bounds.Facts, report.Fact{Subject: "abort", Text: "once broken: " + rule.String()})
	}
	for _, warning := range c.Warnings {
		warnings.Facts = append(warnings.Facts, report.Fact{Subject: "!", Text: warning})
	}
	return []report.Section{
		{Title: p.Name, Facts: []report.Fact{
			{Subject: "target", Text: c.Plan.Target},
			{Subject: "keys", Text: p.DescribeKeys()},
			{Subject: "load", Text: c.describeLoad()},
		}},
		routes, c.describeWrites(), c.describePersonas(), c.describeLogs(), signals, {Title: "Timeline", Facts: c.timeline()}, c.describeFaults(), bounds, c.predictions(), warnings,
	}
}

// describeFaults shows the servers that each fault would touch, and a sample of the keys that would go.
func (c *PreparedRun) describeFaults() report.Section {
	section := report.Section{Title: "Faults"}
	for i, step := range c.profile.Chaos {
		scope := c.chaos.Scope(i)
		if len(scope.Servers) > 0 {
			section.Facts = append(section.Facts, report.Fact{Subject: step.Name, Text: "touches " + strings.Join(scope.Servers, ", ")})
		}
		if len(scope.Keys) > 0 {
			section.Facts = append(section.Facts, report.Fact{Subject: step.Name, Text: fmt.Sprintf("loses keys such as %.80q", scope.Keys)})
		}
	}
	return section
}

func (c *PreparedRun) describeLogs() report.Section {
	section := report.Section{Title: "Logs"}
	for _, w := range c.profile.Workloads {
		if text := w.DescribeLog(); text != "" {
			section.Facts = append(section.Facts, report.Fact{Subject: w.Name, Text: text})
		}
	}
	return section
}

func (c *PreparedRun) describeTrial(t RouteProbe) string {
	read, reply := c.profile.Target.Reads[t.Route], t.Reply
	if reply.Fate != results.Answered {
		return fmt.Sprintf("%q: %s", t.Key, reply.Problem())
	}
	if c.profile.Target.IsValkey() {
		return describeEntry(t)
	}
	parts := []string{fmt.Sprintf("%q: status %d", t.Key, reply.Status)}
	if reply.HasValue {
		parts = append(parts, fmt.Sprintf("value %.80q", c.redact(string(reply.Value))))
	}
	if reply.Version.Known {
		parts = append(parts, fmt.Sprintf("version %d", reply.Version.Number))
	}
	mark := func(name string, defined, carried, holds bool) {
		switch {
		case holds:
			parts = append(parts, name)
		case carried:
			parts = append(parts, "not "+name)
		case defined:
			parts = append(parts, "no "+name+" field")
		}
	}
	mark("hit", read.Hit != nil, reply.HitField, reply.Hit)
	mark("degraded", read.Degraded != nil, reply.DegradedField, reply.Degraded)
	return strings.Join(parts, ", ")
}

func (c *PreparedRun) describeLoad() string {
	p := c.profile
	text := fmt.Sprintf("about %s requests in %s, peak rate %s", units.Count(int64(p.ExpectedRequests())), units.Duration(p.Duration), units.Rate(p.PeakRate()))
	if slices.ContainsFunc(p.Workloads, workloads.Workload.ClosedLoop) {
		text += ", and a closed loop as fast as the target answers"
	}
	return text
}

func (c *PreparedRun) timeline() []report.Fact {
	type entry struct {
		span results.Span
		text string
	}
	p := c.profile
	var entries []entry
	for i, w := range p.Workloads {
		planned, pace := c.Plan.Workloads[i], ""
		switch peak := workloads.PeakRate(p.Workloads[i:i+1], p.Catalog(), p.Duration, p.Scale()); {
		case w.ClosedLoop():
			pace = fmt.Sprintf(", closed loop of %d", w.Connections)
		case peak > 0:
			pace = ", up to " + units.Rate(peak)
		}
		if w.ReadBack != "" {
			pace += ", each read back on " + w.ReadBack
		}
		entries = append(entries, entry{planned.Span, fmt.Sprintf("%s: %s on %s%s", w.Name, w.Type, planned.Route, pace+describeVariety(w))})
	}
	for i, step := range p.Chaos {
		text := fmt.Sprintf("%s: FAULT %s (%s)", step.Name, step.Type, c.chaos.Asked(i))
		if run := step.Commands()["run"]; len(run) > 0 {
			text += ", by running " + run.String()
		}
		entries = append(entries, entry{c.Plan.Steps[i].Span, text})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.span.From, b.span.From) })

	var facts []report.Fact
	if warm := p.WarmUpProfile(); warm != nil {
		text := fmt.Sprintf("warm-up at %s for %s", units.Rate(warm.PeakRate()), units.Duration(warm.Duration))
		if goal := p.WarmUp.UntilHitRatio; goal != nil {
			text += fmt.Sprintf(", or until the hit ratio is %s", goal)
		}
		facts = append(facts, report.Fact{Subject: "before", Text: text})
	}
	for _, e := range entries {
		when := units.Moment(e.span.From)
		if e.span.To-e.span.From >= time.Millisecond {
			when += " to " + units.Moment(e.span.To)
		}
		facts = append(facts, report.Fact{Subject: when, Text: e.text})
	}
	return facts
}
