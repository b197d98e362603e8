package profile

import (
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/workloads"
)

// Schedule is the part of a profile that says what happens when.
type Schedule struct {
	Duration  time.Duration
	Seed      uint64
	Workloads []workloads.Workload
	Chaos     []fault.Step
}

// Clone returns a schedule whose times, rates and keys can be changed without changing this one's.
func (s Schedule) Clone() Schedule {
	s.Workloads, s.Chaos = slices.Clone(s.Workloads), slices.Clone(s.Chaos)
	for i := range s.Workloads {
		w := &s.Workloads[i]
		w.Stages, w.Keys, w.Personas, w.Query = slices.Clone(w.Stages), slices.Clone(w.Keys), slices.Clone(w.Personas), maps.Clone(w.Query)
	}
	for i := range s.Chaos {
		step := &s.Chaos[i]
		step.Keys, step.Set = slices.Clone(step.Keys), maps.Clone(step.Set)
		if step.For != nil {
			step.For = new(*step.For)
		}
	}
	return s
}

// Schedule returns a copy of the profile's own, with the scale worked into its rates.
func (p *Profile) Schedule() Schedule {
	s := Schedule{p.Duration, p.Seed, p.Workloads, p.Chaos}.Clone()
	for i := range s.Workloads {
		if !s.Workloads[i].Writes() {
			ScaleRates(&s.Workloads[i], p.Scale())
		}
	}
	return s
}

// ScaleRates multiplies a workload's rate, and that of each of its stages.
func ScaleRates(w *workloads.Workload, factor float64) {
	w.Rate *= workloads.Rate(factor)
	w.Stages = slices.Clone(w.Stages)
	for i := range w.Stages {
		w.Stages[i].Rate *= workloads.Rate(factor)
	}
}
