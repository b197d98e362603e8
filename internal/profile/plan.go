package profile

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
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

func isReplay(w workloads.Workload) bool { return w.Type == workloads.Replay }

func (l *loader) replays() bool { return slices.ContainsFunc(l.Workloads, isReplay) }

// readLogs surveys every replay's log, and takes the keys from them if the profile names none.
func (l *loader) readLogs() error {
	var problems problem.List
	var census workloads.Census
	for i := range l.Workloads {
		w := &l.Workloads[i]
		if !isReplay(*w) {
			continue
		}
		err := l.pickRoute(w)
		if err == nil {
			err = w.ReadLog(workloads.LogOptions{
				Duration: l.Duration, Seed: l.Seed, Catalog: l.catalog, Census: &census,
				RoutePattern: l.routePattern(w.Read), KeysOnly: l.Shop != nil || l.targetIsCache,
			})
		}
		problems.Add(fmt.Sprintf("workloads.%d", i), err)
	}
	if problems.Err() != nil || l.catalog != nil {
		return problems.Err()
	}
	return l.takeKeysFrom(&census)
}

func (l *loader) takeKeysFrom(census *workloads.Census) (err error) {
	l.catalog, l.unlisted = census.Catalog(), census.LeftOut()
	onlyReplays := !slices.ContainsFunc(l.Workloads, func(w workloads.Workload) bool { return !isReplay(w) })
	switch {
	case l.unlisted > 0 && l.Shop != nil:
		return problem.At("keys", "the log has more than the %s ids that can be taken from it, and the shop would lack the rest; "+
			"choose a part of it with from and to, or add keys", units.Count(l.catalog.Len()))
	case l.catalog != nil:
	case !onlyReplays:
		return problem.At("keys", `the key is missing, and the log shows no ids; add keys, or give the replay a pattern such as "/products/${id}"`)
	default:
		// No workload asks for this key.
		l.keyless = true
		l.catalog, err = workloads.Keys{Count: 1}.Open()
	}
	l.columns = l.catalog
	return err
}

// DescribeKeys says how many keys there are, and where they come from if that is a log.
func (p *Profile) DescribeKeys() string {
	if p.keyless {
		return "none: the log's paths show no ids"
	}
	text := units.Count(p.catalog.Len())
	if p.Keys == nil {
		text += " from the log"
	}
	return fmt.Sprintf("%s, the most popular %q", text, p.catalog.ID(1))
}

// routePattern is a read route's path if that alone says which key a request is for, or else "".
func (l *loader) routePattern(name string) string {
	read := l.Target.Reads[name]
	plain := read.Body == "" && strings.EqualFold(cmp.Or(read.Method, http.MethodGet), http.MethodGet)
	if !plain || strings.Count(read.Path, "${") != 1 || !strings.Contains(read.Path, "${id}") {
		return ""
	}
	// Checking the target reports a bad address.
	address, err := template.Expand(cmp.Or(read.URL, l.Target.URL), l.Secrets().Env)
	if err != nil {
		return ""
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(parsed.EscapedPath(), "/") + read.Path
}

// planNoPages gives each replay's requests that found no page a workload of their own, after all others.
func (p *Profile) planNoPages(plan *results.Plan) {
	for i, w := range p.Workloads {
		if w.NoPageShare() > 0 {
			part := plan.Workloads[i]
			part.Name, part.PartOf, part.Absent = w.Name+"/no-page", w.Name, true
			plan.Workloads = append(plan.Workloads, part)
		}
	}
}

// partOf returns the workload behind a planned one, and the share of its requests that the planned one has.
func (p *Profile) partOf(planned results.Workload) (w workloads.Workload, share float64) {
	w = p.Workloads[slices.IndexFunc(p.Workloads, func(w workloads.Workload) bool { return planned.Within(w.Name) })]
	if planned.PartOf != "" {
		return w, w.NoPageShare()
	}
	return w, 1 - w.NoPageShare()
}
