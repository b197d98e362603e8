package memcachedctl

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

const byCommand = "or add run and undo to the step"

// permits fails with the given words if a setting is off.
func (c *Control) permits(setting, otherwise string) error {
	return c.act(func(conn *conn) error {
		settings, err := conn.stats("stats settings")
		if err == nil && settings[setting] == "no" {
			return errors.New(otherwise)
		}
		return err
	})
}

// command sends one that is answered with OK.
func (c *conn) command(text string) error {
	reply, err := c.do(text)
	if err == nil && reply != "OK" {
		return refusal(reply)
	}
	return err
}

// CanFlush implements control.Cache.
func (c *Control) CanFlush(int) error {
	return c.permits("flush_enabled", "flush_all is disabled; start memcached without -F, or give the step a pattern")
}

// Flush implements control.Cache. It takes everything on the server.
func (c *Control) Flush(int) error {
	return c.act(func(conn *conn) error { return conn.command("flush_all") })
}

// CanShutDown implements control.CacheNodes.
func (c *Control) CanShutDown(string) error {
	return c.permits("shutdown_command", "the shutdown command is disabled; start memcached with -A, "+byCommand)
}

// ShutDown implements control.CacheNodes.
func (c *Control) ShutDown(string) error {
	return c.act(func(conn *conn) error {
		// A broken connection must show now: after the command, it is what success looks like.
		_, err := conn.do("version")
		if err != nil {
			return err
		}
		conn.allow(refusalWait)
		_, err = conn.do("shutdown")
		if refused(err) {
			return err
		}
		_ = conn.socket.Close() // the next call finds it closed, and connects anew
		return nil
	})
}

// refusalWait is how long ShutDown listens. A server that obeys says nothing, and may take a second to end.
const refusalWait = 200 * time.Millisecond

// CanLimit implements control.CacheLimiter. No setting says whether the limit can change, so it asks for the one in force.
func (c *Control) CanLimit(address string) error {
	return c.act(func(conn *conn) error {
		node, err := conn.node(address)
		if err == nil {
			err = conn.limit(node.MaxMemory)
		}
		if refused(err) {
			return fmt.Errorf("cache_memlimit is refused (%s); start memcached with -m 8 or more and without -L or -e, %s", err.Error(), byCommand)
		}
		return err
	})
}

func (c *conn) limit(bytes int64) error {
	return c.command(fmt.Sprint("cache_memlimit ", bytes>>20))
}

// Limit implements control.CacheLimiter.
func (c *Control) Limit(limit control.MemoryLimit) error {
	if limit.Address != c.server.address() {
		return errors.New(limit.Address + " is not in cache.url")
	}
	c.expect(limit.Identity) // an undo may come from another process's journal
	err := c.act(func(conn *conn) error {
		err := conn.limit(limit.Bytes)
		if err != nil {
			return err
		}
		now, err := conn.node(limit.Address)
		if err == nil && now.MaxMemory != limit.Bytes {
			return fmt.Errorf("it accepted a limit of %d bytes, but shows %d", limit.Bytes, now.MaxMemory)
		}
		return err
	})
	other, wrong := errors.AsType[*control.WrongServerError](err)
	if wrong && other.Restarted {
		// A restart ends a limit. Whether it brought back the old one can be read.
		now, readErr := c.Node(limit.Address)
		if readErr == nil && now.RunID == other.Found.RunID && now.MaxMemory == limit.Bytes {
			return nil
		}
	}
	return err
}

var errNoPause = errors.New("memcached has no command for that; add run and undo that stop and continue its process, " +
	"as kill -STOP and kill -CONT do, or use a network step")

// CanPause implements control.CachePauser. Only the user's own command can pause memcached, and Stalls then confirms it.
func (*Control) CanPause(int) error { return errNoPause }

// Pause implements control.CachePauser.
func (*Control) Pause(int) error { return errNoPause }

// Resume implements control.CachePauser.
func (*Control) Resume(int) {}

// PauseBroke implements control.CachePauser.
func (*Control) PauseBroke(int) error { return nil }

// Stalls implements control.CachePauser.
func (c *Control) Stalls(_ int, wait time.Duration) (bool, error) {
	answered := make(chan error, 1)
	go func() {
		_, err := c.Planted(0, ".probe")
		answered <- err
	}()
	select {
	case err := <-answered:
		return false, err
	case <-time.After(wait):
		return true, nil
	}
}
