package profile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// AllAssertions lists the bounds as the user wrote them. Assertions has only those that this schedule can be judged by.
func (p *Profile) AllAssertions() []assertions.Assertion { return p.loaded().allAssertions }

// AssertionOrigins has, for each of Assertions, its place in AllAssertions.
func (p *Profile) AssertionOrigins() []int { return p.origins }

// loaded is the profile that was read from a file, before any WithSchedule.
func (p *Profile) loaded() *Profile { return cmp.Or(p.base, p) }

// WithSchedule returns the checked profile that has this schedule in place of its own, a scale of 1, and no explore block.
// It has the bounds and abort rules that can be judged in such a run, and the warm-up that WarmUpFor gives.
func (p *Profile) WithSchedule(s Schedule) (*Profile, error) {
	base := p.loaded()
	trial := *base
	trial.base, trial.exploring, trial.Explore, trial.Description = base, false, nil, ""
	trial.options.Scale, trial.options.Naive = 1, false
	trial.Cap = new(workloads.Rate(base.MaxRate()))
	trial.RateBudget = cmp.Or(base.RateBudget, trial.Cap)
	l := &loader{Profile: &trial}
	err := l.takeSchedule(s.Clone())
	if err != nil {
		return nil, l.Locate(err)
	}
	err = runStages(l.checkSize, l.checkDirectTarget, l.routeShop, l.rereadLogs, l.checkPersonas, l.checkTimedFiles, l.checkParts, l.fitJudges,
		l.checkEffects, l.checkOwners, l.checkReadBacks)
	if err != nil {
		return nil, l.Locate(err)
	}
	return l.Profile, nil
}

// takeSchedule writes the schedule into the document and reads it back, so that the profile is exactly what its text says.
func (l *loader) takeSchedule(s Schedule) error {
	for i := range s.Workloads {
		l.dropUsualRoute(&s.Workloads[i])
	}
	for i, step := range s.Chaos {
		if step.Recover == 0 {
			s.Chaos[i].SetDefaults()
		}
	}
	l.Duration, l.Seed, l.Workloads, l.Chaos = s.Duration, s.Seed, s.Workloads, s.Chaos
	l.Assertions, l.Abort, l.Incident = l.base.allAssertions, nil, nil
	keys := []string{"duration", "seed", "workloads", "chaos"}
	l.rewrite(append(keys, "name", "description", "rate_budget", "rate_cap", "incident", exploreKey)...)
	var read Profile
	err := yamldoc.Decode(l.document.Only(keys), &read)
	l.Workloads, l.Chaos = read.Workloads, read.Chaos
	return err
}

// dropUsualRoute leaves out a route that loading would fill in again.
func (l *loader) dropUsualRoute(w *workloads.Workload) {
	reads, writes := l.Target.ReadNames(), l.Target.WriteNames()
	if l.Shop != nil {
		reads, writes = []string{shopRead}, []string{usualShopWrite(*w)}
	}
	if slices.Equal(reads, []string{w.Read}) {
		w.Read = ""
	}
	if slices.Equal(writes, []string{w.Write}) {
		w.Write = ""
	}
}

var escapeReferences = strings.NewReplacer("${env:", "$${env:", "${var:", "$${var:")

// rewrite makes the document say what the profile now has under some top-level keys.
func (l *loader) rewrite(keys ...string) {
	l.document = yamldoc.Rewrite(l.document, l.Profile, yamldoc.Rewriting{
		Keys: keys, Origin: l.originOf, Place: "a trial of " + l.document.Name(),
		Text: func(path []string, text string) string {
			if isTemplate(path) {
				return text
			}
			return escapeReferences.Replace(text)
		},
	})
}

// originOf finds the item of the loaded profile that an item of this one was made from.
func (l *loader) originOf(key string, index int) string {
	switch key {
	case assertionsKey:
		return key + "." + strconv.Itoa(l.origins[index])
	case "workloads":
		at := slices.IndexFunc(l.base.Workloads, func(w workloads.Workload) bool { return w.Name == l.Workloads[index].Name })
		if at >= 0 {
			return key + "." + strconv.Itoa(at)
		}
	case "chaos":
		for key, step := range l.base.Exploring().usedSteps() {
			if l.base.isUseOf(l.Chaos[index].Name, step.Name) {
				return key
			}
		}
	}
	return ""
}

