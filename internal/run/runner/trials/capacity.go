// Package trials makes the runs of a capacity search or an exploration, and waits for the target between them.
// The packages capacity and explore say what to try next.
package trials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

// Search is what the user asked of a search.
type Search struct {
	// Source and Options are what the profile is loaded with, and Vary has the --vary flags.
	Source   string
	Options  profile.Options
	Vary     []string
	Settings capacity.Settings
	// Budget is the simulated work within which the plan is made. With 0 there is none.
	Budget float64
	// ExtraArgs end the command that repeats a trial.
	ExtraArgs []string
	// Rest is the pause between real trials, and Recovery how long the target may take to recover from one.
	Rest, Recovery time.Duration

	// Name is the profile's. Load sets it.
	Name string
	// text is the profile as it was at the start, so that an edit cannot change a search midway.
	text []byte
	// variants has the overrides of each variant, and profiles each as it is at the first scale.
	variants [][]string
	profiles []*profile.Profile
	// trialMemory is the most that one simulated trial may take.
	trialMemory units.Bytes
	runner      *runner.Runner
}

// Load loads every variant at both ends of the search, so that a mistake in the last does not wait for hours.
// check refuses a profile that the command's other flags do not fit.
func (s *Search) Load(check func(*profile.Profile) error) (err error) {
	s.variants, err = capacity.Variants(s.Vary)
	if err != nil {
		return err
	}
	s.text, err = profile.Read(s.Source)
	if err != nil {
		return err
	}
	for variant, set := range s.variants {
		p, err := s.loadVariant(variant, check)
		if err != nil && len(set) > 0 {
			return fmt.Errorf("with --vary %s: %w", strings.Join(set, " "), err)
		}
		if err != nil {
			return err
		}
		s.Name, s.profiles = p.Name, append(s.profiles, p)
	}
	return nil
}

func (s *Search) loadVariant(variant int, check func(*profile.Profile) error) (*profile.Profile, error) {
	p, _, err := s.parse(variant, s.Settings.Start, s.Options.Seed)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(capacity.Check(p), check(p)); err != nil {
		return nil, err
	}
	highest, _, err := s.parse(variant, s.Settings.Max, s.Options.Seed)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the profile cannot run at --max %v; lower that", s.Settings.Max), err)
	}
	if highest.Shop != nil {
		s.trialMemory = max(s.trialMemory, connect.SimulationMemory(highest).Overloaded)
	}
	return p, nil
}

func (s *Search) parse(variant int, scale float64, seed *uint64, more ...string) (*profile.Profile, profile.Options, error) {
	options := s.Options
	options.Set, options.Scale, options.Seed = slices.Concat(options.Set, s.variants[variant], more), scale, seed
	p, err := profile.Parse(s.Source, s.text, options)
	return p, options, err
}

// job is a step's run, with a seed that far past the variant's own.
func (s *Search) job(step capacity.Step, seedsUsed int, folder capacity.Folder, more ...string) (runner.Job, error) {
	p, options, err := s.parse(step.Variant, step.Scale, new(s.profiles[step.Variant].Seed+uint64(seedsUsed)), more...)
	command := runner.Command("run", s.Source, options, s.runner.Access.Permissions)
	if s.runner.Simulated {
		command = runner.Command("simulate", s.Source, options, connect.Permissions{})
	}
	return runner.Job{Profile: p, Command: append(command, s.ExtraArgs...), Out: folder.Of(step)}, err
}

