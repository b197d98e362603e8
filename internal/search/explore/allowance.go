package explore

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/ratecap"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Allowance is all that a profile lets explore do. Check holds a schedule to it.
type Allowance struct {
	Profile *profile.Profile
	// Traffic is the profile's read workloads, slowed down if they pass MaxRate.
	Traffic []workloads.Workload
	// Reads are the routes that may be read: first those of the traffic, then those that show a write or that a bound names.
	Reads    []string
	Personas []string
	// Writes are the profile's write workloads, without times or rates, and with every key spelled out in Keys.
	Writes []workloads.Workload
	// Faults are templates: steps without a time, which Place completes.
	Faults []fault.Step
	// Lacking has each type of fault that is not among Faults.
	Lacking []LackingFault
	// MaxRate holds for every request of a trial.
	MaxRate float64
}

// LackingFault is a type of fault that may not be used.
type LackingFault struct {
	Type, Reason string
	// Key is the profile key that would allow it.
	Key string
	// Possible is set if the system has what the fault needs, so that listing its type is enough.
	Possible bool
}

// leastRoom and mostRoom are the shares of MaxRate that are kept free in a trial which sends more than its workloads.
const leastRoom, mostRoom = 0.1, 0.5

// requestsPerWrite is about what a write takes: its form, two reads of its source, and three rounds on two routes in two variants.
const requestsPerWrite = 15

// NewAllowance reads what a profile allows, and refuses one that cannot be explored.
func NewAllowance(p *profile.Profile) (*Allowance, error) {
	a := &Allowance{Profile: p, Personas: p.Personas.Names(), MaxRate: p.MaxRate()}
	own := p.Schedule()
	err := a.takeWorkloads(own)
	if err != nil {
		return nil, p.Locate(err)
	}
	a.takeReads()
	a.takeFaults(own.Chaos)
	return a, nil
}

func (a *Allowance) takeWorkloads(own profile.Schedule) error {
	var problems problem.List
	for i, w := range own.Workloads {
		switch key := fmt.Sprintf("workloads.%d", i); {
		case w.ClosedLoop():
			problems.Addf(key+".rate", "explore keeps every trial under a rate, and max has none; give a rate, such as 500/s")
		case w.Type == workloads.Replay && w.Rate == 0 && len(w.Stages) == 0 && a.Profile.Scale() != 1:
			problems.Addf(key, "a saved finding cannot keep --scale for a log's own timing; set speed instead")
		case w.Writes():
			w.Keys = w.WrittenIDs(a.Profile.Catalog(), own.Seed)
			w.Key, w.Top, w.Sample, w.At, w.For, w.Rate, w.Stages = "", 0, 0, 0, 0, 0, nil
			w.Every, w.Times = 0, 0
			a.Writes = append(a.Writes, w)
		default:
			a.Traffic = append(a.Traffic, w)
		}
	}
	if len(a.Profile.AllAssertions()) == 0 {
		problems.Addf("assertions", "without a bound no trial can fail; add one, such as {metric: error_ratio, max: 1%%}")
	}
	switch {
	case problems.Err() != nil:
		return problems.Err()
	case len(a.Traffic) == 0:
		return problem.At("workloads", "explore needs ordinary traffic; add a read workload, such as {name: catalog, type: zipf, rate: 100/s}")
	}
	traffic := a.Fit(profile.Schedule{Duration: own.Duration, Workloads: a.Traffic})
	a.Traffic = traffic.Workloads
	if a.checkRate(traffic) != nil {
		return problem.At("explore.max_rate", "the replayed log leaves no room under %s; give a higher rate here, or lower the replay's speed", units.Rate(a.MaxRate))
	}
	return nil
}

func (a *Allowance) takeReads() {
	add := func(routes ...string) {
		for _, route := range routes {
			if route != "" && !slices.Contains(a.Reads, route) && !a.Profile.OnlyReadsBack(route) {
				a.Reads = append(a.Reads, route)
			}
		}
	}
	for _, w := range a.Traffic {
		add(w.Read)
	}
	for _, w := range a.Writes {
		add(a.Profile.Target.SeenBy(w.Write)...)
		add(w.ReadBack)
	}
	for _, bound := range a.Profile.AllAssertions() {
		add(bound.Read)
	}
}

