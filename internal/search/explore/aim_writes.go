package explore

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// maxAimedKeys is how many keys one trial sweeps a write over. Each gets the write at another moment.
	maxAimedKeys = 16
	// A key is read at denseReads a second if there is room, so that a read follows its write at once. Under sparseReads, fewer keys are used.
	denseReads, sparseReads = 40, 2
	// slowFill stands for the slowest fills, which a measurement of a few does not meet.
	slowFill = 500 * time.Millisecond
)

// forUpdates makes sketches for each way of writing, and takes them in turn.
func (a *aimer) forUpdates(sketches func(writable) []*sketch) func() []*sketch {
	return func() []*sketch {
		var lists [][]*sketch
		for _, w := range a.updates {
			lists = append(lists, sketches(w))
		}
		return inTurn(lists)
	}
}

// inTurn returns the first of each list, then the second of each, and so on.
func inTurn(lists [][]*sketch) (all []*sketch) {
	for turn, more := 0, true; more; turn++ {
		more = false
		for _, list := range lists {
			if turn < len(list) {
				all, more = append(all, list[turn]), true
			}
		}
	}
	return all
}

// few picks as many keys as there is room to read often, and as can be written at about one moment even if the writes queue.
func (a *aimer) few(w writable) writable {
	const oneMoment = 400 * time.Millisecond
	return w.spread(max(min(maxAimedKeys, int(a.rateFor(0.5)/sparseReads), int(oneMoment/a.writeTime(w))), 1))
}

// spread picks keys from all over the list, since popular keys and rare ones fail differently.
func (w writable) spread(count int) writable {
	count = min(count, len(w.ids))
	picked := writable{like: w.like}
	for i := range count {
		picked.ids = append(picked.ids, w.ids[i*(len(w.ids)-1)/max(count-1, 1)])
	}
	return picked
}

func (a *aimer) writeTime(w writable) time.Duration {
	var longest time.Duration
	for _, route := range a.m.Routes {
		for _, delay := range route.Writes {
			if delay.Write == w.like.Write {
				longest = max(longest, delay.WriteTime)
			}
		}
	}
	if longest == 0 && a.p.Shop == nil {
		return guessedSlowWrite
	}
	return cmp.Or(longest, guessedWrite)
}

// timeToWrite is how long it may be until the keys are all written. Writes that come together may queue, and take longer under load than when they were measured.
func (a *aimer) timeToWrite(w writable) time.Duration {
	one := a.writeTime(w)
	return one * time.Duration(1+min(len(w.ids), maxAimedKeys))
}

// showing lists the read routes that show a write, with their shares of the ordinary traffic on them.
func (a *aimer) showing(w writable) []routeShare {
	seenBy := a.p.Target.SeenBy(w.like.Write)
	routes := slices.DeleteFunc(slices.Clone(a.routes), func(r routeShare) bool { return !slices.Contains(seenBy, r.name) })
	if len(routes) == 0 && len(seenBy) > 0 {
		routes = []routeShare{{name: seenBy[0], share: 1}}
	}
	var total float64
	for _, r := range routes {
		total += r.share
	}
	for i := range routes {
		routes[i].share /= total
		if a.p.OwnersOf(w.like)[0].PerPersona {
			routes[i].like.Personas = w.like.Personas // nobody else is shown the write
		}
	}
	return routes
}

// watch reads the keys from that time on. A route that the ordinary traffic spares, such as an origin, is spared here too.
func (k *sketch) watch(w writable, from time.Duration) *sketch {
	routes := k.showing(w)
	rate := min(k.rateFor(0.5), float64(denseReads*len(w.ids)*len(routes)))
	for _, r := range routes {
		readers := r.readsKeys("readers", w.ids, rate*r.share, from)
		readers.Absent, readers.Arrivals = w.like.Absent, workloads.Even
		k.add(readers)
	}
	return k
}

// readOnce starts a fill of each key at that time.
func (k *sketch) readOnce(w writable, at time.Duration) *sketch {
	routes := k.showing(w)
	for _, id := range w.ids[:len(w.ids)*min(len(routes), 1)] {
		read := routes[0].readsKeys("fill", []string{id}, 1, at)
		read.For, read.Arrivals = time.Second, workloads.Even
		k.add(read)
	}
	return k
}

// write writes each key once, each in the middle of its own part of the span. The trial lasts until an old value would be well past its bound.
func (k *sketch) write(w writable, from, span time.Duration) *sketch {
	k.add(w.writes(from+span/time.Duration(2*len(w.ids)), span))
	return k.outlast(w, from+span)
}

