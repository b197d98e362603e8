package engine

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// Probes go one at a time, probeGap apart. One that cannot start is not queued: a later stale read brings another.
	probeGap  = 50 * time.Millisecond
	maxProbes = 2000
	// A key that stays stale on a route is probed again after firstBackoff, and then ever more rarely.
	firstBackoff = time.Second
	// maxRecentWrites is how many of a key's writes a value can be recognised as.
	maxRecentWrites = 32
)

// layerProber asks the cache and the database which value they hold, after a read that is stale past its bound.
// It only decides when to probe: the verdict is reached from the recording, by stricter rules.
type layerProber struct {
	clock    clock.Clock
	stop     *run.Stop
	plan     *results.Plan
	recorder *results.Recorder
	sources  layers.Sources
	// bounds has each read route's tightest. It is clock.Forever if the route has none, or there is no layer to probe.
	bounds []time.Duration
	// keys is indexed as the written keys are.
	keys    []probeState
	pending *clock.Group

	mu sync.Mutex
	// next is the earliest time for another probe.
	next   time.Duration
	count  int
	warned map[string]bool
}

// probeState is what the prober knows of one written key.
type probeState struct {
	mu sync.Mutex
	// writes are the most recent, in order of sending.
	writes []writes.Summary
	// last has the read routes that have shown the key.
	last []lastValue
}

// lastValue is what a route last showed. A read of that value which was sent before quietUntil needs no probe.
type lastValue struct {
	text                []byte
	route               int32
	absent              bool
	quietUntil, backoff time.Duration
}

// reconsider has the next read judged afresh, unless the key is already being probed.
func (v *lastValue) reconsider() {
	if v.backoff == 0 {
		v.quietUntil = 0
	}
}

func newLayerProber(c clock.Clock, stop *run.Stop, plan *results.Plan, recorder *results.Recorder, sources layers.Sources, bounds [][]time.Duration, keys int) *layerProber {
	p := &layerProber{clock: c, stop: stop, plan: plan, recorder: recorder, sources: sources, keys: make([]probeState, keys), pending: clock.NewGroup(c), warned: map[string]bool{}}
	for _, ofRoute := range bounds {
		tightest := clock.Forever
		if sources.Any() && len(ofRoute) > 0 {
			tightest = slices.Min(ofRoute)
		}
		p.bounds = append(p.bounds, tightest)
	}
	return p
}

// noteWrite takes in a write when it is sent, and again when it ends, unless no probe could ever need it.
func (p *layerProber) noteWrite(key *writes.Key, w results.Write) {
	if !slices.ContainsFunc(p.bounds, func(bound time.Duration) bool { return bound != clock.Forever }) {
		return
	}
	s := &p.keys[key.Index]
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.writes, func(old writes.Summary) bool { return old.Number == w.Number }); i >= 0 {
		s.writes[i] = writes.Summarize(&w)
	} else if w.Ended == 0 {
		s.writes = append(s.writes[max(len(s.writes)+1-maxRecentWrites, 0):], writes.Summarize(&w))
	}
	for i := range s.last {
		s.last[i].reconsider()
	}
}

// observe records what a read showed of a written key, probes if that is due, and reports whether the read showed anything.
func (p *layerProber) observe(key *writes.Key, route int, reply *target.Reply, sent, ended time.Duration) bool {
	seen, shown := key.Observe(route, reply, sent, ended)
	if shown && key.Views[route] != nil && p.bounds[route] != clock.Forever {
		p.probeIfStale(key, route, seen)
	}
	return shown
}

// probeIfStale is on the request path. For a value that it has just seen, it neither parses nor allocates.
func (p *layerProber) probeIfStale(key *writes.Key, route int, seen results.Observation) {
	bound, s := p.bounds[route], &p.keys[key.Index]
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.last, func(v lastValue) bool { return int(v.route) == route })
	if at < 0 {
		at, s.last = len(s.last), append(s.last, lastValue{route: int32(route)})
	}
	last := &s.last[at]
	if last.absent != seen.Absent || !bytes.Equal(last.text, seen.Text) {
		last.text, last.absent = append(last.text[:0], seen.Text...), seen.Absent
		last.reconsider()
	}
	if seen.Sent < last.quietUntil {
		return
	}
	value := results.NewValue(string(seen.Text))
	value.Absent = seen.Absent
	since, newer := p.staleSince(s.writes, route, value)
	switch {
	case since == clock.Forever:
		last.quietUntil, last.backoff = clock.Forever, 0
	case seen.Sent-since <= bound:
		last.quietUntil, last.backoff = since+bound, 0
	case p.start(key.ID, route, value, newer):
		last.backoff = max(2*last.backoff, firstBackoff)
		last.quietUntil = seen.Sent + last.backoff
	default:
		last.quietUntil = seen.Sent + probeGap
	}
}

// staleSince returns when a value went stale on a route, or clock.Forever, and the values that were written after it.
func (p *layerProber) staleSince(recent []writes.Summary, route int, value results.Value) (since time.Duration, newer []results.Value) {
	var own *results.Write
	for _, summary := range recent {
		if w := summary.Write(); w.Value == value && w.Outcome != results.Refused {
			own = new(w)
		}
	}
	since = clock.Forever
	for _, summary := range recent {
		w := summary.Write()
		if w.Outcome == results.Refused || !p.shows(route, w.Workload) || own != nil && !w.NewerThan(own) {
			continue
		}
		newer = append(newer, w.Value)
		if w.Outcome == results.Acknowledged {
			since = min(since, w.Ended)
		}
	}
	return since, newer
}

// shows reports whether a read route shows a workload's writes.
func (p *layerProber) shows(route, workload int) bool {
	return slices.ContainsFunc(p.plan.Writes, func(w results.WriteRoute) bool {
		return w.Name == p.plan.Workloads[workload].Route && slices.Contains(w.SeenBy, p.plan.Reads[route].Name)
	})
}

// start begins a probe beside the caller, and reports false if it is not yet time for another.
func (p *layerProber) start(id string, route int, old results.Value, newer []results.Value) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clock.Now() < p.next || p.count >= maxProbes || p.stop.Fired() {
		return false
	}
	p.next, p.count = clock.Forever, p.count+1
	p.pending.Go(func() {
		at := p.clock.Now()
		probe := p.sources.Probe(id, old, newer)
		probe.Route, probe.At = p.plan.Reads[route].Name, at
		p.recorder.Look(probe)

		p.mu.Lock()
		defer p.mu.Unlock()
		p.next = p.clock.Now() + probeGap
		for _, layer := range preflight.FailedLayers(probe) {
			if !p.warned[layer.Name] {
				p.warned[layer.Name] = true
				p.recorder.Warn(fmt.Sprintf("%s could not be looked at after a stale read: %s", layer.Name, layer.Problem))
			}
		}
	})
	return true
}

// wait returns once the last probe has ended.
func (p *layerProber) wait() { p.pending.Wait() }