func (a *Allowance) takeFaults(chaos []fault.Step) {
	const noPurge, failover = "no read route has a purge request", "failover"
	canPurge := slices.ContainsFunc(a.Profile.Target.ReadNames(), func(name string) bool { return a.Profile.Target.Reads[name].Purge != nil })
	cannotPurge := func(step fault.Step) bool {
		return fault.Has(step.Type, fault.PurgesCopies) && len(step.Run) == 0 && !canPurge
	}
	for _, step := range slices.Concat(chaos, a.Profile.AllowedFaults()) {
		step.At, step.Every, step.Times = 0, 0, 0
		if !step.Observe && !cannotPurge(step) {
			a.Faults = append(a.Faults, step)
		}
	}
	for _, name := range fault.Types() {
		if slices.ContainsFunc(a.Faults, func(s fault.Step) bool { return s.Type == name }) {
			continue
		}
		bare, lacking := fault.Step{Name: name, Type: name}, LackingFault{Type: name, Key: "explore.faults"}
		problems := problem.All(a.Profile.CheckTemplate(bare))
		switch {
		case cannotPurge(bare):
			lacking.Reason, lacking.Key = noPurge, "target.reads.NAME.purge"
		case len(problems) > 0:
			lacking.Reason = problems[0].Message
		case name == failover && a.Profile.Shop == nil && a.Profile.Cache.Sentinel == nil:
			// A url does not tell a single server from one node of a cluster.
			lacking.Reason = "a single server cannot fail over; list it if cache.url names a cluster with replicas, or add cache.sentinel"
		default:
			lacking.Reason, lacking.Possible = name+" is not among the faults that may be used", true
		}
		a.Lacking = append(a.Lacking, lacking)
	}
}

// Check refuses a schedule that does anything which the profile does not allow. Every trial passes through it.
func (a *Allowance) Check(s profile.Schedule) error {
	var refusals []error
	for _, w := range s.Workloads {
		err := a.checkWorkload(w, s)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("workload %s: %w", w.Name, err))
		}
	}
	for _, step := range s.Chaos {
		err := a.checkFault(step)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("step %s: %w", step.Name, err))
		}
	}
	if len(refusals) > 0 {
		return errors.Join(refusals...)
	}
	return a.checkRate(s)
}

func (a *Allowance) checkWorkload(w workloads.Workload, s profile.Schedule) error {
	if w.Arrivals == "" {
		w.Arrivals = workloads.Poisson
	}
	err := w.Validate(a.Profile.Catalog(), s.Duration)
	switch {
	case err != nil:
		return err
	case w.ClosedLoop():
		return errors.New("a closed loop has no rate to keep under max_rate")
	case w.Top+w.Sample > 0 && a.Profile.Keys == nil && !a.hasOwnLogs(s):
		return errors.New("the keys come from the logs, and with other logs or another seed top and sample would be other keys")
	case w.Writes():
		return a.checkWrite(w, s.Seed)
	case slices.ContainsFunc(w.Personas, func(name string) bool { return !slices.Contains(a.Personas, name) }):
		return errors.New("it is sent as a persona that the profile lacks")
	case !slices.Contains(a.Reads, a.Profile.RouteOf(w)):
		return fmt.Errorf("the profile's workloads and bounds do not use the read route %q", a.Profile.RouteOf(w))
	case w.Type == workloads.Replay && !slices.ContainsFunc(a.Traffic, func(own workloads.Workload) bool { return sameReplay(w, own) }):
		return errors.New("it is not a replay of the profile's, at that speed")
	}
	return nil
}

// hasOwnLogs reports whether the schedule reads the profile's logs just as the profile does.
func (a *Allowance) hasOwnLogs(s profile.Schedule) bool {
	replays := func(list []workloads.Workload) []workloads.Workload {
		return slices.DeleteFunc(slices.Clone(list), func(w workloads.Workload) bool { return w.Type != workloads.Replay })
	}
	return s.Seed == a.Profile.Seed && slices.EqualFunc(replays(s.Workloads), replays(a.Traffic), sameReplay)
}

func sameReplay(w, own workloads.Workload) bool {
	return own.Type == workloads.Replay && w.Speed == own.Speed && w.Pattern == own.Pattern && reflect.DeepEqual(w.Log, own.Log)
}

