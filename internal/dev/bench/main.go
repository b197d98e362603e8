//go:build linux

// Command bench measures cachedrill beside other load generators; see docs/project/performance.md.
// scripts/bench starts it on the servers' core, and it starts each client on the other.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
)

// A measure prints one figure, or a few that belong together.
type measure struct {
	name string
	take func(*bench) error
}

// measures are those beside the rows of the table.
var measures = []measure{
	{"peers", (*bench).otherGenerators},
	{"open", (*bench).highestOpenRate},
	{"lag", (*bench).sendLag},
	{"idle", (*bench).idle},
	{"valkey", (*bench).valkey},
	{"memory", (*bench).memory},
	{"length", (*bench).length},
	{"frozen", (*bench).frozen},
}

func main() {
	var b bench
	flag.StringVar(&b.binary, "cachedrill", "cachedrill", "the `program` to measure")
	flag.IntVar(&b.rounds, "rounds", 7, "how many interleaved rounds each ratio takes")
	flag.DurationVar(&b.each, "each", 3*time.Second, "how long a client runs in a round, in whole seconds")
	inflate := flag.Bool("inflate", false, "be the loop that only inflates pages; the row \"differ\" starts this")
	flag.Parse()
	var err error
	if *inflate {
		err = inflateFor(b.each)
	} else {
		err = b.run(flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(chosen []string) error {
	if b.rounds < 1 || b.each < time.Second {
		return errors.New("give at least one round of one second")
	}
	wanted, err := choose(chosen)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	release, err := b.prepare(ctx)
	if err != nil {
		return err
	}
	defer release()
	for _, m := range wanted {
		if err := b.take(m); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

// choose returns the named measures, or all if none is named. The name "table" stands for every row.
func choose(chosen []string) ([]measure, error) {
	var all []measure
	for _, r := range rows {
		all = append(all, measure{r.name, r.take})
	}
	all = append(all, measures...)
	if len(chosen) == 0 {
		return all, nil
	}
	names := make([]string, len(all))
	for i, m := range all {
		names[i] = m.name
	}
	var wanted []measure
	for _, name := range chosen {
		switch at := slices.Index(names, name); {
		case at >= 0:
			wanted = append(wanted, all[at])
		case name == "table":
			wanted = append(wanted, all[:len(rows)]...)
		default:
			return nil, fmt.Errorf("there is no measure %q; choose from table, %s", name, strings.Join(names, ", "))
		}
	}
	return wanted, nil
}

// take also says how much time a virtual machine's host withheld, since that shows up as send lag.
func (b *bench) take(m measure) error {
	began := time.Now()
	before, err := cpu.Times(false)
	if err != nil {
		return err
	}
	if err := m.take(b); err != nil {
		return err
	}
	after, err := cpu.Times(false)
	if err == nil {
		fmt.Printf("  steal time: %.1f%% of a core\n\n", 100*(after[0].Steal-before[0].Steal)/time.Since(began).Seconds())
	}
	return err
}
