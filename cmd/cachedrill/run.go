package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fleet"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/export"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/writes"
)

var errStackWithTarget = errors.New("--stack is for the reference shop, and this profile has a target of its own; leave the flag out")

var errDiskFull = errors.New("the disk is full")

func newRunCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "run PROFILE",
		Short: "Send the load, apply the chaos and judge the assertions",
		Long: `Send a profile's load, apply its chaos and judge its assertions. PROFILE is a YAML file or
the name of a built-in profile. The verdict goes to standard output, progress to standard error.

` + exitCodeHelp,
		Example: `  cachedrill run flash-sale
  cachedrill run flash-sale --naive --stack local
  cachedrill run flash-sale --set workloads.catalog.rate=500/s --seed 7
  cachedrill run staging.yaml --allow staging.shop.example --scale 0.5 --out results
  cachedrill run staging.yaml --allow staging.shop.example --workers 10 --image IMAGE`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	profile, access := addProfileFlags(command), addAccessFlags(command)
	out := command.Flags().String("out", "", "save the run in `DIR` (default cachedrill-runs/NAME-TIME)")
	metrics := command.Flags().String("metrics", "", "serve Prometheus metrics at `[HOST:]PORT` during the run; without a host, on loopback")
	cluster := addClusterFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		if err := cluster.check(access.Stack); err != nil {
			return err
		}
		p, err := profile.load(c, args[0])
		if err != nil {
			return err
		}
		if p.Shop == nil && command.Flags().Changed("stack") {
			return errStackWithTarget
		}
		if cluster.wanted() {
			return c.runOnCluster(p, fleet.Launch{Source: args[0], Options: profile.chosen(), Permissions: access.Permissions}, cluster, *out)
		}
		return c.run(p, *access, *out, *metrics)
	}
	return command
}

func (c *console) run(p *profile.Profile, access connect.Access, out, metrics string) error {
	r := c.newRunner(access)
	if metrics != "" {
		server, err := export.Serve(metrics)
		if err != nil {
			r.live.Close()
			return fmt.Errorf("--metrics %s: %w", metrics, err)
		}
		defer server.Close()
		r.metrics = &server.Metrics
		r.live.Say("Serving metrics at " + server.URL)
	}
	done, err := r.perform(p, out, c.repeatCommand())
	r.live.Close()
	if err != nil {
		return err
	}
	return c.finish(p, done, r.interrupt)
}

// finish judges a performed run, and ranks the reasons for an exit code.
func (c *console) finish(p *profile.Profile, done performed, interrupt *interrupt) error {
	forgetOriginals(done.dir)
	code, err := c.conclude(done.dir, p, done.saveErr)
	if done.left.Any() {
		err = errors.Join(err, done.left)
	}
	if done.left.Any() || done.unknown != nil {
		return errors.Join(err, done.unknown, c.retryHint(p, done.dir), exitNotUndone)
	}
	return errors.Join(err, cmp.Or(interrupt.exitCode(), code))
}

// realRuns makes runs in real time: the one of run, and each trial of capacity.
type realRuns struct {
	console   *console
	access    connect.Access
	live      *report.Live
	interrupt *interrupt
	// metrics is nil unless they are served.
	metrics *export.Metrics
	// warned has the warnings of earlier trials.
	warned map[string]bool
}

func (c *console) newRunner(access connect.Access) *realRuns {
	live := c.newLive()
	access.Say, access.History = live.Say, &writes.History{}
	return &realRuns{console: c, access: access, live: live, interrupt: c.catchInterrupts(live.Say), warned: map[string]bool{}}
}

// performed is a run whose load has ended.
type performed struct {
	dir     string
	left    run.Leftovers
	saveErr error
	// damage is set if a write had to be repaired, and would do the same again.
	damage error
	// unknown says why more may be left.
	unknown error
}

// perform runs a profile and records it in the folder out. An error means that no load was sent.
func (r *realRuns) perform(p *profile.Profile, out string, command []string) (performed, error) {
	folder, err := saved.Create(out, p.Name, time.Now())
	if err != nil {
		return performed{}, err
	}
	done, err := r.performIn(folder, p, command)
	if err != nil {
		folder.Discard()
	}
	return done, err
}

