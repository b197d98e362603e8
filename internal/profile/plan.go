package profile

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Plan describes the run that the profile asks for.
func (p *Profile) Plan() results.Plan {
	plan := results.Plan{
		Format: results.Format, Profile: p.Name, Seed: p.Seed, Scale: p.Scale(), Naive: p.options.Naive, Duration: p.Duration,
	}
	for _, w := range p.Workloads {
		from, to := w.Span(p.catalog, p.Duration, p.Scale())
		plan.Workloads = append(plan.Workloads, results.Workload{
			Name: w.Name, Type: string(w.Type), Route: cmp.Or(w.Read, w.Write), Writes: w.Writes(), ReadBack: w.ReadBack,
			Absent: w.AsksForAbsent(), ClosedLoop: w.ClosedLoop(), Span: results.Span{From: from, To: to},
			Personas: w.Personas, VariedQuery: w.VariedQuery(),
		})
	}
	p.planNoPages(&plan)
	plan.Rules = p.plannedRules()
	plan.CacheTTL = p.statedTTL()
	for _, name := range p.Target.ReadNames() {
		read := p.Target.Reads[name]
		plan.Reads = append(plan.Reads, results.ReadRoute{Name: name, Value: read.Value != nil, Hit: read.Hit != nil || read.Browser != nil, Degraded: read.Degraded != nil,
			InFrontOf: read.InFrontOf, Browser: read.Browser != nil, Proxy: read.Browser != nil || read.Hit != nil && read.Hit.Preset != ""})
	}
	for _, name := range p.Target.WriteNames() {
		plan.Writes = append(plan.Writes, results.WriteRoute{Name: name, SeenBy: p.Target.SeenBy(name), StoredIn: p.Target.Writes[name].Truth()})
	}
	for _, name := range p.signalNames() {
		plan.Signals = append(plan.Signals, p.Signals[name].Planned(name))
	}
	if _, own := p.Signals[signals.DatabaseQueries.Name]; !own && p.Database.reachable() {
		queries := signals.DatabaseQueries
		queries.Source = drivers.Database(driver.DatabaseConfig{Primary: p.expanded(p.Database.Primary), Replica: p.expanded(p.Database.Replica)}).QueryCountSource()
		plan.Signals = append(plan.Signals, queries)
	}
	if _, own := p.Signals[signals.ShardShare.Name]; !own && p.Cache != nil && p.Bounds(signals.ShardShare.Name) {
		plan.Signals = append(plan.Signals, signals.ShardShare)
	}
	for _, step := range p.Chaos {
		plan.Steps = append(plan.Steps, step.Planned(p.Duration))
	}
	plan.Tick = assertions.Tick(p.Assertions, plan)
	return plan
}

// PeakRate is the highest rate that the open-loop workloads reach together.
func (p *Profile) PeakRate() float64 {
	return workloads.PeakRate(p.Workloads, p.catalog, p.Duration, p.Scale())
}

// Bounds reports whether any assertion is on the named metric.
func (p *Profile) Bounds(name string) bool {
	return slices.ContainsFunc(p.Assertions, func(a assertions.Assertion) bool { return a.Metric == name })
}

// Warnings says where a valid profile may not do what its author meant.
func (p *Profile) Warnings() []string {
	warnings := slices.Concat(p.catalog.Warnings(), p.personaWarnings())
	for _, w := range p.Workloads {
		warnings = append(warnings, w.Warnings(p.catalog, p.Duration, p.Scale())...)
	}
	for _, step := range p.Chaos {
		warnings = append(warnings, step.Warnings()...)
	}
	if p.unlisted > 0 {
		warnings = append(warnings, fmt.Sprintf("only the log's first %s ids became keys; its %s reads of others are sent, but nothing else can name those",
			units.Count(p.catalog.Len()), units.Count(p.unlisted)))
	}
	return append(warnings, p.advice(adviceEffort)...)
}

// adviceEffort is about a second's work, in ramps looked at: intervals, workloads, stages and assertions all multiply it.
const adviceEffort = 5_000_000

func (p *Profile) advice(effort int) (warnings []string) {
	plan := p.Plan()
	expected := make([]func(results.Span) float64, len(plan.Workloads))
	for i, planned := range plan.Workloads {
		w, share := p.partOf(planned)
		expected[i] = func(span results.Span) float64 {
			effort -= 1 + len(w.Stages)
			if effort < 0 {
				return math.Inf(1)
			}
			return share * w.Expected(p.catalog, p.Duration, p.Scale(), span.From, span.To)
		}
	}
	for _, a := range p.Assertions {
		advice := assertions.Advise(a, plan, func(workload int, span results.Span) float64 { return expected[workload](span) })
		if effort < 0 {
			return append(warnings, fmt.Sprintf("%s: the profile is too large to tell beforehand whether the intervals of this and later bounds hold enough requests", a))
		}
		warnings = append(warnings, advice...)
	}
	return warnings
}
