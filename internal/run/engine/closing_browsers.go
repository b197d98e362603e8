package engine

import (
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
)

// lookInBrowsers observes the oldest copy of the key that a browser would still serve.
// One fresh reply, from the server or from another browser, says nothing about that.
func (c *closer) lookInBrowsers(key *writes.Key, route int) {
	r := c.run
	if !c.hasBrowsers(route) {
		return
	}
	request, now := key.Request(route), r.clock.Now()
	request.Via = target.OldestCopy
	var reply target.Reply
	r.env.Target.Do(request, &reply)
	r.observe(key, route, &reply, now, r.clock.Now())
}

func (c *closer) hasBrowsers(route int) bool { return c.run.Plan.Reads[route].Browser }

// lookInAllBrowsers ends the run, so that another visitor's fresh read does not pass for the healing of a copy.
func (c *closer) lookInAllBrowsers() { c.inAllBrowsers(c.lookInBrowsers) }

// inAllBrowsers calls do for each written key on each route that has browsers and a bound.
func (c *closer) inAllBrowsers(do func(key *writes.Key, route int)) {
	for route, bounds := range c.bounds {
		if len(bounds) == 0 || !c.hasBrowsers(route) {
			continue
		}
		for _, key := range c.run.written.All {
			if key.Views[route] != nil && !c.run.stop.fired() {
				do(key, route)
			}
		}
	}
}

// revalidate reads as the visitor with the oldest expired copy would on returning, if there is one.
// A validator that does not change with the value keeps such a copy stale for ever.
func (c *closer) revalidate(key *writes.Key, route int) (asked, observed bool) {
	if !c.hasBrowsers(route) {
		return false, false
	}
	r := c.run
	request, sent := key.Request(route), r.clock.Now()
	request.Via = target.ReturningBrowser
	var reply target.Reply
	r.env.Target.Do(request, &reply)
	if reply.Status == 0 && reply.Problem() == "" {
		return false, false
	}
	c.sent.Add(1)
	return true, r.observe(key, route, &reply, sent, r.clock.Now())
}