func (r *realRuns) performIn(folder *saved.Folder, p *profile.Profile, command []string) (performed, error) {
	held, err := claimSystem(p)
	if err != nil {
		return performed{}, err
	}
	defer held.release()
	// After the claims, since a watchdog gives up its journal before it gives up those.
	if err := refuseAbandoned(folder.Path); err != nil {
		return performed{}, err
	}
	stop, forget := r.newStop()
	defer forget()
	recording, err := folder.Reserve(func() { stop.Fire(errDiskFull.Error()) })
	if err != nil {
		return performed{}, err
	}
	defer recording.Release()
	env, prepared, err := preflight(p, r.access, r.interrupt)
	if err != nil {
		return performed{}, err
	}
	release, err := prepareFolder(p, prepared, r.access.Permissions, folder, held)
	if err != nil {
		return performed{}, errors.Join(err, env.Close())
	}
	announce(r.live, p, prepared, r.warned)
	prepared.Plan.Command = command
	if r.metrics != nil {
		prepared.EachSecond = r.metrics.Follow(prepared.Plan)
	}
	left, err := prepared.Run(recording, stop, r.live.Update)
	recording.Release()
	release()
	err = errors.Join(err, folder.Recording.Close())
	if err := env.Close(); err != nil {
		r.live.Say("warning: " + err.Error())
	}
	return performed{dir: folder.Path, left: left, damage: prepared.Damage(), saveErr: err}, nil
}

// newStop gives a run a stop of its own, so that its abort does not end the runs after it.
func (r *realRuns) newStop() (stop *engine.Stop, forget func() bool) {
	stop = engine.NewStop(clock.NewReal())
	if r.interrupt.exitCode() != 0 {
		stop.Fire("interrupted")
	}
	return stop, context.AfterFunc(r.interrupt.context, func() { stop.Fire("interrupted") })
}

func (c *console) retryHint(p *profile.Profile, dir string) error {
	if p.Shop != nil && !engine.ReachesPastShop(p) {
		return nil
	}
	return errors.New("to try again: " + report.UndoCommand(dir, c.args))
}

// prepareFolder saves what must be on disk before the load.
func prepareFolder(p *profile.Profile, prepared *engine.PreparedRun, permissions connect.Permissions, folder *saved.Folder, held claims) (release func(), err error) {
	if err := saveProfile(p, folder); err != nil {
		return nil, err
	}
	return protect(p, prepared, permissions, folder.Path, held)
}

func saveProfile(p *profile.Profile, folder *saved.Folder) error {
	resolved, err := p.Resolved()
	if err != nil {
		return err
	}
	return folder.WriteProfile(resolved)
}

// announce gives each warning once, and notes it in warned.
func announce(live *report.Live, p *profile.Profile, prepared *engine.PreparedRun, warned map[string]bool) {
	for _, warning := range prepared.Warnings {
		if !warned[warning] {
			warned[warning] = true
			live.Say("warning: " + warning)
		}
	}
	verb := "Running"
	if prepared.Plan.Simulated {
		verb = "Simulating"
	}
	line := fmt.Sprintf("%s %s against %s for %s", verb, p.Name, prepared.Plan.Target, units.Duration(p.Duration))
	if peak := p.PeakRate(); peak > 0 {
		line += ", at up to " + units.Rate(peak)
	}
	live.Say(line + ".")
}

// conclude judges the recording in dir, prints the verdict and saves the reports.
// A run whose evidence could not be saved is no pass.
func (c *console) conclude(dir string, p *profile.Profile, saveErr error) (exitCode, error) {
	code := exitInconclusive
	run, err := judgeSaved(dir, p, saveErr)
	if run != nil {
		code = exitFor(run.Judgement.Verdict)
		_ = report.Terminal(c.out, *run, styleOf(os.Stdout)) // the exit code and the files still tell
	}
	if err != nil {
		code = cmp.Or(code, exitInconclusive)
	}
	return code, err
}

// judgeSaved judges the recording in dir and saves the reports. The run is nil if the recording cannot be read.
func judgeSaved(dir string, p *profile.Profile, saveErr error) (run *report.Run, err error) {
	// The whole recording comes into memory now. By default it would take twice its size, on top of what the load left.
	debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(30))
	recording, err := saved.ReadRecording(dir)
	if err == nil {
		run = &report.Run{Recording: recording, Dir: dir}
		// If a full disk or a lost leader cut the recording short, only the journal knows what was put back.
		err = saved.Settle(run, p.Shop != nil)
		run.Judgement = assertions.Judge(recording, p.Assertions)
		err = errors.Join(err, saved.WriteReports(*run))
	}
	if err = cmp.Or(saveErr, err); err != nil {
		err = fmt.Errorf("the run could not be saved in full: %w; free some space, or use another --out", err)
	}
	return run, err
}
