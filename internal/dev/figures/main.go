// Figures simulates the situations in a published description of the reference
// shop, and sets each result beside the published one. scripts/figures runs it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	page := flag.String("write", "", "update the table in this `page`")
	quick := flag.Bool("quick", false, "leave out the slow rows")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: scripts/figures [-quick] [-write docs/project/performance.md] [PART OF A ROW'S NAME]...")
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen, err := choose(rows, flag.Args(), *quick)
	if err != nil {
		exit(2, err)
	}
	figures, err := measureAll(chosen, os.Stderr)
	if err == nil {
		err = printTable(os.Stdout, figures)
	}
	if err == nil && *page != "" {
		err = updatePage(*page, figures)
	}
	if err = errors.Join(err, check(figures)); err != nil {
		exit(1, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(code)
}

// choose keeps the rows whose name holds one of the filters, or all if there is none.
func choose(all []row, filters []string, quick bool) (chosen []row, err error) {
	var names []string
	used := map[string]bool{}
	for _, r := range all {
		if quick && r.slow {
			continue
		}
		names = append(names, r.name)
		wanted := len(filters) == 0
		for _, filter := range filters {
			if strings.Contains(r.name, filter) {
				wanted, used[filter] = true, true
			}
		}
		if wanted {
			chosen = append(chosen, r)
		}
	}
	for _, filter := range filters {
		if !used[filter] {
			return nil, fmt.Errorf("no row has %q in its name; use one of %s", filter, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}

// measureAll runs the rows on all cores, and returns their figures in the rows' order.
func measureAll(chosen []row, progress io.Writer) ([]figure, error) {
	found := make([][]figure, len(chosen))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	// Slow rows start first, so that no core is left with one at the end.
	for _, slow := range []bool{true, false} {
		for i, r := range chosen {
			if r.slow != slow {
				continue
			}
			group.Go(func() (err error) {
				start := time.Now()
				found[i], err = r.measure()
				_, _ = fmt.Fprintf(progress, "%s took %.1fs\n", r.name, time.Since(start).Seconds())
				return err
			})
		}
	}
	err := group.Wait()
	return slices.Concat(found...), err
}
