package writes

import (
	"cmp"
	"math/big"
	"slices"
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
	// minThrottledRate is what a target that throttles or fails can bring the rate down to.
	minThrottledRate = 4
	// maxOutage is how long a target may fail every request, and maxThrottling how long it may throttle, before it is given up.
	maxOutage     = 30 * time.Second
	maxThrottling = 3 * time.Minute
	// canaryPatience is how long a canary's write may be throttled. Nothing has been changed yet, so there is nothing to insist on.
	canaryPatience = 15 * time.Second
	// defaultPause follows a throttled reply that names no time.
	defaultPause = time.Second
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

// setupClient sends the requests that are no part of the load: reads of originals, canaries, restores and purges.
// It speeds up while the target answers, and backs off when that fails or throttles.
type setupClient struct {
	system   System
	inFlight int
	// noRetry is set for the guard's reads during the load. They are sent once, and an outage never ends them for good.
	noRetry bool

	// sent counts the requests, and lastTook is how long the latest took once it had its turn.
	sent, lastTook atomic.Int64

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
	// throttled is set if the last failure was a request to slow down.
	throttled bool
	since     time.Duration
	last      string
}

// note adds a failure, and returns when the first one came.
func (o *outage) note(now time.Duration, reply *target.Reply) time.Duration {
	if !o.begun {
		o.begun, o.since = true, now
	}
	o.last, o.throttled = reply.Problem(), reply.Class() == target.Throttled
	return o.since
}

func (ks *Keys) newClient() *setupClient {
	return &setupClient{system: ks.system, inFlight: min(maxInFlight, cmp.Or(ks.system.MaxInFlight, maxInFlight)), rate: float64(SideRate(ks.profile)), maxRate: maxRate}
}

// each calls do for every index below count, several at a time.
func (c *setupClient) each(count int, do func(index int)) {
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

// send repeats a request only while the target throttles it. To a cache, a read is a snapshot, which comes back as the body.
func (c *setupClient) send(request *target.Request, reply *target.Reply) target.Raw {
	if c.noRetry {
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

// offer is send for a write that nothing depends on. It ends once writes have been throttled for as long as patience,
// and what is left of the pause that the target asked for then holds up no read.
func (c *setupClient) offer(request *target.Request, reply *target.Reply, patience time.Duration) target.Raw {
	for {
		c.mu.Lock()
		o := c.writes
		c.mu.Unlock()
		if o.begun && o.throttled && c.system.Clock.Now() >= o.since+patience {
			*reply = target.Reply{Fate: results.Unexpected, Cause: o.last, Unsent: true}
			reply.SetClass(target.Throttled)
			return target.Raw{}
		}
		if o.givenUp {
			return c.send(request, reply)
		}
		raw := c.exchange(request, reply)
		if reply.Class() != target.Throttled {
			c.adapt(true, reply, raw.RetryAfter())
			return raw
		}
		c.mu.Lock()
		end := c.writes.note(c.system.Clock.Now(), reply) + patience
		c.mu.Unlock()
		pause := max(raw.RetryAfter(), defaultPause)
		if c.system.Clock.Now()+pause > end {
			return raw
		}
		c.system.Clock.Sleep(pause)
	}
}

func (c *setupClient) sendOnce(request *target.Request, reply *target.Reply) target.Raw {
	raw := c.exchange(request, reply)
	c.adapt(request.Write, reply, raw.RetryAfter())
	return raw
}

func (c *setupClient) exchange(request *target.Request, reply *target.Reply) (raw target.Raw) {
	c.awaitSlot()
	defer c.noteTook(c.system.Clock.Now())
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
	return raw
}

func (c *setupClient) noteTook(sent time.Duration) {
	c.lastTook.Store(int64(c.system.Clock.Now() - sent))
}

func (c *setupClient) awaitSlot() {
	c.sent.Add(1)
	for paused := true; paused; {
		c.mu.Lock()
		now := c.system.Clock.Now()
		turn := max(now, c.next, c.pausedUntil)
		c.next = turn + time.Duration(float64(time.Second)/c.rate)
		c.mu.Unlock()
		c.system.Clock.Sleep(turn - now)

		c.mu.Lock()
		paused = c.pausedUntil > turn && !c.noRetry
		c.mu.Unlock()
	}
	c.system.RateCap.Wait()
}

// isTransient reports whether a failure is of a kind that goes away by itself.
func isTransient(reply *target.Reply) bool {
	class := reply.Class()
	return reply.Fate != results.Answered && (class == target.NoReply || class == target.ServerError || class == target.Throttled)
}

// adapt speeds up after an answer and slows down after a failure.
func (c *setupClient) adapt(write bool, reply *target.Reply, retryAfter time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, o := c.system.Clock.Now(), c.outageOf(write)
	if !isTransient(reply) {
		c.rate, o.begun = min(c.rate+1, c.maxRate), false
		return
	}
	o.note(now, reply)
	limit := maxOutage
	if reply.Class() == target.Throttled || retryAfter > 0 {
		limit, retryAfter = maxThrottling, max(retryAfter, defaultPause)
	}
	if now+retryAfter-o.since > limit {
		o.givenUp = true
		return
	}
	// The requests that were already on their way fail too, and say nothing new.
	if now >= c.pausedUntil {
		c.rate = max(c.rate/2, minThrottledRate)
	}
	if retryAfter > 0 {
		c.pausedUntil = max(c.pausedUntil, now+retryAfter)
	}
}

func (c *setupClient) outageOf(write bool) *outage {
	if write {
		return &c.writes
	}
	return &c.reads
}

func (c *setupClient) givenUp(write bool) (lastFailure string, givenUp bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.outageOf(write)
	return o.last, o.givenUp && !c.noRetry
}

// showProgress says how far the work has got every few seconds, until its result is called.
func (ks *Keys) showProgress(describe func() string) (end func()) {
	const first, every = 2 * time.Second, 5 * time.Second
	if ks.system.Say == nil {
		return func() {}
	}
	ended, progress := ks.system.Clock.NewEvent(), clock.NewGroup(ks.system.Clock)
	progress.Go(func() {
		for wait := first; !ended.Wait(wait); wait = every {
			ks.system.Say(describe())
		}
	})
	return func() {
		ended.Fire()
		progress.Wait()
	}
}

// Among the indexes of the read routes, database stands for database.value, and noSource for none.
const (
	database = -1
	noSource = -2
)

// reading is one read of a key that is no part of the load.
type reading struct {
	value
	// otherType is set for an entry in a cache that is no string.
	absent, otherType bool
	version           results.Version
	// body is the whole reply, or from a cache the snapshot of its entry.
	body []byte
	// cached says how the reply shows that it came from a cache, if it does.
	cached string
	// problem says why the read showed nothing, and transient whether waiting could cure that.
	problem             string
	transient, degraded bool
	// empty is set if the problem is only that the reply has no value, and remedy then says what it has.
	empty  bool
	remedy string
	// step is what the last digit is worth of a number that the route prints. It is nil for any other value.
	step *big.Rat
}

func (r reading) recorded() results.Value {
	if r.absent {
		return results.Value{Absent: true}
	}
	return r.value.recorded()
}

// read takes "not found" for a value like any other.
func (k *Key) read(c *setupClient, route int) reading {
	if route == database {
		return k.readRow(c)
	}
	request := k.Request(route)
	request.AsWriter = k.keys.isWritersRoute(route)
	return k.keys.read(c, request)
}

func (ks *Keys) read(c *setupClient, request *target.Request) reading {
	request.AllowAbsence()
	var reply target.Reply
	raw := c.send(request, &reply)
	r := ks.readingOf(request, &reply, raw)
	switch at := ks.profile.Target.Reads[ks.readNames[request.Route]].Value; {
	case r.empty && ks.load == nil && at != nil:
		r.remedy = ks.profile.Secrets().Redact(raw.Suggest(at))
	case r.problem == "" && !r.absent:
		r.step = raw.Step(at)
		// A form shows its record in its fields, and its words say little of that.
		if fields := raw.FormAsJSON(at); fields != nil {
			r.body = fields
		}
	}
	ks.countRead(ks.readNames[request.Route], request.AsWriter, r)
	return r
}

func (k *Key) readRow(c *setupClient) reading {
	if c.system.Row == nil {
		return k.queryRow()
	}
	if last, givenUp := c.givenUp(false); givenUp {
		return reading{problem: last, transient: true}
	}
	c.awaitSlot()
	defer c.noteTook(c.system.Clock.Now())
	r, reply := k.queryRow(), target.Reply{}
	if r.transient {
		reply = target.Reply{Fate: results.Failed, Cause: r.problem}
	}
	c.adapt(false, &reply, 0)
	return r
}

func (k *Key) queryRow() reading {
	if k.keys.system.Row == nil {
		return reading{problem: "the profile has no database.value"}
	}
	text, found, err := k.keys.system.Row(k.ID)
	k.keys.countRead(target.Database, true, reading{})
	if err != nil {
		return reading{problem: err.Error(), transient: true}
	}
	return reading{value: value{text: text}, absent: !found}
}

func (ks *Keys) readingOf(request *target.Request, reply *target.Reply, raw target.Raw) reading {
	config := ks.profile.Target.Reads[ks.readNames[request.Route]]
	r := reading{version: reply.Version, body: raw.Body, cached: raw.CacheHeader(), degraded: reply.Degraded}
	if reply.Hit && !ks.targetIsCache() {
		r.cached = "its hit test"
	}
	switch {
	case reply.NotFound(), ks.targetIsCache() && reply.Fate == results.Answered && !reply.Hit:
		r.absent = true
	case reply.Class() == target.WrongType:
		r.otherType, r.text = true, "no string"
	case reply.Fate != results.Answered:
		r.problem, r.transient = reply.Problem(), isTransient(reply)
	case reply.Degraded:
		r.problem = "the answer was degraded"
	case reply.OtherKey != "" && request.AsWriter:
		r.problem = "the reply was for the key " + shorten(ks.forReport(reply.OtherKey), maxQuoted)
	case raw.IsNull(config.Value), !reply.HasValue && reply.Class() == target.OK && ks.Find(request.ID).wasNull(request.Route):
		r.value = null
	case !reply.HasValue:
		r.problem, r.empty = "the reply has nothing at "+config.Value.String(), reply.Class() == target.OK
	default:
		r.value = value{string(reply.Value), raw.JSONAt(config.Value)}
	}
	return r
}

// A read whose answer is needed is sent up to readAttempts times, further and further apart.
const (
	readAttempts = 3
	readPause    = 200 * time.Millisecond
)

func (c *setupClient) withRetry(try func() (done bool)) {
	for attempt := range readAttempts {
		c.system.Clock.Sleep(time.Duration(attempt) * readPause)
		if try() {
			return
		}
	}
}

func (k *Key) readWithRetry(c *setupClient, route int) (r reading) {
	c.withRetry(func() bool {
		r = k.read(c, route)
		return r.problem == ""
	})
	return r
}

// Readout sends one read for the recording. It counts in no workload, and is timed by the run's clock.
func (k *Key) Readout(run clock.Clock, request *target.Request) results.Readout {
	sent := run.Now()
	r := k.keys.readNow(request)
	return k.readoutOf(r, sent, run.Now())
}

func (k *Key) readoutOf(r reading, sent, ended time.Duration) results.Readout {
	readout := results.Readout{Sent: sent, Ended: ended, Hit: r.cached != "", Problem: r.problem}
	if r.problem == "" {
		readout.Value, readout.Version, readout.Original = r.recorded(), r.version, slices.Contains(k.before, r.recorded())
	}
	return readout
}

// readSource reads as the writer, once and at once.
func (k *Key) readSource(route int) reading {
	if route == database {
		return k.queryRow()
	}
	request := k.Request(route)
	request.AsWriter = true
	r := k.keys.readNow(request)
	k.keys.countRead(k.keys.readNames[route], true, r)
	return r
}

// readNow is for reads whose time matters, so it waits for no turn.
func (ks *Keys) readNow(request *target.Request) reading {
	var reply target.Reply
	request.AllowAbsence()
	raw := ks.inspect(request, &reply)
	return ks.readingOf(request, &reply, raw)
}

// inspect returns the whole reply too, if the target can show one.
func (ks *Keys) inspect(request *target.Request, reply *target.Reply) target.Raw {
	if inspector, inspects := ks.system.Target.(target.Inspector); inspects {
		return inspector.Inspect(request, reply)
	}
	ks.system.Target.Do(request, reply)
	return target.Raw{}
}
