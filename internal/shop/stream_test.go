package shop_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func (w *world) expectRow(when, id string, want shop.Product) {
	w.t.Helper()
	if got := w.read(id); got.err != nil || got.Product != want {
		w.t.Errorf("%s, %s reads as %+v, %v; want %+v", when, id, got.Product, got.err, want)
	}
}

func TestAHangingShardLosesAnInvalidationThatTheStreamRetries(t *testing.T) {
	for _, defences := range [][]string{nil, {"change-stream"}, {"replica-stream", "versioned-fill"}} {
		w := newWorld(t, warmed(shop.WarmAll, defences...), 10, 1)
		w.run(func() {
			must(t, w.cache.Pause(w.shardOf("k7")))
			want := w.write("k7", 3900)
			w.until(5 * time.Second)
			if defences == nil {
				want = shop.Original(7)
			} else {
				within(t, "the lag while the shard hangs", w.Counters().Stream.Lag, 4900*ms, 5000*ms)
			}
			w.cache.Resume(w.shardOf("k7"))
			w.until(6 * time.Second)
			w.expectRow("after the pause", "k7", want)
			within(t, "invalidations that the application lost", w.Counters().LostInvalidations, 1, 1)
			within(t, "the lag afterwards", w.Counters().Stream.Lag, 0, 0)
		})
	}
}

func TestAnInvalidationSentDuringAnElectionIsLostUnlessRetried(t *testing.T) {
	for _, defences := range [][]string{nil, {"change-stream"}} {
		config := warmed(shop.WarmAll, defences...)
		config.Cache.Replicas = 1
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			w.until(time.Second)
			must(t, w.cache.Kill(w.shardOf("k7")))
			want := w.write("k7", 3900)
			if defences == nil {
				want = shop.Original(7)
			}
			w.until(5 * time.Second)
			w.expectRow("after the election", "k7", want)
		})
	}
}

func TestADeadShardDoesNotHoldUpTheOthersInvalidations(t *testing.T) {
	config := warmed(shop.WarmAll, "change-stream")
	config.LoseInvalidations = 1
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		must(t, w.cache.Kill(w.shardOf("k7")))
		w.write("k7", 3900)
		want := w.write("k1", 3900)
		w.clock.Sleep(100 * ms)
		w.expectRow("with k7's shard dead", "k1", want)
	})
	if w.shardOf("k1") == w.shardOf("k7") {
		t.Error("the two keys share a shard")
	}
}

func TestTheShareOfLostInvalidationsIsExact(t *testing.T) {
	config := defaults()
	config.LoseInvalidations = 0.25
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		for price := range int64(40) {
			w.write("k1", price)
		}
	})
	within(t, "lost invalidations", w.Counters().LostInvalidations, 10, 10)
}

func TestOnlyTheReplicasStreamOutlastsARefillFromIt(t *testing.T) {
	for defence, stale := range map[string][2]time.Duration{"change-stream": {2 * time.Second, time.Hour}, "replica-stream": {450 * ms, 600 * ms}} {
		w := newWorld(t, warmed(shop.WarmAll, defence), 10, 1)
		var written shop.Product
		w.run(func() {
			w.lag(500 * ms)
			w.traffic(500, 3*time.Second, only("k7"))
			written = w.write("k7", 3900)
		})
		within(t, defence+" stale for", w.staleFor("k7", written.Version, 0), stale[0], stale[1])
	}
}

func TestAStalledReplicaCountsAsLag(t *testing.T) {
	w := newWorld(t, defaults("replica-stream"), 10, 1)
	w.run(func() {
		must(t, w.db.SetPaused(true))
		w.write("k7", 3900)
		w.until(3 * time.Second)
		within(t, "the lag", w.Counters().Stream.Lag, 2900*ms, 3000*ms)
	})
}

func TestChangesBeyondRetentionAreCounted(t *testing.T) {
	config := defaults("change-stream")
	config.Database.QueryTime, config.Stream.Poll = shop.QueryTime{Median: time.Microsecond}, time.Second
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		w.until(10 * ms)
		for price := range int64(shop.StreamRetention + 7) {
			_, err := w.db.SetPrice("k1", price)
			must(t, err)
		}
		w.until(1100 * ms)
		within(t, "missed changes", w.Counters().Stream.Missed, 7, 7)
	})
}

