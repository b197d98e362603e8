package engine

import (
	"slices"
	"time"

	"go.uber.org/ratelimit"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
)

func (x *extraReader) hasBrowsers(route int) bool { return x.plan.Reads[route].Browser }

// readOldestCopy observes the oldest copy of the key that a browser would still serve, and sends nothing.
// One fresh reply, from the server or from another browser, says nothing about that copy.
func (x *extraReader) readOldestCopy(key *writes.Key, route int) {
	x.askBrowsers(key, route, target.OldestCopy)
}

// revalidate reads as the visitor with the oldest expired copy would on returning, if there is one.
// A validator that does not change with the value keeps such a copy stale for ever.
func (x *extraReader) revalidate(key *writes.Key, route int) {
	x.askBrowsers(key, route, target.ReturningBrowser)
}

// askBrowsers reports whether a browser, if the route has any, showed something other than the key's latest write.
func (x *extraReader) askBrowsers(key *writes.Key, route int, via target.Via) (stale bool) {
	if !x.hasBrowsers(route) {
		return false
	}
	request, sent := key.Request(route), x.clock.Now()
	request.Via = via
	var reply target.Reply
	x.target.Do(request, &reply)
	if via == target.ReturningBrowser {
		if reply.Class() == target.NoReply && reply.Problem() == "" {
			return false // none had anything to ask
		}
		x.closing.Add(1)
	}
	return x.observe(key, route, &reply, sent, x.clock.Now()) && !showsWrite(valueOf(&reply), x.viewOf(key, route).latest)
}

// forBrowserKeys calls do for each written key on each route that has browsers and a bound.
func (x *extraReader) forBrowserKeys(do func(key *writes.Key, route int)) {
	for route, bounds := range x.Bounds {
		if len(bounds) == 0 || !x.hasBrowsers(route) {
			continue
		}
		for _, key := range x.keys {
			if key.Views[route] != nil && !x.stop.Fired() {
				do(key, route)
			}
		}
	}
}

// pollBrowsers takes the place of the rounds on a follower, which does not hear of the writes. It reads the browsers'
// copies often, until the bound of the last planned write has surely expired. timeout is the target's.
func (x *extraReader) pollBrowsers(loadEnded clock.Event, timeout time.Duration, throttle ratelimit.Limiter) {
	const pollsPerBound, minPollPeriod, perKey = 20, 20 * time.Millisecond, 10 * time.Microsecond
	var bounds []time.Duration
	for route := range x.Bounds {
		if x.hasBrowsers(route) {
			bounds = append(bounds, x.Bounds[route]...)
		}
	}
	first, last := clock.Forever, time.Duration(0)
	for _, w := range x.plan.Workloads {
		if w.Writes {
			first, last = min(first, w.Span.From), max(last, w.Span.To)
		}
	}
	if len(bounds) == 0 || first == clock.Forever {
		return
	}
	period := max(min(slices.Min(bounds)/pollsPerBound, 5*minPollPeriod), minPollPeriod, time.Duration(len(x.keys))*perKey)
	end := last + timeout + slices.Max(bounds) + minPollPeriod
	for at := first; !loadEnded.Fired() || x.clock.Now() < end; at = x.clock.Now() + period {
		if !clock.Until(x.clock, at, x.stop.Event()) {
			return
		}
		x.forBrowserKeys(x.readOldestCopy)
	}
	x.forBrowserKeys(func(key *writes.Key, route int) {
		throttle.Take()
		x.revalidate(key, route)
	})
}
