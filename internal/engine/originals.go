package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// beforeLoad is the time of every preflight observation.
const beforeLoad = -time.Nanosecond

// readOriginals reads each key that will be written, on the routes that will show it
// and the one that its original comes from.
func (c *Checked) readOriginals(stop *Stop) error {
	var mu sync.Mutex
	var failure error
	var fromCache int
	chores := c.housekeeper()
	chores.each(len(c.written.all), func(i int, take func()) {
		mu.Lock()
		pointless := failure != nil || stop.fired()
		mu.Unlock()
		if pointless {
			return
		}
		cached, err := c.readKey(chores, c.written.all[i], take)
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
	for _, name := range c.profile.Target.WritesThat(target.Delete) {
		write := c.profile.Target.Writes[name]
		if c.profile.Shop == nil && write.Restores() && slices.ContainsFunc(c.profile.Workloads, func(w workloads.Workload) bool { return w.Write == name && !w.Absent }) {
			c.warnf("keys that the route %s deletes come back with only what the route %s sends; delete none that hold more", name, c.profile.Target.Opposite(write))
		}
	}
	return failure
}

func (c *Checked) readKey(chores *housekeeper, key *writtenKey, take func()) (originalFromCache bool, err error) {
	if cache, snapshots := c.world.Target.(target.Snapshotter); snapshots {
		return false, c.snapshotKey(cache, key, take)
	}
	config := c.profile.Target
	writes := config.WriteNames()
	for _, u := range key.uses {
		if column := config.Writes[writes[u.route]].RestoreColumn; column != "" && !key.absentBefore() {
			catalog := c.profile.Catalog()
			index := slices.IndexFunc(catalog.Columns(), func(name string) bool { return strings.EqualFold(name, column) })
			if u.original = catalog.AppendColumn(nil, key.rank, index); len(u.original) == 0 {
				return false, problem.At("target.writes."+writes[u.route]+".restore_column", "%q will be written, and its cell is empty; fill it in", key.id)
			}
		}
	}
	for route, name := range config.ReadNames() {
		restored := slices.DeleteFunc(slices.Clone(key.uses), func(u *use) bool { return config.Writes[writes[u.route]].RestoreFrom != name })
		checked, truth := c.checksOn(key, name)
		if key.views[route] == nil && len(restored) == 0 && !checked {
			continue
		}
		var reply target.Reply
		request := key.request(route)
		if key.absentBefore() {
			request.AllowAbsence()
		}
		switch answered := chores.insist(request, &reply, take); {
		case key.absentBefore() && (!answered || !reply.NotFound()):
			return false, problem.At("target.reads."+name, "%q will be created, but reading it got %s and not 404; use an id that does not exist",
				key.id, cmp.Or(reply.Problem(), target.StatusCause(reply.Status)))
		case !answered:
			return false, problem.At("target.reads."+name, "%q will be written, but its present value cannot be read: %s",
				key.id, whyNoValue(config.Reads[name], &reply))
		case truth && reply.Hit:
			return false, problem.At("target.reads."+name, "%q came from a cache, which cannot show whether a write was stored; for lost_writes, point the write's stored_in at an uncached route", key.id)
		}
		key.noteBefore(&reply)
		if view := key.views[route]; view != nil {
			view.before, _ = key.observation(&reply)
			view.before.Sent, view.before.Ended = beforeLoad, beforeLoad
		}
		for _, u := range restored {
			if originalFromCache = originalFromCache || reply.Hit; key.absentBefore() {
				continue
			}
			u.original = reply.Value
			if text := string(reply.Value); c.profile.Secrets().Redact(text) != text {
				return false, problem.At("target.reads."+name+".value", "the value of %q holds a secret, so it cannot be saved for restoring; extract another field", key.id)
			}
		}
	}
	return originalFromCache, nil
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
