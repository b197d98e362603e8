package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

const capacityExitHelp = `Exit codes:
  0         the limit was found, or --max passed; with --need, that scale passed
  1         no scale passed, or the limit is below --need
  2         bad usage, profile or preflight: no trial was made
  3         inconclusive: the answer is only "at least", and the limit was not seen
  4         a fault or a write could not be undone
  130, 143  interrupted: faults undone, finished trials saved`

func newCapacityCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "capacity PROFILE",
		Short: "Find the largest --scale at which every assertion passes",
		Long: `Run a profile at rising scales until a bound breaks, close in on the limit and repeat it.
Print the headroom, the bound that gives first and every trial. Each trial is a whole run, with
its faults and writes.

` + capacityExitHelp,
		Example: `  cachedrill capacity flash-sale --simulate
  cachedrill capacity flash-sale --simulate --vary shop.database.connections=10,20,40
  cachedrill capacity staging.yaml --allow staging.shop.example --max 4 --need 2`,
		Args: oneArgument("one profile: a file or a built-in name"),
	}
	flags := addCapacityFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := flags.settle()
		if err != nil {
			return err
		}
		plan, err := c.planSearch(args[0], flags, settings)
		if err != nil {
			return err
		}
		return c.search(plan, flags, settings)
	}
	return command
}

func (c *console) search(plan *searchPlan, flags *capacityFlags, settings capacity.Settings) error {
	folder, err := capacity.CreateFolder(flags.out, plan.name, time.Now())
	if err != nil {
		return err
	}
	runner := c.newRunner(*flags.access)
	defer runner.live.Close()
	found := &capacity.Report{Profile: plan.name, Simulated: flags.simulate, Naive: plan.options.Naive, Command: c.repeatCommand(), Settings: settings}
	for _, set := range plan.variants {
		found.AddVariant(c.redactAll(set))
	}
	search := capacity.Search{
		Settings: settings, Variants: len(plan.variants), Workers: 1,
		Try: (&realTrials{realRuns: runner, plan: plan, folder: folder, flags: flags, probeScale: settings.Start / 4}).try,
		Keep: func(variant int, trial capacity.Trial) error {
			found.Add(variant, trial)
			v := found.Variants[variant]
			runner.live.Say(fmt.Sprintf("%s: %s", strings.Join(append([]string{fmt.Sprint("Trial ", len(v.Trials))}, v.Set...), ", "), trial))
			return folder.Save(found)
		},
		// A real trial is never made in vain, and its folder may hold a journal.
		Discard: func(capacity.Step) {},
	}
	if flags.simulate {
		search.Workers = runtime.GOMAXPROCS(0)
		search.Try = func(ctx context.Context, step capacity.Step) (*capacity.Trial, error) {
			return simulateTrial(ctx, plan, step, folder.Of(step))
		}
		search.Discard = func(step capacity.Step) { _ = os.RemoveAll(folder.Of(step)) } // at worst it takes up room
	}
	err = folder.Save(found)
	if err == nil {
		err = search.Run(runner.interrupt.context)
	}
	runner.live.Close()
	return c.concludeSearch(found, folder, err, runner.interrupt.exitCode())
}

func (c *console) concludeSearch(found *capacity.Report, folder capacity.Folder, err error, interrupted exitCode) error {
	notUndone := errors.Is(err, exitNotUndone)
	if interrupted != 0 && !notUndone {
		err = errors.New("interrupted")
	}
	if found.Empty() && len(folder.Runs()) == 0 {
		folder.Discard()
		return errors.Join(err, cmp.Or(interrupted, exitUsage))
	}
	code := exitFor(found.Verdict)
	if err != nil {
		found.Stopped, _, _ = strings.Cut(c.secrets.Redact(strings.TrimSpace(err.Error())), "\n")
		err, code = errors.Join(err, folder.Save(found)), cmp.Or(interrupted, code, exitInconclusive)
	}
	_ = report.Sections(c.out, found.Sections(folder), styleOf(os.Stdout)) // the exit code and the files still tell
	if notUndone {
		return err
	}
	return errors.Join(err, code)
}
