package shop_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestCacheAside(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmNone), 10, 1)
	expect := func(want shop.Answer, took time.Duration) {
		t.Helper()
		if o := w.read("k7"); o.err != nil || o.Answer != want || o.done-o.sent != took {
			t.Errorf("read %+v, want %+v in %v", o, want, took)
		}
	}
	before, after := shop.Product{Price: 4900, Version: 7}, shop.Product{Price: 3900, Version: 8}
	w.run(func() {
		expect(shop.Answer{Product: before, Source: shop.Miss}, 22*ms)
		expect(shop.Answer{Product: before, Source: shop.Hit}, ms)
		w.write("k7", 3900)
		expect(shop.Answer{Product: after, Source: shop.Miss}, 22*ms)
		w.clock.Sleep(599 * time.Second)
		expect(shop.Answer{Product: after, Source: shop.Hit}, ms)
		w.clock.Sleep(time.Second)
		expect(shop.Answer{Product: after, Source: shop.Miss}, 22*ms)
		must(t, w.cache.Kill(w.shardOf("k7")))
		expect(shop.Answer{Product: after, Source: shop.Miss}, 21*ms)
		w.write("k7", 2900)
	})
	if c := w.Counters(); c.CacheErrors != 1 || c.LostInvalidations != 1 || c.Answers[shop.Hit] != 2 {
		t.Errorf("counters are %+v", c)
	}
}

func TestInvalidationFollowsTheCommit(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmAll), 10, 1)
	w.run(func() {
		w.tasks.Go(func() { w.write("k7", 3900) }) // Commits at 20 ms.
		w.until(24 * ms)
		if o := w.read("k7"); o.Source != shop.Hit || o.Price != 4900 {
			t.Errorf("4 ms after the commit: %+v", o)
		}
		w.until(26 * ms)
		if o := w.read("k7"); o.Source != shop.Miss || o.Price != 3900 {
			t.Errorf("6 ms after the commit: %+v", o)
		}
	})
}

// narrow has one connection, on which the third query in line starts in time and ends late.
func narrow(retries int) shop.Config {
	config := warmed(shop.WarmNone)
	config.Retries = retries
	config.Database.Connections, config.Database.QueryTime.Median = 1, 400*ms
	return config
}

func TestOverloadRules(t *testing.T) {
	w := newWorld(t, narrow(0), 10, 1)
	ids := []string{"k1", "k2", "k3", "k4", "k5"}
	w.run(func() {
		for _, id := range ids {
			w.startRead(id)
		}
		w.until(100 * ms)
		within(t, "queries waiting", w.replica().Waiting, 4, 4)
		w.until(5 * time.Second)
		for i, id := range ids {
			inTime := i < 2
			if o := w.seen[i]; o.id != id || errors.Is(o.err, shop.ErrTimeout) == inTime {
				t.Errorf("reader %d in line got %+v", i+1, o)
			}
			if held, _ := w.cache.Get(shop.CacheKey(id)); (held.Kind == shop.Copy) != inTime {
				t.Errorf("the cache holds %+v for %s", held, id)
			}
		}
	})
	got := w.replica()
	want := shop.PoolCounters{Demand: 5, Queries: 3, InTime: 2, Timeouts: 3, Connections: got.Connections, Waited: got.Waited}
	if got != want {
		t.Errorf("the pool counted %+v, want %+v", got, want)
	}
}

func TestARetryQueuesAgain(t *testing.T) {
	w := newWorld(t, narrow(1), 10, 1)
	w.run(func() {
		for next, i := inOrder("k"), 0; i < 5; i++ {
			w.startRead(next())
		}
	})
	within(t, "demand", w.replica().Demand, 8, 8)
	within(t, "failed reads", w.Counters().FailedReads, 1, 1)
	within(t, "the last reader's wait", w.seen[4].done, 2*time.Second, 2010*ms)
}

