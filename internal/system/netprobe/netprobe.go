// Package netprobe times replies from Valkey, PostgreSQL or an HTTP server, to
// show a network fault as a client meets it.
package netprobe

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Env looks up ${env:NAME}.
type Env = func(name string) (string, error)

// conn is a connection that is ready for requests.
type conn interface {
	// fetch times replies of size bytes in all, or the smallest one if size is 0.
	fetch(ctx context.Context, size int) (time.Duration, error)
	close()
}

type dialer func(ctx context.Context) (conn, error)

// Hosts lists the hosts that measuring would contact. It makes no lookup or connection.
func Hosts(through string, env Env) ([]string, error) {
	_, hosts, err := parse(through, env, &tls.Config{MinVersion: tls.VersionTLS12})
	return hosts, err
}

func parse(through string, env Env, trust *tls.Config) (dialer, []string, error) {
	address, err := template.Expand(through, env)
	if err != nil {
		return nil, nil, err
	}
	// The parser's own error would quote the password.
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" {
		u = &url.URL{}
	}
	switch u.Scheme {
	case "redis", "valkey", "rediss", "valkeys":
		return valkeyDialer(u, trust), []string{u.Hostname()}, nil
	case "http", "https":
		return httpDialer(u, trust), []string{u.Hostname()}, nil
	case "postgres", "postgresql":
		return postgresDialer(strings.TrimSpace(address))
	default:
		return nil, nil, errMalformed
	}
}

var errMalformed = errors.New("this is not a URL that can be measured; write redis://HOST:PORT, postgres://USER@HOST:PORT/DATABASE " +
	"or http://HOST:PORT/PAGE, with special characters in a password percent-encoded")

// Prober is a control.Prober. It is safe for concurrent use.
type Prober struct {
	env  Env
	open context.Context
	end  func()
}

// New returns a Prober that has no connection yet.
func New(env Env) *Prober {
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
	dial, _, err := parse(through, p.env, trust)
	if err != nil {
		return nil, problem.Under("through", err)
	}
	opened := &path{dial: dial}
	opened.open, opened.end = context.WithCancel(p.open)
	context.AfterFunc(opened.open, func() { opened.keep(nil) })
	return opened, nil
}

// path keeps one connection between readings, as an application's pool would.
type path struct {
	dial dialer
	open context.Context
	end  func()

	mu   sync.Mutex
	idle conn
}

func (p *path) Close() { p.end() }

func (p *path) Measure(size int, limit time.Duration) (took time.Duration, err error) {
	ctx, cancel := context.WithTimeout(p.open, limit)
	defer cancel()
	c := p.take()
	if c == nil {
		c, err = p.dial(ctx)
		if err != nil {
			return 0, classify(ctx, err)
		}
	}
	took, err = c.fetch(ctx, size)
	if err != nil {
		err = classify(ctx, err)
		c.close()
		return 0, err
	}
	p.keep(c)
	return took, nil
}

func (p *path) take() conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.idle
	p.idle = nil
	return c
}

func (p *path) keep(c conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != nil {
		p.idle.close()
	}
	p.idle = c
	if c != nil && p.open.Err() != nil {
		c.close()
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
