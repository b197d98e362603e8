package trials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/machine"
	"github.com/cachedrill/cachedrill/internal/base/paged"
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
	// wholeTrials has each variant's latest, or nil, and busy counts those that are running.
	wholeTrials []*wholeTrial
	busy        atomic.Int32
}

// wholeTrial is the trial in full of an answer that rests on short ones. It is by far the longest, so it runs beside the others.
type wholeTrial struct {
	step   capacity.Step
	cancel context.CancelFunc
	ended  chan struct{}
	trial  *capacity.Trial
	err    error
}

// followAnswer keeps the whole trial of a variant at the scale that is now likely to be its answer.
func (s *simulatedTrials) followAnswer(ctx context.Context, variant int) {
	step, wanted := s.found.WholeTrial(variant)
	if wanted && s.wholeTrials[variant] != nil && s.wholeTrials[variant].step == step {
		return
	}
	s.dropWhole(variant)
	if !wanted {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &wholeTrial{step: step, cancel: cancel, ended: make(chan struct{})}
	s.wholeTrials[variant] = w
	s.busy.Add(1)
	go func() {
		defer close(w.ended)
		defer s.busy.Add(-1)
		w.trial, w.err = s.try(ctx, step, 0, nil, false, true)
	}()
}

func (s *simulatedTrials) dropWhole(variant int) {
	w := s.wholeTrials[variant]
	if w != nil {
		w.cancel()
		<-w.ended
		s.discard(w.step)
		s.wholeTrials[variant] = nil
	}
}

func (s *simulatedTrials) discard(step capacity.Step) {
	_ = os.RemoveAll(s.folder.Of(step)) // at worst it takes up room
}

func (s *simulatedTrials) busyWorkers() int { return int(s.busy.Load()) }

func (s *simulatedTrials) run(ctx context.Context, search capacity.Search) error {
	search.Workers = s.simulationsAtOnce()
	s.slots, s.wholeTrials = make(chan struct{}, search.Workers), make([]*wholeTrial, len(s.variants))
	defer func() {
		for variant := range s.wholeTrials {
			s.dropWhole(variant)
		}
	}()
	keep := search.Keep
	search.Discard, search.Busy = s.discard, s.busyWorkers
	search.Keep = func(variant int, trial capacity.Trial) error {
		err := keep(variant, trial)
		if search.Workers > 1 && s.Settings.ShortTrial > 0 {
			s.followAnswer(ctx, variant)
		}
		return err
	}
	search.RunTrial = func(ctx context.Context, step capacity.Step) (*capacity.Trial, error) {
		// The verdict rests on the scale that is needed, so that one is always tried in full.
		return s.try(ctx, step, step.Repeat, nil, step.Scale != s.Settings.Need, true)
	}
	for {
		err := search.Run(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
		stands, err := s.finish(ctx)
		if err != nil || stands {
			return err
		}
		// Short trials have misled the search. In the plan they would make every fix seem to buy the difference.
		s.Settings.ShortTrial, s.found.Settings.ShortTrial, search.Made = 0, 0, nil
		for _, v := range s.found.Variants {
			search.Made = append(search.Made, v.Trials)
		}
	}
}

// finish makes the plan. Meanwhile it tries in full each answer that rests on short trials, and reports whether all passed.
func (s *simulatedTrials) finish(ctx context.Context) (stands bool, err error) {
	budget := s.Budget
	for variant, p := range s.profiles {
		s.followAnswer(ctx, variant)
		if s.wholeTrials[variant] != nil {
			scale := s.wholeTrials[variant].step.Scale
			budget -= p.ExpectedRequests() * scale / p.Scale()
			s.runner.Watch.Say(fmt.Sprintf("Trying scale %v for the profile's whole duration.", scale))
		}
	}
	if s.Budget > 0 {
		err = s.plan(ctx, budget)
	}
	stands = true
	for variant, w := range s.wholeTrials {
		if w == nil || err != nil {
			continue
		}
		<-w.ended
		w.cancel()
		s.wholeTrials[variant], err = nil, w.err
		if w.trial != nil {
			s.found.AddWhole(variant, *w.trial)
			s.runner.Watch.Say(s.found.Variants[variant].Latest())
			stands = stands && w.trial.Verdict == assertions.Pass
		}
	}
	return stands, errors.Join(err, s.folder.Save(s.found))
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
	length := s.Settings.TrialLength(whole.Profile)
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
		trial.Work, trial.Lengthened = trial.Work+first.Work, true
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
func simulateRun(ctx context.Context, job runner.Job, stopEarly bool) (judged report.Run, recording io.Reader, err error) {
	runCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var text paged.Store
	outcome, err := (&runner.Runner{Simulated: true}).Record(runCtx, job, &text, func(prepared *preflight.PreparedRun, options *engine.Options) (func(), error) {
		early := capacity.EarlyStop{Profile: job.Profile, Plan: prepared.Plan}
		// The stop comes from within virtual time, so it comes at the same moment in every run.
		options.EachSecond = func(second live.Second) {
			if stopEarly && runCtx.Err() == nil && early.Failed(second, text.Reader()) {
				stop(errCannotPass)
			}
		}
		return func() {}, nil
	})
	err = cmp.Or(ctx.Err(), err, outcome.SaveErr)
	if err != nil {
		return judged, nil, err
	}
	judged.Recording, err = results.Stream(text.Reader())
	judged.Judgement = assertions.Judge(judged.Recording, job.Profile.Assertions)
	return judged, text.Reader(), err
}

// plan adds the range, the losses and the fixes to a search that has ended. Their trials are not saved.
func (s *simulatedTrials) plan(ctx context.Context, budget float64) error {
	return capacity.Planner{
		Budget: budget, Workers: cap(s.slots), Busy: s.busyWorkers, Given: s.Options.Set, Limit: firstLimit,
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
