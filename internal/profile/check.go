package profile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	minDuration = 10 * time.Millisecond
	maxDuration = 7 * 24 * time.Hour
)

// Names appear in --set paths, whose steps are separated by dots, and in file names.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN _-]{0,99}$`)

// complete fills in what follows from other keys, and checks the whole.
func (l *loader) complete() error {
	return runStages(
		l.refuseMaskedWrites, l.resolveTarget, l.checkOutline, l.registerSecretsInFiles, l.readLogs, l.checkPersonas,
		l.checkTimedFiles, l.checkParts, l.checkEffects, l.checkOwners, l.checkReadBacks, l.checkExplore, l.checkAssertions,
	)
}

// runStages stops at the first stage that finds a problem, since each relies on the ones before it.
func runStages(stages ...func() error) error {
	for _, stage := range stages {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) checkSize() error {
	var problems problem.List
	if l.Duration < minDuration || l.Duration > maxDuration {
		problems.Addf("duration", "%s is out of range; write a time from 10ms to 168h", l.Duration)
	}
	if len(l.Workloads) == 0 {
		problems.Addf("workloads", "the list is empty; add one, such as {name: catalog, type: zipf, rate: 100/s}")
	}
	problems.Add("", l.checkLengths())
	return problems.Err()
}

func (l *loader) checkOutline() (err error) {
	var problems problem.List
	problems.Add("", l.checkSize())
	switch {
	case l.Shop != nil:
		problems.Add("", l.completeShop())
	case l.Target == nil:
		problems.Addf("target", "the key is missing; add target: for your own system, or shop: {} for the reference shop")
	case l.Keys == nil && !l.replays():
		problems.Addf("keys", `the key is missing; say which keys exist, as in keys: {count: 100000, format: "k${n}"}`)
	}
	if l.Keys != nil {
		l.catalog, err = l.Keys.Open()
		l.columns = l.catalog
		problems.Add("keys", err)
	}
	return problems.Err()
}

func (l *loader) checkParts() error {
	var problems problem.List
	problems.Add("target", l.TargetDriver().Check(l.Target, l.TargetInputs()))
	problems.Add("", l.checkNames())
	problems.Add("", l.checkStalls())
	problems.Add("cache", l.Cache.validate())
	problems.Add("database", l.Database.validate())
	problems.Add("calibration", l.Calibration.Validate(l.Shop != nil))
	problems.Add("calibration_fit", l.CalibrationFit.Validate())
	problems.Add("incident", l.checkIncident())
	_, err := l.CacheConfig()
	problems.Add("cache", err)
	_, err = l.CacheKey()
	problems.Add("cache", err)
	_, err = l.DatabaseConfig()
	problems.Add("database", err)
	for _, name := range l.signalNames() {
		problems.Add("signals."+name, l.Signals[name].Validate(l.Secrets().Env))
		problems.Add("signals."+name, l.Signals[name].ValidateBlocks(signals.Blocks{
			Cache: l.Cache.reachable(), Primary: l.Database != nil && l.Database.Primary != "", Replica: l.Database.firstReplica() != "",
		}))
	}
	for i := range l.Workloads {
		key := fmt.Sprintf("workloads.%d", i)
		problems.Add(key, l.Workloads[i].Validate(l.catalog, l.Duration))
		problems.Add(key, l.pickRoute(&l.Workloads[i]))
	}
	for i, step := range l.Chaos {
		key := fmt.Sprintf("chaos.%d", i)
		problems.Add(key, step.Validate(l.Duration))
		problems.Add(key, l.checkStep(step))
	}
	if problems.Err() != nil {
		return problems.Err()
	}
	return l.checkTotals()
}

func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot be a name; use up to 100 letters, digits, - and _", name)
	}
	return nil
}

// checkNames keeps workloads and chaos steps apart, since a scope can name either.
func (l *loader) checkNames() error {
	var problems problem.List
	spelling := func(key, name string) { problems.Add(key, checkName(name)) }
	taken := map[string]bool{}
	claim := func(key, name string) {
		spelling(key, name)
		if taken[name] {
			problems.Addf(key, "another workload or chaos step is called %q; give each its own name", name)
		}
		taken[name] = true
	}
	for i, w := range l.Workloads {
		claim(fmt.Sprintf("workloads.%d.name", i), w.Name)
	}
	for i, step := range l.Chaos {
		claim(fmt.Sprintf("chaos.%d.name", i), step.Name)
	}
	for _, name := range l.Target.ReadNames() {
		spelling("target.reads."+name, name)
	}
	for _, name := range l.Target.WriteNames() {
		spelling("target.writes."+name, name)
	}
	for _, name := range l.signalNames() {
		spelling("signals."+name, name)
	}
	return problems.Err()
}

// pickRoute checks the workload's route, or fills in the only one.
func (l *loader) pickRoute(w *workloads.Workload) error {
	key, route, known := "read", &w.Read, l.Target.ReadNames()
	if w.Writes() {
		key, route, known = "write", &w.Write, l.Target.WriteNames()
	}
	switch {
	case len(known) == 0:
		return problem.At(key, "the target has no %s route; add one under target.%[1]ss", key)
	case *route == "" && len(known) == 1:
		*route = known[0]
	case *route == "" && w.Writes() && len(l.likelyWrites(w)) == 1:
		*route = l.likelyWrites(w)[0]
	case *route == "":
		return problem.At(key, "the target has several %s routes; say which, as in %[1]s: %s", key, known[0])
	case !slices.Contains(known, *route):
		return problem.At(key, "there is no %s route %q; %s", key, *route, problem.Suggest(*route, known))
	}
	if w.ClosedLoop() && l.Target.Reads[w.Read].Browser != nil {
		return problem.At("rate", "max would only measure how fast the browsers of %s answer from memory; give a rate, or use a route without browser", w.Read)
	}
	return nil
}

