package memcachedctl

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Control is one server, as a cache of one shard. It is safe for concurrent use.
type Control struct {
	server server
	// run keeps this run's markers apart from those of others on the same server.
	run       string
	footprint footprint
	// crawler is held during a listing, as the server makes one at a time.
	crawler chan struct{}

	mu     sync.Mutex
	idle   []*conn
	closed bool
	// pin is the server that faults and undos may reach. It is zero until one has answered.
	pin control.CacheIdentity
	// restartsAllowed is set once something other than cachedrill may have restarted it.
	restartsAllowed bool
	// planted has the key of each marker that may still be there.
	planted map[string]bool
	// firstLookups has, by run id, the lookups that others had made when InUse first asked.
	firstLookups map[string]int64
}

var (
	_ driver.PoolMember     = (*Control)(nil)
	_ control.CacheVersions = (*Control)(nil)
)

func newControl(s server) *Control {
	return &Control{server: s, run: rand.Text(), crawler: make(chan struct{}, 1), planted: map[string]bool{}, firstLookups: map[string]int64{}}
}

// Close removes the markers that no fault removed, and disconnects.
func (c *Control) Close() error {
	var markers []string
	c.mu.Lock()
	for key := range c.planted {
		markers = append(markers, key)
	}
	c.mu.Unlock()
	_, _ = c.delete(markers) // one that cannot be deleted expires
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.idle {
		conn.close()
	}
	c.idle, c.closed = nil, true
	return nil
}

var errBalancer = errors.New("it leads each connection to one of several servers; list the servers behind it in cache.url")

// Reach implements driver.CacheClient. A balancer shows itself by leading new connections to different servers.
func (c *Control) Reach() error {
	var serial int64
	for range driver.BalancerProbes {
		conn, err := c.connect()
		if err == nil {
			err = c.admit(conn)
			conn.close()
		}
		// Containers that start together have the same pid and the same second, but each counts its own connections.
		if err == nil && serial > 0 && conn.serial <= serial {
			err = errBalancer
		}
		if err != nil {
			return problem.At("url", "cannot use the cache at %v", c.explain(err))
		}
		serial = conn.serial
	}
	return nil
}

func (c *Control) connect() (*conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	conn, err := c.server.dial(ctx)
	if err != nil {
		return nil, err
	}
	err = conn.identify()
	if err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// identify asks who answers. memcached has no id, so a process goes by its pid and the second in which it started.
func (c *conn) identify() error {
	c.allow(callTimeout)
	stats, err := c.stats("stats")
	if hungUp(err) || refused(err) || err == nil && stats["limit_maxbytes"] == "" {
		return errProxy
	}
	if err != nil {
		return err
	}
	settings, err := c.stats("stats settings")
	c.identity = control.CacheIdentity{RunID: stats.runID(), Port: settings["tcpport"], Seen: time.Now()}
	c.started, c.serial = time.Now().Add(-stats.uptime()), stats.number("total_connections")
	return err
}

func (f fields) runID() string {
	return fmt.Sprintf("%s-%d", f["pid"], f.number("time")-f.number("uptime"))
}

// uptime leaves out the two seconds with which memcached's count begins.
func (f fields) uptime() time.Duration {
	return time.Duration(max(f.number("uptime")-2, 0)) * time.Second
}

// admit fails unless the connection leads to the server that was identified.
func (c *Control) admit(conn *conn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pin.RunID != "" && !c.pin.Same(conn.identity) {
		// The server counts whole seconds, and its clock ticks once in each.
		restarted := conn.identity.Port == c.pin.Port && conn.started.After(c.pin.Seen.Add(-2*time.Second))
		if !restarted || !c.restartsAllowed {
			return &control.WrongServerError{Want: c.pin, Found: conn.identity, Restarted: restarted}
		}
	}
	c.pin = conn.identity
	return nil
}

// read uses a connection to whichever server answers, so it goes on across a restart. The error is safe to show.
func (c *Control) read(use func(*conn) error) error {
	for {
		conn := c.takeIdle()
		reused := conn != nil
		if !reused {
			var err error
			conn, err = c.connect()
			if err != nil {
				return c.explain(err)
			}
		}
		conn.allow(callTimeout)
		err := use(conn)
		c.release(conn, err == nil)
		// A connection that has rested may be one to a server that has since ended.
		if !reused || !hungUp(err) && !errors.As(err, new(*control.WrongServerError)) {
			return c.explain(err)
		}
	}
}

// act is read on the server that was identified. Faults and undos go through it.
func (c *Control) act(use func(*conn) error) error {
	return c.read(func(conn *conn) error {
		err := c.admit(conn)
		if err != nil {
			return err
		}
		return use(conn)
	})
}

func (c *Control) takeIdle() *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) == 0 {
		return nil
	}
	conn := c.idle[len(c.idle)-1]
	c.idle = c.idle[:len(c.idle)-1]
	return conn
}

