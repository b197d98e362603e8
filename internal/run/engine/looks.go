package engine

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// Looks go one at a time, lookGap apart. One that cannot start is not queued: a later stale read brings another.
	lookGap   = 50 * time.Millisecond
	mostLooks = 2000
	// A key that stays stale on a route is looked at again after firstRelook, and then ever more rarely.
	firstRelook = time.Second
	// keysLookedAtFirst are looked at in preflight, so that an entry can be known again by its expiry.
	keysLookedAtFirst = 20
	// writesRemembered is how many of a key's writes a value can be recognised as.
	writesRemembered = 32
)

// lookout is what a written key needs to tell a stale read while the run goes on. It only
// decides when to look: the verdict is reached from the recording, by stricter rules.
type lookout struct {
	mu sync.Mutex
	// writes are the latest, in order of sending.
	writes []results.Write
	// quiet is indexed by read route.
	quiet []quietValue
}

// quietValue is a route's last value, which calls for no look in a read sent before "until".
type quietValue struct {
	spelling     []byte
	absent       bool
	until, pause time.Duration
}

// note takes in a write when it is sent, and again when it ends.
func (l *lookout) note(w results.Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.writes, func(old results.Write) bool { return old.Number == w.Number }); i >= 0 {
		l.writes[i] = w
	} else if w.Ended == 0 {
		l.writes = append(l.writes[max(len(l.writes)+1-writesRemembered, 0):], w)
	}
	for i := range l.quiet {
		if q := &l.quiet[i]; q.pause == 0 {
			q.until = 0
		}
	}
}

// outdated returns when a value went stale, and the values that were written after it.
func (l *lookout) outdated(value results.Value, shown func(workload int) bool) (since time.Duration, newer []results.Value) {
	var own *results.Write
	for i := range l.writes {
		if w := &l.writes[i]; w.Value == value && w.Outcome != results.Refused {
			own = w
		}
	}
	since = clock.Forever
	for i := range l.writes {
		w := &l.writes[i]
		if w.Outcome == results.Refused || !shown(w.Workload) || own != nil && !isNewerWrite(w, own) {
			continue
		}
		newer = append(newer, w.Value)
		if w.Outcome == results.Acknowledged {
			since = min(since, w.Ended)
		}
	}
	return since, newer
}

func isNewerWrite(w, old *results.Write) bool {
	if w.Version.Known && old.Version.Known {
		return w.Version.Number > old.Version.Number
	}
	return old.Outcome == results.Acknowledged && w.Number > old.Number && w.Sent >= old.Ended
}

// looker looks at the layers after reads that are stale past their bound.
type looker struct {
	run *execution
	// bounds has each read route's tightest, or clock.Forever.
	bounds  []time.Duration
	pending *clock.Group
	// lookouts is indexed as the written keys are.
	lookouts []lookout

	mu sync.Mutex
	// next is the earliest time for another look.
	next   time.Duration
	taken  int
	warned map[string]bool
}

func newLooker(r *execution) *looker {
	l := &looker{run: r, pending: clock.NewGroup(r.clock), warned: map[string]bool{}, lookouts: make([]lookout, len(r.written.All))}
	for _, route := range r.Plan.Reads {
		l.bounds = append(l.bounds, slices.Min(append(assertions.StaleBounds(r.profile.Assertions, route.Name), clock.Forever)))
	}
	origin := r.env.Clock.Now() - r.clock.Now()
	for _, look := range r.firstLooks {
		look.At -= origin
		r.recorder.Look(look)
	}
	return l
}

// note remembers a write, unless no look could ever need it.
func (l *looker) note(key *writes.Key, w results.Write) {
	if l.run.env.Layers.Any() && slices.Min(l.bounds) != clock.Forever {
		l.lookouts[key.Index].note(w)
	}
}

