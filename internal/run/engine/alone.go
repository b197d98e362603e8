package engine

import (
	"bytes"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// Up to maxAloneKeys are restored one at a time. The restores have maxAloneTime, and so have the further writes.
	maxAloneKeys, maxAloneTime = 32, 5 * time.Second
	// aloneConnections is enough to meet a copy: the load's rounds have already looked for a server that hears of no write.
	aloneConnections = 8
)

// noteCompany marks the keys whose writes come within a bound of each other. It needs mu.
func (x *extraReader) noteCompany(key *writes.Key, routes []int) {
	if len(routes) == 0 {
		return
	}
	now, last := x.clock.Now(), x.lastWritten
	if last != nil && last != key && now <= x.lastWrittenUntil {
		x.states[key.Index].hadCompany, x.states[last.Index].hadCompany = true, true
	}
	x.lastWritten = key
	for _, route := range routes {
		longest := slices.Max(x.Bounds[route])
		x.lastWrittenUntil = max(x.lastWrittenUntil, now+longest+results.Grace(longest))
	}
}

// aloneTest changes keys after the load, one at a time. Some services empty the whole cache on any write, so with
// k1 written at 2s and k2 at 2.5s, k1 is fresh at its bound even if its own write invalidated nothing.
type aloneTest struct {
	*extraReader
	// changes counts those that every route showed in time.
	changes int
	// keepsOthers is set once a change was seen to leave another key's copy in every route's cache.
	keepsOthers bool
	stale       []results.StaleRestore
}

// testAlone returns the first change that a route did not show within its bound.
//
// The restores are such changes, and cost nothing. But a service that loses every second invalidation gets through two
// of them one time in four. So unless the cache is seen to keep other keys, the last key gets further writes first.
func (x *extraReader) testAlone() []results.StaleRestore {
	_, isCache := x.target.(target.Cache)
	if isCache || len(x.states) == 0 || x.followed.Load() > 0 {
		return nil
	}
	keys := slices.DeleteFunc(slices.Clone(x.keys), func(key *writes.Key) bool { return !x.states[key.Index].hadCompany || !key.CanChangeAlone() })
	if len(keys) == 0 {
		return nil
	}
	t, last := &aloneTest{extraReader: x}, keys[len(keys)-1]
	others := slices.DeleteFunc(keys[:len(keys)-1], func(key *writes.Key) bool { return !key.CanRestoreAlone() })
	count, until := min(len(others), maxAloneKeys-1), x.clock.Now()+maxAloneTime
	for i := 0; i < count && x.clock.Now() < until; i++ {
		if !t.restore(others[i*len(others)/count]) {
			return t.stale
		}
	}
	until = x.clock.Now() + maxAloneTime
	for t.changes < preflight.LoneChanges && !t.keepsOthers && x.clock.Now() < until {
		if !t.write(last) {
			break
		}
	}
	if len(t.stale) == 0 && last.CanRestoreAlone() {
		t.restore(last)
	}
	return t.stale
}

// restore and write report whether the change was made, and shown in time. If a restore was not made, its report says why.
func (t *aloneTest) restore(key *writes.Key) bool {
	return t.time(key, func(held [][]byte) ([][]byte, bool) {
		for route, view := range key.Views {
			if view != nil && bytes.Equal(held[route], view.Before.Text) {
				held[route] = nil // the restore would not show there
			}
		}
		return held, key.RestoreAlone()
	})
}

func (t *aloneTest) write(key *writes.Key) bool {
	return t.time(key, func(held [][]byte) ([][]byte, bool) {
		if !hasAny(held) {
			return nil, false // no route would tell this write from the last
		}
		value, seenBy := key.WriteAlone(t.stop.Event())
		replaced := make([][]byte, len(held))
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, route := range seenBy {
			t.view(key, route).latest = value
			// A route that rounds may show two values alike.
			if !showsWrite(results.NewValue(string(held[route])), value) {
				replaced[route] = held[route]
			}
		}
		return replaced, len(seenBy) > 0
	})
}

