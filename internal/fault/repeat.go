package fault

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// A step with every is unrolled into a step for each repetition: flap#1, flap#2 and so on. Each is then
// armed, journalled, confirmed and undone like any other.

// minEvery leaves time to confirm one repetition and to arm the next.
const minEvery = time.Second

func (s Step) rolls() bool { return s.Shard != nil && *s.Shard == Each }

func (s Step) validateRepetition(duration time.Duration) error {
	length := s.Confirm + s.heldFor()
	switch {
	case s.Every == 0 && s.Times != 0:
		return problem.At("times", "the step does not say how far apart they are; add every, such as every: 10s")
	case s.Every == 0 && s.rolls():
		return problem.At("shard", "the step does not say how far apart the shards' turns are; add every, such as every: 30s")
	case s.Every == 0:
		return nil
	case s.Times < 0 || s.Times > maxSteps:
		return problem.At("times", "%d is out of range; write a number from 1 to %d", s.Times, maxSteps)
	case s.Every < minEvery:
		return problem.At("every", "a fault cannot be confirmed and armed again in %s; write 1s or more", units.Duration(s.Every))
	case s.For == nil && (!s.Instant() || len(s.Undo) > 0):
		return problem.At("for", "the fault must end before it begins again; add a time that is shorter than every")
	case s.Every <= length:
		return problem.At("every", "it counts from one start to the next, and the fault takes %s; write a longer time, with room to recover", units.Duration(length))
	case s.Times > s.timesIn(duration):
		return problem.At("times", "only %d fit into the run's %s; ask for fewer, or raise duration", s.timesIn(duration), units.Duration(duration))
	case s.Times == 0 && !s.rolls() && s.timesIn(duration) > maxSteps:
		return problem.At("every", "the step would happen over %d times; write a longer time, or add times", maxSteps)
	}
	return nil
}

// timesIn is how many repetitions fit into a run, each for its whole length.
func (s Step) timesIn(duration time.Duration) int {
	room := duration - s.At - max(s.Confirm+s.heldFor(), 1)
	return int(min(max(room/s.Every, 0), maxSteps)) + 1
}

// Repetitions returns the steps that this one stands for in a run: itself, unless it has every. How many shards there are
// to roll through is known only to Unroll, so without times such a step has all the repetitions that fit.
func (s Step) Repetitions(duration time.Duration) []Step {
	if s.Every <= 0 {
		return []Step{s}
	}
	times := s.timesIn(duration)
	if s.Times > 0 {
		times = min(times, s.Times)
	}
	all := make([]Step, times)
	for i := range all {
		all[i] = s
		all[i].Name, all[i].At, all[i].Every, all[i].Times = results.RepetitionName(s.Name, i+1), s.At+time.Duration(i)*s.Every, 0, 0
	}
	return all
}

// Unroll puts each step's repetitions in its place, for Prepare. Problems are keyed by step.
func Unroll(steps []Step, duration time.Duration, system control.System) (all []Step, _ error) {
	var problems problem.List
	for index, s := range steps {
		repetitions, err := s.Repetitions(duration), error(nil)
		if s.rolls() {
			repetitions, err = s.roll(repetitions, duration, system)
		}
		problems.Add(strconv.Itoa(index), err)
		all = append(all, repetitions...)
	}
	return all, problems.Err()
}

// roll gives each repetition the next shard, and starts again after the last.
func (s Step) roll(repetitions []Step, duration time.Duration, system control.System) ([]Step, error) {
	if system.Cache == nil {
		return nil, problem.At("shard", "the cache's shards are not known; give cache.url, or write a step for each")
	}
	shards, err := pickShards(Step{}, system)
	switch {
	case err != nil:
		return nil, err
	case s.Times == 0 && len(repetitions) < len(shards):
		return nil, problem.At("every", "the cache has %d shards, and only %d turns fit into the run's %s; write a shorter time, or raise duration",
			len(shards), len(repetitions), units.Duration(duration))
	case s.Times == 0:
		repetitions = repetitions[:len(shards)]
	}
	for i := range repetitions {
		repetitions[i] = repetitions[i].onShard(shards[i%len(shards)])
	}
	return repetitions, nil
}

// repeats reports whether the step is a later repetition of the same step as the other.
func (s Step) repeats(other Step) bool {
	name := results.RepeatedName(s.Name)
	return name != s.Name && name == results.RepeatedName(other.Name)
}

// awaitLastRepetition keeps a fault from coming again, on any shard, before the system has recovered from it.
// A rolling restart would otherwise have two shards down at once. It reports whether the wait took of this step's time.
func (r *stepRun) awaitLastRepetition() (delayed bool, _ error) {
	if r.last == nil {
		return false, nil
	}
	r.last.over.Wait(clock.Forever)
	if !r.last.state.Recovered {
		return false, fmt.Errorf("the recovery from %q was not confirmed", r.last.Name)
	}
	if r.clock.Now() >= r.end {
		return false, errors.New("the run was over before the last repetition had recovered")
	}
	return r.clock.Now() > r.At-r.fault.leadTime(), nil
}
