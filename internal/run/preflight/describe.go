package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Describe says what preflight found and what the run would do, as check prints it. Env must still be open.
func (r *PreparedRun) Describe() []facts.Section {
	p := r.Profile
	routes, logs, warnings := facts.Section{Title: "Routes"}, facts.Section{Title: "Logs"}, facts.Section{Title: "Warnings"}
	for _, probes := range r.routes {
		routes.Add(probes[0].Route, probes[0].Describe(r.Redact))
	}
	failed := facts.Section{Title: "Failed requests"}
	for _, request := range r.failed {
		failed.Add(request.Route, request.String())
	}
	for _, w := range p.Workloads {
		if text := w.DescribeLog(); text != "" {
			logs.Add(w.Name, text)
		}
	}
	for _, warning := range r.Warnings {
		warnings.Add("!", warning)
	}
	return []facts.Section{
		describeRun(p, r.Plan.Target),
		routes,
		describeProxies(p),
		failed,
		describeWrites(r.Written),
		r.describeExtraReads(),
		describePersonas(p, r.Plan.Rules, slices.Concat(r.routes...)),
		logs,
		describeSignals(r.signals, p.Secrets().Redact),
		describeTimeline(p, &r.Plan, r.Faults),
		describeFaults(p.Chaos, r.Faults),
		describeBounds(p),
		describePredictions(p, r.Env.Assume()),
		warnings,
	}
}

func describeRun(p *profile.Profile, target string) facts.Section {
	load := fmt.Sprintf("about %s requests in %s, peak rate %s", units.Count(int64(p.ExpectedRequests())), units.Duration(p.Duration), units.Rate(p.PeakRate()))
	if slices.ContainsFunc(p.Workloads, workloads.Workload.ClosedLoop) {
		load += ", and a closed loop as fast as the target answers"
	}
	section := facts.Section{Title: p.Name}
	section.Add("target", target)
	section.Add("keys", p.DescribeKeys())
	section.Add("load", load)
	return section
}

// describeWrites shows each write and its restoring request, on one of the route's keys.
func describeWrites(written *writes.Keys) facts.Section {
	section := facts.Section{Title: "Writes"}
	for _, d := range written.Describe() {
		section.Add(d.Route, fmt.Sprintf("would %s %s, as in: %s", d.Effect, units.Counted(d.Keys, "key"), d.Write))
		if d.Restore == "" {
			section.Add(d.Route, "NOT restored")
		} else {
			section.Add(d.Route, fmt.Sprintf("restores from %s, as in: %s", d.Source, d.Restore))
			section.Add(d.Route, "reads the restore back on "+strings.Join(d.ReadBack, ", "))
		}
		if len(d.Guarded) > 0 {
			section.Add(d.Route, "also reads each key on "+strings.Join(d.Guarded, " and ")+" just before and after a write")
		}
		if d.Canary != "" {
			section.Add(d.Route, fmt.Sprintf("one extra write: %q is written and restored before the load, to find any damage on one key", d.Canary))
		}
	}
	return section
}

// describePersonas names headers and rules, but none of their texts, which may be secret.
func describePersonas(p *profile.Profile, rules []results.Rule, probes []personaProbe) facts.Section {
	section := facts.Section{Title: "Personas"}
	for _, name := range p.Personas.Names() {
		parts := []string{"no headers of its own"}
		if headers := p.Personas[name].Headers; len(headers) > 0 {
			parts[0] = "sets " + strings.Join(slices.Sorted(maps.Keys(headers)), ", ")
		}
		var confirmed results.RuleSet
		for _, probe := range probes {
			if probe.persona == name {
				confirmed = confirmed.Or(probe.Reply.Search.Confirmed)
				parts = append(parts, fmt.Sprintf("%s: %s", probe.Route, cmp.Or(probe.Reply.Problem(), probe.Reply.StatusText())))
			}
		}
		for i, rule := range rules {
			if rule.Persona != name {
				continue
			}
			text := fmt.Sprintf("%s.%d", rule.Kind, rule.Index)
			if confirmed.Has(i) {
				text += " found"
			} else if rule.Kind != results.NeverSees {
				text += " NOT found (a run that never finds it cannot pass)"
			}
			parts = append(parts, text)
		}
		section.Add(name, strings.Join(parts, "; "))
	}
	return section
}

