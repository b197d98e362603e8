package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/run/runner"
)

func newUndoCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "undo DIR",
		Short: "Undo what a killed run left behind",
		Long: `Undo the faults and restore the keys that the run saved in DIR did not put back, and read
them back. It is safe to repeat, and leaves alone a run that is still going.
Give it the run's environment variables, and its --allow and --allow-exec.

Exit codes: 0 nothing is left; 2 bad usage, or a run is still going; 4 something could not be undone.`,
		Example: `  cachedrill undo cachedrill-runs/staging-20260301-120000 --allow staging.shop.example
  cachedrill undo cachedrill-runs --all --allow staging.shop.example`,
		Args: oneArgument("the folder of one run, search or exploration, or with --all a folder of them"),
	}
	undo := runner.Undo{Secrets: c.secrets}
	addPermissionFlags(command, &undo.Permissions)
	command.Flags().StringArrayVar(&undo.Set, "set", nil, "override a key of target, personas, cache or database, as `PATH=YAML`")
	command.Flags().BoolVar(&undo.Keep, "keep", false, "accept each key as it is, unless it holds a value that the run wrote")
	all := command.Flags().Bool("all", false, "DIR is a folder of runs: undo each that left something, the latest first")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *all && undo.Keep {
			return errors.New("--keep gives up a run's originals, so it is for one run at a time; name that run's folder, without --all")
		}
		c.catchInterrupts(func(string) { fmt.Fprintln(c.err, "Still putting everything back.") })
		if *all {
			undo.Dir = args[0]
			return undo.All(c.out)
		}
		undo.Dir = runner.RunToUndo(args[0])
		return undo.AfterWatchdog(c.out, c.err)
	}
	return command
}
