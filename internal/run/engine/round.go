package engine

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// Each round that is due may have a read in flight, up to maxInFlight in all, so that the reads keep up with a
	// burst of writes. A round has up to maxReaders, but only while there are fewer than gentleInFlight.
	maxInFlight, gentleInFlight, maxReaders = 128, 16, 8
	// headStart is the longest that a round's first read goes alone. If it misses it fills the cache, and the rest are no herd.
	headStart = 50 * time.Millisecond
	// throttledFor is how long rounds keep to one connection after a reply that asked for fewer requests.
	throttledFor = 5 * time.Second
	// A route that has missed so often, and never hit, has no copies to look for. Each read costs it a query, so it gets few.
	uncachedAfter, uncachedConnections = preflight.MaxConnections, 4
	// detailedRounds is how many keep their answers in the recording. Five times as many do if they are stale.
	detailedRounds = 4000
)

// round says which key to read in each variant, and on which connections.
type round struct {
	purpose results.Purpose
	key     *writes.Key
	route   int
	// until is when no further connection is asked. So a slow target gets fewer reads, and no late ones.
	until time.Duration
	// only, if not 0, has a bit for each connection to ask.
	only uint64
	// trafficSince, if set, lets a workload's read since then stand in for a round of a single read.
	trafficSince *time.Duration
}

// findings is what a round showed.
type findings struct {
	// stale has a bit for each connection that returned anything but the key's latest write.
	stale uint64
	// failed is set if some variant returned no value.
	failed bool
}

// roundRun is a round on its way.
type roundRun struct {
	round
	reader *extraReader
	state  viewState

	mu sync.Mutex
	// unasked has a bit for each connection that is still to be asked.
	unasked uint64
	// answered has a bit for each variant that returned a value.
	answered, stale uint64
	record          results.Round
}

// read sends a round, and records it.
func (x *extraReader) read(r round) findings {
	now, name := x.clock.Now(), x.plan.Reads[r.route].Name
	if x.stop.Fired() {
		return findings{}
	}
	if x.isNeedless(r) {
		x.recorder.Round(results.Round{Key: r.key.ID, Route: name, Purpose: r.purpose, Sent: now, LastSent: now})
		return findings{}
	}
	run := &roundRun{round: r, reader: x, state: x.viewOf(r.key, r.route), record: results.Round{Key: r.key.ID, Route: name, Purpose: r.purpose}}
	// A key keeps its connections, so that a balancer which goes by connection leads back to the servers that were primed.
	run.unasked = cmp.Or(r.only, uint64(bits.RotateLeft32(1<<x.width(r.route)-1, r.key.Index*x.Connections)))
	x.askBrowsers(r.key, r.route, target.OldestCopy)
	if r.purpose == results.AtBound {
		x.revalidate(r.key, r.route)
	}
	run.send()
	// The browsers come last, or a fresh reply from the server would look as if their copies were fresh too.
	browserIsStale := x.askBrowsers(r.key, r.route, target.OldestCopy)
	if run.record.Reads == 0 {
		return findings{}
	}

	found := findings{run.stale, bits.OnesCount64(run.answered) < len(preflight.Variants(x.target, r.route))}
	x.mu.Lock()
	view := x.view(r.key, r.route)
	view.lastRound = max(view.lastRound, now)
	if found == (findings{}) && !browserIsStale {
		view.fresh = max(view.fresh, run.state.written)
	}
	x.mu.Unlock()

	run.record.Failed = found.failed
	count := x.rounds.Add(1)
	if count > detailedRounds && found.stale == 0 || count > 5*detailedRounds {
		run.record.Answers = nil
	}
	// The judge needs the last round only to tell a key that has healed from one that is stale on some copy.
	if r.purpose != results.BeforeRestore || count <= detailedRounds || found.stale != 0 {
		x.recorder.Round(run.record)
	}
	return found
}

// width is on how many connections a route is read.
func (x *extraReader) width(route int) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.missesOnly[route] > uncachedAfter {
		return min(x.Connections, uncachedConnections)
	}
	return x.Connections
}

func (x *extraReader) noteMark(route int, hit, miss bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if hit {
		x.missesOnly[route] = -1
	} else if miss && x.missesOnly[route] >= 0 {
		x.missesOnly[route]++
	}
}

