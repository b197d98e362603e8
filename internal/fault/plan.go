package fault

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const maxSteps = 1000

// Plan is a list of steps that passed preflight. It can be run once.
type Plan struct {
	system control.System
	// journal and watchdog may be nil.
	journal  Journal
	watchdog Watchdog
	// steps are in order of time.
	steps []preparedStep
	// underLoad is set by FollowLoad.
	underLoad bool
}

type preparedStep struct {
	Step
	// index is the step's place in the profile.
	index   int
	instant bool
	fault   fault
	// follows holds the places in Plan.steps of the last earlier steps on the same parts.
	follows []int
	// stacksOn holds the places of those that are still in force when it begins.
	stacksOn []int
	// busyUntil is when, by plan, the step and all that stack on it are undone.
	busyUntil  time.Duration
	probeEvery time.Duration
}

// Prepare resolves shards, checks privileges and refuses steps that would act on
// one part at once. It changes nothing. Steps that repeat must have passed through Unroll.
// Problems are keyed by step, as in "0.shard", where all of a step's repetitions count as one.
func Prepare(steps []Step, system control.System) (*Plan, error) {
	if len(steps) > maxSteps {
		return nil, problem.At("", "there are %d chaos steps, with their repetitions; keep to %d", len(steps), maxSteps)
	}
	plan := &Plan{system: system}
	var problems problem.List
	index, refused := -1, false
	for place, s := range steps {
		if place == 0 || !s.repeats(steps[place-1]) {
			index, refused = index+1, false
		}
		if refused {
			continue
		}
		prepared, err := prepareStep(s, system)
		if err != nil {
			refused = true
			problems.Add(strconv.Itoa(index), err)
			continue
		}
		prepared.index = index
		plan.steps = append(plan.steps, prepared)
	}
	slices.SortStableFunc(plan.steps, func(a, b preparedStep) int { return cmp.Compare(a.At, b.At) })
	problems.Add("", plan.orderByPart())
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return plan, nil
}

func prepareStep(s Step, system control.System) (preparedStep, error) {
	if err := s.Validate(clock.Forever); err != nil {
		return preparedStep{}, err
	}
	if err := s.CheckAvailable(resourcesOf(system)); err != nil {
		return preparedStep{}, err
	}
	if err := s.checkCommands(system.Commands); err != nil {
		return preparedStep{}, err
	}
	k, prepare := s.kind(), prepareFault
	if s.checked() || k.prepare == nil || s.unmeasurable(resourcesOf(system)) {
		prepare = prepareChecked
	}
	f, err := prepare(s, system)
	prepared := preparedStep{Step: s, instant: k.instant, fault: f, busyUntil: s.heldUntil(), probeEvery: defaultProbeEvery}
	if paced, ok := f.(pacedFault); ok {
		prepared.probeEvery = paced.probeEvery()
	}
	return prepared, err
}

// Warnings says what preflight found that may keep a step from being confirmed.
func (p *Plan) Warnings() (warnings []string) {
	warned := map[int]bool{}
	for _, s := range p.steps {
		if doubtful, ok := s.fault.(doubtfulFault); ok && doubtful.warning() != "" && !warned[s.index] {
			warnings, warned[s.index] = append(warnings, doubtful.warning()), true
		}
	}
	return warnings
}

// orderByPart makes the steps on each part run one after another, unless they stack. Otherwise one
// step's undo would end another's fault, or take that fault for the state to restore.
func (p *Plan) orderByPart() error {
	var problems problem.List
	holders := map[string][]int{}
	for place := range p.steps {
		s := &p.steps[place]
		for _, part := range s.fault.parts() {
			beneath, err := p.placeOnPart(s, part, holders[part])
			if err != nil {
				problems.Add(strconv.Itoa(s.index), err)
				break
			}
			holders[part] = append(beneath, place)
		}
	}
	return problems.Err()
}

// placeOnPart puts s after or on top of each holder of the part, and returns those that it is on top of.
func (p *Plan) placeOnPart(s *preparedStep, part string, holders []int) (beneath []int, err error) {
	for _, holder := range holders {
		earlier := &p.steps[holder]
		if s.At >= earlier.busyUntil {
			s.follows = append(s.follows, holder)
			continue
		}
		stacking, stacks := s.fault.(stackingFault)
		if !stacks || earlier.Observe {
			return nil, overlap(earlier, part)
		}
		switch headStart, ok := stacking.stackOn(earlier.fault); {
		case !ok:
			return nil, overlap(earlier, part)
		case s.At < earlier.At+earlier.Confirm+headStart:
			return nil, problem.At("at", "step %q must be confirmed before this one adds to it; start this one at %s or later",
				earlier.Name, units.Duration(earlier.At+earlier.Confirm+headStart))
		}
		earlier.busyUntil = max(earlier.busyUntil, s.busyUntil)
		beneath = append(beneath, holder)
	}
	s.stacksOn = append(s.stacksOn, beneath...)
	return beneath, nil
}

func overlap(earlier *preparedStep, part string) error {
	if earlier.busyUntil == clock.Forever {
		return problem.At("at", "step %q acts on %s until the end of the run; give that step a `for` that ends before this one starts", earlier.Name, part)
	}
	return problem.At("at", "step %q acts on %s until %s; start this one after that step has recovered",
		earlier.Name, part, units.Duration(earlier.busyUntil))
}

// UseJournal has the plan note each undo in j, which need not exist until preflight has passed.
func (p *Plan) UseJournal(j Journal) { p.journal = j }

// UseWatchdog has the plan tell w when each fault should be over.
func (p *Plan) UseWatchdog(w Watchdog) { p.watchdog = w }

// Asked says what the step with this index in the profile will do, with its shard resolved.
// If its repetitions differ, it names the first few.
func (p *Plan) Asked(index int) string {
	const shown = 3
	var asked []string
	for _, f := range p.faultsAt(index) {
		if !slices.Contains(asked, f.asked()) {
			asked = append(asked, f.asked())
		}
	}
	if len(asked) > shown {
		asked = append(asked[:shown], "so on")
	}
	return strings.Join(asked, ", then ")
}

// Scope says what the step with this index in the profile would touch.
func (p *Plan) Scope(index int) control.Scope { return scopeOf(p.faultsAt(index)) }

// scopeOf has all that any of the faults would touch.
func scopeOf(faults []fault) (all control.Scope) {
	join := func(known, more []string) []string {
		return append(known, slices.DeleteFunc(slices.Clone(more), func(name string) bool { return slices.Contains(known, name) })...)
	}
	for _, f := range faults {
		scoped, ok := f.(scopedFault)
		if ok {
			scope := scoped.scope()
			all.Servers, all.Keys = join(all.Servers, scope.Servers), join(all.Keys, scope.Keys)
		}
	}
	if len(faults) > 1 {
		all.Keys = all.Keys[:min(len(all.Keys), shownKeys+shownGroups)]
	}
	return all
}

// faultsAt has a fault for each repetition of the step with this index in the profile.
func (p *Plan) faultsAt(index int) (faults []fault) {
	for _, s := range p.steps {
		if s.index == index {
			faults = append(faults, s.fault)
		}
	}
	return faults
}
