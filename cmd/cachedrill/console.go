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
	writers  []*nonBlockingWriter
	details  bool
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

func (c *console) verdictStyle() report.Style {
	style := styleOf(os.Stdout)
	style.Details = c.details
	return style
}

// interrupt turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop.
type interrupt struct {
	context context.Context
	code    atomic.Int32
}

// catchInterrupts keeps catching for the rest of the process: a second Ctrl-C must not cut the undoing short.
// Since no signal ends the process any more, it must not wait for ever on standard output either.
func (c *console) catchInterrupts(say func(string)) *interrupt {
	c.out = c.secrets.Writer(c.nonBlocking(os.Stdout))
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
	// stuckAfter is how long a write may take before the reader counts as stuck.
	stuckAfter = 250 * time.Millisecond
	// maxExitWait is how long the exit waits for a stuck reader.
	maxExitWait = 5 * time.Second
	maxBacklog  = 1 << 20
)

// nonBlockingWriter is an output whose reader cannot hold up a run: a full pipe would otherwise
// stop the recording, the abort rules and the undoing. What a stuck reader has not
// taken waits in a backlog, and past mostBacklog is dropped.
type nonBlockingWriter struct {
	to io.Writer

	mu      sync.Mutex
	backlog []byte
	// emptied is closed when the backlog has been written. It is nil while there is none.
	emptied chan struct{}
	err     error
}

func (w *nonBlockingWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	if len(w.backlog) < maxBacklog {
		w.backlog = append(w.backlog, text...)
	}
	idle := w.emptied == nil
	if idle {
		w.emptied, w.err = make(chan struct{}), nil
		go w.writeBacklog()
	}
	w.mu.Unlock()
	if idle {
		// Waiting keeps the two outputs in order, and reports a closed one.
		if err := w.drain(time.Now().Add(stuckAfter)); err != nil {
			return 0, err
		}
	}
	return len(text), nil
}

func (w *nonBlockingWriter) writeBacklog() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.backlog) > 0 {
		text := bytes.NewReader(w.backlog)
		w.backlog = nil
		w.mu.Unlock()
		_, err := text.WriteTo(w.to)
		w.mu.Lock()
		w.err = err
	}
	close(w.emptied)
	w.emptied = nil
}

// drain waits for the backlog to be written, and returns the last write's error.
func (w *nonBlockingWriter) drain(deadline time.Time) error {
	w.mu.Lock()
	emptied := w.emptied
	w.mu.Unlock()
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(time.Until(deadline)):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// nonBlocking wraps an output, and has the exit wait a while for it.
func (c *console) nonBlocking(to io.Writer) io.Writer {
	w := &nonBlockingWriter{to: to}
	c.writers = append(c.writers, w)
	return w
}

func (c *console) drain() {
	deadline := time.Now().Add(maxExitWait)
	for _, w := range c.writers {
		_ = w.drain(deadline) // there is nowhere left to tell
	}
}
