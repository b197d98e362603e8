package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/report"
)

// console is where commands write. Every known secret is masked on the way.
type console struct {
	args     []string
	secrets  *secrets.Registry
	out, err io.Writer
	outlets  []*outlet
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func styleOf(file *os.File) report.Style {
	if !isTerminal(file) {
		return report.Style{}
	}
	width, _, _ := term.GetSize(int(file.Fd())) // 0 stands for the default
	return report.Style{Color: os.Getenv("NO_COLOR") == "", Width: width}
}

// interrupt turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop.
type interrupt struct {
	context context.Context
	code    atomic.Int32
}

// catchInterrupts keeps catching for the rest of the process: a second Ctrl-C must not cut the undoing short.
// Since no signal ends the process any more, it must not wait for ever on standard output either.
func (c *console) catchInterrupts(say func(string)) *interrupt {
	c.out = c.secrets.Writer(c.newOutlet(os.Stdout))
	ctx, cancel := context.WithCancel(context.Background())
	i := &interrupt{context: ctx}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		i.code.Store(int32(exitSignal) + int32(number))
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

// noLoad gives an exit code to an error that kept a run from sending load.
func (i *interrupt) noLoad(err error) error { return errors.Join(err, cmp.Or(i.exitCode(), exitUsage)) }

const (
	// outletPatience is how long a write may take before the reader counts as stuck.
	outletPatience = 250 * time.Millisecond
	// lastPatience is how long the exit waits for a stuck reader.
	lastPatience = 5 * time.Second
	mostBacklog  = 1 << 20
)

// outlet is an output whose reader cannot hold up a run: a full pipe would otherwise
// stop the recording, the abort rules and the undoing. What a stuck reader has not
// taken waits in a backlog, and past mostBacklog is dropped.
type outlet struct {
	to io.Writer

	mu      sync.Mutex
	backlog []byte
	// emptied is closed when the backlog has been written. It is nil while there is none.
	emptied chan struct{}
	err     error
}

func (o *outlet) Write(text []byte) (int, error) {
	o.mu.Lock()
	if len(o.backlog) < mostBacklog {
		o.backlog = append(o.backlog, text...)
	}
	idle := o.emptied == nil
	if idle {
		o.emptied, o.err = make(chan struct{}), nil
		go o.pour()
	}
	o.mu.Unlock()
	if idle {
		// Waiting keeps the two outputs in order, and reports a closed one.
		if err := o.drain(time.Now().Add(outletPatience)); err != nil {
			return 0, err
		}
	}
	return len(text), nil
}

func (o *outlet) pour() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) > 0 {
		text := bytes.NewReader(o.backlog)
		o.backlog = nil
		o.mu.Unlock()
		_, err := text.WriteTo(o.to)
		o.mu.Lock()
		o.err = err
	}
	close(o.emptied)
	o.emptied = nil
}

// drain waits for the backlog to be written, and returns the last write's error.
func (o *outlet) drain(deadline time.Time) error {
	o.mu.Lock()
	emptied := o.emptied
	o.mu.Unlock()
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(time.Until(deadline)):
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// newOutlet wraps an output, and has the exit wait a while for it.
func (c *console) newOutlet(to io.Writer) io.Writer {
	o := &outlet{to: to}
	c.outlets = append(c.outlets, o)
	return o
}

func (c *console) drain() {
	deadline := time.Now().Add(lastPatience)
	for _, o := range c.outlets {
		_ = o.drain(deadline) // there is nowhere left to tell
	}
}
