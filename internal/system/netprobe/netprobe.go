// Package netprobe times a server's replies, to show a network fault as a client meets it.
// Each protocol is spoken by its driver.
package netprobe

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Prober is a control.Prober. It is safe for concurrent use.
type Prober struct {
	env  func(name string) (string, error)
	open context.Context
	end  func()
	// dials counts the connections that its paths have made.
	dials atomic.Int64
}

// New returns a Prober that has no connection yet. env looks up ${env:NAME}.
func New(env func(name string) (string, error)) *Prober {
	p := &Prober{env: env}
	p.open, p.end = context.WithCancel(context.Background())
	return p
}

// Close closes every path.
func (p *Prober) Close() error {
	p.end()
	return nil
}

// Open implements control.Prober.
func (p *Prober) Open(through string, certificates *tlsconfig.Config) (control.Path, error) {
	trust, err := certificates.Load()
	if err != nil {
		return nil, problem.Under("tls", err)
	}
	address, err := template.Expand(through, p.env)
	if err != nil {
		return nil, problem.Under("through", err)
	}
	dial, _, err := drivers.ReplyTimer(address, trust)
	if err != nil {
		return nil, problem.Under("through", err)
	}
	opened := &path{prober: p, dial: dial}
	_, opened.port, _ = drivers.Server(address) // ReplyTimer has parsed it
	opened.open, opened.end = context.WithCancel(p.open)
	context.AfterFunc(opened.open, func() { opened.keep(nil) })
	return opened, nil
}

// path keeps one connection between readings, as an application's pool would.
type path struct {
	prober *Prober
	dial   driver.Dialer
	port   string
	open   context.Context
	end    func()

	mu   sync.Mutex
	idle driver.TimedConn
	// proxyIsLocal is set once AtProxy has found the proxy's sockets.
	proxyIsLocal bool
	// closedPeers has each connection that AtProxy saw closed. closedBefore of them were so at its first call.
	closedPeers  map[string]bool
	closedBefore int
}

func (p *path) Close() { p.end() }

func (p *path) Measure(size int, limit time.Duration) (took time.Duration, err error) {
	ctx, cancel := p.within(limit)
	defer cancel()
	c, err := p.connection(ctx)
	if err != nil {
		return 0, err
	}
	took, err = c.Fetch(ctx, size)
	if err != nil {
		err = classify(ctx, err)
		c.Close()
		return 0, err
	}
	p.keep(c)
	return took, nil
}

// within limits a call, and counts the connections that it makes. A driver may make several, or one for each request.
func (p *path) within(limit time.Duration) (context.Context, context.CancelFunc) {
	trace := &httptrace.ClientTrace{ConnectStart: func(string, string) { p.prober.dials.Add(1) }}
	return context.WithTimeout(httptrace.WithClientTrace(p.open, trace), limit)
}

func (p *path) connection(ctx context.Context) (driver.TimedConn, error) {
	if c := p.take(); c != nil {
		return c, nil
	}
	c, err := p.dial(ctx)
	if err != nil {
		return nil, classify(ctx, err)
	}
	return c, nil
}

func (p *path) take() driver.TimedConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.idle
	p.idle = nil
	return c
}

// keep makes c the idle connection, and closes any that it replaces.
func (p *path) keep(c driver.TimedConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != nil {
		p.idle.Close()
	}
	p.idle = c
	if c != nil && p.open.Err() != nil {
		c.Close()
		p.idle = nil
	}
}

func classify(ctx context.Context, err error) error {
	var failed *net.OpError
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return control.ErrSilent
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, &failed) && (failed.Op == "read" || failed.Op == "write"):
		return control.ErrCut
	default:
		return errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
}