func (w writable) writes(at, span time.Duration) workloads.Workload {
	like := w.like
	writes := workloads.Workload{
		Name: "write", Type: workloads.Write, At: at, Write: like.Write, ReadBack: like.ReadBack, Client: like.Client, Personas: like.Personas, Absent: like.Absent,
	}
	writes.SetDefaults()
	if len(w.ids) > 1 {
		writes.For = span
	}
	return withKeys(writes, w.ids)
}

// outlast leaves time for the cause to show too: a layer behind must be seen to heal while the one in front does not.
func (k *sketch) outlast(w writable, lastWrite time.Duration) *sketch {
	return k.until(lastWrite + k.timeToWrite(w) + max(k.staleBound+min(k.staleBound/2, calm)+time.Second, calm))
}

// plainWrite sends the writes together, since some services empty their whole cache on any write, and a later one would heal an earlier.
func (a *aimer) plainWrite(all writable) []*sketch {
	w := a.few(all)
	sketches := []*sketch{a.sketch().watch(w, 0).write(w, calm, 0)}
	// A copy that only expires is stale for longest if it was filled just before the write. Half a lifetime on, every copy has another age.
	lifetime := a.m.Main().Lifetime.Best()
	if lifetime > a.staleBound/2 && lifetime <= shortWait {
		sketches = append(sketches, a.sketch().watch(w, 0).write(w, calm+lifetime/2, 0))
	}
	// A mishap that strikes one write in many needs more writes.
	if len(w.ids) < maxAimedKeys/2 {
		k := a.sketch().watch(w, 0).until(calm)
		for range 3 {
			k.write(w, k.end, 0)
		}
		sketches = append(sketches, k)
	}
	return sketches
}

// writeInsideFill makes each key miss in every way that there is, and sweeps the writes over the time of the fill.
func (a *aimer) writeInsideFill(all writable) (sketches []*sketch) {
	w, fill := a.few(all), a.fillTime()
	for _, span := range []time.Duration{fill, max(4*fill, slowFill)} {
		for _, remover := range a.removers(2) {
			sketches = append(sketches, a.raceInWaves(w, span, func(k *sketch, at time.Duration) time.Duration {
				k.inject(remover, w.ids, at, 0)
				return at
			}))
		}
		sketches = append(sketches, a.raceInWaves(w, span, func(k *sketch, at time.Duration) time.Duration {
			k.write(w, at, 0)
			return at + a.writeTime(w)
		}))
	}
	from, to, known := a.m.Main().Expiry()
	if known && to <= maxWait {
		// The first write starts each copy's life, so that it is known when it ends.
		born := calm + a.writeTime(w)
		sketches = append(sketches, a.sketch().watch(w, 0).write(w, calm, 0).write(w, born+from, to-from+fill))
	}
	// A key that nobody has read yet needs nothing to remove it.
	return append(sketches, a.sketch().raceFill(w, 0, 0, fill).watchLate(w))
}

// raceInWaves shares the sweep out over several rounds if there are too few keys to cover it in one.
// remove makes the keys miss, and returns when they will.
func (a *aimer) raceInWaves(w writable, span time.Duration, remove func(k *sketch, at time.Duration) time.Duration) *sketch {
	const moments, maxLength = 4, 12 * time.Second
	gap := a.waveGap(w, span)
	waves := max(min(moments/time.Duration(len(w.ids)), maxLength/gap), 1)
	k := a.sketch()
	for wave := range waves {
		k.raceFill(w, remove(k, calm+wave*gap), wave*span/waves, span/waves)
	}
	return k.watchLate(w)
}

// waveGap keeps a wave from clearing the copies of the one before until they are past the bound.
func (a *aimer) waveGap(w writable, span time.Duration) time.Duration {
	return wholeSeconds(span + a.timeToWrite(w) + a.staleBound*5/4 + time.Second)
}

// raceFill reads keys that have just left the cache, and writes them while those reads last.
func (k *sketch) raceFill(w writable, gone, after, span time.Duration) *sketch {
	// Removing a copy takes a few round trips.
	read := gone + min(max(3*k.m.Main().HitTime, 2*time.Millisecond), 50*time.Millisecond)
	return k.readOnce(w, read).write(w, read+after, span)
}

// watchLate leaves the keys alone until the bound on the last write has run out, since a miss before then would store the new value over the old.
func (k *sketch) watchLate(w writable) *sketch {
	last := k.workloads[len(k.workloads)-1]
	return k.watch(w, last.At+last.For+max(k.staleBound, time.Second))
}

