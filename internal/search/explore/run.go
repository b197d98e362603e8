package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
)

// ErrBudget says that a trial would not end within the budget. It is no failure of the exploration.
var ErrBudget = errors.New("the budget is used up")

// SimulatedTrial is what each simulated trial takes of the budget, so that a budget is a number of trials.
const SimulatedTrial = 3 * time.Second

// Options says how to explore. The seed is the profile's.
type Options struct {
	Budget time.Duration
	// Simulated charges SimulatedTrial for each trial, whatever it took.
	Simulated bool
	// Progress is called before each trial. It may be nil.
	Progress func(Progress)
	// Save is called after each trial, and whenever a finding changes. Its error ends the exploration. It may be nil.
	Save func(*Report) error
}

// Run explores until the budget is used up, or nothing is left to try. The report is never nil: with an error,
// which is the context's after Ctrl-C, it has all that was learnt before.
func Run(ctx context.Context, p *profile.Profile, system System, options Options) (*Report, error) {
	allowance, err := NewAllowance(p)
	if err != nil {
		return &Report{Verdict: assertions.Inconclusive, Budget: options.Budget}, err
	}
	e := newExplorer(ctx, allowance, system, options)
	e.measure()
	e.explore(Aims(allowance, e.measured))
	return e.report(), e.err
}

// explore divides the budget. Every aim is tried before any finding is shrunk, since the first finding is seldom the
// only one; but once there is a finding, the aims and the search leave a share of the budget for it.
func (e *explorer) explore(aims []Aim, untried []NotTried) {
	e.plan(aims, untried)
	e.runBaseline()
	e.runAims()
	e.refine(e.spent + e.left()*2/3)
	e.runAims()
	e.search()
	e.refine(e.Budget)
	e.runAims()
	e.search()
	e.save()
}

// explorer is the state of one exploration.
type explorer struct {
	Options
	ctx       context.Context
	profile   *profile.Profile
	allowance *Allowance
	system    System
	random    *rand.Rand
	// err ends the exploration: once it is set, no trial is made and every phase returns at once.
	err error

	spent time.Duration
	// overheads has what each trial took beyond its duration, as for putting keys back.
	overheads []time.Duration
	rows      []TrialRow

	measured Measured
	// aims has the baseline first.
	aims     []*aimRun
	untried  []NotTried
	searched aimRun
	pool     pool
	// findings are in order of discovery, with those that were merged into others.
	findings []*finding
	// decided says, for each of the profile's bounds, whether some trial saw it hold or break.
	decided []bool
}

func newExplorer(ctx context.Context, allowance *Allowance, system System, options Options) *explorer {
	p := allowance.Profile
	return &explorer{
		Options: options, ctx: ctx, profile: p, allowance: allowance, system: system,
		random: rand.New(rand.NewPCG(p.Seed, 0)), decided: make([]bool, len(p.AllAssertions())), searched: aimRun{Aim: Aim{Name: searchName}},
	}
}

func (e *explorer) left() time.Duration { return max(e.Budget-e.spent, 0) }

// cost is what a trial of the given length is expected to take of the budget.
func (e *explorer) cost(duration time.Duration) time.Duration {
	if e.Simulated {
		return SimulatedTrial
	}
	// Trials differ, and one that overruns the budget is worse than one too few, so the worst of the last few counts.
	var overhead time.Duration
	for _, recent := range e.overheads[max(len(e.overheads)-3, 0):] {
		overhead = max(overhead, recent)
	}
	return duration + overhead
}

// reserved is the part of the budget that is kept for findings that are yet to be shrunk: at most the given share.
func (e *explorer) reserved(percent time.Duration) time.Duration {
	const trialsEach = 16
	var need time.Duration
	for _, f := range e.standing() {
		if !f.done() {
			need += trialsEach * e.cost(f.Schedule.Duration)
		}
	}
	return min(need, e.Budget/100*percent)
}

// newSeed is small, since it is written into a finding's profile.
func (e *explorer) newSeed() uint64 { return 1 + e.random.Uint64N(1_000_000) }

