// Package memcachedctl lets faults act on one memcached server. Package cachepool joins several.
//
// It speaks the text protocol itself, since it needs the meta commands, the crawler and the
// server's settings, and must know who answers on each connection. No Go client offers those.
package memcachedctl

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

const defaultPort = "11211"

// Driver is a driver.Cache and a driver.ReplyTimer.
type Driver struct{}

// Hosts implements driver.Cache.
func (Driver) Hosts(config driver.CacheConfig) ([]string, error) {
	s, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	return []string{s.host}, nil
}

// Check implements driver.Cache. It also reads the certificates.
func (Driver) Check(config driver.CacheConfig) error {
	_, err := serverOf(config)
	return err
}

// Open implements driver.Cache. It connects at the first call, so that an undo can open a pool in which a server is down.
func (Driver) Open(config driver.CacheConfig) (driver.CacheClient, error) {
	s, err := serverOf(config)
	if err != nil {
		return nil, err
	}
	return newControl(s), nil
}

// server is a parsed URL.
type server struct {
	host, port     string
	user, password string
	// tls is nil for plain connections.
	tls *tls.Config
}

func (s server) address() string { return net.JoinHostPort(s.host, s.port) }

func serverOf(config driver.CacheConfig) (server, error) {
	s, err := parseURL(config.URL)
	switch {
	case err != nil:
		return s, err
	case config.Sentinel != nil:
		return s, problem.At("sentinel", "memcached has no Sentinel; remove this key")
	case s.tls == nil && config.TLS != nil:
		return s, problem.At("tls", "the URL does not ask for TLS; start it with memcacheds://, or remove this key")
	case s.tls == nil:
		return s, nil
	}
	trust, err := config.TLS.Load()
	s.tls = cmp.Or(trust, s.tls)
	return s, problem.Under("tls", err)
}

// parseURL quotes nothing in its errors: in a malformed URL, any part may be the password.
func parseURL(text string) (server, error) {
	refuse := func(what string) (server, error) {
		return server{}, problem.At("url", "%s; write memcached://host:11211 or memcached://user:password@host:11211, with special characters in the password percent-encoded", what)
	}
	if strings.Contains(text[strings.LastIndex(text, "@")+1:], ",") {
		return server{}, problem.At("url", `a URL names one server; write a pool as a list, as in ["memcached://a:11211", "memcached://b:11211"]`)
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return refuse("this is not a URL")
	}
	s := server{host: u.Hostname(), port: cmp.Or(u.Port(), defaultPort), user: u.User.Username()}
	s.password, _ = u.User.Password()
	if u.Scheme == "memcacheds" {
		s.tls = &tls.Config{}
	}
	switch port, err := strconv.ParseUint(s.port, 10, 16); {
	case s.host == "":
		return refuse("the URL names no host")
	case err != nil || port == 0:
		return refuse("the port is not from 1 to 65535")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return refuse("memcached has no databases, so the URL ends with the port")
	case (s.user == "") != (s.password == ""):
		return refuse("a login needs both a user and a password")
	}
	return s, nil
}

// Dialer implements driver.ReplyTimer.
func (Driver) Dialer(address string, trust *tls.Config) (driver.Dialer, []string, error) {
	s, err := parseURL(address)
	if err != nil {
		return nil, nil, driver.ErrNotTimeable
	}
	if s.tls != nil {
		s.tls = cmp.Or(trust, s.tls)
	}
	return func(ctx context.Context) (driver.TimedConn, error) {
		c, err := s.dial(ctx)
		if err != nil {
			return nil, err
		}
		return timedConn{c}, nil
	}, []string{s.host}, nil
}

// timedConn touches no key.
type timedConn struct{ conn *conn }

func (t timedConn) Close() { t.conn.close() }

// Fetch gets its bytes from "version", which has the same short answer every time.
func (t timedConn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	defer context.AfterFunc(ctx, t.Close)()
	commands := make([]string, max(1, size/t.conn.versionSize))
	for i := range commands {
		commands[i] = "version"
	}
	start := time.Now()
	_, err := t.conn.pipeline(commands)
	return time.Since(start), err
}
