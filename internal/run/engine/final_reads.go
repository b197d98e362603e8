package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/ratelimit"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// finalReadDelay gives ordinary traffic the chance to observe a key first.
const finalReadDelay = 20 * time.Millisecond

// staleBounds returns the stale_window bounds of each read route.
func staleBounds(all []assertions.Assertion, routes []results.ReadRoute) (bounds [][]time.Duration) {
	for _, route := range routes {
		bounds = append(bounds, assertions.StaleBounds(all, route.Name))
	}
	return bounds
}

// finalReader makes sure that every written key is read after each of its stale bounds has expired.
// It does not poll the target: a fast poller causes the very race that it looks for.
type finalReader struct {
	clock  clock.Clock
	stop   *run.Stop
	plan   *results.Plan
	target target.Target
	keys   []*writes.Key
	// bounds is indexed by read route.
	bounds [][]time.Duration
	// observe records what a read showed of a key, and reports whether it showed anything.
	observe  func(key *writes.Key, route int, reply *target.Reply, sent, ended time.Duration) bool
	throttle ratelimit.Limiter
	pending  *clock.Group

	sent atomic.Int64
	// throttled has each *writes.View whose final read waits for the throttle.
	throttled sync.Map
}

// schedule arranges the final reads for a write that has ended. A bound gets one read after it has expired.
// Only if that observes nothing, as during an outage, does one more follow, at the end of the run.
func (f *finalReader) schedule(key *writes.Key, w results.Write) {
	for route, view := range key.Views {
		if view == nil || w.Outcome == results.Refused {
			continue
		}
		for _, bound := range f.bounds[route] {
			expires := w.Ended + bound
			f.pending.Go(func() {
				for _, at := range []time.Duration{expires + finalReadDelay, max(f.plan.Duration, expires+time.Second)} {
					if !clock.Until(f.clock, at, f.stop.Event()) || f.readAfter(key, route, expires) {
						return
					}
				}
			})
		}
	}
}

// readAfter reads the key unless traffic has seen it since expires. It reports false if another read is still needed.
func (f *finalReader) readAfter(key *writes.Key, route int, expires time.Duration) bool {
	view := key.Views[route]
	seen := view.Watch.SeenAfter(expires)
	f.readOldestCopy(key, route)
	if seen && !f.hasBrowsers(route) {
		return true
	}
	if _, anotherWillRead := f.throttled.LoadOrStore(view, true); anotherWillRead {
		return true
	}
	f.throttle.Take()
	f.throttled.Delete(view)
	if f.stop.Fired() {
		return true
	}
	// The browsers come last, or a fresh reply from the server would look as if their copies were fresh too.
	defer f.readOldestCopy(key, route)
	if asked, observed := f.revalidate(key, route); asked || seen {
		return observed || !asked
	}
	f.sent.Add(1)
	_, observed := f.read(key, route, target.PastBrowsers)
	return observed
}

// read sends one read and observes its reply. asked is false if a returning browser had nothing to ask.
func (f *finalReader) read(key *writes.Key, route int, via target.Via) (asked, observed bool) {
	request, sent := key.Request(route), f.clock.Now()
	request.Via = via
	var reply target.Reply
	f.target.Do(request, &reply)
	if via == target.ReturningBrowser && reply.Class() == target.NoReply && reply.Problem() == "" {
		return false, false
	}
	return true, f.observe(key, route, &reply, sent, f.clock.Now())
}

// wait returns the number of final reads, once the last has ended. It reads the browsers' copies once
// more, so that another visitor's fresh read does not look as if a stale copy had been replaced.
func (f *finalReader) wait() int64 {
	f.pending.Wait()
	f.forBrowserKeys(f.readOldestCopy)
	return f.sent.Load()
}

func (f *finalReader) hasBrowsers(route int) bool { return f.plan.Reads[route].Browser }

// readOldestCopy observes the oldest copy of the key that a browser would still serve, and sends nothing.
// One fresh reply, from the server or from another browser, says nothing about that copy.
func (f *finalReader) readOldestCopy(key *writes.Key, route int) {
	if f.hasBrowsers(route) {
		f.read(key, route, target.OldestCopy)
	}
}

// revalidate reads as the visitor with the oldest expired copy would on returning, if there is one.
// A validator that does not change with the value keeps such a copy stale for ever.
func (f *finalReader) revalidate(key *writes.Key, route int) (asked, observed bool) {
	if f.hasBrowsers(route) {
		asked, observed = f.read(key, route, target.ReturningBrowser)
	}
	if asked {
		f.sent.Add(1)
	}
	return asked, observed
}

// forBrowserKeys calls do for each written key on each route that has browsers and a bound.
func (f *finalReader) forBrowserKeys(do func(key *writes.Key, route int)) {
	for route, bounds := range f.bounds {
		if len(bounds) == 0 || !f.hasBrowsers(route) {
			continue
		}
		for _, key := range f.keys {
			if key.Views[route] != nil && !f.stop.Fired() {
				do(key, route)
			}
		}
	}
}

// pollBrowsers takes the place of schedule on a follower, which does not hear of the writes. It reads the browsers'
// copies often, until the bound of the last planned write has surely expired. timeout is the target's.
func (f *finalReader) pollBrowsers(loadEnded clock.Event, timeout time.Duration) {
	const pollsPerBound, perKey = 20, 10 * time.Microsecond
	var bounds []time.Duration
	for route := range f.bounds {
		if f.hasBrowsers(route) {
			bounds = append(bounds, f.bounds[route]...)
		}
	}
	first, last := clock.Forever, time.Duration(0)
	for _, w := range f.plan.Workloads {
		if w.Writes {
			first, last = min(first, w.Span.From), max(last, w.Span.To)
		}
	}
	if len(bounds) == 0 || first == clock.Forever {
		return
	}
	period := max(min(slices.Min(bounds)/pollsPerBound, 5*finalReadDelay), finalReadDelay, time.Duration(len(f.keys))*perKey)
	end := last + timeout + slices.Max(bounds) + finalReadDelay
	for at := first; !loadEnded.Fired() || f.clock.Now() < end; at = f.clock.Now() + period {
		if !clock.Until(f.clock, at, f.stop.Event()) {
			return
		}
		f.forBrowserKeys(f.readOldestCopy)
	}
	f.forBrowserKeys(func(key *writes.Key, route int) {
		f.throttle.Take()
		f.revalidate(key, route)
	})
}
