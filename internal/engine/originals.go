package engine

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/results"
)

// Housekeeping, unlike load, is tried again: its aim is the answer, not the measurement.
const (
	housekeepingTries = 3
	housekeepingPause = 200 * time.Millisecond
	// beforeLoad is the time of every preflight observation.
	beforeLoad = -time.Nanosecond
)

// readOriginals reads each key that will be written, on the routes that will show it
// and the one that its original comes from.
func (c *Checked) readOriginals(stop *Stop) error {
	var mu sync.Mutex
	var failure error
	var fromCache int
	eachThrottled(c.world.Clock, c.profile, c.written.all, func(key *writtenKey, take func()) {
		mu.Lock()
		pointless := failure != nil || stop.fired()
		mu.Unlock()
		if pointless {
			return
		}
		cached, err := c.readKey(key, take)
		mu.Lock()
		defer mu.Unlock()
		if cached {
			fromCache++
		}
		if failure == nil {
			failure = err
		}
	})
	if fromCache > 0 {
		c.warnf("the original value of %s of the %s written keys came from a cache hit and may be stale; point restore_from at an uncached route",
			units.Count(fromCache), units.Count(len(c.written.all)))
	}
	return failure
}

func (c *Checked) readKey(key *writtenKey, take func()) (originalFromCache bool, err error) {
	config := c.profile.Target
	writes := config.WriteNames()
	for route, name := range config.ReadNames() {
		restored := slices.DeleteFunc(slices.Clone(key.uses), func(u *use) bool { return config.Writes[writes[u.route]].RestoreFrom != name })
		if key.views[route] == nil && len(restored) == 0 {
			continue
		}
		var reply target.Reply
		if !c.insist(key.request(route), &reply, take, func() bool { return reply.HasValue }) {
			return false, problem.At("target.reads."+name, "%q will be written, but its present value cannot be read: %s",
				key.id, whyNoValue(config.Reads[name], &reply))
		}
		if view := key.views[route]; view != nil {
			view.before, _ = observation(&reply)
			view.before.Sent, view.before.Ended = beforeLoad, beforeLoad
		}
		for _, u := range restored {
			u.original, originalFromCache = reply.Value, originalFromCache || reply.Hit
		}
	}
	return originalFromCache, nil
}

// insist sends a housekeeping request until its reply is good, or the tries run out.
func (c *Checked) insist(request *target.Request, reply *target.Reply, take func(), good func() bool) bool {
	for try := range housekeepingTries {
		c.world.Clock.Sleep(time.Duration(try) * housekeepingPause)
		take()
		if c.world.Target.Do(request, reply); reply.Fate == results.Answered && good() {
			return true
		}
	}
	return false
}

func whyNoValue(read target.Read, reply *target.Reply) string {
	switch {
	case reply.Fate != results.Answered:
		return reply.Problem() + "; check the route, and that the key exists"
	case reply.Degraded:
		return "the answer was degraded; wait until the target is healthy"
	}
	return fmt.Sprintf("the reply has nothing at %s; correct the route's value", read.Value)
}

// restore puts back the original of every key that a write may have changed.
func (r *run) restore(end *results.End) {
	var mu sync.Mutex
	uncertain := 0
	writes := r.profile.Target.WriteNames()
	eachThrottled(r.clock, r.profile, r.written.all, func(key *writtenKey, take func()) {
		for _, u := range key.uses {
			if !u.changed || !r.profile.Target.Writes[writes[u.route]].Restores() {
				continue
			}
			request := key.request(u.route)
			request.Write, request.Value = true, u.original
			var reply target.Reply
			restored := r.insist(request, &reply, take, func() bool { return true })
			mu.Lock()
			if u.uncertain {
				uncertain++
			}
			if restored {
				end.Restored++
			} else {
				end.Unrestored = append(end.Unrestored, results.Unrestored{
					Key: key.id, Route: writes[u.route], Original: results.Value{Text: string(u.original)}, Problem: reply.Problem(),
				})
			}
			mu.Unlock()
		}
	})
	if uncertain > 0 {
		r.recorder.Warn(fmt.Sprintf("a write got no clear answer on %s of the written keys, and could still land after the restore; check their values", units.Count(uncertain)))
	}
}