// isNeedless reports whether a round would add nothing: a cache that is itself the target is not filled by a read,
// and where a round is a single read, the workload's does as well.
func (x *extraReader) isNeedless(r round) bool {
	if r.trafficSince == nil || x.Connections > 1 || x.hasBrowsers(r.route) || len(preflight.Variants(x.target, r.route)) > 1 {
		return false
	}
	_, isCache := x.target.(target.Cache)
	return isCache && r.purpose == results.BeforeWrite || r.key.Views[r.route].Watch.SeenAfter(*r.trafficSince)
}

// send asks the first connection alone, and then the others, several at a time.
func (r *roundRun) send() {
	x := r.reader
	if bits.OnesCount64(r.unasked) == 1 {
		r.askNext(true)
		return
	}
	helpers, firstEnded := clock.NewGroup(x.clock), x.clock.NewEvent()
	askTheRest := func() {
		for r.askNext(false) {
		}
	}
	helpers.Go(func() {
		firstEnded.Wait(max(min(headStart, (r.until-x.clock.Now())/4), 0))
		for range min(maxReaders-1, x.connections.spare()) {
			helpers.Go(askTheRest)
		}
	})
	r.askNext(true)
	firstEnded.Fire()
	askTheRest()
	helpers.Wait()
}

// admit waits for room under the run's rate cap before a read is timed. Only a round's first read is worth waiting for.
func (r *roundRun) admit(first bool) bool {
	if first || r.reader.rateCap == nil {
		r.reader.rateCap.Wait()
		return true
	}
	r.mu.Lock()
	unasked := r.unasked
	r.mu.Unlock()
	return unasked != 0 && r.reader.rateCap.Spare(len(preflight.Variants(r.reader.target, r.route)))
}

// askNext reads the key in each variant on one more connection. It reports false if the round is over.
func (r *roundRun) askNext(first bool) bool {
	x := r.reader
	if !r.admit(first) {
		return false
	}
	x.connections.enter()
	defer x.connections.leave()
	// A round that comes before a write or a fault is of no use after it. Any other is better late than never.
	required := first && (r.purpose != results.BeforeWrite && r.purpose != results.BeforeFault || x.clock.Now() <= r.until+lastChance/5)
	if x.stop.Fired() || !required && (x.clock.Now() > r.until || x.connections.isThrottled()) {
		return false
	}
	r.mu.Lock()
	bit, own := x.connections.take(r.unasked)
	r.unasked &^= bit
	r.mu.Unlock()
	if bit == 0 {
		return false
	}
	if own {
		defer x.connections.release(bit)
	}
	// The first reply may be the one that tells of a second variant.
	for variant := 0; variant < len(preflight.Variants(x.target, r.route)); variant++ {
		if first && variant > 0 {
			x.rateCap.Wait()
		}
		if !r.ask(bit, own, variant, first) {
			return false // a target that fails is not pressed
		}
	}
	return true
}

// readersRequest asks for a key as the workloads do, on the connection of that number.
func (x *extraReader) readersRequest(key *writes.Key, route, number, variant int) *target.Request {
	request := key.Request(route)
	request.Connection, request.Variant = number+1, variant
	// A cache may keep a copy for each persona, or none for one who is logged in.
	readers := slices.DeleteFunc(slices.Clone(x.Personas[route]), func(persona int) bool { return !key.ShownTo(persona) })
	if len(readers) > 0 {
		request.Persona = readers[number%len(readers)]
	}
	if key.ComesAndGoes {
		request.AllowAbsence()
	}
	return request
}