func (c *Control) release(conn *conn, sound bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sound && !c.closed {
		c.idle = append(c.idle, conn)
	} else {
		conn.close()
	}
}

// explain names the server, and adds a remedy if one is known.
func (c *Control) explain(err error) error {
	if err == nil {
		return nil
	}
	var remedy string
	switch _, network := errors.AsType[net.Error](err); {
	case errors.As(err, new(tls.RecordHeaderError)):
		remedy = "; if the server has no TLS, start the URL with memcached://"
	case strings.Contains(err.Error(), "x509:"), strings.Contains(err.Error(), "tls:"):
		remedy = "; check ca, cert and server_name in cache.tls"
	case err.Error() == "ERROR":
		remedy = "; the server does not know the command, which needs memcached 1.6.10 or later"
	case hungUp(err):
		remedy = "; it hung up, so check that it is a memcached that is up, and use memcacheds:// if it wants TLS"
	case network:
		remedy = "; check the address, and that the server is up"
	}
	return fmt.Errorf("%s: %w%s", c.server.address(), err, remedy)
}

// Shards implements control.Cache.
func (*Control) Shards() (int, error) { return 1, nil }

// ShardOf implements control.Cache.
func (*Control) ShardOf(string) (int, error) { return 0, nil }

const (
	markerPrefix = "cachedrill:"
	// markerSeconds bounds how long a killed run's markers stay in the cache.
	markerSeconds = 600
)

func (c *Control) markerKey(name string) string { return markerPrefix + c.run + ":" + name }

// Plant implements control.Cache.
func (c *Control) Plant(_ int, name string) error {
	key := c.markerKey(name)
	token, flag, err := keyToken(key)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.planted[key] = true
	c.mu.Unlock()
	return c.act(func(conn *conn) error {
		return c.footprint.record(conn, func(added map[string]int64) error {
			reply, err := conn.do(fmt.Sprintf("ms %s 1%s T%d%s1", token, flag, markerSeconds, endLine))
			if err != nil {
				return err
			}
			added["cmd_set"]++
			// A marker that was never stored would pass for one that a flush has removed.
			if reply != "HD" && reply != "OK" {
				return refusal("the marker was not stored: " + reply)
			}
			return nil
		})
	})
}

// Planted implements control.Cache.
func (c *Control) Planted(_ int, name string) (bool, error) {
	entries, err := c.describe(c.act, []string{c.markerKey(name)})
	return err == nil && entries[0] != nil, err
}

// Servers implements control.CacheIdentities.
func (c *Control) Servers(int) ([]string, error) {
	node, err := c.Primary(0)
	if err != nil {
		return nil, err
	}
	return []string{node.Identity.Label(node.Address)}, nil
}

// Reidentify implements control.CacheIdentities.
func (c *Control) Reidentify(string) { c.expect(control.CacheIdentity{}) }

func (c *Control) expect(identity control.CacheIdentity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pin = identity
}

// AllowRestarts implements control.CacheIdentities.
func (c *Control) AllowRestarts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restartsAllowed = true
}
