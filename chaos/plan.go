package chaos

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/units"
)

const maxSteps = 1000

// Plan is a list of steps that passed preflight. It can be run once.
type Plan struct {
	system System
	// steps are in order of time.
	steps []preparedStep
}

type preparedStep struct {
	Step
	// index is the step's place in the profile.
	index   int
	instant bool
	fault   fault
	// follows holds the places in Plan.steps of the last earlier steps on the same parts.
	follows []int
}

// Prepare resolves shards, checks privileges and refuses steps that would act on
// one part at once. It changes nothing. Problems are keyed by step, as in "0.shard".
func Prepare(steps []Step, system System) (*Plan, error) {
	if len(steps) > maxSteps {
		return nil, problem.At("", "there are %d chaos steps; keep to %d", len(steps), maxSteps)
	}
	plan := &Plan{system: system}
	var problems problem.List
	for index, s := range steps {
		prepared, err := prepareStep(s, system)
		if err != nil {
			problems.Add(strconv.Itoa(index), err)
			continue
		}
		prepared.index = index
		plan.steps = append(plan.steps, prepared)
	}
	slices.SortStableFunc(plan.steps, func(a, b preparedStep) int { return cmp.Compare(a.At, b.At) })
	problems.Add("", plan.chain())
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return plan, nil
}

func prepareStep(s Step, system System) (preparedStep, error) {
	if err := s.Validate(clock.Forever); err != nil {
		return preparedStep{}, err
	}
	if err := provides(system, s); err != nil {
		return preparedStep{}, err
	}
	k, _ := kindOf(s) // Validate knew the type
	f, err := k.prepare(s, system)
	return preparedStep{Step: s, instant: k.instant, fault: f}, err
}

func provides(system System, s Step) error {
	switch needs := s.Needs(); {
	case needs.Cache && system.Cache == nil:
		return problem.At("type", "%s needs a cache; add cache.url to the profile", s.Type)
	case needs.Processes && system.Processes == nil:
		return problem.At("type", "%s works only on servers that cachedrill started; use the reference shop, or flush the shard instead", s.Type)
	case needs.CacheKey && system.CacheKey == nil:
		return problem.At("shard_of", "the key's name in the cache is unknown; add cache.key to the profile, or use shard")
	case needs.Database && system.Replica == nil:
		return problem.At("type", "%s needs a database; add database.primary and database.replica to the profile", s.Type)
	default:
		return nil
	}
}

// chain puts the steps on each part in single file. Otherwise one step's undo
// would end another's fault, or take that fault for the state to restore.
func (p *Plan) chain() error {
	var problems problem.List
	holders := map[string]int{}
	for place := range p.steps {
		s := &p.steps[place]
		for _, part := range s.fault.parts() {
			if holder, held := holders[part]; held {
				if earlier := p.steps[holder]; s.At < earlier.heldUntil() {
					problems.Add(strconv.Itoa(s.index), overlap(earlier.Step, part))
					break
				}
				s.follows = append(s.follows, holder)
			}
			holders[part] = place
		}
	}
	return problems.Err()
}

func overlap(earlier Step, part string) error {
	if earlier.For == nil {
		return problem.At("at", "step %q acts on %s until the end of the run; give that step a `for` that ends before this one starts", earlier.Name, part)
	}
	return problem.At("at", "step %q acts on %s until %s; start this one after that step has recovered",
		earlier.Name, part, units.Duration(earlier.heldUntil()))
}
