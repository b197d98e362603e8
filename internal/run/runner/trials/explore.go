package trials

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/internal/search/explore/summary"
	"github.com/cachedrill/cachedrill/workloads"
)

// Exploration is what the user asked of an exploration.
type Exploration struct {
	Profile *profile.Profile
	// Recovery is how long a real target may take to recover from a trial.
	Budget, Recovery time.Duration
	// Out is its folder. The default is a new one in cachedrill-runs.
	Out string
	// Command repeats it, and ExtraArgs end the command that repeats a trial.
	Command, ExtraArgs []string
}

// Run checks all that the profile allows, explores, and saves what it has learnt after each trial.
// The view is nil if no trial was made, and then no folder is left. Otherwise an error says why it ended early.
func (e Exploration) Run(ctx context.Context, r *runner.Runner) (*report.Exploration, error) {
	began := time.Now()
	allowance, err := explore.NewAllowance(e.Profile)
	if err == nil {
		err = check(ctx, r, allowance)
	}
	if err != nil {
		return nil, err
	}
	folder := &summary.Folder{Path: e.Out, Profile: e.Profile, Simulated: r.Simulated, Command: e.Command, Repeat: e.repeat(r)}
	if err := folder.Create(began); err != nil {
		return nil, err
	}
	found, ending := &explore.Report{Budget: e.Budget}, &summary.Ending{}
	_, err = folder.Save(found, nil) // by explore.json, undo knows the folder after a kill
	switch {
	case err != nil:
		ending.Stopped = err
	case r.Simulated:
		found, ending = e.simulate(ctx, r, folder)
	default:
		found, ending = e.inRealTime(ctx, r, folder, allowance.MaxRate, began)
	}
	if ctx.Err() != nil && ending.NotUndone == nil {
		ending.Stopped = errors.New("interrupted")
	}
	if len(saved.Trials(folder.Path)) == 0 && !madeAny(found) {
		folder.Discard()
		return nil, whyNoTrial(found, ending)
	}
	view, err := folder.Save(found, ending)
	return view, errors.Join(ending.Stopped, err)
}

// check refuses, before any load, whatever would keep a fault or a write from being used halfway through.
func check(ctx context.Context, r *runner.Runner, allowance *explore.Allowance) error {
	p := allowance.Profile
	admit := func(trial *profile.Profile) error {
		prepared, err := r.Check(ctx, trial)
		if err != nil {
			return err
		}
		return prepared.Env.Close()
	}
	var err error
	if r.Simulated {
		admit = connect.Simulable
	} else {
		err = r.Access.Permissions.Check(p.Exploring())
	}
	if err != nil || p.Ephemeral() && !r.Simulated { // each check would start the shop
		return err
	}
	if err := admit(p); err != nil {
		return err
	}
	for _, schedule := range allowance.Everything() {
		// The written keys were checked above, and reading their originals takes time.
		schedule.Workloads = slices.DeleteFunc(schedule.Workloads, workloads.Workload.Writes)
		trial, err := p.WithSchedule(schedule)
		if err == nil {
			err = admit(trial)
		}
		if err != nil && ctx.Err() == nil && len(schedule.Chaos) > 0 {
			err = fmt.Errorf("the fault %s cannot be used; mend this, or take it out of explore.faults:\n%w", schedule.Chaos[0].Name, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func madeAny(found *explore.Report) bool {
	return slices.ContainsFunc(found.Trials, func(t explore.TrialRow) bool { return t.Verdict != "" })
}

func whyNoTrial(found *explore.Report, ending *summary.Ending) error {
	switch {
	case ending.Stopped != nil:
		return ending.Stopped
	case len(found.Trials) > 0:
		return errors.New("no trial could start: " + found.Trials[0].Reason)
	}
	return fmt.Errorf("no trial fits in a budget of %s; raise --budget", units.Duration(found.Budget))
}

// repeat gives the command for a saved profile, which has the overrides written in.
func (e Exploration) repeat(r *runner.Runner) func(file string) []string {
	verb, permissions := "run", r.Access.Permissions
	if r.Simulated {
		verb, permissions = "simulate", connect.Permissions{}
	}
	return func(file string) []string {
		return append(runner.Command(verb, file, profile.Options{Secrets: e.Profile.Secrets()}, permissions), e.ExtraArgs...)
	}
}

func (e Exploration) inRealTime(ctx context.Context, r *runner.Runner, folder *summary.Folder, maxRate float64, began time.Time) (*explore.Report, *summary.Ending) {
	r.Access.History = &writes.History{}
	system := &realSystem{
		runner: r, dir: folder.Path, command: folder.Repeat, recovery: e.Recovery,
		deadline: began.Add(e.Budget), counted: began, copies: newOldCopies(),
	}
	if !e.Profile.Ephemeral() {
		system.probe = gentleReads(e.Profile, maxRate)
		if err := runner.RefuseAbandoned(folder.Path); err != nil {
			return &explore.Report{}, &summary.Ending{Stopped: err}
		}
	}
	shown := &progress{say: r.Watch.Say, folder: folder}
	found, err := explore.Run(ctx, e.Profile, system, explore.Options{Budget: e.Budget, Progress: shown.beforeTrial, Save: shown.afterTrial})
	if err == nil && system.inDoubt && system.made > 0 {
		err = system.awaitHealth(ctx) // the last trial must not leave the target broken unnoticed
	}
	found.Spent = time.Since(began)
	ending := &summary.Ending{Stopped: err, Warnings: system.notes()}
	if errors.As(err, new(runner.NotUndoneError)) {
		ending.NotUndone = err
	}
	return found, ending
}

func (e Exploration) simulate(ctx context.Context, r *runner.Runner, folder *summary.Folder) (*explore.Report, *summary.Ending) {
	system := &Simulation{dir: folder.Path, command: folder.Repeat}
	shown := &progress{say: r.Watch.Say, folder: folder}
	found, err := explore.Run(ctx, e.Profile, system, explore.Options{Budget: e.Budget, Simulated: true, Progress: shown.beforeTrial, Save: shown.afterTrial})
	system.keepOnly(summary.TrialsOf(found))
	return found, &summary.Ending{Stopped: err}
}
