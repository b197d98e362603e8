package shop_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestProfilesCanNameEveryDefence(t *testing.T) {
	field, _ := reflect.TypeFor[shop.Config]().FieldByName("Defences")
	got, want := slices.Sorted(strings.SplitSeq(field.Tag.Get("enum"), ",")), slices.Sorted(slices.Values(shop.Defences()))
	if !slices.Equal(got, want) {
		t.Errorf("the enum tag is %q, want %q", got, want)
	}
}

func TestRefillRace(t *testing.T) {
	window := func(lag time.Duration, defences ...string) time.Duration {
		w := newWorld(t, warmed(shop.WarmAll, defences...), 10, 1)
		var written shop.Product
		var at time.Duration
		w.run(func() {
			w.lag(lag)
			w.traffic(236, 2*time.Second, only("k7"))
			w.until(time.Second)
			written, at = w.write("k7", 3900), w.clock.Now()
			w.traffic(5, 610*time.Second, only("k7"))
		})
		return w.staleFor("k7", written.Version, at)
	}
	within(t, "stale without lag", window(0), 0, 50*ms)
	within(t, "stale with lag", window(200*ms), 599*time.Second, 601*time.Second)
	within(t, "stale with the wrong defences", window(200*ms, "single-flight", "capped-fills"), 599*time.Second, 601*time.Second)
	within(t, "stale with versioned fills", window(200*ms, "versioned-fill"), 0, 50*ms)
}

func TestVersionedFillsEndOnTheLastWrite(t *testing.T) {
	catalogSize := int64(10)
	rapid.Check(t, func(r *rapid.T) {
		defences := []string{"versioned-fill"}
		for _, name := range rapid.SliceOf(rapid.SampledFrom(shop.Defences())).Draw(r, "defences") {
			// A local copy is stale by design, and these ids are not branded.
			if config := defaults(append(slices.Clone(defences), name)...); config.Validate() == nil && name != "local-cache" && name != "validate-ids" {
				defences = append(defences, name)
			}
		}
		lag := time.Duration(rapid.IntRange(0, 300).Draw(r, "lag")) * ms
		gaps := rapid.SliceOfN(rapid.IntRange(0, 60), 1, 6).Draw(r, "gaps")
		w := newWorld(t, warmed(shop.WarmNone, defences...), catalogSize, rapid.Uint64().Draw(r, "seed"))
		var last observation
		w.run(func() {
			w.lag(lag)
			w.traffic(300, 500*ms, only("k7"))
			for i, gap := range gaps {
				w.clock.Sleep(time.Duration(gap) * ms)
				w.tasks.Go(func() { w.write("k7", int64(i)) })
			}
			w.tasks.Wait()
			last = w.read("k7")
		})
		if want := int64(7 + len(gaps)); last.Version != want || w.Counters().FailedReads > 0 {
			r.Fatalf("the last read is %+v, want version %d; counters %+v", last, want, w.Counters())
		}
	})
}

func TestHotKeyExpiry(t *testing.T) {
	queries := func(defences ...string) int64 {
		config := warmed(shop.WarmAll, defences...)
		config.TTL = shop.TTL(600 * ms)
		w := newWorld(t, config, 10, 1)
		w.run(func() { w.traffic(12_000, time.Second, only("k7")) })
		for _, o := range w.seen {
			if o.Price != 4900 {
				t.Fatalf("a reader got %+v", o)
			}
		}
		return w.replica().Queries + w.Counters().Pools[shop.Primary].Queries
	}
	within(t, "plain", queries(), 200, 300)
	within(t, "versioned fills, which accept an equal version", queries("versioned-fill"), 200, 300)
	within(t, "single-flight", queries("single-flight"), 8, 8)
}

