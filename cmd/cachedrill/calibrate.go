package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/search/calibrate"
)

func newCalibrateCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "calibrate RUN... --out FILE",
		Short: "Write a model of your system, from a few gentle runs against it",
		Long: `Work out query times, the pool, lifetimes, a page's entries and the servers' limit from real runs at up
to half the limit, and write them as a shop profile with the first run's traffic and bounds. Then simulate
each run with that model, and show the two side by side. Nothing is sent, and no file is overwritten.

Exit codes:
  0  the model fits the runs, and they show what runs out
  1  the model does not fit the runs
  2  bad usage, or a run that cannot be used: no file was written
  3  the runs were too gentle to show the limit`,
		Example: `  cachedrill run staging.yaml --out calm
  cachedrill run staging.yaml --seed 2 --set workloads.catalog.arrivals=bursts --out bursts
  cachedrill calibrate calm bursts --out model.yaml
  cachedrill capacity model.yaml --simulate`,
	}
	out := command.Flags().String("out", "", "write the profile to `FILE`, which must not exist")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 || *out == "" {
			return fmt.Errorf("calibrate takes the folders of one or more runs, and --out FILE; %s", seeHelp(command))
		}
		err := checkNewFile(*out)
		if err != nil {
			return err
		}
		result, err := calibrate.Calibrate(command.Context(), args)
		if err != nil {
			return err
		}
		err = createFitted(*out, result.Profile)
		if err != nil {
			return err
		}
		_ = report.Sections(c.out, result.Sections(), styleOf(os.Stdout)) // the exit code and the file still tell
		if result.Verdict == assertions.Fail {
			fmt.Fprintf(c.err, "\nWrote %s all the same, to be looked into.\n", *out)
		} else {
			fmt.Fprintf(c.err, "\nWrote %s. Search it with: cachedrill capacity %[1]s --simulate\n", *out)
		}
		return exitFor(result.Verdict)
	}
	return command
}

// checkNewFile refuses a bad --out before the work is done.
func checkNewFile(path string) error {
	_, err := os.Lstat(path)
	if err == nil {
		return fmt.Errorf("%s already exists; remove it, or choose another --out", path)
	}
	_, err = os.Stat(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no folder %s; create it, or choose another --out", filepath.Dir(path))
	}
	return nil
}
