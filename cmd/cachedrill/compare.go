package main

import (
	"cmp"
	"errors"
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

func newCompareCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "compare BEFORE AFTER",
		Short: "Set two saved runs side by side",
		Long: `Show how two saved runs differ: their labels and profiles, each bound and the overall figures.
With --expect-fixed, also judge whether the second mends what the first broke, and list the costs.
With --margin, judge whether the second is worse. Without either, the comparison is only shown.

Exit codes: 0 shown, fixed, or no regression; 1 not fixed, or a regression; 2 bad usage; 3 evidence is missing.`,
		Example: `  cachedrill compare incident fixed --expect-fixed --html fixed.html
  cachedrill compare last-release results --margin 10% --json`,
		Args: arguments(2, 2, "the folders of two runs, the earlier first"),
	}
	var question compare.Question
	flags := command.Flags()
	flags.Var(marginFlag{&question.Margin}, "margin", "fail if a figure is worse by more than `PERCENT`, or a bound that held is broken")
	flags.BoolVar(&question.ExpectFixed, "expect-fixed", false, "pass only if what was broken now holds under the same test, and nothing else is broken")
	outputs := addOutputFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		before, errBefore := reopenToCompare(args[0])
		after, errAfter := reopenToCompare(args[1])
		if err := errors.Join(errBefore, errAfter); err != nil {
			return err
		}
		comparison := compare.Compare(before, after, question)
		err := outputs.write(c, renderers{
			terminal: func(w io.Writer) error { return report.TerminalComparison(w, comparison, styleOf(os.Stdout)) },
			page:     func(w io.Writer) error { return html.Comparison(w, comparison) },
			json:     comparison.JSON,
		})
		if err != nil {
			return err
		}
		return exitFor(comparison.Verdict())
	}
	return command
}

func reopenToCompare(dir string) (compare.Run, error) {
	run, bounds, err := runner.Reopen(dir)
	if err != nil {
		return compare.Run{}, err
	}
	return compare.Run{Run: run, Profile: bounds.Values()}, nil
}

// marginFlag is the value of --margin.
type marginFlag struct{ margin *compare.Margin }

func (marginFlag) String() string { return "" }
func (marginFlag) Type() string   { return "percent" }

func (f marginFlag) Set(text string) error {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := units.ParseNumber(digits)
	if !isPercent || err != nil || percent < 0 || percent > 10_000 {
		return errors.New("give a percentage from 0% to 10000%, such as 10%")
	}
	*f.margin = compare.Margin{Stated: true, Share: percent / 100}
	return nil
}

// outputFlags say where compare and trend put their answer. name is the command's, and that of its files.
type outputFlags struct {
	name, page, out string
	json            bool
}

type renderers struct{ terminal, page, json func(io.Writer) error }

func addOutputFlags(command *cobra.Command) *outputFlags {
	f := &outputFlags{name: command.Name()}
	command.Flags().StringVar(&f.page, "html", "", "write a page to `FILE`")
	command.Flags().StringVar(&f.out, "out", "", "write "+f.name+".html and "+f.name+".json in `DIR`")
	command.Flags().BoolVar(&f.json, "json", false, "print JSON in place of the text")
	return f
}

func (f *outputFlags) write(c *console, render renderers) error {
	err := writeOutput("--html", f.page, render.page)
	if err == nil && f.out != "" {
		base := filepath.Join(f.out, f.name)
		err = cmp.Or(writeOutput("--out", base+".html", render.page), writeOutput("--out", base+".json", render.json))
	}
	switch {
	case err != nil:
		return err
	case f.json:
		return render.json(c.out)
	}
	_ = render.terminal(c.out) // the exit code still tells
	return nil
}
