package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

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
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := profile.load(c, args[0])
		if err == nil {
			err = connect.Simulable(p)
		}
		if err != nil {
			return err
		}
		return c.simulate(p, *out)
	}
	return command
}

func (c *console) simulate(p *profile.Profile, out string) error {
	live := c.newLive()
	defer live.Close()
	interrupt := c.catchInterrupts(live.Say)
	resolved, err := p.Resolved()
	if err != nil {
		return err
	}
	folder, err := saved.Create(out, p.Name, time.Now())
	if err != nil {
		return err
	}
	began, shown, started := time.Now(), time.Now(), false
	watch := runner.Watch{
		Command: c.repeatCommand(),
		Prepared: func(prepared *engine.PreparedRun) {
			started = true
			announce(live, p, prepared, map[string]bool{})
		},
		Progress: func(progress report.Progress) {
			if time.Since(shown) >= 250*time.Millisecond {
				shown = time.Now()
				live.Update(progress)
			}
		},
	}
	err = folder.WriteProfile(resolved)
	if err == nil {
		err = simulateInto(interrupt.context, folder, p, watch)
	}
	if !started {
		folder.Discard()
		return errors.Join(err, cmp.Or(interrupt.exitCode(), exitUsage))
	}
	live.Close()
	live.Say(fmt.Sprintf("The simulation took %s.", units.Duration(time.Since(began))))
	code, err := c.conclude(folder.Path, p, errors.Join(err, folder.Recording.Close()))
	return errors.Join(err, cmp.Or(interrupt.exitCode(), code))
}

func simulateInto(ctx context.Context, folder *saved.Folder, p *profile.Profile, watch runner.Watch) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	recording, err := folder.Reserve(func() { stop(errDiskFull) })
	if err != nil {
		return err
	}
	defer recording.Release()
	return runner.Simulate(ctx, p, recording, watch)
}