// errNoBound is the refusal of a trial that none of the profile's assertions would judge.
var errNoBound = errors.New("none of the profile's bounds applies to it")

// admit makes a profile of a schedule, if the user allows all that it does.
func (e *explorer) admit(s profile.Schedule) (*profile.Profile, error) {
	if err := e.allowance.Check(s); err != nil {
		return nil, err
	}
	return e.profile.WithSchedule(s)
}

// outcome is a trial, with what it was of.
type outcome struct {
	*Trial
	schedule profile.Schedule
	profile  *profile.Profile
	// bounds has, for each of the judgement's results, the index of its bound among all of the user's.
	bounds   []int
	breaches []breach
}

// try makes one trial, if it would end before so much of the budget is spent. Every trial is made here.
// Without an outcome, the error is ErrBudget, a RefusedError or e.err. An outcome counts even if e.err was set with it.
func (e *explorer) try(phase Phase, aim string, s profile.Schedule, limit time.Duration) (*outcome, error) {
	e.err = cmp.Or(e.err, e.ctx.Err())
	if e.err != nil {
		return nil, e.err
	}
	p, err := e.admit(s)
	switch {
	case err != nil:
		return nil, RefusedError{err}
	case phase != Measuring && len(p.Assertions) == 0 && len(p.Abort) == 0:
		return nil, RefusedError{errNoBound}
	case e.spent+e.cost(s.Duration) > limit:
		return nil, ErrBudget
	}

	row := TrialRow{Number: len(e.rows) + 1, Phase: phase, Aim: aim}
	if e.Progress != nil {
		e.Progress(Progress{
			Number: row.Number, Phase: phase, Aim: aim, Duration: s.Duration, Spent: e.spent, Budget: e.Budget, Findings: len(e.standing()),
		})
	}
	trial, err := e.system.Try(e.ctx, p)
	switch {
	case err == nil, errors.Is(err, ErrBudget):
	case errors.As(err, &RefusedError{}):
		row.Reason = err.Error()
		e.rows = append(e.rows, row)
		return nil, err
	default:
		e.err = err
	}
	if trial == nil {
		return nil, err
	}

	row.Verdict, row.Folder, row.Took = trial.Judgement.Verdict, trial.Folder, cmp.Or(trial.Took, s.Duration)
	if e.Simulated {
		row.Took = SimulatedTrial
	}
	if row.Verdict == assertions.Inconclusive {
		row.Reason = whyUndecided(trial.Judgement)
	}
	e.rows = append(e.rows, row)
	e.spent, e.overheads = e.spent+row.Took, append(e.overheads, row.Took-s.Duration)
	o := &outcome{Trial: trial, schedule: s, profile: p, bounds: p.AssertionOrigins()}
	o.breaches = o.breachesIn(phase)
	for i, result := range trial.Judgement.Results {
		if result.Verdict != assertions.Inconclusive && phase != Measuring {
			e.decided[o.bounds[i]] = true
		}
	}
	return o, nil
}

func whyUndecided(j assertions.Judgement) string {
	for _, result := range j.Results {
		if result.Verdict == assertions.Inconclusive && !result.RunInDoubt {
			return fmt.Sprintf("%s: %s", result.Assertion, result.Reason)
		}
	}
	if len(j.Doubts) > 0 {
		return j.Doubts[0]
	}
	return "the run was inconclusive"
}

func (e *explorer) measure() {
	const name = "measuring the system"
	measured, err := e.allowance.Measure(e.Budget, e.Simulated, func(s profile.Schedule) (*Trial, error) {
		o, err := e.try(Measuring, name, s, e.Budget/3)
		if err != nil {
			return nil, err
		}
		e.record(name, o, o.breaches)
		e.save()
		return o.Trial, nil
	})
	e.measured = measured
	if !errors.Is(err, ErrBudget) {
		e.err = cmp.Or(e.err, err)
	}
}

func (e *explorer) save() {
	if e.Save != nil {
		e.err = cmp.Or(e.err, e.Save(e.report()))
	}
}
