package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// farm is four servers with a cache each, behind a balancer that keeps a connection on one of them. The load has one connection.
type farm struct {
	ttl, readTime time.Duration
	// hears says whether a server hears of the n-th write of a key, and how soon.
	hears func(server int, key string, n int) (after time.Duration, heard bool)
	// purgesAll has a write that is heard of empty the whole cache.
	purgesAll bool

	caches                [4]map[string]copyOf
	writes                map[string]int
	inFlight, maxInFlight int
}

type copyOf struct {
	value   string
	expires time.Duration
}

func hearsAfter(d time.Duration) func(int, string, int) (time.Duration, bool) {
	return func(int, string, int) (time.Duration, bool) { return d, true }
}

func hearsIf(heard func(server int, key string, n int) bool) func(int, string, int) (time.Duration, bool) {
	return func(server int, key string, n int) (time.Duration, bool) { return 0, heard(server, key, n) }
}

func (f *farm) behave(s *scripted, request *target.Request, reply *target.Reply) bool {
	key := string(request.ID)
	if request.Write {
		f.writes[key]++
		for server, cache := range f.caches {
			after, heard := f.hears(server, key, f.writes[key])
			s.clock.Go(func() {
				s.clock.Sleep(after + 2*time.Millisecond)
				if heard && f.purgesAll {
					clear(cache)
				} else if heard {
					delete(cache, key)
				}
			})
		}
		return false
	}
	if request.Route == 1 {
		return false // the source of truth
	}
	if request.Connection > 0 {
		f.inFlight++
		f.maxInFlight = max(f.maxInFlight, f.inFlight)
		defer func() { f.inFlight-- }()
	}
	s.clock.Sleep(f.readTime + time.Millisecond)
	cache := f.caches[request.Connection%len(f.caches)]
	reply.HitField, reply.Hit = true, s.clock.Now() < cache[key].expires
	if !reply.Hit {
		cache[key] = copyOf{cmp.Or(s.values[key], "49"), s.clock.Now() + cmp.Or(f.ttl, time.Hour)}
	}
	reply.Value, reply.HasValue = append(reply.Value, cache[key].value...), true
	return true
}

// drill writes keys that the load does not read, under a bound of a second.
func (f *farm) drill(t *testing.T, writes string, set ...string) outcome {
	t.Helper()
	f.writes = map[string]int{}
	for i := range f.caches {
		f.caches[i] = map[string]copyOf{}
	}
	source := fmt.Sprintf(`
workloads:
  - {name: reads, type: hot-key, key: k1000, read: product, rate: 10/s, arrivals: even}
  - {name: change, type: write, at: 4s, %s}
assertions: [{metric: stale_window, max: 1s}]`, writes)
	return (&scripted{behave: f.behave}).run(t, source, append(set, `target.reads.stored={path: "/s/${id}", value: {json: price}}`,
		"target.writes.price.restore_from=stored", "target.writes.price.seen_by=[product]")...)
}

