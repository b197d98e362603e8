// Package runner makes a run, from the profile to the verdict, and puts back what a killed run left.
// Every command that sends load goes through it, as do the leader of many workers and the package drill.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/export"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/results"
)

var errDiskFull = errors.New("the disk is full")

// Runner makes the runs of one command, one at a time.
type Runner struct {
	// Access says what a run in real time may reach. Its Say is taken from Watch.
	Access connect.Access
	Watch  Watch
	// Simulated has a shop profile run in virtual time, on models.
	Simulated bool
	// OwnProcess says that this program is the cachedrill command. Only then
	// can it be started again as a watchdog, and its garbage collector be tuned.
	OwnProcess bool
	// WholeRecording has a result's recording read into memory, for programs that use its Cells. Otherwise it is streamed.
	WholeRecording bool
	// Metrics, if set, follows each run.
	Metrics *export.Metrics

	// warned keeps the trials of a search from repeating each other's warnings.
	warned map[string]bool
}

// Watch shows a run to the user. Either part may be left out.
type Watch struct {
	Say      func(line string)
	Progress func(live.Progress)
}

// Job is one run.
type Job struct {
	Profile *profile.Profile
	// Command repeats the run, and goes into the recording. See MaskArgs.
	Command []string
	// Labels go into the recording, with their secrets masked.
	Labels results.Labels
	// Doubt, if set, keeps the run from passing, and says why.
	Doubt string
	// Out is the run's folder. The default is a new one in cachedrill-runs.
	Out string
	// Remote, if set, stands in for Record: workers elsewhere make the run, and it downloads their recording.
	Remote func(context.Context, *saved.Folder, Watch) (Outcome, error)
	// Quiet leaves out the run's announcement, warnings and progress.
	Quiet bool
	// Admit, if set, sees the run after preflight, and may still refuse it.
	Admit func(*preflight.PreparedRun) error
}

// PreflightError says why connecting or preflight refused a run. Another profile may yet pass.
type PreflightError struct{ Err error }

func (e PreflightError) Error() string { return e.Err.Error() }
func (e PreflightError) Unwrap() error { return e.Err }

// Outcome is how a run's load ended. The verdict is in its recording.
type Outcome struct {
	// Left is what is not known to be put back, and Unknown says why there may be more.
	Left    run.Leftovers
	Unknown error
	// Repaired is what the run's writes damaged, and the restore then mended.
	Repaired []results.Damage
	// SaveErr is set if the run could not be saved in full.
	SaveErr error
}

// Result is a run that was judged and saved.
type Result struct {
	Outcome
	// Report is nil if the recording cannot be read.
	Report *report.View
	// NotUndone is a NotUndoneError if anything may be left.
	NotUndone error
}

// Run is a run's whole life. Cancelling ctx stops the load, and Run still puts everything back and judges what
// was recorded. An error means that no load was sent, and that no folder is left.
func (r *Runner) Run(ctx context.Context, job Job) (_ *Result, err error) {
	p := job.Profile
	folder, err := saved.Create(job.Out, p.Name, time.Now())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			folder.Discard()
		}
	}()

	// This tells "undo" that the run is alive when its journal cannot: in preflight, and while workers keep the journal.
	err = journal.Hold(folder.Recording)
	var held locks
	if err == nil && job.Remote == nil {
		held, err = lockSystem(p)
	}
	defer held.release()
	// This comes after the locks, since a watchdog gives up its journal before it gives up those.
	if err == nil && !r.Simulated {
		err = RefuseAbandoned(folder.Path)
	}
	if err != nil {
		return nil, err
	}

	var outcome Outcome
	if job.Remote == nil {
		outcome, err = r.recordInFolder(ctx, job, folder, held)
	} else {
		outcome, err = job.Remote(ctx, folder, r.Watch)
	}
	if err != nil {
		return nil, err
	}
	outcome.SaveErr = errors.Join(outcome.SaveErr, folder.Recording.Close())
	held.release()
	forgetOriginals(folder.Path)

	result := &Result{Outcome: outcome, NotUndone: outcome.notUndone(job, folder.Path)}
	result.Report, err = r.judgeAndSave(p, folder.Path)
	if err := cmp.Or(outcome.SaveErr, err); err != nil {
		result.SaveErr = fmt.Errorf("the run could not be saved in full: %w; %s", err, noRoomRemedy)
	}
	return result, nil
}

// Protect comes between preflight and the load, and sees to it that someone can undo the run if this process dies.
// It adds the journal, the watchdog or the workers to the options. An error refuses the run.
// release is called once everything has been put back.
type Protect func(*preflight.PreparedRun, *engine.Options) (release func(), err error)

// Record is the middle of a run's life, which needs no folder: connect, preflight, protect, load and close.
// With many workers it happens on the leader, and the rest of Run on the user's machine.
// protect may be nil if the run changes nothing. An error means that no load was sent.
func (r *Runner) Record(ctx context.Context, job Job, out io.Writer, protect Protect) (Outcome, error) {
	defer r.limitGarbage(garbagePercent(job.Profile))()
	return r.onClock(ctx, func(virtual *clock.Virtual, stop *run.Stop) (Outcome, error) {
		prepared, err := r.prepare(ctx, job.Profile, virtual, stop)
		if err != nil {
			return Outcome{}, PreflightError{err}
		}
		defer func() {
			if err := prepared.Env.Close(); err != nil {
				r.say("warning: " + err.Error())
			}
		}()
		if job.Admit != nil {
			if err := job.Admit(prepared); err != nil {
				return Outcome{}, err
			}
		}
		var options engine.Options
		release := func() {}
		if protect != nil {
			release, err = protect(prepared, &options)
			if err != nil {
				return Outcome{}, err
			}
		}

		if !job.Quiet {
			r.announce(prepared)
			options.Progress, options.Failed = r.Watch.Progress, r.sayFailed()
		}
		prepared.Plan.Command, prepared.Plan.Labels = job.Command, MaskLabels(job.Labels, job.Profile.Secrets())
		prepared.Plan.Doubt = cmp.Or(prepared.Plan.Doubt, job.Doubt)
		if r.Metrics != nil {
			options.EachSecond = r.Metrics.Follow(prepared.Plan)
		}
		ended, err := engine.Run(prepared, out, stop, options)
		release() // not deferred: after a panic the watchdog must stay, to undo the run
		outcome := Outcome{Repaired: ended.Repaired, SaveErr: err}
		if !r.Simulated { // there, what is left ends with the models
			outcome.Left = ended.Leftovers
		}
		return outcome, nil
	})
}