// checkWrite wants each key to be one that the profile writes through that route, and as that writer.
func (a *Allowance) checkWrite(w workloads.Workload, seed uint64) error {
	route := a.Profile.RouteOf(w)
	allowed, readsBack := map[string]bool{}, w.ReadBack == "" || slices.Contains(a.Reads, w.ReadBack)
	for _, own := range a.Writes {
		isForeign := func(persona string) bool { return !slices.Contains(own.Personas, persona) }
		sameWriter := own.Client == w.Client && (len(own.Personas) == 0) == (len(w.Personas) == 0) && !slices.ContainsFunc(w.Personas, isForeign)
		if own.Write != route || !sameWriter {
			continue
		}
		readsBack = readsBack || own.ReadBack == w.ReadBack
		for _, id := range own.Keys {
			allowed[id] = true
		}
	}
	for _, id := range w.WrittenIDs(a.Profile.Catalog(), seed) {
		if !allowed[id] {
			return fmt.Errorf("no write workload of the profile writes %q through the route %q as this writer", id, route)
		}
	}
	if !readsBack {
		return fmt.Errorf("the profile's workloads and bounds do not use the read route %q", w.ReadBack)
	}
	return nil
}

func (a *Allowance) checkFault(step fault.Step) error {
	err := fmt.Errorf("%s is not under explore.faults or chaos", step.Type)
	for _, template := range a.Faults {
		if template.Type == step.Type && err != nil {
			err = step.Exceeds(template)
		}
	}
	return err
}

// roundingError lets rates that were fitted to MaxRate add up to it.
const roundingError = 1e-9

func (a *Allowance) checkRate(s profile.Schedule) error {
	for _, w := range s.Workloads {
		if w.Type == workloads.Replay && !a.knowsRateOf(w, s.Duration) {
			return fmt.Errorf("workload %s: it goes further into its log than the profile does, where the rate is not known", w.Name)
		}
	}
	peak := a.peak(s)
	if peak > a.MaxRate*(1+roundingError) {
		return fmt.Errorf("the workloads peak at %s with the room that extra reads and logins need, and max_rate is %s", units.Rate(peak), units.Rate(a.MaxRate))
	}
	return nil
}

// knowsRateOf is false for a replay at its log's own timing that lasts longer than the profile's, unless that one reached the log's end.
func (a *Allowance) knowsRateOf(w workloads.Workload, duration time.Duration) bool {
	length := func(w workloads.Workload, duration time.Duration) time.Duration {
		return min(cmp.Or(w.For, duration), duration-w.At)
	}
	return w.Rate != 0 || len(w.Stages) > 0 || slices.ContainsFunc(a.Traffic, func(own workloads.Workload) bool {
		return sameReplay(w, own) && (length(w, duration) <= length(own, a.Profile.Duration) || own.ReachesLogEnd())
	})
}

// peak is the schedule's highest rate, in its warm-up too, with the room that the run's own requests need beside it.
func (a *Allowance) peak(s profile.Schedule) float64 {
	catalog := a.Profile.Catalog()
	var peak float64
	warm := a.Profile.WarmUpFor(s)
	if warm != nil {
		peak = workloads.PeakRate(a.Profile.WithLinks(warm.Workloads), catalog, warm.Duration, 1)
	}
	return max(peak, ratecap.Load(a.Profile.WithLinks(s.Workloads), catalog, s.Duration)) + a.roomFor(s)
}

// roomFor is what the workloads must leave of MaxRate, for extra reads, logins and purges. The run keeps those within what is left.
func (a *Allowance) roomFor(s profile.Schedule) float64 {
	writers := slices.DeleteFunc(slices.Clone(s.Workloads), func(w workloads.Workload) bool { return !w.Writes() })
	purges := slices.ContainsFunc(s.Chaos, func(step fault.Step) bool { return fault.Has(step.Type, fault.PurgesCopies|fault.FailsOrigin) })
	switch {
	case purges:
		return a.MaxRate * mostRoom
	case len(writers) == 0 && len(a.Profile.Target.Sessions) == 0:
		return 0
	}
	return min(max(requestsPerWrite*ratecap.Load(writers, a.Profile.Catalog(), s.Duration), a.MaxRate*leastRoom), a.MaxRate*mostRoom)
}

// sureRate is what reads may take beside a few writes.
func (a *Allowance) sureRate() float64 {
	rate := a.MaxRate - a.roomFor(profile.Schedule{Duration: time.Second, Workloads: a.Writes})
	if slices.ContainsFunc(a.Reads, a.Profile.FollowsLink) {
		return rate / 2
	}
	return rate
}