// RouteOf is the route that a workload uses, whether or not it names one. It is empty if the workload has to.
func (p *Profile) RouteOf(w workloads.Workload) string {
	if p.Shop != nil {
		giveShopRoute(&w)
	} else {
		_ = (&loader{p}).pickRoute(&w) // it fills in nothing if it fails
	}
	if w.Writes() {
		return w.Write
	}
	return w.Read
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
		Database: p.Database != nil && p.Database.Primary != "" && p.Database.firstReplica() != "",
	})
}

func (p *Profile) checkID(id string) error {
	if _, exists := p.catalog.Rank(id); !exists {
		return fmt.Errorf("%q is not among the keys; name one, such as %q", id, p.catalog.ID(1))
	}
	return nil
}

// checkStepKeys refuses ids that the profile's keys do not have.
func (p *Profile) checkStepKeys(step fault.Step) error {
	var problems problem.List
	check := func(key, id string) { problems.Add(key, p.checkID(id)) }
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

func (l *loader) checkAssertions() (err error) {
	l.allAssertions = l.Assertions
	l.Assertions, l.origins, err = l.Explore.checkBounds(l.allAssertions, l.Plan())
	// The shop has only the routes and signals that the remaining bounds need.
	return errors.Join(err, l.checkRules(), l.routeShop())
}

// checkRules checks what watches the run while it lasts.
func (l *loader) checkRules() error {
	var problems problem.List
	plan := l.Plan()
	for i, rule := range l.Abort {
		problems.Add(fmt.Sprintf("abort.%d", i), rule.Validate(plan))
	}
	problems.Add("warm_up", l.checkWarmUp())
	problems.Add("rate_budget", checkRateLimit(l.RateBudget))
	problems.Add("rate_cap", l.checkRateCap())
	return problems.Err()
}

func (p *Profile) signalNames() []string { return slices.Sorted(maps.Keys(p.Signals)) }

// Limits on a profile as a whole. They catch many workloads that are each within their own limits.
const (
	maxItems       = 1000
	maxConnections = 50_000
	maxWrittenKeys = 1_000_000
	// The verdict needs the times of every write, so each takes memory to the end.
	maxWrites = 5_000_000
)

func (l *loader) checkLengths() error {
	var problems problem.List
	check := func(key string, length int) {
		if length > maxItems {
			problems.Addf(key, "there are over %s items; split the profile", units.Count(maxItems))
		}
	}
	check("workloads", len(l.Workloads))
	check("chaos", len(l.Chaos))
	check("assertions", len(l.Assertions))
	check("abort", len(l.Abort))
	return problems.Err()
}

// checkTotals needs each workload to be valid.
func (l *loader) checkTotals() error {
	var connections, writtenKeys, writes int64
	for _, w := range l.Workloads {
		connections += int64(w.Connections)
		if w.Writes() {
			writtenKeys += max(1, int64(len(w.Keys)), w.Top, w.Sample)
			writes += int64(w.Expected(l.catalog, l.Duration, l.Scale(), 0, l.Duration))
		}
	}
	var steps int
	for _, step := range l.Chaos {
		if step.Times > 0 || step.Shard == nil || *step.Shard != fault.Each {
			steps += len(step.Repetitions(l.Duration))
		}
	}
	switch peak := l.PeakRate(); {
	case steps > maxItems:
		return problem.At("chaos", "with their repetitions there are %s steps; use at most %s", units.Count(steps), units.Count(maxItems))
	case peak > workloads.MaxRate:
		return problem.At("workloads", "together, and at this --scale, they peak at %s; stay under %s", units.Rate(peak), units.Rate(workloads.MaxRate))
	case connections > maxConnections:
		return problem.At("workloads", "together they have %s connections; use at most %s", units.Count(connections), units.Count(maxConnections))
	case writtenKeys > maxWrittenKeys:
		return problem.At("workloads", "together they write %s keys; write at most %s", units.Count(writtenKeys), units.Count(maxWrittenKeys))
	case writes > maxWrites:
		return problem.At("workloads", "together they send %s writes, and each is remembered; lower their rates or shorten the run, to at most %s",
			units.Count(writes), units.Count(maxWrites))
	case l.Shop != nil:
		return errors.Join(problem.Under("keys", shop.CheckCatalog(l.catalog)), l.checkShopSteps())
	}
	return nil
}

// checkPersonas comes before the target is checked, whose routes are compiled for each persona.
func (l *loader) checkPersonas() error {
	var problems problem.List
	if err := l.Personas.Validate(l.Target, l.TargetInputs()); err != nil {
		return problem.Under("personas", err)
	}
	for _, text := range l.privateTexts() {
		l.Secrets().Add(l.expanded(text))
	}
	names := l.Personas.Names()
	for _, name := range names {
		problems.Add("personas."+name, checkName(name))
	}
	for i, w := range l.Workloads {
		for j, name := range w.Personas {
			key := fmt.Sprintf("workloads.%d.personas.%d", i, j)
			switch _, known := l.Personas[name]; {
			case len(names) == 0:
				problems.Addf(key, `there is no persona %q; describe it at the top level, as in personas: {anna: {headers: {Cookie: "${env:ANNA}"}}}`, name)
			case !known:
				problems.Addf(key, "there is no persona %q; %s", name, problem.Suggest(name, names))
			}
		}
	}
	return problems.Err()
}