var useNumber = regexp.MustCompile(`-\d+$`)

// isUseOf reports whether a schedule's step stands for the profile's step of another name. Further uses of flush are flush-2 and so on.
func (p *Profile) isUseOf(used, name string) bool {
	return used == name || useNumber.ReplaceAllString(used, "") == name && !p.hasStep(used)
}

func (p *Profile) hasStep(name string) bool {
	return slices.ContainsFunc(slices.Concat(p.Chaos, p.AllowedFaults()), func(s fault.Step) bool { return s.Name == name })
}

// fitJudges keeps the bounds, abort rules and warm-up that this schedule gives a meaning.
func (l *loader) fitJudges() error {
	plan := l.Plan()
	uses := func(name string) (names []string, isStep bool) {
		if !l.base.hasStep(name) {
			return inPlanOnly(plan, name), false
		}
		for _, step := range l.Chaos {
			if l.base.isUseOf(step.Name, name) {
				names = append(names, step.Name)
			}
		}
		return names, true
	}
	l.Assertions, l.origins = nil, nil
	for i, a := range l.base.allAssertions {
		fitted, judged := fitBound(l.keepApart(a), plan, uses)
		if judged {
			l.Assertions, l.origins = append(l.Assertions, fitted), append(l.origins, i)
		}
	}
	// The shop has only the routes and signals that the remaining bounds need.
	err := l.routeShop()
	plan = l.Plan()
	l.Abort = slices.DeleteFunc(slices.Clone(l.base.Abort), func(r live.Rule) bool { return r.Validate(plan) != nil })
	changed := []string{assertionsKey, "abort"}
	if l.base.WarmUpFor(l.Schedule()) == nil || l.checkWarmUp() != nil {
		l.WarmUp, changed = nil, append(changed, "warm_up")
	}
	l.rewrite(changed...)
	return err
}

// keepApart keeps a trial's faults out of a scope that the user placed clear of the profile's own. With the first fault at 10s,
// "to: 5s" means "before anything goes wrong", and a trial's flush at 1s would break it on any system.
// Likewise "from" keeps its distance to the end of the last fault, and "after" ends where another fault begins.
func (l *loader) keepApart(a assertions.Assertion) assertions.Assertion {
	const grain = 10 * time.Millisecond
	own, now := l.base.Chaos, l.Chaos
	if len(own) > 0 && len(now) > 0 {
		before, after := extent(own, l.base.Duration), extent(now, l.Duration)
		if a.To != nil && *a.To <= before.From {
			a.To = new(min(*a.To, after.From.Truncate(grain)))
		}
		if a.From > 0 && a.From >= before.To {
			a.From = max(a.From, (a.From + after.To - before.To).Truncate(grain))
		}
	}
	var last *fault.Step
	for i, step := range now {
		if l.base.isUseOf(step.Name, a.After) && (last == nil || step.At > last.At) {
			last = &now[i]
		}
	}
	if last == nil {
		return a
	}
	at := slices.IndexFunc(own, func(s fault.Step) bool { return s.Name == a.After })
	a.After = last.Name
	if at >= 0 && slices.ContainsFunc(own, func(s fault.Step) bool { return s.At > own[at].At }) {
		return a
	}
	for _, step := range now {
		if step.At > last.At && (a.To == nil || step.At < *a.To) {
			a.To = new(step.At.Truncate(grain))
		}
	}
	return a
}

// extent runs from the first step's start to the last one's end.
func extent(steps []fault.Step, duration time.Duration) results.Span {
	all := results.Span{From: duration}
	for _, step := range steps {
		all = results.Span{From: min(all.From, step.At), To: max(all.To, step.Planned(duration).Span.To)}
	}
	return all
}

