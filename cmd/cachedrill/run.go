package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/fleet"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/export"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/run/runner/trials"
)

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
	labels := addLabelFlag(command)
	c.addDetailsFlag(command)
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
		if err := profile.checkStack(p); err != nil {
			return err
		}
		job := runner.Job{Profile: p, Command: c.repeatCommand(), Labels: labels, Out: *out}
		if cluster.wanted() {
			return c.runOnCluster(job, fleet.Launch{Source: args[0], Options: profile.chosen(c), Permissions: access.Permissions}, cluster)
		}
		s := c.newSession(*access)
		stopServing, err := s.serveMetrics(*metrics)
		if err != nil {
			return err
		}
		defer stopServing()
		return c.run(s, job)
	}
	return command
}

// session is a runner that shows its runs on the console, and heeds signals.
type session struct {
	*runner.Runner
	view      *report.Live
	interrupt *interrupt
}

func (c *console) newSession(access connect.Access) session {
	view := report.NewLive(c.err, isTerminal(os.Stderr), styleOf(os.Stderr))
	r := &runner.Runner{Access: access, OwnProcess: true, Watch: runner.Watch{Say: view.Say, Progress: view.Update}}
	return session{r, view, c.catchInterrupts(view.Say)}
}

// serveMetrics does nothing if the address is empty.
func (s session) serveMetrics(address string) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	server, err := export.Serve(address)
	if err != nil {
		return nil, fmt.Errorf("--metrics %s: %w", address, err)
	}
	s.Metrics = &server.Metrics
	s.view.Say("Serving metrics at " + server.URL)
	return func() { server.Close() }, nil
}

// run makes a run, prints its verdict, and ranks the reasons for an exit code.
func (c *console) run(s session, job runner.Job) error {
	result, err := s.Run(s.interrupt.context, job)
	s.view.Close()
	if err != nil {
		return s.interrupt.noLoad(err)
	}
	code := exitInconclusive
	if result.Report != nil {
		code = exitFor(result.Report.Judgement.Verdict)
		_ = result.Report.Terminal(c.out, c.verdictStyle()) // the exit code and the files still tell
	}
	if result.SaveErr != nil {
		code = cmp.Or(code, exitInconclusive) // a run whose evidence could not be saved is no pass
	}
	return errors.Join(result.SaveErr, result.NotUndone, cmp.Or(s.interrupt.exitCode(), code))
}

func newSimulateCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "simulate PROFILE",
		Short: "Run a shop profile in virtual time",
		Long: `Run a profile with a shop block in virtual time: the same workloads, faults, shop code and
assertions as run, on models of the cache and the database. One seed gives one result.

` + exitCodeHelp,
		Example: `  cachedrill simulate flash-sale
  cachedrill simulate flash-sale --naive --seed 7
  cachedrill simulate production.yaml --scale 3 --set shop.database.connections=40`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	profile := addProfileFlags(command)
	out := command.Flags().String("out", "", "save the run in `DIR` (default cachedrill-runs/NAME-TIME)")
	labels := addLabelFlag(command)
	c.addDetailsFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := profile.load(c, args[0])
		if err == nil {
			err = connect.Simulable(p)
		}
		if err != nil {
			return err
		}
		s := c.newSession(connect.Access{})
		s.Simulated = true
		// Simulated seconds pass faster than a screen is worth redrawing.
		shown := time.Now()
		s.Watch.Progress = func(progress live.Progress) {
			if time.Since(shown) >= 250*time.Millisecond {
				shown = time.Now()
				s.view.Update(progress)
			}
		}
		doubt := trials.ModelDoubt(s.interrupt.context, p, s.Watch.Say)
		return c.run(s, runner.Job{Profile: p, Command: c.repeatCommand(), Labels: labels, Doubt: doubt, Out: *out})
	}
	return command
}

func newCheckCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "check PROFILE",
		Short: "Try a profile's routes, signals and privileges, and print its plan",
		Long: `Do all that run does before the load: validate the profile, read a key on each route, read
each signal and check each fault's privileges. Then print what was found, what a run would do,
and the hit ratio and database load that arithmetic predicts. It sends no load, write or fault.

Exit codes: 0 ready to run; 2 not.`,
		Example: `  cachedrill check flash-sale
  cachedrill check staging.yaml --allow staging.shop.example
  cachedrill check staging.yaml --allow staging.shop.example --trace`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	profile, access := addProfileFlags(command), addAccessFlags(command)
	trace := command.Flags().Bool("trace", false, "print every HTTP request to the target and its reply on standard error, with secrets masked")
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := profile.load(c, args[0])
		if err != nil {
			return err
		}
		if err := profile.checkStack(p); err != nil {
			return err
		}
		if *trace {
			access.Exchanges = exchanges.NewTrace(p.Secrets().Redact)
		}
		s := c.newSession(*access)
		prepared, err := s.Check(s.interrupt.context, p)
		if *trace {
			_ = access.Exchanges.WriteTrace(c.err) // the plan and the exit code still tell
		}
		if err != nil {
			return s.interrupt.noLoad(err)
		}
		sections := prepared.Describe()
		err = prepared.Env.Close()
		_ = report.Sections(c.out, sections, styleOf(os.Stdout)) // the exit code still tells
		if !prepared.RoutesAnswered() {
			return errors.Join(err, errors.New("a route gave no expected reply, so its fields could not be checked; try again when the target is healthy"))
		}
		return err
	}
	return command
}

func newWatchdogCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:    "watchdog",
		Short:  "Started by run, to undo everything if that is killed, and its faults if it is stopped",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// A CI runner may signal every process of a job. Only the run's own state is a cue.
			signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			log, err := runner.BeWatchdog(os.Stdin, os.Stdout, c.secrets)
			c.err = cmp.Or(log, c.err)
			return err
		},
	}
}
