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

// timeRestore takes the restore for one more write, if the load's writes all looked fresh in time and yet a route goes on
// serving them. The canary's write may then have hidden the truth: in a service that empties its whole cache 3s after
// any write, a canary at -0.5s clears the copies of a write at 2s within half a second.
func (x *extraReader) timeRestore(written *writes.Keys, end *results.End) {
	if end.Restore == nil || len(end.Restore.StillServed) == 0 || len(end.Unrestored) > 0 || x.followed.Load() > 0 || len(end.StaleRestores) > 0 {
		return
	}
	// A single key has no canary, and a write that is left in place is rightly still served.
	if len(x.keys) < 2 || slices.ContainsFunc(written.Describe(), func(route writes.Description) bool { return route.Restore == "" }) {
		return
	}
	restored := x.clock.Now()
	for route, bounds := range x.Bounds {
		name := x.plan.Reads[route].Name
		if len(bounds) == 0 || bounds[0] > maxRestoreBound || !slices.Contains(end.Restore.StillServed, name) {
			continue
		}
		if !x.until(restored + bounds[0] + pastBound) {
			return
		}
		age := x.clock.Now() - restored
		key := x.findStillWritten(route)
		if key != nil {
			end.StaleRestores = append(end.StaleRestores, results.StaleRestore{Key: key.ID, Route: name, Age: age})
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

// canaryTimer times the canaries, which no earlier write can help. A service that empties its whole cache 5s after
// any write breaks a bound of 2s, and yet each of a stream of writes is cleared in time by the purge of an earlier one.
type canaryTimer struct {
	prepared *preflight.PreparedRun
	stop     *run.Stop
	stale    []results.StaleRestore
}

// time returns once each route has stopped serving the key's original, or its bound has run out.
func (t *canaryTimer) time(key *writes.Key, seenBy []int, value results.Value, written time.Duration) {
	env, bounds := t.prepared.Env, t.prepared.ExtraReads().Bounds
	for _, route := range seenBy {
		if len(bounds[route]) == 0 || bounds[route][0] > maxRestoreBound || key.Views[route] == nil {
			continue
		}
		expires := written + bounds[route][0] + pastBound
		for pause := minLead / 4; ; pause *= 2 {
			var reply target.Reply
			sent := env.Clock.Now()
			env.Target.Do(key.Request(route), &reply)
			if !reply.HasValue || !bytes.Equal(reply.Value, key.Views[route].Before.Text) || showsWrite(valueOf(&reply), value) {
				break
			}
			if sent >= expires {
				t.stale = append(t.stale, results.StaleRestore{Key: key.ID, Route: t.prepared.Plan.Reads[route].Name, Age: sent - written, Canary: true})
				break
			}
			if !clock.Until(env.Clock, min(sent+pause, expires), t.stop.Event()) {
				return
			}
		}
	}
}
