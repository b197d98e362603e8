package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

// interrupt turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop.
type interrupt struct {
	// context ends start-up, and stop ends the run.
	context context.Context
	stop    *engine.Stop
	code    atomic.Int32
}

// catchInterrupts keeps catching for the rest of the process: a second Ctrl-C must not cut the undoing short.
// Since no signal ends the process any more, it must not wait for ever on standard output either.
func (c *console) catchInterrupts(say func(string)) *interrupt {
	c.out = c.secrets.Writer(c.newOutlet(os.Stdout))
	ctx, cancel := context.WithCancel(context.Background())
	i := &interrupt{context: ctx, stop: engine.NewStop(clock.NewReal())}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		i.code.Store(int32(exitSignal) + int32(number))
		i.stop.Fire("interrupted")
		cancel()
		say("Stopping, and putting everything back.")
		for range signals {
			say("Still putting everything back.")
		}
	}()
	return i
}

// exitCode is 0 unless a signal came.
func (i *interrupt) exitCode() exitCode { return exitCode(i.code.Load()) }
