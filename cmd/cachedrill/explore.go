package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner/trials"
	"github.com/cachedrill/cachedrill/internal/search/explore"
)

const exploreExitHelp = `Exit codes:
  0         all that the profile allows was tried, and held
  1         there are findings
  2         bad usage, profile or preflight: no trial was made
  3         inconclusive: no finding, but not all was tried or seen to hold
  4         a fault or a write could not be undone
  130, 143  interrupted: faults undone, findings saved`

const minBudget, maxBudget = 3 * time.Second, 24 * time.Hour

func newExploreCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "explore PROFILE",
		Short: "Look for a schedule of traffic, writes and faults that breaks a bound",
		Long: `Measure a system, aim each known cache failure at it, and search on from what came nearest to a
bound. Each finding is shrunk, run again, and saved as a profile. The trials are ordinary runs. They use
only the profile's routes and written keys, the faults in explore.faults, and at most explore.max_rate.

` + exploreExitHelp,
		Example: `  cachedrill explore flash-sale --simulate --naive
  cachedrill explore staging.yaml --allow staging.shop.example --budget 20m
  cachedrill explore staging.yaml --allow staging.shop.example --set 'explore.faults=[flush, replica-lag]'`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	flags := addExploreFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		return c.explore(args[0], flags)
	}
	return command
}

func (c *console) explore(source string, flags *exploreFlags) error {
	p, err := flags.profile.load(c, source)
	if err != nil {
		return err
	}
	if err := flags.profile.checkStack(p); err != nil {
		return err
	}
	exploration := trials.Exploration{Profile: p, Budget: flags.budget, Recovery: flags.recovery, Out: flags.out, Command: c.repeatCommand()}
	if flags.command.Flags().Changed("stack") {
		exploration.ExtraArgs = []string{"--stack", string(flags.access.Stack)}
	}
	s := c.newSession(*flags.access)
	s.Simulated = flags.simulate
	if !isTerminal(os.Stderr) {
		s.Watch.Progress = nil // in a log, the lines of each second would bury those of each trial
	}
	stopServing, err := s.serveMetrics(flags.metrics)
	if err != nil {
		return err
	}
	defer stopServing()
	view, err := exploration.Run(s.interrupt.context, s.Runner)
	s.view.Close()
	if view == nil {
		return s.interrupt.noLoad(err)
	}
	_ = view.Terminal(c.out, styleOf(os.Stdout)) // the exit code and the files still tell
	code := exitFor(view.Verdict)
	if err != nil {
		code = cmp.Or(code, exitInconclusive)
	}
	return errors.Join(err, cmp.Or(s.interrupt.exitCode(), code))
}

type exploreFlags struct {
	command          *cobra.Command
	profile          *profileFlags
	access           *connect.Access
	budget, recovery time.Duration
	simulate         bool
	out, metrics     string
	// forWorkers names the flags of run that spread it over pods. They are hidden, and refused with a remedy.
	forWorkers []string
}

func addExploreFlags(command *cobra.Command) *exploreFlags {
	f := &exploreFlags{command: command, profile: addProfileFlags(command), access: addAccessFlags(command)}
	flags := command.Flags()
	flags.DurationVar(&f.budget, "budget", 10*time.Minute, "explore for this `TIME`; with --simulate, each "+units.Duration(explore.SimulatedTrial)+" of it is one trial")
	flags.BoolVar(&f.simulate, "simulate", false, "explore in virtual time, against the reference shop")
	flags.DurationVar(&f.recovery, "recover", 2*time.Minute, "stop if a real target has not recovered from a trial in this `TIME`")
	flags.StringVar(&f.out, "out", "", "save the exploration in `DIR` (default cachedrill-runs/NAME-explore-TIME)")
	flags.StringVar(&f.metrics, "metrics", "", "serve Prometheus metrics at `[HOST:]PORT` during each trial; without a host, on loopback")
	var ofRun cobra.Command
	addClusterFlags(&ofRun)
	ofRun.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = true
		flags.AddFlag(flag)
		f.forWorkers = append(f.forWorkers, flag.Name)
	})
	return f
}

func (f *exploreFlags) check() error {
	given := f.command.Flags().Changed
	for _, name := range f.forWorkers {
		if given(name) {
			return fmt.Errorf("--%s is for a run on many workers, and explore sends its load from this machine; leave it out, and give it to run with a finding's profile", name)
		}
	}
	for _, name := range []string{"stack", "metrics", "recover"} {
		if f.simulate && given(name) {
			return fmt.Errorf("--%s is for real time, and --simulate runs on models; leave one out", name)
		}
	}
	switch {
	case f.budget < minBudget || f.budget > maxBudget:
		return fmt.Errorf("--budget %s is out of range; give a time from 3s to 24h, such as 10m", f.budget)
	case f.recovery < 0:
		return errors.New("--recover cannot be negative; give a time such as 30s")
	}
	return nil
}
