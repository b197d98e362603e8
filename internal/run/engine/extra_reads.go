package engine

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/ratecap"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// A key is read half its bound before a write or a fault, within these limits. Much earlier, and its copy could expire first.
	minLead, maxLead = 100 * time.Millisecond, 300 * time.Millisecond
	// lastChance is how long before either it is read again, if it was not yet fresh.
	lastChance = 25 * time.Millisecond
	// Keys that are written all at once are read primeGap apart beforehand, but within maxSpread.
	primeGap, maxSpread = 5 * time.Millisecond, 2 * time.Second
	// pastBound is how long after a bound has run out its round begins.
	pastBound = 5 * time.Millisecond
	// maxFollowed is how many stale keys are read again until they heal.
	maxFollowed = 20
	// The rounds before the restore go faster than other requests beside the load if they would take longer than this.
	maxLastRoundsSeconds = 20
	// maxFailedRounds in a row end the rounds before the restore, which would otherwise wait for each key's timeout.
	maxFailedRounds = 32
	// maxRounds may be under way at once. That is far more than can have a read in flight, so only a backlog meets it.
	maxRounds = 4 * maxInFlight
)

// extraReader decides when the written keys are read beside the load, so that a stale copy would be there and would be seen:
// before a write, when its bound runs out, before anything else could clear the copy, and before the restore.
// It does not poll after a write, since that causes the very refill race that it looks for. No write waits for it.
type extraReader struct {
	preflight.ExtraReads
	clock    clock.Clock
	stop     *run.Stop
	plan     *results.Plan
	recorder *results.Recorder
	target   target.Target
	keys     []*writes.Key
	// observe records what a read showed of a key, and reports whether it showed anything.
	observe func(key *writes.Key, route int, reply *target.Reply, sent, ended time.Duration) bool
	// count is told of each read, so that its queries are not taken for the load's.
	count func(route string, read results.Observation)
	// evictions are the planned starts of the faults that remove entries, in order.
	evictions   []time.Duration
	connections *connections
	rateCap     *ratecap.Cap
	// schedules go through the workloads ahead of their writes, and agenda has the rounds that are to come.
	schedules *clock.Group
	agenda    *clock.Agenda

	priming, closing, rounds, followed atomic.Int64

	mu sync.Mutex
	// states is indexed as keys is, and is empty if no route has a bound.
	states []keyState
	// views is indexed by route and then as keys is. It is nil for a route until that has a round or a write.
	views [][]viewState
	// missesOnly counts each route's misses until its first hit, and is -1 from then on.
	missesOnly []int
	// lastWritten is the key whose write last began or ended, and lastWrittenUntil when the bounds on the writes so far run out.
	lastWritten      *writes.Key
	lastWrittenUntil time.Duration
}

// keyState is what the reader knows of a key's planned writes.
type keyState struct {
	// planned is when the last write that was read ahead is due, and primed the last that gets a round. They need isPlanned.
	planned, primed time.Duration
	isPlanned       bool
	// hadCompany is set once another key was written within a bound of one of its writes.
	hadCompany bool
}

// showsWrite allows for a route that rounds or formats what was written.
func showsWrite(read, written results.Value) bool {
	if read == written || read.Absent || written.Absent {
		return read == written
	}
	_, shows := forms.Shows(read.Text, written.Text)
	return shows
}

// viewState is what the rounds have shown of a key on one route.
type viewState struct {
	// written is the Number of the latest write that the route shows, and fresh that of the latest which a whole round returned.
	written, fresh int
	// latest is the value of the write that is numbered written. Another route may show another field of the key.
	latest results.Value
	// lastRound is when the latest round began.
	lastRound time.Duration
}

func newExtraReader(prepared *preflight.PreparedRun, c clock.Clock, stop *run.Stop, recorder *results.Recorder) *extraReader {
	x := &extraReader{
		ExtraReads: prepared.ExtraReads(), clock: c, stop: stop, plan: &prepared.Plan, recorder: recorder, target: prepared.Env.Target,
		keys: prepared.Written.All, connections: newConnections(c, prepared.Env.TargetConfig.MaxInFlight),
		rateCap: prepared.Env.RateCap, schedules: clock.NewGroup(c), agenda: clock.NewAgenda(c, stop.Event(), maxRounds),
	}
	if slices.ContainsFunc(x.Bounds, func(bounds []time.Duration) bool { return len(bounds) > 0 }) {
		x.states = make([]keyState, len(x.keys))
	}
	x.views, x.missesOnly = make([][]viewState, len(x.Bounds)), make([]int, len(x.Bounds))
	for _, step := range x.plan.Steps {
		if step.Evicts {
			x.evictions = append(x.evictions, step.Span.From)
		}
	}
	slices.Sort(x.evictions)
	return x
}