func describeSignals(readings []signalReading, redact func(string) string) facts.Section {
	section := facts.Section{Title: "Signals"}
	for _, first := range readings {
		signal, reading := first.signal, first.reading
		value, resolution := units.Number(reading.Value), "always current"
		if signal.Kind == results.Ratio {
			value += " of " + units.Number(reading.Of)
		}
		if reading.Series > 1 {
			value += fmt.Sprintf(" from %s series", units.Count(reading.Series))
		}
		if signal.Resolution > 0 {
			resolution = "resolution " + units.Duration(signal.Resolution)
		}
		section.Add(redact(signal.Name), redact(fmt.Sprintf("a %s at %s, %s (%s)", signal.Kind, value, resolution, signal.Source)))
	}
	return section
}

func describeTimeline(p *profile.Profile, plan *results.Plan, faults *fault.Plan) facts.Section {
	type entry struct {
		span results.Span
		text string
	}
	var entries []entry
	for i, w := range p.Workloads {
		planned := plan.Workloads[i]
		peak := workloads.PeakRate(p.Workloads[i:i+1], p.Catalog(), p.Duration, p.Scale())
		entries = append(entries, entry{planned.Span, describeWorkload(w, planned.Route, peak) + describeRepetition(planned.Times, w.Every)})
	}
	for i, step := range p.Chaos {
		text := fmt.Sprintf("%s: FAULT %s (%s)", step.Name, step.Type, faults.Asked(i))
		if command := step.Commands()["run"]; len(command) > 0 {
			text += ", by running " + command.String()
		}
		planned := plan.StepsOf(step.Name)
		span := results.Span{From: step.At, To: planned[len(planned)-1].Span.To}
		if len(planned) > 1 && step.For != nil {
			text += ", for " + units.Duration(*step.For)
		}
		entries = append(entries, entry{span, text + describeRepetition(len(planned), step.Every)})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.span.From, b.span.From) })

	section := facts.Section{Title: "Timeline"}
	if warm := p.WarmUpProfile(); warm != nil {
		text := fmt.Sprintf("warm-up at %s for %s", units.Rate(warm.PeakRate()), units.Duration(warm.Duration))
		if goal := p.WarmUp.UntilHitRatio; goal != nil {
			text += fmt.Sprintf(", or until the hit ratio is %s", goal)
		}
		section.Add("before", text)
	}
	for _, e := range entries {
		when := units.Moment(e.span.From)
		if e.span.To-e.span.From >= time.Millisecond {
			when += " to " + units.Moment(e.span.To)
		}
		section.Add(when, e.text)
	}
	return section
}

func describeRepetition(times int, every time.Duration) string {
	if times <= 1 {
		return ""
	}
	return fmt.Sprintf(", %s times, every %s", units.Count(times), units.Duration(every))
}

func describeWorkload(w workloads.Workload, route string, peakRate float64) string {
	text := fmt.Sprintf("%s: %s on %s", w.Name, w.Type, route)
	switch {
	case w.ClosedLoop():
		text += fmt.Sprintf(", closed loop of %d", w.Connections)
	case peakRate > 0:
		text += ", up to " + units.Rate(peakRate)
	}
	if w.ReadBack != "" {
		text += ", each read back on " + w.ReadBack
	}
	if len(w.Personas) > 0 {
		text += ", as " + strings.Join(slices.Compact(slices.Sorted(slices.Values(w.Personas))), "/")
	}
	if len(w.Query) > 0 {
		text += ", with the query " + strings.Join(slices.Sorted(maps.Keys(w.Query)), " and ")
	}
	return text
}

// describeFaults shows the servers that each fault would touch, and a sample of the keys that would go.
func describeFaults(steps []fault.Step, faults *fault.Plan) facts.Section {
	section := facts.Section{Title: "Faults"}
	for i, step := range steps {
		scope := faults.Scope(i)
		if len(scope.Servers) > 0 {
			section.Add(step.Name, "touches "+strings.Join(scope.Servers, ", "))
		}
		if len(scope.Keys) > 0 {
			section.Add(step.Name, fmt.Sprintf("loses keys such as %.80q", scope.Keys))
		}
	}
	return section
}

func describeBounds(p *profile.Profile) facts.Section {
	section := facts.Section{Title: "Bounds"}
	for _, a := range p.Assertions {
		section.Add("assert", a.String())
	}
	for _, rule := range p.Abort {
		section.Add("abort", "once broken: "+rule.String())
	}
	return section
}