// writeInsideSlowFill uses a fault to hold the fill open, which turns a race of milliseconds into one that is hard to miss.
// It needs no sweep, so it takes the keys one at a time: a narrow link slows only the large ones, and one key's write may clear another's copy.
func (a *aimer) writeInsideSlowFill(slowing fault.Step) failure {
	const keys, unknownDelay = 4, 800 * time.Millisecond
	span := max(cmp.Or(a.delayOf(slowing), unknownDelay), slowFill)
	oneByOne := func(w writable, remove func(k *sketch, key writable, at time.Duration) time.Duration) *sketch {
		k, at := a.sketch(), time.Second+a.timeToConfirm(slowing)
		var written time.Duration
		// Each key has two turns, since a read just before the write can still be the last to fill, and store the new value.
		for _, offset := range []time.Duration{span * 2 / 3, span * 7 / 8} {
			for _, id := range slices.Backward(w.ids) {
				key := writable{w.like, []string{id}}
				gone := remove(k, key, at)
				written = gone + offset
				k.readOnce(key, gone+span/4).write(key, written, 0)
				k.readOnce(key, written+a.timeToWrite(key)+a.staleBound)
				at = wholeSeconds(gone) + a.waveGap(key, 0)
			}
		}
		return k.inject(slowing, w.ids, time.Second, written+calm-time.Second)
	}
	sketches := func(all writable) (sketches []*sketch) {
		w := all.spread(max(min(keys, int(2*shortWait/a.waveGap(all.spread(1), span))), 1))
		for _, remover := range a.removers(1) {
			sketches = append(sketches, oneByOne(w, func(k *sketch, key writable, at time.Duration) time.Duration {
				k.inject(remover, key.ids, at, 0)
				return at
			}))
		}
		return append(sketches, oneByOne(w, func(k *sketch, key writable, at time.Duration) time.Duration {
			k.write(key, at, 0)
			return at + a.timeToWrite(key)
		}))
	}
	return failure{"a write inside a fill, during " + a.label(slowing), kinds(diagnose.RefillRace), staleness, []need{a.needWrites()}, a.forUpdates(sketches)}
}

// twoWrites sweeps the gap between two writes of a key, from overlapping to one that only a stalled writer would span.
func (a *aimer) twoWrites(all writable) (sketches []*sketch) {
	w := a.few(all)
	for _, span := range []time.Duration{max(4*a.writeTime(w), slowFill), a.writeTime(w)} {
		k := a.sketch().watch(w, 0).write(w, calm, 0).write(w, calm, span)
		sketches = append(sketches, k.outlast(w, calm+span+calm))
	}
	return sketches
}

// minBurst is the fewest keys that make a burst. Writing one again and again would not do, as each write would clear what the last left stale.
const minBurst = 10

func (a *aimer) needManyWrites() need {
	met := slices.ContainsFunc(a.updates, func(w writable) bool { return len(w.ids) >= minBurst })
	return need{met, fmt.Sprintf("too few keys may be written; name %d or more in a workload of type write", minBurst), "workloads"}
}

// writeBurst is an import: many keys, each once, as fast as is allowed.
func (a *aimer) writeBurst(all writable) []*sketch {
	const longest, maxWrites, maxAtOnce = 3 * time.Second, 1000, 16
	if len(all.ids) < minBurst {
		return nil
	}
	rate := min(a.rateFor(0.5)/2, maxAtOnce/a.writeTime(all).Seconds())
	w := writable{all.like, all.ids[:min(len(all.ids), maxWrites, max(int(rate*longest.Seconds()), minBurst))]}
	length := time.Duration(float64(len(w.ids)) / rate * float64(time.Second))
	k := a.sketch().add(w.writes(calm, length))
	for _, r := range a.showing(w) {
		k.add(r.readsKeys("readers", w.spread(maxAimedKeys).ids, rate*r.share, 0))
	}
	// A backlog is at its longest after the last write.
	return []*sketch{k.outlast(w, calm+length+a.staleBound)}
}

// ownWrite has each writer read the key back: behind a replica that lags, where that is allowed, and as things are.
func (a *aimer) ownWrite(all writable) (sketches []*sketch) {
	if all.like.ReadBack == "" {
		return nil
	}
	w := a.few(all)
	for _, lagging := range a.faultsWith(holdsReplicaBack) {
		sketches = append(sketches, a.writeInFault(lagging, w))
	}
	return append(sketches, a.sketch().watch(w, 0).write(w, calm, time.Second))
}

// createsAndDeletes reads each key before and after, so that a "not found" or a copy is there to go stale.
func (a *aimer) createsAndDeletes() []*sketch {
	var lists [][]*sketch
	for _, all := range a.lifecycle {
		if all.like.Absent != (a.Effect(all.like) == target.Create) {
			continue // it can only follow another of the profile's writes
		}
		w := a.few(all)
		sketches := []*sketch{a.sketch().watch(w, 0).write(w, calm, 0)}
		for _, lagging := range a.faultsWith(holdsReplicaBack) {
			sketches = append(sketches, a.writeInFault(lagging, w))
		}
		lists = append(lists, sketches)
	}
	return inTurn(lists)
}
