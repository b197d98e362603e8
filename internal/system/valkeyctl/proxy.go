package valkeyctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// listServers is the remedy for what cannot be done through a proxy or a balancer.
const listServers = "list the servers behind it in cache.url"

// frontEnd says what stands between cachedrill and the servers, if anything does.
type frontEnd struct {
	// proxy is set if it reads each command and passes on only those with a key, as twemproxy does.
	proxy atomic.Bool
	// balancer is set if it passes whole connections on, but to different servers, as HAProxy can.
	balancer atomic.Bool
}

func (f *frontEnd) isProxy() bool { return f != nil && f.proxy.Load() }

// hidesServers fails if no single server can be told at the address.
func (f *frontEnd) hidesServers(address string) error {
	switch {
	case f.isProxy():
		return fmt.Errorf("%s is a proxy that passes on only commands with a key; %s", address, listServers)
	case f.balancer.Load():
		return errBalancer(address)
	default:
		return nil
	}
}

func errBalancer(address string) error {
	return fmt.Errorf("%s leads each connection to one of several servers; %s", address, listServers)
}

// passedOn are the single commands that a proxy is sent. It may hang up on any other, and so fail all that share the connection.
var passedOn = []string{"PING", "GET", "SET", "DEL"}

// ExpiryScript is PEXPIRETIME for a proxy, which is older than that command, but passes on a script with a key.
const ExpiryScript = "return redis.call('PEXPIRETIME', KEYS[1])"

// findProxy is for an address at which the client library's greeting failed. If a bare PING is answered there, it is a proxy.
func (c *Control) findProxy(address string, greeting error) (found bool, err error) {
	// The library gets on with an old server, which calls HELLO an unknown command.
	if unreachable(greeting) || deniedAccess(greeting) || errorHas(greeting, "NOPERM") || errorHas(greeting, "unknown command") {
		return false, nil
	}
	ask := func(words ...string) error {
		conn, err := c.nodes.logIn(context.Background(), address, &net.Dialer{Timeout: callTimeout}, c.nodes.tlsFor(address))
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = conn.do(words...)
		return err
	}
	err = ask("PING")
	switch {
	case hungUp(err):
		return false, errors.New(address + ": it hangs up on every command; check that the server behind any proxy is up, and use rediss:// if it wants TLS")
	case deniedAccess(err), errors.Is(err, errNotValkey):
		return false, c.nodes.explain(address, err)
	}
	// The greeting may have failed for another reason, such as a database that is not there or a server that was just ending.
	if err != nil || ask("HELLO", "2") == nil {
		return false, nil
	}
	if c.nodes.server.database != 0 {
		return false, errors.New(address + ": this is a proxy, which chooses the database itself; remove the number from the URL")
	}
	c.nodes.front.proxy.Store(true)
	return true, nil
}

// withoutHello is a connection on which the client library's HELLO, which no option turns off, is sent as a PING.
type withoutHello struct {
	net.Conn
	greeted bool
}

// Write changes only the first, which is the whole greeting. A later one may carry any bytes as a value.
func (c *withoutHello) Write(data []byte) (int, error) {
	if c.greeted {
		return c.Conn.Write(data)
	}
	c.greeted = true
	login, found := bytes.CutSuffix(data, encode([]string{"HELLO", "2"}))
	if !found {
		return c.Conn.Write(data)
	}
	_, err := c.Conn.Write(slices.Concat(login, encode([]string{"PING"})))
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

// Reach implements driver.CacheClient. It also finds out whether the URL leads to a balancer.
func (c *Control) Reach() error {
	shards, err := c.topology()
	if err != nil {
		return problem.At("url", "%v; check the address, and that the server is up", err)
	}
	if shards[0].clustered || c.sentinels != nil || c.nodes.front.isProxy() {
		return nil
	}
	address, seen := c.nodes.server.address(), map[string]bool{}
	for range driver.BalancerProbes {
		conn, err := c.nodes.logIn(context.Background(), address, &net.Dialer{Timeout: callTimeout}, c.nodes.tlsFor(address))
		if err != nil {
			break
		}
		reply, err := conn.do("INFO", "server")
		_ = conn.Close()
		if err == nil {
			seen[parseInfo(strings.Join(reply, ""))["run_id"]] = true
		}
	}
	c.nodes.front.balancer.Store(len(seen) > 1)
	return nil
}

// expireThroughProxy counts from now, as a proxy hides the servers' clocks.
func expireThroughProxy(moment time.Time) keyCommand {
	return func(_, key string) []string {
		return []string{"PEXPIRE", key, strconv.FormatInt(max(time.Until(moment).Milliseconds(), 1), 10)}
	}
}
