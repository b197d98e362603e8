package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/ratelimit"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
)

// closingGrace lets ordinary traffic make the observation first.
const closingGrace = 20 * time.Millisecond

// closer makes sure that every written key is observed after its stale bounds.
// It does not poll: a fast poller causes the very race that it looks for.
type closer struct {
	run *execution
	// bounds is indexed by read route.
	bounds   [][]time.Duration
	throttle ratelimit.Limiter
	pending  *clock.Group
	sent     atomic.Int64
	// closing has each view whose closing read waits for its turn.
	closing sync.Map
}

func newCloser(r *execution) *closer {
	c := &closer{run: r, throttle: clock.NewThrottle(r.clock, writes.SideRate(r.profile)), pending: clock.NewGroup(r.clock)}
	for _, route := range r.Plan.Reads {
		c.bounds = append(c.bounds, assertions.StaleBounds(r.profile.Assertions, route.Name))
	}
	return c
}

// follow arranges the closing reads for a write that ended at the given time.
func (c *closer) follow(key *writes.Key, ended time.Duration) {
	for route, view := range key.Views {
		if view == nil {
			continue
		}
		for _, bound := range c.bounds[route] {
			c.pending.Go(func() { c.close(key, route, ended+bound) })
		}
	}
}

// close sends one read after the bound has expired. Only if that observes nothing,
// as during an outage, does one more follow, at the end of the run.
func (c *closer) close(key *writes.Key, route int, expires time.Duration) {
	r := c.run
	for _, at := range []time.Duration{expires + closingGrace, max(r.Plan.Duration, expires+time.Second)} {
		if !clock.Until(r.clock, at, r.stop.event) || c.observe(key, route, expires) {
			return
		}
	}
}

// observe reports whether the key has been seen since expires, or another task is about to look.
func (c *closer) observe(key *writes.Key, route int, expires time.Duration) bool {
	r, view := c.run, key.Views[route]
	seen := view.Watch.SeenAfter(expires)
	c.lookInBrowsers(key, route)
	if seen && !c.hasBrowsers(route) || !c.setClosing(view, true) {
		return true
	}
	c.throttle.Take()
	c.setClosing(view, false)
	if r.stop.fired() {
		return true
	}
	// The copies come last, or a fresh reply from the server would pass for their healing.
	defer c.lookInBrowsers(key, route)
	if asked, observed := c.revalidate(key, route); asked || seen {
		return observed || !asked
	}
	var reply target.Reply
	sent := r.clock.Now()
	c.sent.Add(1)
	r.env.Target.Do(key.Request(route), &reply)
	return r.observe(key, route, &reply, sent, r.clock.Now())
}

// setClosing reports whether it changed anything.
func (c *closer) setClosing(view *writes.View, closing bool) bool {
	if !closing {
		c.closing.Delete(view)
		return true
	}
	_, already := c.closing.LoadOrStore(view, true)
	return !already
}

// wait returns the number of closing reads, once the last has ended.
func (c *closer) wait() int64 {
	c.pending.Wait()
	c.lookInAllBrowsers()
	return c.sent.Load()
}
