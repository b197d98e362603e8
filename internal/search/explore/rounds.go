package explore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// The names under which the trials that are no aim's are reported.
const (
	baselineName = "the ordinary traffic"
	searchName   = "schedules drawn by seed"
)

// mostPromising is how many of the first aims are seen through before the others begin.
const mostPromising = 6

// aimRun is an aim, and what has come of it.
type aimRun struct {
	Aim
	// next indexes the schedule that is to be tried next.
	next         int
	trials, held int
	findings     []*finding
	// undecided has the schedules that neither held nor failed, and doubt says why the first of them did not.
	undecided []profile.Schedule
	doubt     string
	// retried counts the first of those, which are not to be tried again.
	retried int
	refusal error
	// harmful is set if one of its trials tripped an abort rule on a real system.
	harmful bool
}

func (e *explorer) plan(aims []Aim, untried []NotTried) {
	e.untried = untried
	for _, aim := range slices.Insert(slices.Clone(aims), 0, e.baselineAim()) {
		e.aims = append(e.aims, &aimRun{Aim: aim})
	}
}

// baselineAim is the ordinary traffic alone. What that breaks is one finding, and is not held against every aim.
func (e *explorer) baselineAim() Aim {
	s := profile.Schedule{Duration: e.profile.Duration, Seed: e.profile.Seed, Workloads: e.allowance.Traffic}
	longest := time.Minute
	if !e.Simulated {
		longest = min(longest, max(e.Budget/60, 5*time.Second).Truncate(time.Second))
	}
	short := endedAt(s, min(s.Duration, longest))
	p, err := e.admit(short)
	whole, wholeErr := e.admit(s)
	// A bound or a workload may begin too late for a short run.
	if err == nil && wholeErr == nil && len(p.Assertions) == len(whole.Assertions) && len(short.Workloads) == len(s.Workloads) {
		s = short
	}
	return Aim{Name: baselineName, Schedules: []profile.Schedule{s}}
}

func (e *explorer) runBaseline() {
	baseline := e.aims[0]
	e.runNext(baseline, Baseline, e.Budget)
	switch {
	case errors.Is(baseline.refusal, errNoBound):
		baseline.Schedules, baseline.next, baseline.refusal = nil, 0, nil
	case baseline.refusal != nil:
		// Every other trial has this traffic in it, and would be refused too.
		e.err = cmp.Or(e.err, baseline.refusal)
	}
}

// runAims tries the first schedule of every aim, then the second, and so on, since a short budget should go to many
// failures rather than to many ways of causing one. Aims that would only find a known failure again come last.
func (e *explorer) runAims() {
	rounds := 0
	for _, a := range e.aims {
		rounds = max(rounds, len(a.Schedules))
	}
	for _, evenIfKnown := range []bool{false, true} {
		for round := range rounds {
			percent := time.Duration(30)
			if round == 0 && !evenIfKnown {
				percent = 15
			}
			for i, a := range e.aims {
				if a.next <= round && a.next < len(a.Schedules) && !a.settled() && (evenIfKnown || len(a.findings) == 0 && !e.known(a.Causes)) {
					e.runNext(a, e.phaseOf(a), e.Budget-e.reserved(percent))
					// The most promising aims get their second try at once, as a short budget would never come back to them.
					if round == 0 && i <= mostPromising {
						e.retry(a, percent)
					}
				}
				if round == 0 && i == mostPromising {
					e.repeatRaces(e.aims[:i+1], e.Budget-e.reserved(percent))
				}
			}
		}
	}
	for _, a := range e.aims {
		e.retry(a, 30)
	}
}

// repeatRaces gives the aims at a race their second schedule early, since on a real system one try at a race is a toss of a coin.
func (e *explorer) repeatRaces(aims []*aimRun, limit time.Duration) {
	race := []diagnose.Kind{diagnose.RefillRace}
	for _, a := range aims {
		if !e.Simulated && a.next == 1 && len(a.Schedules) > 1 && len(a.findings) == 0 && slices.Contains(a.Causes, race[0]) && !e.known(race) {
			e.runNext(a, Aiming, limit)
		}
	}
}

