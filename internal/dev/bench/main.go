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
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
)

// A measure prints one part of the table.
type measure struct {
	name string
	take func(*bench) error
}

var measures = []measure{
	{"closed", (*bench).closedLoop},
	{"open", (*bench).highestOpenRate},
	{"lag", (*bench).sendLag},
	{"idle", (*bench).idle},
	{"valkey", (*bench).valkey},
	{"memory", (*bench).memory},
	{"frozen", (*bench).frozen},
}

func main() {
	var b bench
	flag.StringVar(&b.binary, "cachedrill", "cachedrill", "the `program` to measure")
	flag.IntVar(&b.rounds, "rounds", 7, "how many interleaved rounds each ratio takes")
	flag.DurationVar(&b.each, "each", 3*time.Second, "how long a client runs in a round, in whole seconds")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(chosen []string) error {
	if b.rounds < 1 || b.each < time.Second {
		return errors.New("give at least one round of one second")
	}
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no measure %q; choose from %v", name, names)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	release, err := b.prepare(ctx)
	if err != nil {
		return err
	}
	defer release()
	for _, m := range measures {
		if len(chosen) > 0 && !slices.Contains(chosen, m.name) {
			continue
		}
		if err := b.take(m); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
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
