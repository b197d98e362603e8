package trials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// maxAborts is how often an exploration may drive a real system past an abort rule.
const maxAborts = 3

// realSystem makes an exploration's trials in real time, one after another.
type realSystem struct {
	runner *runner.Runner
	dir    string
	// command runs the profile in a file again.
	command func(file string) []string
	// probe is nil for the reference shop, which is started afresh for every trial.
	probe    *profile.Profile
	recovery time.Duration
	deadline time.Time

	made, aborts int
	// counted is the end of the time that trials have been charged for.
	counted time.Time
	monitor *monitor
	// inDoubt is set while the target is not known to be healthy.
	inDoubt bool
	copies  *oldCopies
}

// Try waits until the system is fit for a trial, and makes it.
func (s *realSystem) Try(ctx context.Context, p *profile.Profile) (*explore.Trial, error) {
	folder := trialFolder(s.made + 1)
	out := filepath.Join(s.dir, folder)
	job := runner.Job{Profile: p, Out: out, Command: s.command(filepath.Join(out, saved.ProfileFile))}
	result, err := s.runWhenReady(ctx, job)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	s.made++
	stop := reasonToStop(ctx, result)
	if result.Report == nil {
		return nil, stop
	}

	rec, judgement := result.Report.Recording, result.Report.Judgement
	now := time.Now()
	trial := &explore.Trial{Recording: rec, Judgement: judgement, Causes: diagnose.Explain(rec, judgement), Folder: folder, Took: now.Sub(s.counted)}
	s.counted = now
	s.copies.note(rec, now)
	s.inDoubt = s.monitor != nil && !endedHealthy(rec, s.monitor.baseline)
	if judgement.Aborted != "" && s.probe != nil {
		s.aborts++
	}
	if stop == nil && s.aborts == maxAborts {
		stop = fmt.Errorf("%d trials drove the target past an abort rule; mend that finding, or lower explore.max_rate or allow fewer faults", maxAborts)
	}
	return trial, stop
}

// trialFolder is where a trial is saved, from the exploration's folder and with forward slashes.
func trialFolder(number int) string { return path.Join(saved.TrialsDir, fmt.Sprintf("%03d", number)) }

func (s *realSystem) runWhenReady(ctx context.Context, job runner.Job) (*runner.Result, error) {
	const retry = time.Second
	if s.probe != nil {
		job.Admit = func(prepared *preflight.PreparedRun) error { return s.copies.admit(prepared, time.Now()) }
	}
	for waited := false; ; waited = true {
		if !s.fits(job.Profile) {
			return nil, explore.ErrBudget
		}
		if err := s.awaitHealth(ctx); err != nil {
			return nil, err
		}
		if !s.fits(job.Profile) {
			return nil, explore.ErrBudget
		}
		result, err := s.runner.Run(ctx, job)
		served, isServed := errors.AsType[stillServedError](err)
		switch {
		case errors.As(err, new(runner.PreflightError)):
			s.inDoubt = true // it may be the target that is broken, and not the trial
			return nil, explore.RefusedError{Err: err}
		case !isServed:
			return result, err
		case served.final:
			return nil, explore.RefusedError{Err: err}
		case !waited:
			s.runner.Watch.Say("Waiting, since " + err.Error() + ".")
		}
		if err := sleep(ctx, retry); err != nil {
			return nil, err
		}
	}
}

// fits reports whether a trial that began now would end its load within the budget.
func (s *realSystem) fits(p *profile.Profile) bool {
	length := p.Duration
	if p.WarmUp != nil {
		length += p.WarmUp.For
	}
	return length <= time.Until(s.deadline)
}

// awaitHealth returns once the target is as healthy as it was before the first trial.
func (s *realSystem) awaitHealth(ctx context.Context) (err error) {
	// A trial that ends with the budget gets this long all the same, or a sound system would be called broken.
	const minPatience = 10 * time.Second
	switch {
	case s.probe == nil:
	case s.monitor == nil:
		s.monitor, err = newMonitor(ctx, s.runner, s.probe)
	case s.inDoubt:
		patience := min(s.recovery, max(time.Until(s.deadline), minPatience).Round(time.Second))
		err = s.monitor.awaitRecovery(ctx, 0, patience)
		unrecovered, ranOut := errors.AsType[unrecoveredError](err)
		if ranOut && patience < s.recovery {
			err = fmt.Errorf("the budget ended, and the target had not recovered after %s: %w; look at it", units.Duration(patience), unrecovered.err)
		}
	}
	s.inDoubt = false // or the exploration ends
	return err
}

// endedHealthy reports whether a trial itself shows that the target needs no time to recover, which saves a probe.
func endedHealthy(rec *results.Recording, baseline health) bool {
	if rec.End == nil || rec.End.Stopped != "" || len(rec.Steps) > 0 {
		return false
	}
	lastSecond := rec.CellList().Between(rec.End.At-time.Second, math.MaxInt64)
	return healthOf(lastSecond).against(baseline) == nil
}

// notes says what the reader of the findings should know of how the trials were made.
func (s *realSystem) notes() []string {
	if len(s.copies.slowRoutes) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s after a restore, a written value was still served by %s, and later trials did not wait for it; purge that cache, or give the route a purge that does",
		units.Duration(plainPatience), strings.Join(s.copies.slowRoutes, ", "))}
}

// gentleReads is a second of light traffic on each route that the profile reads, and no faster than the profile reads it.
func gentleReads(p *profile.Profile, maxRate float64) *profile.Profile {
	const usualRate = 20
	probe := *p
	probe.Seed, probe.Duration = ^p.Seed, time.Second
	probe.WarmUp, probe.Chaos, probe.Assertions, probe.Workloads = nil, nil, nil, nil
	peak := p.PeakRate()
	for _, w := range p.Workloads {
		if w.Writes() || slices.ContainsFunc(probe.Workloads, func(other workloads.Workload) bool { return other.Read == w.Read }) {
			continue
		}
		rate := min(usualRate, maxRate)
		own := workloads.PeakRate([]workloads.Workload{w}, p.Catalog(), p.Duration, p.Scale())
		if own > 0 && peak > 0 {
			rate = min(usualRate, own*min(1, maxRate/peak))
		}
		if w.Type == workloads.Replay || w.Type == workloads.Scan {
			w = workloads.Workload{Name: w.Name, Type: workloads.Zipf, Read: w.Read, Client: w.Client, Personas: w.Personas, Query: w.Query}
			w.SetDefaults()
		}
		w.At, w.For, w.Stages, w.Connections = 0, 0, nil, 0
		w.Rate, w.Arrivals = workloads.Rate(rate/p.Scale()), workloads.Even
		probe.Workloads = append(probe.Workloads, w)
	}
	return &probe
}
