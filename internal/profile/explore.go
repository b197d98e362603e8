package profile

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	exploreKey       = "explore"
	maxAllowedFaults = 100
)

// Explore says what the explore command may do beyond the profile's own schedule.
type Explore struct {
	Faults  []AllowedFault  `yaml:"faults" doc:"The faults that explore may use beside those under chaos: types, or whole steps without at. Default: none."`
	MaxRate *workloads.Rate `yaml:"max_rate" doc:"The most that a trial may send in all, with its extra reads, logins and restores. Default: the profile's peak."`
}

// AllowedFault is a step without a time. What it leaves open, such as the shard, explore chooses.
type AllowedFault struct {
	fault.Step `yaml:",inline" optional:"name"`
}

// UnmarshalText reads the short form, which is only a type.
func (f *AllowedFault) UnmarshalText(text []byte) error {
	f.Type = strings.ToLower(strings.TrimSpace(string(text)))
	if !slices.Contains(fault.Types(), f.Type) {
		return fmt.Errorf("there is no fault %q; %s", text, problem.Suggest(f.Type, fault.Types()))
	}
	return nil
}

// AllowedFaults lists the steps under explore.faults.
func (p *Profile) AllowedFaults() []fault.Step { return p.Explore.steps() }

func (e *Explore) steps() (steps []fault.Step) {
	if e == nil {
		return nil
	}
	for _, f := range e.Faults {
		steps = append(steps, f.Step)
	}
	return steps
}

func allowedFaultKey(index int) string { return "explore.faults." + strconv.Itoa(index) }

// Exploring returns the profile as explore uses it: its Hosts and Commands have those of explore.faults too.
func (p *Profile) Exploring() *Profile {
	exploring := *p
	exploring.exploring = true
	return &exploring
}

// usedSteps yields each step that may be injected, by its key.
func (p *Profile) usedSteps() iter.Seq2[string, fault.Step] {
	return func(yield func(string, fault.Step) bool) {
		for i, step := range p.Chaos {
			if !yield("chaos."+strconv.Itoa(i), step) {
				return
			}
		}
		for i, step := range p.AllowedFaults() {
			if p.exploring && !yield(allowedFaultKey(i), step) {
				return
			}
		}
	}
}

// nameFaults calls each fault without a name after its type, with a number if the plan or another fault has that name.
func (e *Explore) nameFaults(plan results.Plan) {
	taken := func(name string) bool {
		return inPlan(plan, name) || slices.ContainsFunc(e.Faults, func(f AllowedFault) bool { return f.Name == name })
	}
	for i, f := range e.steps() {
		name := f.Type
		for n := 2; f.Name == "" && taken(name); n++ {
			name = f.Type + "-" + strconv.Itoa(n)
		}
		e.Faults[i].Name = cmp.Or(f.Name, name)
	}
}

func (l *loader) checkExplore() error {
	if l.Explore == nil {
		return nil
	}
	if len(l.Explore.Faults) > maxAllowedFaults {
		return problem.At("explore.faults", "there are over %d; list types, and explore chooses their keys and shards", maxAllowedFaults)
	}
	var problems problem.List
	problems.Add("explore.max_rate", checkRateLimit(l.Explore.MaxRate))
	plan := l.Plan()
	l.Explore.nameFaults(plan)
	steps := l.AllowedFaults()
	for i, step := range steps {
		key := allowedFaultKey(i)
		problems.Add(key+".name", checkName(step.Name))
		if inPlan(plan, step.Name) || slices.ContainsFunc(steps[:i], func(s fault.Step) bool { return s.Name == step.Name }) {
			problems.Addf(key+".name", "another workload or step is called %q; give each its own name", step.Name)
		}
		problems.Add(key, l.CheckTemplate(step))
		problems.Add(key+".through", drivers.CheckFiles(l.expanded(step.Through)))
	}
	return problems.Err()
}

func checkRateLimit(rate *workloads.Rate) error {
	if rate == nil || *rate > 0 && *rate <= workloads.MaxRate {
		return nil
	}
	return fmt.Errorf("%s is out of range; write a rate above 0/s and up to %s", rate, units.Rate(workloads.MaxRate))
}

// CheckTemplate refuses a step without a time that explore could not inject into this system, whatever it chose for the rest.
func (p *Profile) CheckTemplate(step fault.Step) error {
	switch {
	case step.At != 0:
		return problem.At("at", "explore chooses when the fault begins; remove this key, or move the step to chaos")
	case step.Observe:
		return problem.At("observe", "explore must inject a fault at a time of its own choice; give the step run and undo, or remove it")
	}
	step.Every, step.Times = 0, 0
	step = p.FillTemplate(step, p.catalog.ID(1))
	step.At = time.Minute
	err := step.Validate(maxDuration)
	if err != nil {
		return err
	}
	return p.checkStep(step)
}

// FillTemplate gives a step the keys that its type needs and it lacks. It acts on the key id or on its shard,
// or on shard 0 if the keys' names in the cache are not known.
func (p *Profile) FillTemplate(template fault.Step, id string) fault.Step {
	step := template.Filled(id)
	if template.ShardOf == "" && step.ShardOf != "" && p.Shop == nil && (p.Cache == nil || p.Cache.Key == "") {
		step.ShardOf, step.Shard = "", new(fault.Shard(0))
	}
	return step
}

// withTemplates adds the allowed faults to a plan, so that a bound that names one can be checked.
func (e *Explore) withTemplates(plan results.Plan) results.Plan {
	plan.Steps = slices.Clone(plan.Steps)
	for _, step := range e.steps() {
		step.For = cmp.Or(step.For, new(time.Second))
		plan.Steps = append(plan.Steps, step.Planned(maxDuration))
	}
	return plan
}

// checkBounds checks a profile's assertions, and returns those that a run of the plan can judge, with the place of each in the list.
func (e *Explore) checkBounds(list []assertions.Assertion, plan results.Plan) (kept []assertions.Assertion, origins []int, _ error) {
	var problems problem.List
	steps := e.steps()
	isAllowed := func(name string) bool {
		return slices.ContainsFunc(steps, func(s fault.Step) bool { return s.Name == name })
	}
	for i, a := range list {
		key := fmt.Sprintf("%s.%d", assertionsKey, i)
		judged := true
		if slices.ContainsFunc(slices.Concat(a.During, a.Except, []string{a.After}), isAllowed) {
			// The step's time is open, so only the rest of the scope can be checked.
			timeless := a
			timeless.During, timeless.Except = slices.DeleteFunc(slices.Clone(a.During), isAllowed), slices.DeleteFunc(slices.Clone(a.Except), isAllowed)
			if isAllowed(a.After) {
				timeless.After, timeless.Within = "", 0
			}
			problems.Add(key, timeless.Validate(plan))
			a, judged = fitBound(a, plan, func(name string) ([]string, bool) { return inPlanOnly(plan, name), isAllowed(name) })
		} else {
			problems.Add(key, a.Validate(e.withTemplates(plan)))
		}
		if judged {
			kept, origins = append(kept, a), append(origins, i)
		}
	}
	return kept, origins, problems.Err()
}

// exploreWarnings names the bounds that are about a fault which only explore injects.
func (p *Profile) exploreWarnings() (warnings []string) {
	for i, a := range p.allAssertions {
		if p.Explore != nil && !p.exploring && !slices.Contains(p.origins, i) {
			warnings = append(warnings, fmt.Sprintf("%s is about a fault under explore.faults, so only explore judges it", a))
		}
	}
	return warnings
}
