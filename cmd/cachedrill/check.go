package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/results"
)

func newCheckCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "check PROFILE",
		Short: "Try a profile's routes, signals and privileges, and print its plan",
		Long: `Do all that run does before the load: validate the profile, read a key on each route, read
each signal and check each fault's privileges. Then print what was found, what a run would do,
and the hit ratio and database load that arithmetic predicts. It sends no load, write or fault.

Exit codes: 0 ready to run; 2 not.`,
		Example: `  cachedrill check flash-sale
  cachedrill check staging.yaml --allow staging.shop.example`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	profile, access := addProfileFlags(command), addAccessFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := profile.load(c, args[0])
		if err != nil {
			return err
		}
		if p.Shop == nil && command.Flags().Changed("stack") {
			return errStackWithTarget
		}
		access.Say = c.newLive().Say
		env, prepared, err := preflight(p, *access, c.catchInterrupts(access.Say))
		if err != nil {
			return err
		}
		sections := prepared.Describe()
		err = env.Close()
		_ = report.Sections(c.out, sections, styleOf(os.Stdout)) // the exit code still tells
		if slices.ContainsFunc(prepared.Routes, func(t engine.RouteProbe) bool { return t.Reply.Fate != results.Answered }) {
			return errors.Join(err, errors.New("a route gave no expected reply, so its fields could not be checked; try again when the target is healthy"))
		}
		return err
	}
	return command
}