// consider is told of every read of a written key. For a value that it has just seen, it neither parses nor allocates.
func (l *looker) consider(key *writes.Key, route int, seen results.Observation) {
	bound, out := l.bounds[route], &l.lookouts[key.Index]
	if bound == clock.Forever || !l.run.env.Layers.Any() {
		return
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.quiet == nil {
		out.quiet = make([]quietValue, len(l.bounds))
	}
	q := &out.quiet[route]
	if q.absent != seen.Absent || !bytes.Equal(q.spelling, seen.Text) {
		q.spelling, q.absent = append(q.spelling[:0], seen.Text...), seen.Absent
		if q.pause == 0 {
			q.until = 0
		}
	}
	if seen.Sent < q.until {
		return
	}
	value := results.NewValue(string(seen.Text))
	value.Absent = seen.Absent
	since, newer := out.outdated(value, func(workload int) bool { return l.shows(route, workload) })
	switch {
	case since == clock.Forever:
		q.until, q.pause = clock.Forever, 0
	case seen.Sent-since <= bound:
		q.until, q.pause = since+bound, 0
	case l.start(key.ID, route, value, newer):
		q.pause = max(2*q.pause, firstRelook)
		q.until = seen.Sent + q.pause
	default:
		q.until = seen.Sent + lookGap
	}
}

func (l *looker) shows(route, workload int) bool {
	plan := &l.run.Plan
	return slices.ContainsFunc(plan.Writes, func(w results.WriteRoute) bool {
		return w.Name == plan.Workloads[workload].Route && slices.Contains(w.SeenBy, plan.Reads[route].Name)
	})
}

// start reports whether it was this look's turn.
func (l *looker) start(id string, route int, old results.Value, newer []results.Value) bool {
	r := l.run
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.clock.Now() < l.next || l.taken >= mostLooks || r.stop.fired() {
		return false
	}
	l.next, l.taken = clock.Forever, l.taken+1
	l.pending.Go(func() {
		at := r.clock.Now()
		look := r.env.Layers.Look(id, old, newer)
		look.Route, look.At = r.Plan.Reads[route].Name, at
		r.recorder.Look(look)

		l.mu.Lock()
		defer l.mu.Unlock()
		l.next = r.clock.Now() + lookGap
		for _, layer := range layersOf(look) {
			if layer.Problem != "" && !l.warned[layer.name] {
				l.warned[layer.name] = true
				r.recorder.Warn(fmt.Sprintf("%s could not be looked at after a stale read: %s", layer.name, layer.Problem))
			}
		}
	})
	return true
}

type namedLayer struct {
	name string
	results.Layer
}

func layersOf(look results.Look) []namedLayer {
	return []namedLayer{{"the cache", look.Cache}, {"the primary", look.Primary}, {"the replica", look.Replica}}
}

// tryLayers looks at some of the keys that will be written. What does not work is only warned of.
func (c *PreparedRun) tryLayers() {
	if !c.env.Layers.Any() || !c.profile.Bounds("stale_window") {
		return
	}
	warnings := len(c.Warnings)
	for _, key := range c.written.All[:min(len(c.written.All), keysLookedAtFirst)] {
		shown := slices.IndexFunc(key.Views, func(v *writes.View) bool { return v != nil })
		if shown < 0 || key.Views[shown].Before.Absent {
			continue
		}
		at := c.env.Clock.Now()
		look := c.env.Layers.Look(key.ID, results.NewValue(string(key.Views[shown].Before.Text)), nil)
		look.At = at
		c.firstLooks = append(c.firstLooks, look)
		for _, layer := range layersOf(look) {
			if layer.Problem != "" {
				c.warnf("%s cannot be looked at for stale values: %s", layer.name, c.profile.Secrets().Redact(layer.Problem))
			}
		}
		if holds := look.Primary.Holds; holds == results.HoldsOther || holds == results.HoldsNothing {
			c.warnf("database.value does not give the value that %q has on the route %s; select the same field, in the same unit", key.ID, c.Plan.Reads[shown].Name)
		}
		if len(c.Warnings) > warnings {
			return
		}
	}
}