// Fit slows a schedule's reads down until it is under MaxRate: first the ordinary traffic, to a tenth at most, and then all of them.
func (a *Allowance) Fit(s profile.Schedule) profile.Schedule {
	isTraffic := func(w workloads.Workload) bool {
		return slices.ContainsFunc(a.Traffic, func(own workloads.Workload) bool { return own.Name == w.Name })
	}
	s = a.slowDown(s, 0.1, isTraffic)
	return a.slowDown(s, 1e-6, func(w workloads.Workload) bool { return !w.Writes() })
}

// slowDown multiplies some workloads' rates by the greatest factor, from least to 1, at which the schedule fits.
func (a *Allowance) slowDown(s profile.Schedule, least float64, slows func(workloads.Workload) bool) profile.Schedule {
	scaled := func(factor float64) profile.Schedule {
		slower := s.Clone()
		for i, w := range slower.Workloads {
			if slows(w) && !w.Writes() && factor < 1 {
				profile.ScaleRates(&slower.Workloads[i], factor)
				roundRates(&slower.Workloads[i])
			}
		}
		return slower
	}
	fits := func(factor float64) bool { return a.peak(scaled(factor)) <= a.MaxRate*(1+roundingError) }
	if fits(1) {
		return scaled(1)
	}
	low, high := least, 1.0
	for range 24 {
		middle := (low + high) / 2
		if fits(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return scaled(low)
}

// roundRates rounds those of a workload's rates that are at least 1/s. A slower one could be rounded up, past what fits.
func roundRates(w *workloads.Workload) {
	round := func(rate *workloads.Rate) {
		if *rate >= 1 {
			*rate = roundRate(float64(*rate))
		}
	}
	round(&w.Rate)
	for i := range w.Stages {
		round(&w.Stages[i].Rate)
	}
}

// Place makes a step of a template. It acts on the key id, or on that key's shard, unless the template says otherwise.
// It lasts for length, but no longer than the template allows, and as long as it takes to confirm.
func (a *Allowance) Place(template fault.Step, id string, at, length time.Duration) fault.Step {
	step := a.Profile.FillTemplate(template, id)
	step.At = at
	if step.Instant() {
		if step.For == nil && a.scopesABound(step.Name) {
			step.For = new(max(length, time.Second))
		}
		return step
	}
	if step.Lag > 0 && a.delaysInSeconds() && len(step.Run) == 0 {
		step.Lag = (step.Lag + time.Second - 1).Truncate(time.Second)
		length = max(length, step.Lag+3*time.Second)
	}
	longest := *cmp.Or(template.For, new(time.Hour))
	step.For = new(min(max(length, time.Second/2), longest))
	for *step.For < longest && step.Validate(units.MaxDuration) != nil {
		*step.For = min(longest, (*step.For*5/4).Truncate(time.Second/2)+time.Second/2)
	}
	return step
}

// delaysInSeconds reports whether the database is MySQL or MariaDB, whose lag is set in whole seconds and takes two more to show.
func (a *Allowance) delaysInSeconds() bool {
	database, _ := a.Profile.DatabaseConfig() // loading has reported any mistake
	return database != nil && (strings.HasPrefix(database.Primary, "mysql://") || strings.HasPrefix(database.Primary, "mariadb://"))
}

// scopesABound reports whether a bound needs the step to take some time.
func (a *Allowance) scopesABound(name string) bool {
	return slices.ContainsFunc(a.Profile.AllAssertions(), func(bound assertions.Assertion) bool {
		return slices.Contains(bound.During, name) || slices.Contains(bound.Except, name)
	})
}

// Everything returns schedules that between them use all that is allowed, for preflight to check before any load:
// the traffic and the writes, and then the same with each fault.
func (a *Allowance) Everything() []profile.Schedule {
	const at = 2 * time.Second
	base := a.Profile.Schedule()
	base.Chaos = nil
	base.Workloads = append(slices.DeleteFunc(base.Workloads, func(w workloads.Workload) bool { return !w.Writes() }), a.Traffic...)
	base = a.Fit(base)
	all := []profile.Schedule{base}
	for _, template := range a.Faults {
		s, step := base.Clone(), a.Place(template, a.Profile.Catalog().ID(1), at, 30*time.Second+template.Lag)
		s.Chaos, s.Duration = []fault.Step{step}, max(s.Duration, step.Planned(units.MaxDuration).Span.To+step.Confirm+at)
		all = append(all, a.Fit(s))
	}
	return all
}

// Effect is what a write workload does to its keys.
func (a *Allowance) Effect(w workloads.Workload) target.Effect {
	return a.Profile.Target.Writes[a.Profile.RouteOf(w)].Does()
}