// view needs mu.
func (x *extraReader) view(key *writes.Key, route int) *viewState {
	if x.views[route] == nil {
		x.views[route] = make([]viewState, len(x.keys))
	}
	return &x.views[route][key.Index]
}

func (x *extraReader) viewOf(key *writes.Key, route int) viewState {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.views[route] == nil {
		return viewState{}
	}
	return x.views[route][key.Index]
}

// routesOf lists the read routes that show a workload's writes and have a bound.
func (x *extraReader) routesOf(workload int) (routes []int) {
	seenBy := x.plan.WriteRoute(x.plan.Workloads[workload].Route).SeenBy
	for route, read := range x.plan.Reads {
		if len(x.Bounds[route]) > 0 && slices.Contains(seenBy, read.Name) {
			routes = append(routes, route)
		}
	}
	return routes
}

func (x *extraReader) until(at time.Duration) bool { return clock.Until(x.clock, at, x.stop.Event()) }

func (x *extraReader) lead(route int) time.Duration {
	return min(max(x.Bounds[route][0]/2, minLead), maxLead)
}

// start has each planned write preceded by a round.
func (x *extraReader) start(prepared *preflight.PreparedRun) {
	p := prepared.Profile
	for i, w := range p.Workloads {
		if !w.Writes() || len(x.routesOf(i)) == 0 {
			continue
		}
		atOnce := 0
		if w.For == 0 && w.Rate == 0 && len(w.Stages) == 0 {
			atOnce = len(w.WrittenRanks(p.Catalog(), p.Seed))
		}
		x.schedules.Go(func() { x.readAheadOf(prepared.Stream(w, workloads.Share{}), prepared.Written, x.routesOf(i), atOnce) })
	}
}

// readAheadOf goes through a second copy of a workload's schedule. atOnce counts its writes if they are all due together.
func (x *extraReader) readAheadOf(stream *workloads.Stream, written *writes.Keys, routes []int, atOnce int) {
	defer stream.Close()
	gap := min(primeGap, maxSpread/time.Duration(max(atOnce, 1)))
	var next workloads.Request
	for stream.Next(&next) {
		atOnce = max(atOnce-1, 0)
		key, due, early := written.Find(next.ID), next.Due, time.Duration(atOnce)*gap
		if !x.until(due - maxLead - early) {
			return
		}
		after, wanted := x.planWrite(key, due)
		if !wanted {
			continue
		}
		for _, route := range routes {
			x.planBefore(results.BeforeWrite, key, route, after, due, early)
		}
	}
}

