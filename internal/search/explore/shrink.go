package explore

import (
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
)

const (
	// wantedTries is how often a shrunk finding is run again, if the budget allows.
	wantedTries = 5
	// flakyAttempts is how often a smaller schedule is tried before it is given up, if the finding shows only sometimes.
	flakyAttempts = 4
	// margin is how far past its bound a finding must stay as its load is lowered. One on the edge would fail only by luck.
	margin = 1.3
)

// shrinking is how far a finding's shrinking has come, so that it can go on when more budget is left over.
type shrinking struct {
	// attempts is how often each smaller schedule is tried. It is 0 until the finding has been run again.
	attempts int
	// kept has the cuts that lost the failure, and how many steps the schedule had at the time.
	kept map[string]int
	// first is the finding as it was found.
	first *finding
	// finished is set once there is nothing more to learn.
	finished bool
}

func (f *finding) done() bool { return f.finished || f.harmful || f.into != nil }

// refine shrinks and reproduces the findings, the most severe first, until so much of the budget is spent.
// Each has an even share of what is left, but at least enough to be run again.
func (e *explorer) refine(limit time.Duration) {
	// What the cheap ones leave over goes to the others in a second pass.
	for range 2 {
		pending := slices.DeleteFunc(e.standing(), (*finding).done)
		for i, f := range pending {
			share := max((limit-e.spent)/time.Duration(len(pending)-i), e.cost(f.Schedule.Duration))
			e.refineOne(f, min(e.spent+share, limit))
		}
	}
}

func (e *explorer) refineOne(f *finding, limit time.Duration) {
	for !f.done() && e.learnAttempts(f, limit) {
		// A smaller schedule has yet to be run again, so a third of the share is kept for that.
		each := e.cost(f.Schedule.Duration)
		e.shrink(f, limit-min(max((limit-e.spent)/3, each), wantedTries*each))
		if !e.reproduce(f, wantedTries, limit) || !f.Shrunk {
			// With no budget to find out more, the schedule as it was found is better than a smaller one that did not fail again.
			if f.first != nil && f.Tries > 0 && f.Reproduced == 0 && f.first.Reproduced == f.first.Tries && !f.done() {
				f.unshrink()
				f.attempts = flakyAttempts
			}
			return
		}
		switch {
		case f.Reproduced < f.Tries && f.attempts == 1:
			// It only seemed to fail every time, so a step may have been kept because of a lucky pass.
			f.attempts, f.kept, f.Shrunk = flakyAttempts, map[string]int{}, false
		default:
			e.unshrinkIfRare(f, limit)
			f.finished = true
		}
	}
}

// learnAttempts runs a new finding again, to see whether one pass of a smaller schedule will be enough to give that up.
func (e *explorer) learnAttempts(f *finding, limit time.Duration) bool {
	if f.attempts > 0 {
		return true
	}
	// With only a few trials to spend, they do more good on cuts.
	const few = 6
	if limit-e.spent >= few*e.cost(f.Schedule.Duration) && !e.reproduce(f, 1, limit) {
		return false
	}
	f.attempts, f.kept = 1, map[string]int{}
	if f.Reproduced < f.Tries {
		f.attempts = flakyAttempts
	}
	return true
}

// reproduce runs the finding on other seeds until it has had so many tries, and reports whether it got them.
func (e *explorer) reproduce(f *finding, tries int, limit time.Duration) bool {
	for f.Tries < tries && !f.done() {
		s := f.Schedule
		s.Seed = e.newSeed()
		o, b, err := e.tryAgain(f, Reproducing, s, limit)
		if err != nil {
			f.finished = errors.As(err, &RefusedError{})
			return false
		}
		f.Tries++
		if b != nil {
			f.Reproduced++
		}
		// A run that shows the cause is the better one to keep.
		if b != nil && b.cause != f.cause && f.vaguerThan(*b) {
			reproduced, tried := f.Reproduced, f.Tries
			e.show(f, o, *b)
			f.Reproduced, f.Tries = reproduced, tried
			e.merge()
		}
		e.save()
	}
	return !f.done()
}

