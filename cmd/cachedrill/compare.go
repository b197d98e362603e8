package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/compare"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

const comparisonFile = "compare.html"

func newCompareCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "compare BEFORE AFTER",
		Short: "Set two saved runs side by side",
		Long: `Show each bound and the overall figures of two saved runs. With --margin, also judge whether
the second is worse than the first. Without it, the comparison is only shown.

Exit codes: 0 shown, or no regression; 1 a regression; 2 bad usage; 3 evidence is missing to rule one out.`,
		Example: `  cachedrill compare incident fixed --html fixed.html
  cachedrill compare last-release results --margin 10%`,
	}
	marginText := command.Flags().String("margin", "", "fail if a figure is worse by more than `PERCENT`, or a bound that held is broken")
	page := command.Flags().String("html", "", "write the comparison as a page to `FILE`")
	out := command.Flags().String("out", "", "write the comparison as a page to "+comparisonFile+" in `DIR`")
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		if len(args) != 2 {
			return errors.New(`compare takes the folders of two runs, the earlier first; see "cachedrill compare --help"`)
		}
		var margin compare.Margin
		if command.Flags().Changed("margin") {
			margin, err = parseMargin(*marginText)
			if err != nil {
				return err
			}
		}
		before, _, errBefore := runner.Reopen(args[0])
		after, _, errAfter := runner.Reopen(args[1])
		if err := errors.Join(errBefore, errAfter); err != nil {
			return err
		}
		comparison := compare.Compare(before, after, margin)
		render := func(w io.Writer) error { return html.Comparison(w, comparison) }
		err = writeOutput("--html", *page, render)
		if err == nil && *out != "" {
			err = writeOutput("--out", filepath.Join(*out, comparisonFile), render)
		}
		if err != nil {
			return err
		}
		_ = report.TerminalComparison(c.out, comparison, styleOf(os.Stdout)) // the exit code still tells
		return exitFor(comparison.Verdict())
	}
	return command
}

func parseMargin(text string) (compare.Margin, error) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := units.ParseNumber(digits)
	if !isPercent || err != nil || percent < 0 || percent > 10_000 {
		return compare.Margin{}, fmt.Errorf("--margin %q is not a percentage from 0%% to 10000%%; write one such as 10%%", text)
	}
	return compare.Margin{Stated: true, Share: percent / 100}, nil
}