// Run makes the trials, and saves the report in folder after each. Even with an error, it has the trials that were finished.
func (s *Search) Run(ctx context.Context, r *runner.Runner, folder capacity.Folder, command []string) (*capacity.Report, error) {
	s.runner = r
	found := &capacity.Report{Profile: s.Name, Simulated: s.runner.Simulated, Naive: s.Options.Naive, Command: command, Settings: s.Settings, Budget: s.Budget}
	for i, p := range s.profiles {
		v := capacity.Variant{Set: runner.MaskArgs(s.variants[i], s.Options.Secrets), PlannedPeak: capacity.PlannedPeak(p)}
		if s.runner.Simulated { // a real target is approached from below, whatever arithmetic says
			v.Predicted = firstLimit(p).Scale
		}
		found.Doubt = cmp.Or(found.Doubt, p.CalibrationFit.Doubt())
		found.Calibrated = found.Calibrated || p.Calibrated()
		found.Copies = found.Copies || capacity.SendsCopies(p)
		found.AddVariant(v)
	}
	s.runner.Access.History = &writes.History{}
	search := capacity.Search{
		Variants: found.Searches(), Workers: 1,
		RunTrial: (&realTrials{Search: s, folder: folder, say: s.runner.Watch.Say}).try,
		Keep: func(variant int, trial capacity.Trial) error {
			found.Add(variant, trial)
			s.runner.Watch.Say(found.Variants[variant].Latest())
			return folder.Save(found)
		},
		// A real trial is never made in vain, and its folder may hold a journal.
		Discard: func(capacity.Step) {},
	}
	err := folder.Save(found)
	switch {
	case err != nil:
		return found, err
	case s.runner.Simulated:
		return found, (&simulatedTrials{Search: s, found: found, folder: folder}).run(ctx, search)
	}
	return found, search.Run(ctx)
}

func trialOf(step capacity.Step, job runner.Job, result *runner.Result) *capacity.Trial {
	if result.Report == nil {
		return nil
	}
	return capacity.NewTrial(step, job.Profile.PeakRate(), result.Report.Recording, result.Report.Judgement)
}

// realTrials makes a search's trials in real time, one after another.
type realTrials struct {
	*Search
	folder capacity.Folder
	say    func(string)

	made int
	// monitor is that of the variant, and nil before the first trial.
	monitor *monitor
	variant int
	// strained is set if the last trial did not pass.
	strained bool
}

func (r *realTrials) try(ctx context.Context, step capacity.Step) (*capacity.Trial, error) {
	// With an earlier trial's seed, the cache would hold exactly the keys that this one asks for.
	job, err := r.job(step, r.made, r.folder)
	if err == nil && !job.Profile.Ephemeral() { // the shop is started afresh for every trial
		err = r.awaitReady(ctx, job.Profile, step.Variant)
	}
	if err != nil {
		return nil, err
	}
	result, err := r.runner.Run(ctx, job)
	if err != nil {
		return nil, err
	}
	trial := trialOf(step, job, result)
	r.made, r.strained = r.made+1, trial == nil || trial.Verdict != assertions.Pass
	return trial, reasonToStop(ctx, result)
}

// awaitReady returns once the target is fit for the next trial.
func (r *realTrials) awaitReady(ctx context.Context, p *profile.Profile, variant int) error {
	if err := runner.RefuseAbandoned(string(r.folder)); err != nil {
		return err
	}
	if r.monitor != nil {
		if err := r.awaitRecovery(ctx); err != nil || variant == r.variant {
			return err
		}
	}
	// Whatever would keep the trial from starting must also keep the probe's load from being sent.
	prepared, err := r.runner.Check(ctx, p)
	if err == nil {
		err = prepared.Env.Close()
	}
	if err != nil {
		return err
	}
	low, _, err := r.parse(variant, r.Settings.Start/4, &r.profiles[variant].Seed)
	if err != nil {
		return err
	}
	r.variant = variant
	r.monitor, err = newMonitor(ctx, r.runner, capacity.Probe(low))
	return err
}

// awaitRecovery rests, and after a trial that did not pass also waits for a probe as healthy as the first.
func (r *realTrials) awaitRecovery(ctx context.Context) error {
	if r.Rest > 0 {
		r.say("Resting for " + units.Duration(r.Rest) + ".")
	}
	if err := sleep(ctx, r.Rest); err != nil || !r.strained {
		return err
	}
	return r.monitor.awaitRecovery(ctx, r.Rest, r.Recovery)
}