func (e *explorer) phaseOf(a *aimRun) Phase {
	if a == e.aims[0] {
		return Baseline
	}
	return Aiming
}

// settled reports whether the aim has found what it was aimed at, or has tripped an abort rule on a real system.
func (a *aimRun) settled() bool {
	return a.harmful || slices.ContainsFunc(a.findings, func(f *finding) bool { return slices.Contains(a.Causes, f.standing().Cause) })
}

// known reports whether each of the causes has its finding.
func (e *explorer) known(causes []diagnose.Kind) bool {
	for _, cause := range causes {
		if !slices.ContainsFunc(e.standing(), func(f *finding) bool { return f.Cause == cause }) {
			return false
		}
	}
	return len(causes) > 0
}

func (e *explorer) runNext(a *aimRun, phase Phase, limit time.Duration) {
	o, err := e.try(phase, a.Name, a.Schedules[a.next], limit)
	switch {
	case err == nil:
		a.next++
		e.weigh(a, o)
	case errors.As(err, &RefusedError{}) && e.err == nil:
		a.next++
		a.refusal = cmp.Or(a.refusal, err)
	}
}

// retry gives each inconclusive schedule one more try, with another seed and more time, which is what most doubts lack.
func (e *explorer) retry(a *aimRun, percent time.Duration) {
	for a.retried < len(a.undecided) && len(a.findings) == 0 && !a.harmful {
		s := e.stretched(a.undecided[a.retried])
		s.Seed = e.newSeed()
		o, err := e.try(e.phaseOf(a), a.Name, s, e.Budget-e.reserved(percent))
		if err != nil {
			return
		}
		a.undecided = slices.Delete(a.undecided, a.retried, a.retried+1)
		left, retried := len(a.undecided), a.retried
		e.weigh(a, o)
		if len(a.undecided) > left && a.retried == retried {
			a.undecided = slices.Insert(a.undecided[:left], 0, s)
			a.retried++
		}
	}
}

// stretched makes the faults twice as long, and the run half as long again, as far as the profile allows.
func (e *explorer) stretched(s profile.Schedule) profile.Schedule {
	longer := s
	longer.Duration += wholeSeconds(s.Duration / 2)
	slower := longer.Clone()
	for _, step := range slower.Chaos {
		if step.For != nil && step.Every == 0 {
			*step.For += min(*step.For, longer.Duration-s.Duration)
		}
	}
	for _, candidate := range []profile.Schedule{slower, longer} {
		if _, err := e.admit(candidate); err == nil {
			return candidate
		}
	}
	return s
}

// weigh books a trial of an aim or of the search: as held, as a finding, or as neither.
func (e *explorer) weigh(a *aimRun, o *outcome) {
	defer e.save()
	a.trials++
	a.harmful = a.harmful || o.Judgement.Aborted != "" && !e.Simulated
	found := e.record(a.Name, o, o.breaches)
	e.pool.add(o, e.Simulated)
	own := slices.DeleteFunc(slices.Clone(found), func(f *finding) bool { return f.Aim == baselineName && a.Name != baselineName })
	switch {
	case len(own) > 0:
		a.findings = append(a.findings, own...)
	case len(found) > 0:
		a.doubt = fmt.Sprintf("the ordinary traffic alone breaks the bound on %s", found[0].Metric)
		a.undecided, a.retried = slices.Insert(a.undecided, 0, o.schedule), a.retried+1
	case o.Judgement.Verdict == assertions.Pass:
		a.held++
	case o.Judgement.Verdict == assertions.Fail:
		a.doubt = "the cache was still cold when the trial began; warm_up would fill it first"
		a.undecided = append(a.undecided, o.schedule)
	default:
		a.doubt = whyUndecided(o.Judgement)
		a.undecided = append(a.undecided, o.schedule)
	}
}