// time fills the caches and makes a change. That is given what each route holds, and returns what each must stop serving.
func (t *aloneTest) time(key *writes.Key, change func(held [][]byte) (replaced [][]byte, made bool)) bool {
	if t.stop.Fired() {
		return false
	}
	held := make([][]byte, len(t.Bounds))
	for route := range t.Bounds {
		held[route] = t.primeAlone(key, route)
	}
	bystander := t.primeBystander(key)
	replaced, made := change(held)
	if !made {
		return false
	}
	changed := t.clock.Now()
	for route, value := range replaced {
		age := t.awaitReplaced(key, route, value, changed)
		if age > 0 {
			t.stale = []results.StaleRestore{{Key: key.ID, Route: t.plan.Reads[route].Name, Age: age}}
			return false
		}
	}
	t.changes++
	// Only a change that was seen to arrive has had its purge.
	t.keepsOthers = t.keepsOthers || bystander != nil && hasAny(replaced) && t.hitsEverywhere(bystander)
	return true
}

func hasAny(values [][]byte) bool {
	return slices.ContainsFunc(values, func(value []byte) bool { return value != nil })
}

// primeBystander has the caches take another written key, and returns that. It is nil if there is nothing more to learn from one.
func (t *aloneTest) primeBystander(changed *writes.Key) *writes.Key {
	at := slices.IndexFunc(t.keys, func(key *writes.Key) bool { return key != changed && !key.ComesAndGoes })
	if at < 0 || t.keepsOthers {
		return nil
	}
	for route := range t.Bounds {
		if t.isWatched(t.keys[at], route) && t.plan.Reads[route].Hit {
			t.askUntil(t.keys[at], route, func(*target.Reply) bool { return false })
		}
	}
	return t.keys[at]
}

// hitsEverywhere goes by each route's first reply, since that would fill the cache for the next.
func (x *extraReader) hitsEverywhere(key *writes.Key) (hits bool) {
	for route := range x.Bounds {
		if !x.isWatched(key, route) {
			continue
		}
		hits = false
		x.askUntil(key, route, func(reply *target.Reply) bool {
			hits = reply.Hit
			return true
		})
		if !hits {
			return false
		}
	}
	return hits
}

func (x *extraReader) isWatched(key *writes.Key, route int) bool {
	return x.viewOf(key, route).written > 0
}

// primeAlone has the route's caches take the key's latest write. It returns that as the route shows it, or nil.
func (x *extraReader) primeAlone(key *writes.Key, route int) (held []byte) {
	if !x.isWatched(key, route) {
		return nil
	}
	latest := x.viewOf(key, route).latest
	x.askUntil(key, route, func(reply *target.Reply) bool {
		if showsWrite(valueOf(reply), latest) {
			held = reply.Value
		}
		return false
	})
	return held
}

// awaitReplaced returns how long after the change the route still served the value, if that is over its bound, and otherwise 0.
func (x *extraReader) awaitReplaced(key *writes.Key, route int, value []byte, changed time.Duration) time.Duration {
	for pause := minLead / 4; value != nil; pause += pause / 2 {
		expires := changed + x.Bounds[route][0] + pastBound
		if !clock.Until(x.clock, min(x.clock.Now()+pause, expires), x.stop.Event()) {
			break
		}
		sent := x.clock.Now()
		if !x.askUntil(key, route, func(reply *target.Reply) bool { return bytes.Equal(reply.Value, value) }) {
			break
		}
		if sent >= expires {
			return sent - changed
		}
	}
	return 0
}

// askUntil reads the key on a few connections, in each variant, and reports whether a reply was the wanted one. Its reads are in no Sighting.
func (x *extraReader) askUntil(key *writes.Key, route int, wanted func(*target.Reply) bool) bool {
	for connection := range min(x.width(route), aloneConnections) {
		for variant := range preflight.Variants(x.target, route) {
			var reply target.Reply
			x.target.Do(x.readersRequest(key, route, connection, variant), &reply)
			x.closing.Add(1)
			if !reply.HasValue {
				return false // a target that fails is not pressed
			}
			if wanted(&reply) {
				return true
			}
		}
	}
	return false
}
