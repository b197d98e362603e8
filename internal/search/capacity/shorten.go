package capacity

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// A large steady load says in its first seconds most of what it says in a minute, so a simulated search finds its way by short
// trials. They can miss a slowly growing queue, or a rare event such as a hot key's expiry. So a short pass with a resource
// used up is made again in full, and so is the answer.

// isSteady reports whether each second of a run is like any other.
func isSteady(p *profile.Profile) bool {
	changes := func(w workloads.Workload) bool {
		return w.Type != workloads.Zipf && w.Type != workloads.HotKey || w.ClosedLoop() || w.At != 0 || w.For != 0 || len(w.Stages) > 0
	}
	isTimed := func(a assertions.Assertion) bool {
		return a.From != 0 || a.To != nil || a.After != "" || len(a.During)+len(a.Except) > 0
	}
	return len(p.Chaos) == 0 && p.Shop.Warm == shop.Warm{} && !slices.ContainsFunc(p.Workloads, changes) && !slices.ContainsFunc(p.Assertions, isTimed)
}

// shortest is the least that a trial of the profile may last.
func shortest(p *profile.Profile) time.Duration {
	if !isSteady(p) {
		return p.Duration
	}
	least := 5 * time.Second
	for _, a := range p.Assertions {
		least = max(least, 2*a.Every)
	}
	return min(least, p.Duration)
}

// TrialLength is how long a simulated trial of the profile lasts at first.
func (s Settings) TrialLength(p *profile.Profile) time.Duration { return s.costOf(p).length(p.Scale()) }

// Saturated reports whether a resource was used up, so that a queue may have been growing when the trial ended.
func (t Trial) Saturated() bool { return t.busiest().Peak >= 0.995 }

// WholeTrial is the step that tries a variant's answer in full. It is false if that is not needed. Before the search
// ends, it is true only if a resource has so little left that the highest pass is likely to be the answer.
func (r *Report) WholeTrial(variant int) (Step, bool) {
	v := r.Variants[variant]
	isWhole := func(t Trial) bool { return t.Scale == v.Scale && t.Shortened == 0 }
	nearLimit := v.Outcome != unfinished || v.passed.busiest().Peak*(1+r.Settings.Precision) >= 1
	return Step{Variant: variant, Scale: v.Scale, Whole: true}, v.Scale > 0 && nearLimit && !slices.ContainsFunc(v.Trials, isWhole)
}

// AddWhole adds that trial. Unless it passed, the search is open again, and the plan that was built on its answer is gone.
func (r *Report) AddWhole(variant int, trial Trial) {
	v := &r.Variants[variant]
	plan := v.Plan
	trial.Purpose = confirm
	r.Add(variant, trial)
	if trial.Verdict == assertions.Pass {
		v.Plan = plan
	} else {
		v.Curve = nil
	}
	r.sumUp()
}
