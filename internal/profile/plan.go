package profile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Plan describes the run that the profile asks for.
func (p *Profile) Plan() results.Plan {
	plan := results.Plan{
		Format: results.Format, Profile: p.Name, Seed: p.Seed, Scale: p.Scale(), Naive: p.options.Naive, Duration: p.Duration,
		Doubt: p.CalibrationFit.Doubt(),
	}
	for _, w := range p.Workloads {
		from, to := w.Span(p.catalog, p.Duration, p.Scale())
		plan.Workloads = append(plan.Workloads, results.Workload{
			Name: w.Name, Type: string(w.Type), Route: cmp.Or(w.Read, w.Write), Writes: w.Writes(), ReadBack: w.ReadBack,
			Absent: w.AsksForAbsent(), ClosedLoop: w.ClosedLoop(), Span: results.Span{From: from, To: to},
			Personas: w.Personas, VariedQuery: w.VariedQuery(),
		})
		if times := w.Repetitions(p.Duration); times > 1 {
			planned := &plan.Workloads[len(plan.Workloads)-1]
			planned.Times, planned.Every = times, w.Every
		}
	}
	p.planNoPages(&plan)
	plan.Rules = p.plannedRules()
	plan.CacheTTL = p.statedTTL()
	if p.base == nil { // a search's trial has another schedule than the incident
		plan.Incident, _ = p.Incident.Read() // it was checked at loading
	}
	for _, name := range p.Target.ReadNames() {
		read := p.Target.Reads[name]
		plan.Reads = append(plan.Reads, results.ReadRoute{Name: name, Value: read.Value != nil, Hit: read.Hit != nil || read.Browser != nil, Degraded: read.Degraded != nil,
			ID:        read.ID != nil,
			InFrontOf: read.InFrontOf, Browser: read.Browser != nil, Proxy: read.Browser != nil || read.Hit != nil && read.Hit.Preset != ""})
	}
	for _, name := range p.Target.WriteNames() {
		plan.Writes = append(plan.Writes, results.WriteRoute{Name: name, SeenBy: p.Target.SeenBy(name), StoredIn: p.Target.Writes[name].Truth()})
	}
	for _, name := range p.signalNames() {
		plan.Signals = append(plan.Signals, p.Signals[name].Planned(name))
	}
	if _, own := p.Signals[signals.DatabaseQueries.Name]; !own && p.Database.reachable() {
		queries := p.Database.Describe(signals.DatabaseQueries)
		queries.Source = drivers.Database(driver.DatabaseConfig{Primary: p.expanded(p.Database.Primary), Replica: p.expanded(p.Database.firstReplica())}).QueryCountSource()
		plan.Signals = append(plan.Signals, queries)
	}
	if _, own := p.Signals[signals.ShardShare.Name]; !own && p.Cache != nil && p.HasAssertionOn(signals.ShardShare.Name) {
		plan.Signals = append(plan.Signals, signals.ShardShare)
	}
	for _, step := range p.Chaos {
		for _, repetition := range step.Repetitions(p.Duration) {
			plan.Steps = append(plan.Steps, repetition.Planned(p.Duration))
		}
	}
	plan.Tick = assertions.Tick(p.Assertions, plan)
	return plan
}

// PeakRate is the highest rate that the open-loop workloads reach together.
func (p *Profile) PeakRate() float64 {
	return workloads.PeakRate(p.Workloads, p.catalog, p.Duration, p.Scale())
}

// HasAssertionOn reports whether any assertion is on the named metric.
func (p *Profile) HasAssertionOn(name string) bool {
	return slices.ContainsFunc(p.Assertions, func(a assertions.Assertion) bool { return a.Metric == name })
}

