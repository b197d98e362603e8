package trials

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/machine"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/results"
)

var errCannotPass = errors.New("stopped early, since the trial could no longer pass")

// firstLimit is what runs out first by arithmetic. Its scale is 0 if nothing is known to.
func firstLimit(p *profile.Profile) predict.Limit {
	return append(connect.Limits(p), predict.Limit{})[0]
}

// simulationsAtOnce is one for each core, as far as memory goes.
func (s *Search) simulationsAtOnce() int {
	cores, available := runtime.GOMAXPROCS(0), machine.Memory()
	if available == 0 {
		return cores
	}
	return max(1, min(cores, int(available/max(s.trialMemory, 1))))
}

// simulatedTrials makes a search's trials in virtual time, several at once.
type simulatedTrials struct {
	*Search
	found  *capacity.Report
	folder capacity.Folder

	// slots holds a token for each simulation that is running.
	slots chan struct{}
	// onlyWhole is set once short trials have misled the search.
	onlyWhole bool
}

func (s *simulatedTrials) run(ctx context.Context, search capacity.Search) error {
	search.Workers = s.simulationsAtOnce()
	s.slots = make(chan struct{}, search.Workers)
	search.Discard = func(step capacity.Step) { _ = os.RemoveAll(s.folder.Of(step)) } // at worst it takes up room
	search.RunTrial = func(ctx context.Context, step capacity.Step) (*capacity.Trial, error) {
		// The verdict rests on the scale that is needed, so that one is always tried in full.
		return s.try(ctx, step, step.Repeat, nil, !s.onlyWhole && step.Scale != s.Settings.Need, true)
	}
	for {
		err := search.Run(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
		stands, err := s.finish(ctx)
		if err != nil || stands || s.onlyWhole {
			return err
		}
		s.onlyWhole, search.Made = true, nil
		for _, v := range s.found.Variants {
			search.Made = append(search.Made, v.Trials)
		}
	}
}

// finish makes the plan. Meanwhile it tries in full each answer that rests on short trials, and reports whether all passed.
func (s *simulatedTrials) finish(ctx context.Context) (stands bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	trials, errs := make([]*capacity.Trial, len(s.variants)), make([]error, len(s.variants))
	budget := s.Budget
	var running sync.WaitGroup
	for variant, p := range s.profiles {
		step, needed := s.found.WholeTrial(variant)
		if needed {
			budget -= p.ExpectedRequests() * step.Scale / p.Scale()
			s.runner.Watch.Say(fmt.Sprintf("Trying scale %v for the profile's whole duration.", step.Scale))
			running.Go(func() { trials[variant], errs[variant] = s.try(ctx, step, step.Repeat, nil, false, true) })
		}
	}
	if s.Budget > 0 {
		err = s.plan(ctx, budget)
	}
	if err != nil {
		cancel()
	}
	running.Wait()
	stands = true
	for variant, trial := range trials {
		if trial != nil {
			s.found.AddWhole(variant, *trial)
			s.runner.Watch.Say(s.found.Variants[variant].Latest())
			stands = stands && trial.Verdict == assertions.Pass
		}
	}
	return stands, errors.Join(cmp.Or(err, cmp.Or(errs...)), s.folder.Save(s.found))
}

// try makes a trial of a variant with further overrides.
func (s *simulatedTrials) try(ctx context.Context, step capacity.Step, seedsUsed int, set []string, mayShorten, save bool) (*capacity.Trial, error) {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	whole, err := s.job(step, seedsUsed, s.folder, set...)
	if err != nil {
		return nil, err
	}
	if !save {
		whole.Out = ""
	}
	length := capacity.TrialLength(whole.Profile)
	if !mayShorten || length == whole.Profile.Duration {
		return simulateTrial(ctx, step, whole)
	}
	short, err := s.job(step, seedsUsed, s.folder, append(slices.Clip(set), "duration="+length.String())...)
	if err != nil {
		return nil, err
	}
	short.Out = whole.Out
	first, err := simulateTrial(ctx, step, short)
	if err != nil {
		return nil, err
	}
	if first.Verdict != assertions.Pass || !first.Saturated() {
		first.Shortened = length.Seconds()
		return first, nil
	}
	_ = os.RemoveAll(short.Out) // if it stays, saving the next one says so
	trial, err := simulateTrial(ctx, step, whole)
	if trial != nil {
		trial.Work += first.Work
	}
	return trial, err
}

// simulateTrial saves the run only if the job names a folder.
func simulateTrial(ctx context.Context, step capacity.Step, job runner.Job) (*capacity.Trial, error) {
	job.Quiet = true
	judged, text, err := simulateRun(ctx, job, true)
	if err == nil && isCutShort(judged.Recording) && judged.Judgement.Verdict != assertions.Fail {
		// A fault's recovery can still move a scope, and the verdict must be that of the whole run.
		judged, text, err = simulateRun(ctx, job, false)
	}
	if err != nil {
		return nil, err
	}
	trial := capacity.NewTrial(step, job.Profile.PeakRate(), judged.Recording, judged.Judgement)
	trial.CutShort, trial.Work = isCutShort(judged.Recording), capacity.Work(job.Profile, judged.Recording)
	if job.Out != "" {
		err = saveRun(job, text, judged)
	}
	if err != nil {
		return trial, fmt.Errorf("a trial could not be saved: %w; free some space, or use another --out", err)
	}
	return trial, nil
}

func isCutShort(rec *results.Recording) bool {
	return rec.End != nil && rec.End.Stopped == errCannotPass.Error()
}

// simulateRun has a runner of its own, since several go at once.
func simulateRun(ctx context.Context, job runner.Job, stopEarly bool) (judged report.Run, recording []byte, err error) {
	runCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var text bytes.Buffer
	outcome, err := (&runner.Runner{Simulated: true}).Record(runCtx, job, &text, func(prepared *preflight.PreparedRun, options *engine.Options) (func(), error) {
		early := capacity.EarlyStop{Profile: job.Profile, Plan: prepared.Plan}
		// The stop comes from within virtual time, so it comes at the same moment in every run.
		options.EachSecond = func(second live.Second) {
			if stopEarly && runCtx.Err() == nil && early.Failed(second, text.Bytes()) {
				stop(errCannotPass)
			}
		}
		return func() {}, nil
	})
	err = cmp.Or(ctx.Err(), err, outcome.SaveErr)
	if err != nil {
		return judged, nil, err
	}
	judged.Recording, err = results.Read(bytes.NewReader(text.Bytes()))
	judged.Judgement = assertions.Judge(judged.Recording, job.Profile.Assertions)
	return judged, text.Bytes(), err
}

// plan adds the range, the losses and the fixes to a search that has ended. Their trials are not saved.
func (s *simulatedTrials) plan(ctx context.Context, budget float64) error {
	return capacity.Planner{
		Budget: budget, Workers: cap(s.slots), Given: s.Options.Set, Limit: firstLimit,
		Load: func(variant int, set []string) (*profile.Profile, error) {
			p, _, err := s.parse(variant, s.Settings.Start, s.Options.Seed, set...)
			if err == nil {
				err = connect.Simulable(p)
			}
			return p, s.masked(err)
		},
		RunTrial: func(ctx context.Context, step capacity.Step, set []string, seedsUsed int) (*capacity.Trial, error) {
			trial, err := s.try(ctx, step, seedsUsed, set, true, false)
			if err != nil && ctx.Err() == nil { // one case that cannot be run must not cost the others
				reason, _, _ := strings.Cut(s.masked(err).Error(), "\n")
				return &capacity.Trial{Scale: step.Scale, Verdict: assertions.Inconclusive, Reason: reason}, nil
			}
			return trial, err
		},
		Mask: func(set []string) []string { return runner.MaskArgs(set, s.Options.Secrets) },
		Progress: func(line string) error {
			s.runner.Watch.Say(line)
			return s.folder.Save(s.found)
		},
	}.Run(ctx, s.found)
}

// masked takes the secrets out of an error that goes into the report.
func (s *Search) masked(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(s.Options.Secrets.Redact(err.Error()))
}
