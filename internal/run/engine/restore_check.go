package engine

import (
	"bytes"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// The run waits at most maxRestoreBound to time the restore, on maxRestoreKeys keys of each route.
	maxRestoreBound = 10 * time.Second
	maxRestoreKeys  = 8
)

// changeTimer times the changes that are no part of the load: the canaries before it, and the restore after it.
// Some services empty their whole cache a while after any write, so that one change can hide how late another's invalidation is.
type changeTimer struct {
	prepared *preflight.PreparedRun
	stop     *run.Stop
	// stale has the routes that still served an old value when their bound had run out.
	stale []results.StaleRestore
}

// change is a canary's write or a restore, as one route should show it. Its times are the environment's.
type change struct {
	route  int
	at     time.Duration
	canary bool
	// findStale reads, and returns a key for which the route still serves the value from before, or nil.
	findStale func() *writes.Key
}

// time returns once the route shows the change, or its bound has run out. A canary holds up the load, so it is polled. A restore is read once.
func (t *changeTimer) time(c change, bounds []time.Duration) {
	if len(bounds) == 0 || bounds[0] > maxRestoreBound {
		return
	}
	timer, expires := t.prepared.Env.Clock, c.at+bounds[0]+pastBound
	next := expires
	if c.canary {
		next = c.at
	}
	for pause := minLead / 4; clock.Until(timer, next, t.stop.Event()); pause *= 2 {
		sent := timer.Now()
		key := c.findStale()
		if key == nil {
			return
		}
		if sent >= expires {
			t.stale = append(t.stale, results.StaleRestore{Key: key.ID, Route: t.prepared.Plan.Reads[c.route].Name, Age: sent - c.at, Canary: c.canary})
			return
		}
		next = min(sent+pause, expires)
	}
}

// timeCanary times a write that no earlier one can help. A service that empties its whole cache 5s after any write
// breaks a bound of 2s, and yet each of a stream of writes is cleared in time by the purge of an earlier one.
func (t *changeTimer) timeCanary(key *writes.Key, seenBy []int, value results.Value, written time.Duration) {
	bounds := t.prepared.ExtraReads().Bounds
	for _, route := range seenBy {
		findStale := func() *writes.Key {
			var reply target.Reply
			t.prepared.Env.Target.Do(key.Request(route), &reply)
			if reply.HasValue && bytes.Equal(reply.Value, key.Views[route].Before.Text) && !showsWrite(valueOf(&reply), value) {
				return key
			}
			return nil
		}
		if key.Views[route] != nil {
			t.time(change{route, written, true, findStale}, bounds[route])
		}
	}
}

// timeRestore takes the restore for one more write, if the load's writes all looked fresh in time and yet a route goes on
// serving them. The canary's write may then have hidden the truth: in a service that empties its whole cache 3s after
// any write, a canary at -0.5s clears the copies of a write at 2s within half a second.
func (t *changeTimer) timeRestore(x *extraReader, end *results.End) {
	if end.Restore == nil || len(end.Restore.StillServed) == 0 || len(end.Unrestored) > 0 || x.followed.Load() > 0 || len(end.StaleRestores) > 0 {
		return
	}
	// A single key has no canary, and a write that is left in place is rightly still served.
	if len(x.keys) < 2 || slices.ContainsFunc(t.prepared.Written.Describe(), func(route writes.Description) bool { return route.Restore == "" }) {
		return
	}
	restored := t.prepared.Env.Clock.Now()
	for route, bounds := range x.Bounds {
		if slices.Contains(end.Restore.StillServed, x.plan.Reads[route].Name) {
			t.time(change{route: route, at: restored, findStale: func() *writes.Key { return x.findStillWritten(route) }}, bounds)
		}
	}
}

// findStillWritten returns a key for which the route serves the load's last write, or nil. Its reads are in no Sighting.
func (x *extraReader) findStillWritten(route int) *writes.Key {
	asked := 0
	for _, key := range x.keys {
		if key.ComesAndGoes || x.viewOf(key, route).written == 0 || asked == maxRestoreKeys {
			continue
		}
		asked++
		var reply target.Reply
		x.target.Do(key.Request(route), &reply)
		x.closing.Add(1)
		if reply.HasValue && valueOf(&reply) == x.viewOf(key, route).latest {
			return key
		}
	}
	return nil
}