func TestRewindHidesThenRepairsWhatAFailoverLost(t *testing.T) {
	config := warmed(shop.WarmAll, "change-stream", "rewind")
	config.Cache.Replicas, config.Rewind.Window, config.Stream.Throughput = 1, 10*time.Second, 20
	w := newWorld(t, config, 10, 1)
	var written shop.Product
	w.run(func() {
		// These are out of the window by then, and would take 10 s to replay.
		for price := range int64(200) {
			w.write("k1", price)
		}
		w.until(30 * time.Second)
		must(t, w.cache.CutReplicas(w.shardOf("k7"), true))
		for price := range int64(20) {
			w.write("k1", price)
		}
		written = w.write("k7", 3900)
		w.until(32 * time.Second)
		w.traffic(200, 6*time.Second, only("k7"))
		must(t, w.cache.Kill(w.shardOf("k7")))
		w.until(35500 * ms)
		if got := w.read("k7"); got.Source != shop.Miss {
			t.Errorf("during the replay k7 is a %s", got.Source)
		}
		w.until(37 * time.Second)
		if got := w.read("k7"); got.Source != shop.Hit {
			t.Errorf("after the replay k7 is a %s", got.Source)
		}
	})
	within(t, "stale for", w.staleFor("k7", written.Version, 0), 0, 0)
}

func TestAFullCopyAnswersWithoutTheDatabaseAndIsWrongAfterAFlush(t *testing.T) {
	config := warmed(shop.WarmNone)
	config.Design, config.TTL = "full-copy", shop.TTL(time.Second)
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		w.lag(time.Hour)
		w.until(2 * time.Second)
		w.expectRow("past the TTL", "k9", shop.Original(9))
		w.expectRow("before its create", "new", shop.Product{})
		created, err := w.Create("new", 5)
		must(t, err)
		deleted, err := w.Delete("k9")
		must(t, err)
		w.clock.Sleep(100 * ms)
		w.expectRow("after its create", "new", created)
		w.expectRow("after its delete", "k9", deleted)

		newer := shop.Entry{Kind: shop.Copy, Product: shop.Product{Price: 1, Version: 99}}
		must(t, w.cache.Set(shop.CacheKey("k2"), newer, time.Hour))
		w.write("k2", 3900)
		w.clock.Sleep(100 * ms)
		w.expectRow("after an older change", "k2", newer.Product)

		must(t, w.cache.Flush(w.shardOf("k7")))
		w.expectRow("after a flush", "k7", shop.Product{})
		written := w.write("k7", 3900)
		w.clock.Sleep(100 * ms)
		w.expectRow("once written again", "k7", written)
		within(t, "queries for readers", w.replica().Demand, 0, 0)

		must(t, w.cache.Kill(w.shardOf("k7")))
		w.expectRow("with its shard dead", "k7", shop.Original(7)) // from the lagging replica
	})
}

func TestClosingTheShopEndsItsInvalidator(t *testing.T) {
	config := defaults("change-stream", "rewind")
	w := newWorld(t, config, 10, 1)
	err := w.clock.Run(func() {
		must(t, w.cache.Kill(w.shardOf("k7")))
		w.write("k7", 3900)
		w.until(time.Second)
		must(t, w.Close())
		w.clock.Go(func() {
			w.clock.Sleep(time.Minute)
			if w.Counters().Shards[w.shardOf("k7")].Operations > 12 {
				t.Error("the invalidation is still being retried")
			}
		})
		w.clock.NewEvent().Wait(time.Hour)
	})
	must(t, err)
}

func TestStreamSettingsThatMakeNoSenseAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*shop.Config){
		"no invalidator to rewind": func(c *shop.Config) { c.Defences = []string{"rewind"} },
		"is not a share":           func(c *shop.Config) { c.LoseInvalidations = 50 },
		"write a rate from":        func(c *shop.Config) { c.Stream.Throughput = 0.01 },
		"poll":                     func(c *shop.Config) { c.Stream.Poll = 0 },
		"window":                   func(c *shop.Config) { c.Rewind.Window = 0 },
		"an evicted product":       func(c *shop.Config) { c.Design, c.Cache.MaxEntries = "full-copy", 100 },
		"for leases to act on":     func(c *shop.Config) { c.Design, c.Defences = "full-copy", []string{"leases"} },
		"would undo newer writes":  func(c *shop.Config) { c.Design, c.Defences = "write-behind", []string{"change-stream"} },
		"add versioned-fill":       func(c *shop.Config) { c.Design, c.Defences = "write-through", []string{"replica-stream"} },
	} {
		config := defaults()
		spoil(&config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
