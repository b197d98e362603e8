package profile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	shortestRun = 10 * time.Millisecond
	longestRun  = 7 * 24 * time.Hour
)

// Names appear in --set paths, whose steps are separated by dots, and in file names.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN _-]{0,99}$`)

// complete fills in what follows from other keys, and checks the whole. Each stage
// relies on the ones before it, so the first that finds a problem is the last to run.
func (p *Profile) complete() error {
	for _, stage := range []func() error{p.refuseMaskedWrites, p.resolveTarget, p.checkOutline, p.keepSecretsInFiles, p.readLogs, p.checkPersonas, p.checkTimedFiles, p.checkParts, p.checkEffects, p.checkKeepers, p.checkReadBacks, p.checkAssertions} {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

func (p *Profile) checkOutline() (err error) {
	var problems problem.List
	if p.Duration < shortestRun || p.Duration > longestRun {
		problems.Addf("duration", "%s is out of range; write a time from 10ms to 168h", p.Duration)
	}
	if len(p.Workloads) == 0 {
		problems.Addf("workloads", "the list is empty; add one, such as {name: catalog, type: zipf, rate: 100/s}")
	}
	problems.Add("", p.checkLengths())
	switch {
	case p.Shop != nil:
		problems.Add("", p.completeShop())
	case p.Target == nil:
		problems.Addf("target", "the key is missing; add target: for your own system, or shop: {} for the reference shop")
	case p.Keys == nil && !p.replays():
		problems.Addf("keys", `the key is missing; say which keys exist, as in keys: {count: 100000, format: "k${n}"}`)
	}
	if p.Keys != nil {
		p.catalog, err = p.Keys.Open()
		p.columns = p.catalog
		problems.Add("keys", err)
	}
	return problems.Err()
}

func (p *Profile) checkParts() error {
	var problems problem.List
	problems.Add("target", p.TargetDriver().Check(p.Target, p.TargetInputs()))
	problems.Add("", p.checkNames())
	problems.Add("", p.checkHoldUps())
	problems.Add("cache", p.Cache.validate())
	problems.Add("database", p.Database.validate())
	_, err := p.CacheConfig()
	problems.Add("cache", err)
	_, err = p.CacheKey()
	problems.Add("cache", err)
	_, err = p.DatabaseConfig()
	problems.Add("database", err)
	for _, name := range p.signalNames() {
		problems.Add("signals."+name, p.Signals[name].Validate(p.Secrets().Env))
		problems.Add("signals."+name, p.Signals[name].ValidateBlocks(signals.Blocks{
			Cache: p.Cache.reachable(), Primary: p.Database != nil && p.Database.Primary != "", Replica: p.Database != nil && p.Database.Replica != "",
		}))
	}
	for i := range p.Workloads {
		key := fmt.Sprintf("workloads.%d", i)
		problems.Add(key, p.Workloads[i].Validate(p.catalog, p.Duration))
		problems.Add(key, p.pickRoute(&p.Workloads[i]))
	}
	for i, step := range p.Chaos {
		key := fmt.Sprintf("chaos.%d", i)
		problems.Add(key, step.Validate(p.Duration))
		problems.Add(key, p.checkStep(step))
	}
	if problems.Err() != nil {
		return problems.Err()
	}
	return p.checkTotals()
}

// checkNames keeps workloads and chaos steps apart, since a scope can name either.
func (p *Profile) checkNames() error {
	var problems problem.List
	spelling := func(key, name string) {
		if !validName.MatchString(name) {
			problems.Addf(key, "%q cannot be a name; use up to 100 letters, digits, - and _", name)
		}
	}
	taken := map[string]bool{}
	claim := func(key, name string) {
		spelling(key, name)
		if taken[name] {
			problems.Addf(key, "another workload or chaos step is called %q; give each its own name", name)
		}
		taken[name] = true
	}
	for i, w := range p.Workloads {
		claim(fmt.Sprintf("workloads.%d.name", i), w.Name)
	}
	for i, step := range p.Chaos {
		claim(fmt.Sprintf("chaos.%d.name", i), step.Name)
	}
	for _, name := range p.Target.ReadNames() {
		spelling("target.reads."+name, name)
	}
	for _, name := range p.Target.WriteNames() {
		spelling("target.writes."+name, name)
	}
	for _, name := range p.signalNames() {
		spelling("signals."+name, name)
	}
	return problems.Err()
}

// pickRoute checks the workload's route, or fills in the only one.
func (p *Profile) pickRoute(w *workloads.Workload) error {
	key, route, known := "read", &w.Read, p.Target.ReadNames()
	if w.Writes() {
		key, route, known = "write", &w.Write, p.Target.WriteNames()
	}
	switch {
	case len(known) == 0:
		return problem.At(key, "the target has no %s route; add one under target.%[1]ss", key)
	case *route == "" && len(known) == 1:
		*route = known[0]
	case *route == "" && w.Writes() && len(p.likelyWrites(w)) == 1:
		*route = p.likelyWrites(w)[0]
	case *route == "":
		return problem.At(key, "the target has several %s routes; say which, as in %[1]s: %s", key, known[0])
	case !slices.Contains(known, *route):
		return problem.At(key, "there is no %s route %q; %s", key, *route, problem.Suggest(*route, known))
	}
	if w.ClosedLoop() && p.Target.Reads[w.Read].Browser != nil {
		return problem.At("rate", "max would only measure how fast the browsers of %s answer from memory; give a rate, or use a route without browser", w.Read)
	}
	return nil
}

func (p *Profile) checkStep(step fault.Step) error {
	if err := p.checkStepKeys(step); err != nil {
		return err
	}
	if p.Shop != nil {
		return step.CheckAvailable(fault.ShopResources)
	}
	return step.CheckAvailable(fault.Resources{
		Network: true, Cache: p.Cache.reachable(), CacheKey: p.Cache != nil && p.Cache.Key != "",
		Database: p.Database != nil && p.Database.Primary != "" && p.Database.Replica != "",
	})
}

// checkStepKeys refuses ids that the profile's keys do not have.
func (p *Profile) checkStepKeys(step fault.Step) error {
	var problems problem.List
	check := func(key, id string) {
		if _, exists := p.catalog.Rank(id); !exists {
			problems.Addf(key, "%q is not among the keys; name one, such as %q", id, p.catalog.ID(1))
		}
	}
	if step.ShardOf != "" {
		check("shard_of", step.ShardOf)
	}
	if step.Key != "" {
		check("key", step.Key)
	}
	for i, id := range step.Keys {
		check(fmt.Sprintf("keys.%d", i), id)
	}
	if step.Top > p.catalog.Len() {
		problems.Addf("top", "there are only %s keys; ask for no more", units.Count(p.catalog.Len()))
	}
	return problems.Err()
}

func (p *Profile) checkAssertions() error {
	var problems problem.List
	plan := p.Plan()
	for i, a := range p.Assertions {
		problems.Add(fmt.Sprintf("assertions.%d", i), a.Validate(plan))
	}
	for i, rule := range p.Abort {
		problems.Add(fmt.Sprintf("abort.%d", i), rule.Validate(plan))
	}
	problems.Add("warm_up", p.checkWarmUp())
	return problems.Err()
}

func (p *Profile) signalNames() []string { return slices.Sorted(maps.Keys(p.Signals)) }
