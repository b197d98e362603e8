package main

import (
	"io"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/report/compare"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/report/trend"
)

func newTrendCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "trend DIR...",
		Short: "Follow each figure over many saved runs",
		Long: `Show each figure of many runs of one profile over time, with its noise and the run where it shifted.
A DIR is a run or a folder of runs. A run that is damaged, incomplete or of another profile is skipped and named.
With --margin, also judge whether a figure has drifted from the early runs. Without it, the trend is only shown.

Exit codes: 0 shown, or no drift; 1 a drift; 2 bad usage, or no run to read; 3 evidence is missing to rule one out.`,
		Example: `  cachedrill trend nightly --html trend.html
  cachedrill trend nightly --margin 20% --like nightly/2026-03-01`,
		Args: arguments(1, math.MaxInt, "runs, or folders of runs"),
	}
	var margin compare.Margin
	command.Flags().Var(marginFlag{&margin}, "margin", "fail if a figure has drifted by more than `PERCENT` from the early runs")
	like := command.Flags().String("like", "", "follow the profile of the run in `DIR` (default: the one that most runs have)")
	outputs := addOutputFlags(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		series, err := trend.Read(args, *like)
		if err != nil {
			return err
		}
		found := series.Follow(margin)
		err = outputs.write(c, renderers{
			terminal: func(w io.Writer) error { return found.Terminal(w, styleOf(os.Stdout)) },
			page:     func(w io.Writer) error { return html.Trend(w, found) },
			json:     found.JSON,
		})
		if err != nil {
			return err
		}
		return exitFor(found.Verdict())
	}
	return command
}
