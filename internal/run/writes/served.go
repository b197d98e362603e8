package writes

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
)

// staleCopy is a route that still serves a written value of a key that has been restored.
type staleCopy struct {
	key      *Key
	original *original
	check    *check
}

// purgeStillServed purges the routes that still serve a written value, where the profile says how, and names those that go on doing so.
func (ks *Keys) purgeStillServed(c *client, keys []*Key) (routes []string) {
	if ks.disposable() {
		return nil
	}
	var copies []staleCopy
	for _, k := range keys {
		for _, o := range k.originals {
			for i, check := range o.checks {
				if o.outcome.ended && o.outcome.left == "" && !o.unconditional && (i > 0 || !o.hasSource) {
					copies = append(copies, staleCopy{k, o, check})
				}
			}
		}
	}
	// An invalidation may be on its way, and a purged cache may fill again from a replica that is behind.
	for round, pause := range []time.Duration{0, 500 * time.Millisecond, 3 * time.Second, 500 * time.Millisecond} {
		purgeable := slices.ContainsFunc(copies, func(s staleCopy) bool { return ks.canPurge(s.check) })
		if len(copies) == 0 || round > 1 && !purgeable {
			break
		}
		if round > 0 {
			ks.purgeAll(c, copies)
		}
		ks.system.Clock.Sleep(pause)
		copies = stillStale(c, copies)
	}
	for _, s := range copies {
		routes = append(routes, ks.nameOf(s.check))
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

func stillStale(c *client, copies []staleCopy) (stale []staleCopy) {
	holds := make([]holding, len(copies))
	c.each(len(copies), func(i int) {
		s := copies[i]
		holds[i] = s.key.place(s.original, s.check, s.key.read(c, s.check.route))
	})
	for i, s := range copies {
		if holds[i] == holdsWritten {
			stale = append(stale, s)
		}
	}
	return stale
}

func (ks *Keys) canPurge(c *check) bool {
	return ks.system.Evict != nil || ks.profile.Target.Reads[ks.nameOf(c)].Purge != nil
}

// purgeAll sends a purge that takes all keys only once.
func (ks *Keys) purgeAll(c *client, copies []staleCopy) {
	type purge struct {
		route               int
		path, headers, body string
	}
	var sent sync.Map
	previewer, _ := ks.system.Target.(target.Previewer)
	c.each(len(copies), func(i int) {
		s := copies[i]
		s.key.evict(c)
		request := s.key.purgeRequest(s.check)
		if request == nil || previewer == nil {
			return
		}
		preview := previewer.Preview(request)
		if _, repeated := sent.LoadOrStore(purge{request.Route, preview.Path, preview.Headers, string(preview.Body)}, true); !repeated {
			c.send(request, &target.Reply{})
		}
	})
}

// purge believes no answer: the read that follows says whether it worked.
func (k *Key) purge(c *client, from *check) {
	k.evict(c)
	if request := k.purgeRequest(from); request != nil {
		c.send(request, &target.Reply{})
	}
}

// evict goes before a purge, or the outer cache would fill again from the inner one.
func (k *Key) evict(c *client) {
	if evict := k.set.system.Evict; evict != nil {
		c.awaitTurn()
		_ = evict(k.ID) // a route that goes on serving the value is named
	}
}

// purgeRequest is nil unless the route has a purge.
func (k *Key) purgeRequest(from *check) *target.Request {
	if from.route == database || k.set.profile.Target.Reads[k.set.nameOf(from)].Purge == nil {
		return nil
	}
	request := k.Request(from.route)
	request.Purge = true
	return request
}