func TestAWriteThatTimedOutStillInvalidates(t *testing.T) {
	config := narrow(0)
	config.Warm.Mode = shop.WarmAll
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		w.tasks.Go(func() { w.write("k1", 1) })
		w.tasks.Go(func() { w.write("k2", 2) })
		w.clock.Sleep(ms)
		if _, err := w.SetPrice("k7", 3900); !errors.Is(err, shop.ErrTimeout) {
			t.Errorf("the third write ended with %v", err)
		}
		w.clock.Sleep(time.Second)
		within(t, "price", w.read("k7").Price, 3900, 3900)
	})
}

func TestOverloadWastesTheDatabase(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmNone), 100_000, 1)
	w.run(func() {
		w.traffic(2000, 6*time.Second, inOrder("k"))
		w.until(4 * time.Second)
		queries, answers := w.replica().Queries, w.Counters().Answers[shop.Miss]
		within(t, "demand, retries included", w.peakDemand(2*time.Second), 3700, 4300)
		within(t, "queries run in 2 s", w.replica().Queries-queries, 1980, 2020)
		within(t, "answered in time", w.Counters().Answers[shop.Miss]-answers, 0, 20)
	})
}

// flashSale plays every workload and fault, and returns the peak demand and k7's stale window.
func flashSale(w *world) (peak int64, stale time.Duration) {
	var written shop.Product
	var writtenAt time.Duration
	w.run(func() {
		w.traffic(1500, 8*time.Second, w.skewed(10_000))
		w.traffic(1500, 8*time.Second, only("k7"))
		w.traffic(100, 8*time.Second, inOrder("absent"))
		w.traffic(300, 8*time.Second, inOrder("k"))
		w.tasks.Go(func() { peak = w.peakDemand(8 * time.Second) })
		w.lag(200 * ms)
		w.until(time.Second)
		written, writtenAt = w.write("k7", 3900), w.clock.Now()
		w.until(3 * time.Second)
		must(w.t, w.cache.Kill(w.shardOf("k7")))
		must(w.t, w.cache.Restart(w.shardOf("k7"))) // it rejoins at 5s
		w.until(6 * time.Second)
		for shard := range 4 {
			must(w.t, w.cache.Flush(shard))
		}
	})
	return peak, w.staleFor("k7", written.Version, writtenAt)
}

var saleDefences = []string{"versioned-fill", "single-flight", "jitter", "negative-cache", "capped-fills"}

func TestFlashSale(t *testing.T) {
	defended := newWorld(t, defaults(saleDefences...), 10_000, 1)
	peak, stale := flashSale(defended)
	within(t, "defended demand", peak, 400, 816)
	within(t, "defended stale window", stale, 0, 50*ms)
	within(t, "defended errors", defended.Counters().FailedReads, 0, 0)

	peak, stale = flashSale(newWorld(t, defaults(), 10_000, 1))
	within(t, "naive demand", peak, 2000, 8000)
	within(t, "naive stale window, which the kill ends", stale, 1900*ms, 2*time.Second)
}

func TestOneSeedHasOneHistory(t *testing.T) {
	history := func(shopSeed uint64) []observation {
		w := newWorld(t, defaults(saleDefences...), 10_000, shopSeed)
		w.random = newWorld(t, defaults(), 1, 0).random // The same traffic for every shop.
		flashSale(w)
		return w.seen
	}
	first := history(1)
	if !slices.Equal(first, history(1)) {
		t.Error("one seed gave two histories")
	}
	if slices.Equal(first, history(2)) {
		t.Error("two seeds gave one history")
	}
}

func BenchmarkHitInVirtualTime(b *testing.B) {
	config := warmed(shop.WarmAll, saleDefences...)
	config.TTL = shop.NoTTL
	w := newWorld(b, config, 10, 1)
	b.ReportAllocs()
	w.run(func() {
		for b.Loop() {
			_, _ = w.Read("k7")
		}
	})
}