func TestSweepExtraReadsFindWhatTheLoadDoesNot(t *testing.T) {
	slow.Skip(t)
	const ms, crowded = time.Millisecond, "key: k7, rate: 2/s, arrivals: even, for: 4s"
	never := hearsIf(func(int, string, int) bool { return false })
	lastKeysLate := func(_ int, key string, _ int) (time.Duration, bool) {
		if len(key) == len("k900") && key >= "k900" {
			return 1500 * ms, true
		}
		return 0, true
	}
	for _, c := range []struct {
		name, writes string
		sound        farm
		broken       farm
		verdict      assertions.Verdict
		says         string
	}{
		{"not cached at the write", "key: k7", farm{ttl: 900 * ms, hears: never}, farm{ttl: 3000 * ms, hears: never}, assertions.Fail, "then healed"},
		{
			"one server of four", "key: k7", farm{hears: hearsAfter(0)},
			farm{hears: hearsIf(func(server int, _ string, _ int) bool { return server != 3 })},
			assertions.Fail, "not seen to heal",
		},
		{"many keys in a moment", "top: 950, for: 200ms", farm{hears: hearsAfter(800 * ms)}, farm{hears: lastKeysLate}, assertions.Fail, ""},
		{"many keys at once", "top: 950", farm{hears: hearsAfter(800 * ms)}, farm{hears: lastKeysLate}, assertions.Fail, ""},
		{
			"the next write clears it", crowded, farm{hears: hearsAfter(400 * ms)},
			farm{hears: hearsIf(func(_ int, _ string, n int) bool { return n != 3 })},
			assertions.Inconclusive, "the key's next write could have cleared",
		},
		{
			"the next write clears it a little later", crowded, farm{hears: hearsAfter(100 * ms)},
			farm{hears: func(_ int, _ string, n int) (time.Duration, bool) { return 100 * ms, n%2 == 0 }},
			assertions.Inconclusive, "still stale",
		},
		{"writes at random", "top: 4, rate: 8/s, for: 4s", farm{hears: hearsAfter(150 * ms)}, farm{hears: never}, assertions.Fail, ""},
		{"a burst", "key: k7, rate: 200/s, for: 3s", farm{hears: hearsAfter(100 * ms)}, farm{hears: never}, assertions.Fail, ""},
		{
			"the canary's late purge clears it", "top: 5", farm{hears: hearsAfter(800 * ms), purgesAll: true},
			farm{hears: hearsAfter(4500 * ms), purgesAll: true}, assertions.Inconclusive, "after its restore",
		},
		{
			"another key's write purges it", "keys: [k7, k8], for: 4s", farm{hears: hearsAfter(0), purgesAll: true},
			farm{hears: hearsIf(func(_ int, key string, _ int) bool { return key == "k8" }), purgesAll: true},
			assertions.Fail, `just as "k8" was written`,
		},
		{
			"another key's write purges it within the bound", "keys: [k7, k8], for: 1s", farm{hears: hearsAfter(0), purgesAll: true},
			farm{hears: hearsIf(func(_ int, key string, _ int) bool { return key == "k8" }), purgesAll: true},
			assertions.Inconclusive, `"k7" on "product" was still stale`,
		},
		{
			"the restores happen to be heard of", "keys: [k7, k8], for: 1s", farm{hears: hearsAfter(0), purgesAll: true},
			farm{hears: hearsIf(func(_ int, key string, n int) bool { return key == "k7" && n != 1 || key == "k8" && n != 7 }), purgesAll: true},
			assertions.Inconclusive, `"k8" on "product" was still stale`,
		},
		{
			"the purge for a write in the same moment clears it", "top: 5", farm{hears: hearsAfter(300 * ms), purgesAll: true},
			farm{hears: func(_ int, key string, _ int) (time.Duration, bool) { return 300 * ms, key != "k4" }, purgesAll: true},
			assertions.Inconclusive, `"k4" on "product" was still stale`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := c.sound.drill(t, c.writes).Results[0]; got.Verdict != assertions.Pass {
				t.Errorf("the sound twin: %s: %s", got.Verdict, got.Reason)
			}
			got := c.broken.drill(t, c.writes).Results[0]
			if text := got.Reason + strings.Join(got.Evidence, "\n"); got.Verdict != c.verdict || !strings.Contains(text, c.says) {
				t.Errorf("%s: %s", got.Verdict, text)
			}
		})
	}
}

func TestExtraReadsAreCountedApart(t *testing.T) {
	o := (&farm{hears: hearsAfter(0)}).drill(t, "key: k7")
	var purposes []results.Purpose
	for _, round := range o.Rounds {
		purposes = append(purposes, round.Purpose)
	}
	var extra results.ExtraReads
	for _, tick := range o.ExtraReads {
		if tick.Route == "product" {
			extra.Sent, extra.Misses = extra.Sent+tick.Sent, extra.Misses+tick.Misses
		}
	}
	if !slices.Equal(purposes, []results.Purpose{results.BeforeWrite, results.AtBound, results.BeforeRestore}) || extra.Sent != 96 || extra.Misses > 8 {
		t.Errorf("rounds %v made %+v", purposes, extra)
	}
	if o.End.PrimingReads != 32 || o.End.ClosingReads != 64 || o.total.Due != 101 || !strings.Contains(o.Results[0].Evidence[0], "96 extra reads") {
		t.Errorf("%+v beside %d requests: %q", o.End, o.total.Due, o.Results[0].Evidence)
	}
}

func TestASlowTargetGetsFewerExtraReadsAndStillPasses(t *testing.T) {
	sluggish := farm{hears: hearsAfter(0), readTime: 400 * time.Millisecond}
	o := sluggish.drill(t, "top: 5, for: 2s")
	o.expect(t, assertions.Pass, 0, 0.01)
	if sluggish.maxInFlight > gentleInFlight+8 || o.End.PrimingReads > 5*maxReaders {
		t.Errorf("%d in flight, and %+v", sluggish.maxInFlight, o.End)
	}
}

func TestReadsThatComeLongAfterTheBoundAreNoEvidence(t *testing.T) {
	o := (&farm{hears: hearsAfter(0), readTime: 50 * time.Millisecond}).drill(t, "top: 200, for: 1s", "target.max_in_flight=2")
	if got := o.Results[0]; got.Verdict != assertions.Inconclusive || !strings.Contains(got.Reason, "was not read") {
		t.Errorf("%s: %s", got.Verdict, got.Reason)
	}
}

func TestACacheThatKeepsOtherKeysGetsNoFurtherWrites(t *testing.T) {
	for purgesAll, want := range map[bool]int{false: 4, true: 4 + preflight.LoneChanges - 1} {
		f := farm{hears: hearsAfter(0), purgesAll: purgesAll}
		o := f.drill(t, "keys: [k7, k8], for: 1s")
		// The canary, the load's write and the restore of each make four.
		if f.writes["k8"] != want || f.writes["k7"] != 2 || o.End.Restored != 2 || o.Results[0].Verdict != assertions.Pass {
			t.Errorf("purges all %t: writes %v, and %+v", purgesAll, f.writes, o.End)
		}
	}
}