// ask sends one read, and reports whether it returned a value. Unless the connection is its own, the client uses a spare one.
func (r *roundRun) ask(bit uint64, own bool, variant int, first bool) bool {
	x, number := r.reader, bits.TrailingZeros64(bit)
	request := x.readersRequest(r.key, r.route, number, variant)
	request.Admitted = true
	count := &x.closing
	if r.purpose == results.BeforeWrite {
		count = &x.priming
		if first && variant == 0 && x.hasBrowsers(r.route) {
			request.Via = target.WatchedBrowser // so that a browser has a copy too
		}
	}
	if x.FollowsLink[r.route] {
		x.rateCap.Wait() // for the second of its two requests
	}
	var reply target.Reply
	sent := x.clock.Now()
	cached := x.send(request, &reply)
	ended := x.clock.Now()
	shown, hit, miss := x.observe(r.key, r.route, &reply, sent, ended), reply.Hit, reply.HitField && !reply.Hit
	count.Add(1)
	x.noteMark(r.route, hit, miss)
	x.count(r.record.Route, results.Observation{Sent: sent, Hit: hit, Miss: miss})
	if reply.Class() == target.Throttled {
		x.connections.throttle()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.record.Reads == 0 {
		r.record.Sent, r.record.LastSent = sent, sent
	}
	r.record.Sent, r.record.LastSent = min(r.record.Sent, sent), max(r.record.LastSent, sent)
	r.record.Reads++
	if !shown {
		return false
	}
	answer := results.Answer{Variant: preflight.Variants(x.target, r.route)[variant], Value: valueOf(&reply)}
	answer.Hit, answer.Miss = reply.ValueSource()
	answer.Hit = answer.Hit || cached
	r.answered |= 1 << variant
	if r.state.written > 0 && !showsWrite(answer.Value, r.state.latest) {
		r.stale |= bit
	}
	if !own {
		bit = 0
	}
	r.tally(answer, bit, ended-sent)
	return true
}

// send reports whether the reply's standard headers say that it came from a cache. It looks only
// where the verdict needs a hit and the route has no test for one.
func (x *extraReader) send(request *target.Request, reply *target.Reply) (cached bool) {
	route := x.plan.Reads[request.Route]
	inspector, inspects := x.target.(target.Inspector)
	if inspects && !route.Hit && request.Via == target.PastBrowsers && slices.Contains(x.plan.SharedCookie, route.Name) {
		return inspector.Inspect(request, reply).CacheHeader() != ""
	}
	x.target.Do(request, reply)
	return false
}

// tally adds a read to the answer that is like it.
func (r *roundRun) tally(read results.Answer, bit uint64, took time.Duration) {
	at := slices.IndexFunc(r.record.Answers, func(a results.Answer) bool {
		return a.Variant == read.Variant && a.Value == read.Value && a.Hit == read.Hit && a.Miss == read.Miss
	})
	if at < 0 {
		read.Fastest = took
		at, r.record.Answers = len(r.record.Answers), append(r.record.Answers, read)
	}
	a := &r.record.Answers[at]
	a.Connections, a.Count, a.Fastest, a.Slowest = a.Connections|bit, a.Count+1, min(a.Fastest, took), max(a.Slowest, took)
}

// valueOf is for a reply that showed something of its key.
func valueOf(reply *target.Reply) results.Value {
	if reply.NotFound() {
		return results.Value{Absent: true}
	}
	return results.NewValue(string(reply.Value))
}

// connections limits the extra reads in flight, and knows which numbered connections they are using.
type connections struct {
	clock clock.Clock
	limit int

	mu       sync.Mutex
	inFlight int
	// waiting is served in order, so that one round's further reads go behind the first reads of the others.
	waiting []clock.Event
	// busy has a bit for each connection in use.
	busy           uint64
	throttledUntil time.Duration
}

func newConnections(c clock.Clock, targetsLimit int) *connections {
	return &connections{clock: c, limit: min(maxInFlight, cmp.Or(targetsLimit, maxInFlight)), throttledUntil: -clock.Forever}
}

// enter waits until one more read may be in flight.
func (c *connections) enter() {
	c.mu.Lock()
	if c.inFlight < c.limit {
		c.inFlight++
		c.mu.Unlock()
		return
	}
	turn := c.clock.NewEvent()
	c.waiting = append(c.waiting, turn)
	c.mu.Unlock()
	turn.Wait(clock.Forever)
}

func (c *connections) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		c.inFlight--
		return
	}
	c.waiting[0].Fire()
	c.waiting = c.waiting[1:]
}

// spare is how many more reads would still be gentle.
func (c *connections) spare() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return min(gentleInFlight, c.limit) - c.inFlight
}

// take picks one of the wanted connections, or 0. own is false if all of them are busy.
func (c *connections) take(wanted uint64) (bit uint64, own bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	free := wanted &^ c.busy
	if free == 0 {
		return wanted & -wanted, false
	}
	bit = free & -free
	c.busy |= bit
	return bit, true
}

func (c *connections) release(bit uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy &^= bit
}

func (c *connections) throttle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.throttledUntil = c.clock.Now() + throttledFor
}

func (c *connections) isThrottled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clock.Now() < c.throttledUntil
}