// Simulate records a shop profile in virtual time, and streams the recording to out. It uses
// one core and shares nothing, so several can run at once. Cancelling ctx stops the run early.
func Simulate(ctx context.Context, p *profile.Profile, out io.Writer, watch Watch) error {
	r := Runner{Simulated: true, Watch: watch}
	outcome, err := r.Record(ctx, Job{Profile: p}, out, nil)
	return cmp.Or(err, outcome.SaveErr)
}

const noRoomRemedy = "free some space, or use another --out"

// recordInFolder holds some of the disk back, so that a run which fills it can still end in order.
func (r *Runner) recordInFolder(ctx context.Context, job Job, folder *saved.Folder, held locks) (Outcome, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	recording, err := folder.Reserve(func() { stop(errDiskFull) })
	if err != nil {
		return Outcome{}, err
	}
	defer recording.Release()
	began := time.Now()
	outcome, err := r.Record(ctx, job, recording, func(prepared *preflight.PreparedRun, options *engine.Options) (func(), error) {
		if err := SaveProfile(job.Profile, folder); err != nil {
			return nil, err
		}
		release, err := r.protect(prepared, options, folder.Path, held)
		return func() {
			recording.Release() // the journal may need the room for its last lines
			release()
		}, err
	})
	if err == nil && r.Simulated {
		r.say(fmt.Sprintf("The simulation took %s.", units.Duration(time.Since(began))))
	}
	return outcome, err
}

// SaveProfile saves the profile as it is run, with its secrets masked.
func SaveProfile(p *profile.Profile, folder *saved.Folder) error {
	resolved, err := p.Resolved()
	if err != nil {
		return err
	}
	return folder.WriteProfile(resolved)
}

func (r *Runner) say(line string) {
	if r.Watch.Say != nil {
		r.Watch.Say(line)
	}
}

// sayFailed leaves out what it said during the warm-up, which the load's recording repeats.
func (r *Runner) sayFailed() func(results.FailedRequest) {
	said := map[[2]string]bool{}
	return func(f results.FailedRequest) {
		kind := [2]string{f.Route, f.Cause}
		if !said[kind] {
			said[kind] = true
			r.say("failed: " + f.String())
		}
	}
}

func (r *Runner) announce(prepared *preflight.PreparedRun) {
	p, plan := prepared.Profile, prepared.Plan
	if r.warned == nil {
		r.warned = map[string]bool{}
	}
	for _, warning := range prepared.Warnings {
		if !r.warned[warning] {
			r.warned[warning] = true
			r.say("warning: " + warning)
		}
	}
	verb := "Running"
	if plan.Simulated {
		verb = "Simulating"
	}
	line := fmt.Sprintf("%s %s against %s for %s", verb, p.Name, plan.Target, units.Duration(p.Duration))
	if peak := p.PeakRate(); peak > 0 {
		line += ", at up to " + units.Rate(peak)
	}
	if plan.Workers > 1 {
		line += fmt.Sprintf(", from %d workers", plan.Workers)
	}
	r.say(line + ".")
}

// judgeAndSave judges the recording in dir, and writes the reports beside it.
func (r *Runner) judgeAndSave(p *profile.Profile, dir string) (*report.View, error) {
	if r.OwnProcess {
		// The history of the written keys comes into memory now. By default it would take twice its size, on top of what the load left.
		debug.FreeOSMemory()
	}
	defer r.limitGarbage(min(garbagePercent(p), judgingGarbage))()
	read := saved.StreamRecording
	if r.WholeRecording {
		read = saved.ReadRecording
	}
	recording, err := read(dir)
	if err != nil {
		return nil, err
	}
	judged := report.Run{Recording: recording, Dir: dir}
	// If a full disk or a lost leader cut the recording short, only the journal knows what was put back.
	err = saved.Settle(&judged, p.Ephemeral())
	judged.Judgement = assertions.Judge(recording, p.Assertions)
	view := report.NewView(judged)
	return view, errors.Join(err, saved.Write(view))
}

// Reopen judges the saved run in dir again, against its own bounds.
func Reopen(dir string) (report.Run, *profile.Bounds, error) {
	judged, err := saved.Reopen(dir)
	if err == nil && judged.Recording.End == nil {
		err = awaitJournal(dir, 10*time.Second)
		if err == nil {
			judged, err = saved.Reopen(dir) // it may have ended meanwhile
		}
	}
	if err != nil {
		return judged, nil, err
	}
	bounds, err := profile.LoadBounds(filepath.Join(dir, saved.ProfileFile), nil, judged.Recording.Plan)
	if err == nil {
		err = saved.Settle(&judged, bounds.OnShop())
	}
	if err != nil {
		return judged, nil, err
	}
	judged.Judgement = assertions.Judge(judged.Recording, bounds.Assertions)
	return judged, bounds, nil
}
