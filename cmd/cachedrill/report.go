package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/export"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

type reportFlags struct {
	profile, out, csv, hdr string
	incident               string
	set                    []string
	interval               time.Duration
}

func newReportCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "report DIR [PROFILE]",
		Short: "Judge and render a saved run again",
		Long: `Judge the run saved in DIR again, and write its reports. It sends no load and needs only the folder.
Given other assertions, by --set or in PROFILE, it saves the new verdict as a run of its own and
leaves DIR as it is.

Exit codes: 0 pass; 1 fail; 2 bad usage or profile; 3 inconclusive; 4 the run left something behind.`,
		Example: `  cachedrill report results --details
  cachedrill report results --profile stricter.yaml --out stricter
  cachedrill report results --set assertions.stale_window.max=500ms
  cachedrill report results --csv run.csv --hdr run.hlog --interval 5s`,
	}
	var f reportFlags
	flags := command.Flags()
	flags.StringVar(&f.profile, "profile", "", "judge against the assertions in `FILE`, which needs no other key; the same as giving PROFILE")
	flags.StringArrayVar(&f.set, "set", nil, "override a key of the assertions, as `PATH=YAML`: assertions.0.max=2s")
	flags.StringVar(&f.out, "out", "", "save the verdict, with a copy of the recording, in `DIR` (default for new bounds: cachedrill-runs/NAME-TIME)")
	flags.StringVar(&f.incident, "incident", "", "draw the incident in `FILE`, as fit writes it, over the run from now on; the verdict stays")
	flags.StringVar(&f.csv, "csv", "", "write the figures of each interval to `FILE`")
	flags.StringVar(&f.hdr, "hdr", "", "write latency to `FILE` as an HdrHistogram interval log")
	flags.DurationVar(&f.interval, "interval", time.Second, "the `WIDTH` of an interval in --csv and --hdr")
	c.addDetailsFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 2 && f.profile == "":
			f.profile = args[1]
		case len(args) != 1:
			return errors.New(`report takes the folder of a run, and at most one profile; see "cachedrill report --help"`)
		}
		if flags.Changed("interval") && f.csv == "" && f.hdr == "" {
			return errors.New("--interval is for exports; add --csv or --hdr, or change a bound's every with --set")
		}
		return c.report(args[0], f)
	}
	return command
}

func (c *console) report(dir string, f reportFlags) error {
	run, own, err := runner.Reopen(dir)
	if err != nil {
		return err
	}
	if f.incident != "" {
		run.Recording.Plan.Incident, err = profile.LoadIncident(f.incident)
		if err != nil {
			return err
		}
	}
	bounds, changed := own, f.profile != "" || len(f.set) > 0
	if changed {
		source := cmp.Or(f.profile, filepath.Join(dir, saved.ProfileFile))
		bounds, err = profile.LoadBounds(source, f.set, run.Recording.Plan)
		if err != nil {
			return err
		}
		if len(bounds.Assertions) == 0 {
			return fmt.Errorf("%s: there are no assertions to judge the run against; add an assertions key that lists some", source)
		}
		run.Judgement = assertions.Judge(run.Recording, bounds.Assertions)
	}
	if err := f.export(run.Recording); err != nil {
		return err
	}
	// An edit of the folder's own profile gives other bounds too.
	changed = changed || saved.JudgedOtherwise(dir, own.Assertions)
	if changed || f.out != "" {
		if err := runner.SaveCopy(&run, f.out, own, bounds, changed); err != nil {
			return err
		}
	}
	code := exitFor(run.Judgement.Verdict)
	view := report.NewView(run)
	if err = saved.Write(view); err != nil {
		code, err = cmp.Or(code, exitInconclusive), fmt.Errorf("the reports could not be saved: %w; name a writable folder with --out", err)
	}
	_ = view.Terminal(c.out, c.verdictStyle()) // the exit code and the files still tell
	if view.NotUndone() {
		return errors.Join(err, runner.UndoAdvice(dir), exitNotUndone)
	}
	return errors.Join(err, code)
}

func (f reportFlags) export(rec *results.Recording) error {
	if f.csv == "" && f.hdr == "" {
		return nil
	}
	if filepath.Clean(f.csv) == filepath.Clean(f.hdr) {
		return errors.New("--csv and --hdr name the same file; give each its own")
	}
	if err := export.CheckInterval(rec, f.interval); err != nil {
		return fmt.Errorf("--interval: %w", err)
	}
	return errors.Join(
		writeOutput("--csv", f.csv, func(w io.Writer) error { return export.CSV(w, rec, f.interval) }),
		writeOutput("--hdr", f.hdr, func(w io.Writer) error { return export.HdrLog(w, rec, f.interval) }))
}

// writeOutput writes the file that a flag names, if it names one.
func writeOutput(flag, path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	if saved.IsRunFile(path) {
		return fmt.Errorf("%s %s: this is one of a run's own files; choose another name", flag, path)
	}
	var text paged.Store
	err := errors.Join(write(&text), os.MkdirAll(filepath.Dir(path), 0o755))
	if err == nil {
		err = saved.ReplaceFrom(path, text.Reader())
	}
	if err != nil {
		return fmt.Errorf("%s: %w; name a file that can be written", flag, err)
	}
	return nil
}
