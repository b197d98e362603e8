package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/command"
	"github.com/cachedrill/cachedrill/internal/engine"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/saved"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/profiles"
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
  cachedrill run staging.yaml --allow staging.shop.example --scale 0.5 --out results`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	profile, access := addProfileFlags(command), addAccessFlags(command)
	out := command.Flags().String("out", "", "save the run in `DIR` (default cachedrill-runs/NAME-TIME)")
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := profile.load(c, args[0])
		if err != nil {
			return err
		}
		if p.Shop == nil && command.Flags().Changed("stack") {
			return errors.New("--stack is for the reference shop, and this profile has a target of its own; leave the flag out")
		}
		return c.run(p, *access, *out)
	}
	return command
}

func (c *console) run(p *profiles.Profile, access engine.Access, out string) error {
	live := c.newLive()
	defer live.Close()
	access.Say = live.Say
	interrupt := catchInterrupts(live.Say)
	folder, err := saved.Create(out, p.Name, time.Now())
	if err != nil {
		return err
	}
	world, checked, err := preflight(p, access, interrupt)
	if err != nil {
		folder.Discard()
		return err
	}
	release, err := prepareFolder(p, checked, access.Permissions, folder)
	if err != nil {
		folder.Discard()
		return errors.Join(err, world.Close())
	}
	announce(live, p, checked)
	checked.Plan.Command = c.repeatCommand()
	left, err := checked.Run(folder.Recording, interrupt.stop, live.Update)
	release()
	err = errors.Join(err, folder.Recording.Close())
	if err := world.Close(); err != nil {
		live.Say("warning: " + err.Error())
	}
	live.Close()

	code, err := c.conclude(folder.Path, p.Assertions, err)
	if left.Any() {
		return errors.Join(err, left, retryHint(p, folder.Path), exitNotUndone)
	}
	return errors.Join(err, cmp.Or(interrupt.exitCode(), code))
}

func retryHint(p *profiles.Profile, dir string) error {
	if p.Shop != nil {
		return nil
	}
	return fmt.Errorf("to try again: cachedrill undo %s, with the same --allow flags", command.Line{dir})
}

func preflight(p *profiles.Profile, access engine.Access, interrupt *interrupt) (world *engine.World, checked *engine.Checked, err error) {
	if world, err = engine.Connect(interrupt.context, p, access); err == nil {
		if checked, err = engine.Preflight(p, world, interrupt.stop); err != nil {
			err = errors.Join(err, world.Close())
		}
	}
	if code := interrupt.exitCode(); err != nil && code != 0 {
		err = errors.Join(engine.ErrStopped, code)
	}
	return world, checked, err
}

// prepareFolder saves what must be on disk before the load.
func prepareFolder(p *profiles.Profile, checked *engine.Checked, permissions engine.Permissions, folder *saved.Folder) (release func(), err error) {
	resolved, err := p.Resolved()
	if err == nil {
		err = folder.WriteProfile(resolved)
	}
	if err != nil {
		return nil, err
	}
	return protect(p, checked, permissions, folder.Path)
}

func announce(live *report.Live, p *profiles.Profile, checked *engine.Checked) {
	for _, warning := range checked.Warnings {
		live.Say("warning: " + warning)
	}
	verb := "Running"
	if checked.Plan.Simulated {
		verb = "Simulating"
	}
	line := fmt.Sprintf("%s %s against %s for %s", verb, p.Name, checked.Plan.Target, units.Duration(p.Duration))
	if peak := p.PeakRate(); peak > 0 {
		line += ", at up to " + units.Rate(peak)
	}
	live.Say(line + ".")
}

// conclude judges the recording in dir, prints the verdict and saves the reports.
// A run whose evidence could not be saved is no pass.
func (c *console) conclude(dir string, bounds []assertions.Assertion, saveErr error) (exitCode, error) {
	code := exitInconclusive
	recording, err := saved.ReadRecording(dir)
	if err == nil {
		run := report.Run{Recording: recording, Judgement: assertions.Judge(recording, bounds), Dir: dir}
		code, err = exitFor(run.Judgement.Verdict), saved.WriteReports(run)
		_ = report.Terminal(c.out, run, styleOf(os.Stdout)) // the exit code and the files still tell
	}
	if err = cmp.Or(saveErr, err); err != nil {
		return cmp.Or(code, exitInconclusive), fmt.Errorf("the run could not be saved in full: %w; free some space, or use another --out", err)
	}
	return code, nil
}
