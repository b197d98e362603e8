package writes

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// Requests outside the load begin at minRate or more, and speed up for as long as the target keeps answering.
	minRate     = 200
	maxRate     = 5000
	maxInFlight = 16
	// slowestRate is what a target that throttles or fails can bring the rate down to.
	slowestRate = 4
	// maxOutage is how long a target may fail every request, and maxThrottling how long it may answer 429, before it is given up.
	maxOutage     = 30 * time.Second
	maxThrottling = 3 * time.Minute
	// usualPause follows a 429 that names no time.
	usualPause = time.Second
)

// SideRate is the rate a second for requests that are no part of the load: a small
// share of that, but enough to keep up with the keys that it writes.
func SideRate(p *profile.Profile) int {
	rate := max(minRate, p.PeakRate()/10)
	for _, w := range p.Workloads {
		if w.Writes() && w.For > 0 {
			rate = max(rate, float64(len(w.WrittenRanks(p.Catalog(), p.Seed)))/w.For.Seconds())
		}
	}
	return int(min(rate, maxRate))
}

// client sends the requests that are no part of the load, as fast as the target allows.
type client struct {
	system   System
	inFlight int
	// impatient is set for the reads beside the load. They are sent once, and an outage never ends them for good.
	impatient bool

	sent atomic.Int64

	mu            sync.Mutex
	rate, maxRate float64
	// next is the earliest time for another request, and pausedUntil the end of a wait that the target asked for.
	next, pausedUntil time.Duration
	// Reads and writes fail apart, as when only the admin service is down.
	reads, writes outage
}

// outage is a run of failures without a success between them.
type outage struct {
	begun, givenUp bool
	since          time.Duration
	last           string
}

func (ks *Keys) newClient(rate int) *client {
	return &client{system: ks.system, inFlight: min(maxInFlight, cmp.Or(ks.system.MaxInFlight, ks.profile.Target.MaxInFlight)), rate: float64(rate), maxRate: maxRate}
}

// each calls do for every index below count, several at a time.
func (c *client) each(count int, do func(index int)) {
	var taken atomic.Int64
	group := clock.NewGroup(c.system.Clock)
	for range min(c.inFlight, count) {
		group.Go(func() {
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				do(i)
			}
		})
	}
	group.Wait()
}

// send repeats a request only while the target answers 429. To a cache, a read is a snapshot, which comes back as the body.
func (c *client) send(request *target.Request, reply *target.Reply) target.Raw {
	if c.impatient {
		return c.sendOnce(request, reply)
	}
	for {
		if last, givenUp := c.givenUp(request.Write); givenUp {
			*reply = target.Reply{Fate: results.Failed, Cause: "not tried, since the target kept failing: " + last, Unsent: true}
			return target.Raw{}
		}
		raw := c.sendOnce(request, reply)
		if reply.Class() != target.Throttled {
			return raw
		}
	}
}

func (c *client) sendOnce(request *target.Request, reply *target.Reply) (raw target.Raw) {
	c.awaitTurn()
	inspector, inspects := c.system.Target.(target.Inspector)
	cache, snapshots := c.system.Target.(target.Cache)
	switch {
	case inspects:
		raw = inspector.Inspect(request, reply)
	case snapshots && !request.Write:
		raw.Body = []byte(cache.Snapshot(request, reply))
	default:
		c.system.Target.Do(request, reply)
	}
	c.adapt(request.Write, reply, raw.RetryAfter())
	return raw
}

func (c *client) awaitTurn() {
	c.sent.Add(1)
	for paused := true; paused; {
		c.mu.Lock()
		now := c.system.Clock.Now()
		turn := max(now, c.next, c.pausedUntil)
		c.next = turn + time.Duration(float64(time.Second)/c.rate)
		c.mu.Unlock()
		c.system.Clock.Sleep(turn - now)

		c.mu.Lock()
		paused = c.pausedUntil > turn && !c.impatient
		c.mu.Unlock()
	}
}

// mayPass reports whether a failure is of a kind that goes away by itself.
func mayPass(reply *target.Reply) bool {
	class := reply.Class()
	return reply.Fate != results.Answered && (class == target.NoReply || class == target.ServerError || class == target.Throttled)
}

// adapt speeds up after an answer and slows down after a failure.
func (c *client) adapt(write bool, reply *target.Reply, retryAfter time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, o := c.system.Clock.Now(), c.outageOf(write)
	if !mayPass(reply) {
		c.rate, o.begun = min(c.rate+1, c.maxRate), false
		return
	}
	if !o.begun {
		o.begun, o.since = true, now
	}
	limit := maxOutage
	if reply.Class() == target.Throttled || retryAfter > 0 {
		limit, retryAfter = maxThrottling, max(retryAfter, usualPause)
	}
	o.last = reply.Problem()
	if now+retryAfter-o.since > limit {
		o.givenUp = true
		return
	}
	// The requests that were already on their way fail too, and say nothing new.
	if now >= c.pausedUntil {
		c.rate = max(c.rate/2, slowestRate)
	}
	if retryAfter > 0 {
		c.pausedUntil = max(c.pausedUntil, now+retryAfter)
	}
}

func (c *client) outageOf(write bool) *outage {
	if write {
		return &c.writes
	}
	return &c.reads
}

func (c *client) givenUp(write bool) (lastFailure string, givenUp bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.outageOf(write)
	return o.last, o.givenUp && !c.impatient
}

// showProgress says how far the work has got every few seconds, until its result is called.
func (ks *Keys) showProgress(describe func() string) (end func()) {
	const first, every = 2 * time.Second, 5 * time.Second
	if ks.system.Say == nil {
		return func() {}
	}
	ended, teller := ks.system.Clock.NewEvent(), clock.NewGroup(ks.system.Clock)
	teller.Go(func() {
		for wait := first; !ended.Wait(wait); wait = every {
			ks.system.Say(describe())
		}
	})
	return func() {
		ended.Fire()
		teller.Wait()
	}
}
