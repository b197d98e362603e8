package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
	"github.com/cachedrill/cachedrill/results"
)

// realTrials makes a search's trials in real time, one after another.
type realTrials struct {
	*realRuns
	plan       *searchPlan
	folder     capacity.Folder
	flags      *capacityFlags
	probeScale float64

	made int
	// baseline is how the target answered the probe before the variant's first trial.
	baseline *capacity.Health
	variant  int
	// strained is set if the last trial did not pass.
	strained bool
}

func (r *realTrials) try(ctx context.Context, step capacity.Step) (*capacity.Trial, error) {
	// With an earlier trial's seed, the cache would hold exactly the keys that this one asks for.
	p, command, err := r.plan.trial(step, r.made)
	if err == nil && p.Shop == nil { // the shop is started afresh for every trial
		err = refuseAbandoned(string(r.folder))
	}
	if err == nil && p.Shop == nil {
		err = r.ready(ctx, p, step.Variant)
	}
	if err != nil {
		return nil, err
	}
	done, err := r.perform(p, r.folder.Of(step), command)
	if err != nil {
		return nil, err
	}
	forgetOriginals(done.dir)
	trial, err := judgeTrial(p, step, done.dir, done.saveErr)
	r.made, r.strained = r.made+1, trial == nil || trial.Verdict != assertions.Pass
	if done.left.Any() {
		return trial, errors.Join(done.left, err, r.console.retryHint(p, done.dir), exitNotUndone)
	}
	return trial, cmp.Or(err, done.damage, ctx.Err())
}

// ready returns once the target is fit for the next trial.
func (r *realTrials) ready(ctx context.Context, p *profile.Profile, variant int) error {
	if r.baseline != nil {
		if err := r.awaitRecovery(ctx); err != nil || variant == r.variant {
			return err
		}
	}
	// Whatever would keep the trial from starting must also keep the probe's load from being sent.
	env, _, err := preflight(p, r.access, r.interrupt)
	if err == nil {
		err = env.Close()
	}
	if err != nil {
		return err
	}
	r.live.Say("Probing the target at a low rate, to know later whether it has recovered.")
	r.variant = variant
	health, err := r.probe()
	r.baseline = &health
	return cmp.Or(err, ctx.Err())
}

// awaitRecovery rests, and after a trial that did not pass also waits for a probe as healthy as the first.
func (r *realTrials) awaitRecovery(ctx context.Context) error {
	const leastRetry = time.Second
	began := time.Now()
	for rest := r.flags.rest; ; rest = max(rest, leastRetry) {
		if rest > 0 {
			r.live.Say("Resting for " + units.Duration(rest) + ".")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rest):
		}
		if !r.strained {
			return nil
		}
		health, err := r.probe()
		err = cmp.Or(ctx.Err(), err, health.Against(*r.baseline))
		switch {
		case err == nil:
			r.live.Say("The target has recovered.")
			return nil
		case ctx.Err() != nil:
			return err
		case time.Since(began) >= r.flags.recovery:
			return fmt.Errorf("the target did not recover within %s: %w; look at it, and allow more time with --recover", units.Duration(r.flags.recovery), err)
		}
		r.live.Say("The target has not recovered yet: " + err.Error())
	}
}

// probe sends only reads, so it needs no folder or journal.
func (r *realTrials) probe() (health capacity.Health, err error) {
	p, err := r.plan.load(r.variant, r.probeScale, &r.plan.seeds[r.variant])
	if err != nil {
		return health, err
	}
	env, prepared, err := preflight(capacity.Probe(p), r.access, r.interrupt)
	if err != nil {
		return health, err
	}
	stop, release := r.newStop()
	defer release()
	var text bytes.Buffer
	_, err = prepared.Run(&text, stop, nil)
	if err = errors.Join(err, env.Close()); err != nil {
		return health, err
	}
	recording, err := results.Read(&text)
	switch {
	case err != nil:
		return health, err
	case recording.End.Stopped != "":
		return health, fmt.Errorf("a probe at scale %v was %s", r.probeScale, recording.End.Stopped)
	}
	return capacity.HealthOf(recording), nil
}

// simulateTrial leaves no folder unless the trial reached its end.
func simulateTrial(ctx context.Context, plan *searchPlan, step capacity.Step, dir string) (*capacity.Trial, error) {
	p, command, err := plan.trial(step, step.Repeat)
	if err != nil {
		return nil, err
	}
	folder, err := saved.Create(dir, p.Name, time.Now())
	if err != nil {
		return nil, err
	}
	err = saveProfile(p, folder)
	if err == nil {
		err = runner.Simulate(ctx, p, folder.Recording, runner.Watch{Command: command})
	}
	if err = cmp.Or(err, folder.Recording.Close(), ctx.Err()); err != nil {
		if unsaved := (*os.PathError)(nil); errors.As(err, &unsaved) && unsaved.Path == folder.Recording.Name() {
			err = fmt.Errorf("%w; free some space, or use another --out", err)
		}
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return judgeTrial(p, step, dir, nil)
}

func judgeTrial(p *profile.Profile, step capacity.Step, dir string, saveErr error) (*capacity.Trial, error) {
	run, err := judgeSaved(dir, p, saveErr)
	if run == nil {
		return nil, err
	}
	return capacity.NewTrial(step, p.PeakRate(), run.Recording, run.Judgement), err
}
