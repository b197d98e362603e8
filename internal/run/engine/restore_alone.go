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
	// Up to maxAloneKeys are restored one at a time, and no further one after maxAloneTime.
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

// restoreAlone gives keys a write that is left alone, by restoring them one at a time. Some services empty the whole cache
// on any write, so with k1 written at 2s and k2 at 2.5s, k1 is fresh at its bound even if its own write invalidated nothing.
// It returns the first restore that a route did not show within its bound.
func (x *extraReader) restoreAlone() []results.StaleRestore {
	_, isCache := x.target.(target.Cache)
	if isCache || len(x.states) == 0 || x.followed.Load() > 0 {
		return nil
	}
	keys := slices.DeleteFunc(slices.Clone(x.keys), func(key *writes.Key) bool { return !x.states[key.Index].hadCompany || !key.CanRestoreAlone() })
	count, until := min(len(keys), maxAloneKeys), x.clock.Now()+maxAloneTime
	for i := 0; i < count && x.clock.Now() < until && !x.stop.Fired(); i++ {
		key := keys[i*len(keys)/count]
		held := make([][]byte, len(x.Bounds))
		for route := range x.Bounds {
			held[route] = x.primeAlone(key, route)
		}
		if !key.RestoreAlone() {
			return nil // the restore's report says why
		}
		restored := x.clock.Now()
		for route, value := range held {
			age := x.awaitReplaced(key, route, value, restored)
			if age > 0 {
				return []results.StaleRestore{{Key: key.ID, Route: x.plan.Reads[route].Name, Age: age}}
			}
		}
	}
	return nil
}

// primeAlone has the route's caches take the key's latest write. It returns that as the route shows it, or nil if a restore would not show there.
func (x *extraReader) primeAlone(key *writes.Key, route int) (held []byte) {
	view := x.viewOf(key, route)
	if view.written == 0 {
		return nil
	}
	x.askUntil(key, route, func(reply *target.Reply) bool {
		if showsWrite(valueOf(reply), view.latest) && !bytes.Equal(reply.Value, key.Views[route].Before.Text) {
			held = reply.Value
		}
		return false
	})
	return held
}

// awaitReplaced returns how long after the restore the route still served the value, if that is over its bound, and otherwise 0.
func (x *extraReader) awaitReplaced(key *writes.Key, route int, value []byte, restored time.Duration) time.Duration {
	for pause := minLead / 4; value != nil; pause += pause / 2 {
		expires := restored + x.Bounds[route][0] + pastBound
		if !clock.Until(x.clock, min(x.clock.Now()+pause, expires), x.stop.Event()) {
			break
		}
		sent := x.clock.Now()
		if !x.askUntil(key, route, func(reply *target.Reply) bool { return bytes.Equal(reply.Value, value) }) {
			break
		}
		if sent >= expires {
			return sent - restored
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