// WarmUpFor returns the warm-up of a run of the schedule, or nil. A warm-up is there to fill the cache
// with the ordinary traffic, so a schedule that begins with none of the profile's workloads has none.
func (p *Profile) WarmUpFor(s Schedule) *Profile {
	run := *p.loaded()
	run.Seed, run.Duration, run.Workloads = s.Seed, s.Duration, s.Workloads
	warm := run.WarmUpProfile()
	isOrdinary := func(w workloads.Workload) bool {
		return slices.ContainsFunc(p.loaded().Workloads, func(own workloads.Workload) bool { return own.Name == w.Name })
	}
	if warm == nil || !slices.ContainsFunc(warm.Workloads, isOrdinary) {
		return nil
	}
	return warm
}

// fitBound returns the part of a bound that a run of the plan can judge, if there is one. uses lists what stands in the plan
// for a name in the bound, and says whether that is a step's. A bound that excepts a fault holds all the more without it.
func fitBound(a assertions.Assertion, plan results.Plan, uses func(name string) (names []string, isStep bool)) (assertions.Assertion, bool) {
	takesNoTime := func(name string) bool {
		return slices.ContainsFunc(plan.StepsOf(name), func(s results.PlannedStep) bool { return s.Span.To <= s.Span.From })
	}
	during, except := a.During, a.Except
	a.During, a.Except = nil, nil
	for _, name := range during {
		names, _ := uses(name)
		a.During = append(a.During, slices.DeleteFunc(names, takesNoTime)...)
	}
	for _, name := range except {
		names, isStep := uses(name)
		if len(names) == 0 && !isStep {
			return a, false
		}
		a.Except = append(a.Except, names...)
	}
	if a.To != nil && *a.To > plan.Duration {
		a.To = nil
	}
	return a, (len(during) == 0 || len(a.During) > 0) && a.Validate(plan) == nil
}

// inPlan reports whether a step or a workload has the name.
func inPlan(plan results.Plan, name string) bool {
	return len(plan.StepsOf(name)) > 0 || slices.ContainsFunc(plan.Workloads, func(w results.Workload) bool { return w.Name == name })
}

// inPlanOnly is a list of the name alone, or empty if the plan lacks it.
func inPlanOnly(plan results.Plan, name string) []string {
	if !inPlan(plan, name) {
		return nil
	}
	return []string{name}
}

// surveyed is what reading the replays' logs gave for one seed and timing.
type surveyed struct {
	asked    string
	replays  map[string]workloads.Workload
	catalog  *workloads.Catalog
	keyless  bool
	unlisted int64
}

// keptSurveys is how many are remembered. Each may hold as many keys as its log.
const keptSurveys = 8

// rereadLogs is readLogs for a schedule. What a log gives depends on the seed and the replay's timing, so it is read once for each.
func (l *loader) rereadLogs() error {
	switch {
	case !l.replays() && l.Keys == nil:
		return problem.At("workloads", "the keys come from a replay's log, and there is no replay; keep one, or add keys")
	case !l.replays():
		return nil
	}
	asked := fmt.Sprintf("%d %d %#v", l.Seed, l.Duration, slices.DeleteFunc(slices.Clone(l.Workloads), func(w workloads.Workload) bool { return !isReplay(w) }))
	known := *cmp.Or(l.surveys.Load(), &[]surveyed{})
	at := slices.IndexFunc(known, func(s surveyed) bool { return s.asked == asked })
	if at < 0 {
		if l.Keys == nil {
			l.catalog = nil
		}
		err := l.readLogs()
		if err != nil {
			return err
		}
		s := surveyed{asked, map[string]workloads.Workload{}, l.catalog, l.keyless, l.unlisted}
		for _, w := range l.Workloads {
			s.replays[w.Name] = w
		}
		known, at = append([]surveyed{s}, known[:min(len(known), keptSurveys-1)]...), 0
		l.surveys.Store(&known)
	}
	s := known[at]
	l.catalog, l.columns, l.keyless, l.unlisted = s.catalog, s.catalog, s.keyless, s.unlisted
	for i, w := range l.Workloads {
		if isReplay(w) {
			l.Workloads[i] = s.replays[w.Name]
		}
	}
	return nil
}
