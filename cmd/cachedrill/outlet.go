package main

import (
	"bytes"
	"io"
	"sync"
	"time"
)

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