// planWrite returns the last moment before due at which a write or a fault may clear the key's copies.
// Within a burst there is no time for a round between two writes, so only one in each second wants it.
func (x *extraReader) planWrite(key *writes.Key, due time.Duration) (after time.Duration, wanted bool) {
	after = due - time.Hour
	if next, _ := slices.BinarySearch(x.evictions, due-lastChance); next > 0 {
		after = x.evictions[next-1]
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &x.states[key.Index]
	wanted = !s.isPlanned || due-s.planned >= results.BurstGap || due-s.primed >= time.Second
	if s.isPlanned && s.planned < due {
		after = max(after, s.planned)
	}
	if wanted {
		s.primed = due
	}
	s.planned, s.isPlanned = max(s.planned, due), true
	return after, wanted
}

// planBefore has a key read between two moments that may clear its copies. The first try leaves room for a generator that
// runs late. The second, if the key's latest write was not yet on every copy, gives the service all the time there is.
func (x *extraReader) planBefore(purpose results.Purpose, key *writes.Key, route int, after, due, early time.Duration) {
	first := max(due-x.lead(route)-early, (after+due)/2)
	r := round{purpose: purpose, key: key, route: route, until: due - lastChance/5}
	x.agenda.At(first, func() {
		firstTry := r
		if x.isSettled(key, route) {
			firstTry.trafficSince = new(max(first-x.lead(route), after))
		}
		x.read(firstTry)
		if x.clock.Now() >= due-lastChance {
			return
		}
		x.agenda.At(due-lastChance, func() {
			if !x.isSettled(key, route) {
				x.read(r)
			}
		})
	})
}

// isSettled reports whether a round has found the latest write on every copy, or there was no write.
func (x *extraReader) isSettled(key *writes.Key, route int) bool {
	view := x.viewOf(key, route)
	return view.fresh >= view.written
}

// noteWrite takes in a write that is about to be sent.
func (x *extraReader) noteWrite(key *writes.Key, w results.Write) {
	routes := x.routesOf(w.Workload)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.noteCompany(key, routes)
	for _, route := range routes {
		view := x.view(key, route)
		view.written, view.latest = w.Number, w.Value
	}
}

// follow arranges the rounds after a write that has ended.
func (x *extraReader) follow(key *writes.Key, w results.Write) {
	if w.Outcome == results.Refused {
		return
	}
	number, ended, routes := w.Number, w.Ended, x.routesOf(w.Workload)
	x.mu.Lock()
	x.noteCompany(key, routes)
	x.mu.Unlock()
	for _, route := range routes {
		longest := slices.Max(x.Bounds[route])
		for _, at := range x.evictions {
			if ended <= at && at <= ended+longest+results.Grace(longest) {
				x.agenda.At(max(at-x.lead(route), (ended+at)/2), func() { x.readBeforeFault(key, route, number, ended, at) })
			}
		}
		for _, bound := range x.Bounds[route] {
			x.agenda.At(ended+bound+pastBound, func() { x.readAtBound(key, route, number, ended, bound) })
		}
	}
}

func (x *extraReader) readBeforeFault(key *writes.Key, route, number int, ended, at time.Duration) {
	if x.viewOf(key, route).written == number && !x.isSettled(key, route) {
		x.planBefore(results.BeforeFault, key, route, ended, at, 0)
	}
}

// readAtBound reads a key when the bound on one of its writes has run out.
func (x *extraReader) readAtBound(key *writes.Key, route, number int, ended, bound time.Duration) {
	if !x.claim(key, route, number, bound) {
		return
	}
	expires := ended + bound
	r := round{purpose: results.AtBound, key: key, route: route, until: expires + results.Grace(bound)/2, trafficSince: &expires}
	var try func(pause time.Duration)
	try = func(pause time.Duration) {
		found := x.read(r)
		// During an outage, try a few times more. The round before the restore is the last try.
		if !found.failed || pause >= time.Second {
			x.followIfStale(key, route, number, ended, found)
			return
		}
		x.agenda.At(x.clock.Now()+pause, func() {
			if x.connections.spare() <= 0 {
				x.followIfStale(key, route, number, ended, found)
				return
			}
			r.until = x.clock.Now() + results.Grace(bound)/2
			try(4 * pause)
		})
	}
	try(50 * time.Millisecond)
}

func (x *extraReader) followIfStale(key *writes.Key, route, number int, ended time.Duration, found findings) {
	if found.stale != 0 && x.viewOf(key, route).written == number && x.followed.Add(1) <= maxFollowed {
		x.readWhileStale(key, route, number, ended, found.stale)
	}
}

// claim reports whether a write needs a round at its bound. One that a later write has replaced
// needs none if it was seen fresh by then, or if the key has just had a round.
func (x *extraReader) claim(key *writes.Key, route, number int, bound time.Duration) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	view, now := x.view(key, route), x.clock.Now()
	if view.written != number && (view.fresh >= number || now-view.lastRound < bound/4) {
		return false
	}
	view.lastRound = now
	return true
}

// readWhileStale finds when a stale key heals, which tells a lifetime from a late invalidation. It asks a few of the
// connections that were stale, ever more rarely, and all of them once those are fresh. It does not prolong the run.
func (x *extraReader) readWhileStale(key *writes.Key, route, number int, ended time.Duration, stale uint64) {
	const few = 4
	for stale != 0 {
		for bits.OnesCount64(stale) > few {
			stale &= stale - 1
		}
		pause := max((x.clock.Now()-ended)/4, minLead)
		at := x.clock.Now() + pause
		if at >= x.plan.Duration || !x.until(at) || x.viewOf(key, route).written != number {
			return
		}
		r := round{purpose: results.WhileStale, key: key, route: route, until: at + pause, only: stale}
		if x.read(r).stale == 0 {
			r.only = 0
			stale = x.read(r).stale
		}
	}
}

// wait returns once the rounds that follow writes have ended.
func (x *extraReader) wait() {
	x.schedules.Wait()
	x.agenda.Wait()
}

// readBeforeRestore reads each written key once more, for an old value that has come back or that a hurried round missed.
// Last it reads the browsers' copies, so that another visitor's fresh read does not look as if a stale copy had been replaced.
func (x *extraReader) readBeforeRestore(rate int) {
	var taken, failedInARow atomic.Int64
	throttle, readers := clock.NewThrottle(x.clock, max(rate, len(x.keys)/maxLastRoundsSeconds)), clock.NewGroup(x.clock)
	views := len(x.states) * len(x.Bounds)
	for range min(gentleInFlight/2, views) {
		readers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < views && !x.stop.Fired() && failedInARow.Load() < maxFailedRounds; i = int(taken.Add(1)) - 1 {
				key, route := x.keys[i/len(x.Bounds)], i%len(x.Bounds)
				if x.viewOf(key, route).written == 0 {
					continue
				}
				throttle.Take()
				failedInARow.Add(1)
				if !x.read(round{purpose: results.BeforeRestore, key: key, route: route, until: x.clock.Now() + time.Second}).failed {
					failedInARow.Store(0)
				}
			}
		})
	}
	readers.Wait()
	x.forBrowserKeys(x.readOldestCopy)
}