// tryAgain tries a schedule for a finding, and returns the breach that is that finding's, if there is one.
func (e *explorer) tryAgain(f *finding, phase Phase, s profile.Schedule, limit time.Duration) (*outcome, *breach, error) {
	o, err := e.try(phase, f.Aim, s, limit)
	if err != nil {
		return nil, nil, err
	}
	if f.Aim == baselineName {
		o.breaches = o.breachesIn(Baseline)
	}
	// With fewer steps the same failure may be given another cause, and with less traffic fewer reads hit: neither is a new finding.
	e.record(f.Aim, o, slices.DeleteFunc(slices.Clone(o.breaches), func(b breach) bool {
		return b.akin(f.breach) || b.cause != "" && b.cause == f.cause || b.metric == metric.HitRatio.Name
	}))
	if o.Judgement.Aborted != "" && !e.Simulated {
		f.harmful = true
	}
	i := slices.IndexFunc(o.breaches, func(b breach) bool {
		// A finding's own schedule that breaks its bound has failed again, even if this recording is too thin to show why.
		return b.bound == f.bound && (b.cause == f.cause || f.vaguerThan(b) && b.cause != "" || phase == Reproducing && b.vaguerThan(f.breach))
	})
	if i < 0 {
		// A run that was cut short says nothing against the finding.
		return o, nil, e.err
	}
	return o, &o.breaches[i], nil
}

// shrink makes each cut after which the same bound is still broken for the same cause, until none is left.
func (e *explorer) shrink(f *finding, limit time.Duration) {
	for !f.Shrunk && !f.done() {
		steps := len(stepNames(f.Schedule))
		cuts := slices.DeleteFunc(e.cutsOf(f), func(c cut) bool {
			// A step may have been needed only because of another that has gone since.
			then, tried := f.kept[c.name]
			return tried && (!c.dropsStep || then == steps)
		})
		if len(cuts) == 0 {
			f.Shrunk = true
			return
		}
		made, err := e.tryCut(f, cuts[0], limit)
		if err != nil && !errors.As(err, &RefusedError{}) {
			return
		}
		if !made {
			f.kept[cuts[0].name] = steps
		}
	}
}

func (e *explorer) tryCut(f *finding, c cut, limit time.Duration) (made bool, err error) {
	for attempt := range f.attempts {
		// New seeds keep a steady failure from being shrunk to one seed's luck. A rare one needs the luck that it has.
		if f.attempts == 1 || attempt > 0 {
			c.schedule.Seed = e.newSeed()
		}
		o, b, err := e.tryAgain(f, Shrinking, c.schedule, limit)
		if err != nil {
			return false, err
		}
		made = b != nil && !f.harmful && f.isAsGood(o, *b, c)
		if made {
			if f.first == nil {
				f.first = new(*f)
			}
			e.show(f, o, *b)
			e.merge()
		}
		e.save()
		if b != nil || f.done() {
			break
		}
	}
	return made, nil
}

// isAsGood reports whether a smaller trial would serve as well as a regression test. It must fail clearly, and
// must break no bound that held before, or it would go on failing after the fix.
func (f *finding) isAsGood(o *outcome, b breach, c cut) bool {
	for _, now := range o.breachesIn(Baseline) {
		if !slices.ContainsFunc(f.broke, func(then breach) bool { return then.bound == now.bound }) {
			return false
		}
	}
	if c.dropsStep || b.result < 0 {
		return true
	}
	return usedShare(o.Judgement.Results[b.result]) >= min(margin, 0.95*usedShare(f.Trial.Judgement.Results[f.Result]))
}

func (f *finding) unshrink() {
	f.first.AlsoBy = f.AlsoBy
	f.Finding, f.breach, f.broke, f.needs = f.first.Finding, f.first.breach, f.first.broke, f.first.needs
}

// unshrinkIfRare goes back to the schedule as it was found, if that fails far more often than the shrunk one.
func (e *explorer) unshrinkIfRare(f *finding, limit time.Duration) {
	if f.first == nil || 2*f.Reproduced >= f.Tries || f.first.cause != f.cause {
		return
	}
	first := f.first
	if e.reproduce(first, wantedTries, limit) && first.Reproduced >= f.Reproduced+2 {
		f.unshrink()
	}
	f.harmful = f.harmful || first.harmful
}