func TestJitterSpreadsABatch(t *testing.T) {
	peak := func(defences ...string) (peak int64) {
		config := warmed(shop.WarmNone, defences...)
		config.TTL, config.Database.Connections = shop.TTL(50*time.Second), 500
		w := newWorld(t, config, 500, 1)
		w.run(func() {
			w.tasks.Go(func() {
				w.until(44 * time.Second)
				peak = w.peakDemand(14 * time.Second)
			})
			for second := range time.Duration(57) {
				if second > 0 && second < 44 {
					continue
				}
				w.until(second*time.Second + 500*ms)
				for next, i := inOrder("k"), 0; i < 500; i++ {
					w.startRead(next())
				}
			}
		})
		within(t, "fills", w.replica().Queries, 1000, 1000)
		return peak
	}
	within(t, "plain peak", peak(), 500, 500)
	within(t, "jittered peak", peak("jitter"), 50, 80)
}

func TestNegativeCache(t *testing.T) {
	queries := func(pick func() string, defences ...string) (queries, reads int64) {
		w := newWorld(t, defaults(defences...), 10, 1)
		w.run(func() {
			for range 100 {
				if o := w.read(pick()); o.Exists() || o.err != nil {
					t.Errorf("an absent product read as %+v", o)
				}
				w.clock.Sleep(time.Second)
			}
		})
		return w.replica().Queries, int64(len(w.seen))
	}
	got, reads := queries(only("gone"))
	within(t, "a dead link, plain", got, reads, reads)
	got, _ = queries(only("gone"), "negative-cache")
	within(t, "a dead link for 100 s", got, 2, 2)
	got, reads = queries(inOrder("guess"), "negative-cache")
	within(t, "ids that never repeat", got, reads, reads)
}

func oneServer(mode shop.WarmMode, defences ...string) shop.Config {
	config := warmed(mode, defences...)
	config.Servers = 1
	return config
}

// crowd takes both of the only server's places for the next 20 ms.
func (w *world) crowd() {
	w.startRead(fmt.Sprint("absent-a-", w.clock.Now()))
	w.startRead(fmt.Sprint("absent-b-", w.clock.Now()))
	w.clock.Sleep(2 * ms)
}

func (w *world) expectSource(when string, want shop.Source) {
	if o := w.read("k7"); o.Source != want || o.err != nil || o.Exists() == (want == shop.Degraded) {
		w.t.Errorf("%s: read %+v, want %v", when, o, want)
	}
	w.tasks.Wait()
}

func TestCappedFillsOnADeadShard(t *testing.T) {
	w := newWorld(t, oneServer(shop.WarmAll, "capped-fills"), 10, 1)
	w.run(func() {
		w.expectSource("healthy", shop.Hit)
		must(t, w.cache.Kill(w.shardOf("k7")))
		w.until(4900 * ms)
		w.expectSource("with a young copy", shop.LastKnown)
		w.until(5100 * ms)
		w.crowd()
		w.expectSource("with an old copy and no place", shop.Degraded)
		w.expectSource("with a place", shop.Miss)
		w.expectSource("after that fill", shop.LastKnown)
	})
}

func TestCappedFillsOnAnEmptyCache(t *testing.T) {
	w := newWorld(t, oneServer(shop.WarmAll, "capped-fills", "versioned-fill"), 10, 1)
	w.run(func() {
		w.expectSource("healthy", shop.Hit)
		must(t, w.cache.Flush(w.shardOf("k7")))
		w.crowd()
		w.expectSource("with no place", shop.LastKnown)
		w.expectSource("with a place", shop.Miss)
		w.expectSource("refilled", shop.Hit)
		w.write("k7", 3900)
		w.crowd()
		w.expectSource("with a copy that a tombstone outdates", shop.Degraded)
	})
}

func TestCappedFillsHoldAnyMissRate(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmNone, "capped-fills"), 100_000, 1)
	w.run(func() {
		w.traffic(10_000, 2*time.Second, inOrder("k"))
		within(t, "demand", w.peakDemand(2*time.Second), 650, 800)
	})
	within(t, "timeouts", w.replica().Timeouts, 0, 0)
}