// Warnings says where a valid profile may not do what its author meant.
func (p *Profile) Warnings() []string {
	warnings := slices.Concat(p.catalog.Warnings(), p.personaWarnings(), p.exploreWarnings())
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

// adviceEffort caps the advice at about a second's work. It counts rate stages evaluated, which intervals, workloads and assertions all multiply.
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

// WarmUp is load that comes before time zero, and that no bound sees.
type WarmUp struct {
	For           time.Duration     `yaml:"for" doc:"How long it lasts; with until_hit_ratio, how long it may last. Default 5m."`
	UntilHitRatio *assertions.Limit `yaml:"until_hit_ratio" doc:"End it once the hit ratio has been this high for three seconds."`
}

const maxWaitForHits = 5 * time.Minute

// UnmarshalText reads the short form, which is only a time.
func (w *WarmUp) UnmarshalText(text []byte) (err error) {
	w.For, err = units.ParseDuration(string(text))
	return err
}

// WarmUpProfile returns the warm-up as a run of its own, or nil if there is none. It
// sends the zipf and hot-key workloads that start first, steadily at their opening rates.
func (p *Profile) WarmUpProfile() *Profile {
	if p.WarmUp == nil {
		return nil
	}
	warm := *p
	// With the same seed it would cache exactly the keys that the run then asks for.
	warm.Seed, warm.Duration = ^p.Seed, cmp.Or(p.WarmUp.For, maxWaitForHits)
	warm.WarmUp, warm.Chaos, warm.Assertions, warm.Workloads = nil, nil, nil, nil
	first := p.Duration
	for _, w := range p.Workloads {
		if w.Type != workloads.Zipf && w.Type != workloads.HotKey || w.At > first {
			continue
		}
		if w.At < first {
			first, warm.Workloads = w.At, nil
		}
		for _, stage := range w.Stages {
			w.Rate = cmp.Or(w.Rate, stage.Rate)
		}
		w.At, w.For, w.Stages = 0, 0, nil
		warm.Workloads = append(warm.Workloads, w)
	}
	return &warm
}

// WatchesLive reports whether an abort rule or the warm-up needs the named signal during the run.
func (p *Profile) WatchesLive(signal string) bool {
	return signal == metric.HitRatio.Name || slices.ContainsFunc(p.Abort, func(r live.Rule) bool { return r.Metric == signal })
}

func (l *loader) checkWarmUp() error {
	warm := l.WarmUpProfile()
	switch {
	case warm == nil:
		return nil
	case l.WarmUp.For == 0 && l.WarmUp.UntilHitRatio == nil:
		return problem.At("", "it does not say when it ends; give for, until_hit_ratio or both")
	case warm.Duration < minDuration || warm.Duration > maxDuration:
		return problem.At("for", "%s is out of range; write a time from 10ms to 168h", warm.Duration)
	case len(warm.Workloads) == 0:
		return problem.At("", "it repeats the zipf and hot-key workloads, and there is none; add one, or remove warm_up")
	case l.WarmUp.UntilHitRatio == nil:
		return nil
	case warm.Duration < 3*time.Second:
		return problem.At("for", "the hit ratio must hold for three seconds; allow more time than that")
	}
	goal := assertions.Assertion{Metric: metric.HitRatio.Name, Min: l.WarmUp.UntilHitRatio}
	if problems := problem.All(goal.Validate(warm.Plan())); len(problems) > 0 {
		return problem.At("until_hit_ratio", "%s", problems[0].Message)
	}
	return nil
}

func (p *Profile) plannedRules() []results.Rule {
	rules := p.Personas.Rules(p.Secrets().Env)
	for i := range rules {
		rules[i].Field = p.Secrets().Redact(rules[i].Field)
		if p.Secrets().Redact(rules[i].Quote) != rules[i].Quote {
			rules[i].Quote = ""
		}
	}
	return rules
}

func (p *Profile) personaWarnings() []string {
	var warnings []string
	for _, w := range p.Workloads {
		if w.Writes() && len(w.Personas) > 0 && p.Target.Writes[w.Write].PerPersona == nil {
			warnings = append(warnings, fmt.Sprintf("workload %s writes as a persona, and every reader is expected to see that; if each has this data apart, give the route %s per_persona: true", w.Name, w.Write))
		}
	}
	for _, name := range p.Personas.Names() {
		if !slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return slices.Contains(w.Personas, name) }) {
			warnings = append(warnings, fmt.Sprintf("no workload is sent as the persona %s; add personas: [%[1]s] to one", name))
		}
	}
	if len(p.plannedRules()) > 0 && !p.HasAssertionOn(metric.Leaks.Name) {
		warnings = append(warnings, "the personas have rules, but a leak would not fail the run; add {metric: leaks, max: 0} to the assertions")
	}
	return warnings
}
