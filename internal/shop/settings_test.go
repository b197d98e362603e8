package shop_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func (w *world) set(name string, pathsAndValues ...string) {
	settings := map[string]string{}
	for i := 0; i < len(pathsAndValues); i += 2 {
		settings[pathsAndValues[i]] = pathsAndValues[i+1]
	}
	must(w.t, w.Change(name, settings))
}

func TestAChangedSettingMovesTheCeiling(t *testing.T) {
	for _, c := range []struct {
		path, value string
		ceiling     float64
	}{
		{"database.connections", "2", 100},
		{"database.connections", "8", 400},
		{"database.replicas", "3", 600},
		{"database.cores", "1", 50},
		{"database.query_time", "10ms", 400},
		{"entries.product.query_time", "40ms", 100},
		// The one worker also waits 1ms for the cache.
		{"workers", "1", 1000.0 / 21},
	} {
		config := onDatabase(1, 4, 0, shop.QueryTime{Median: 20 * ms})
		config.Servers = 1
		w := newWorld(t, config, 1, 1)
		w.run(func() {
			w.saturate(20, 6*time.Second)
			w.until(100 * ms)
			w.set("x", c.path, c.value)
			w.until(time.Second)
			near(t, c.path+" "+c.value, w.queryRate(2*time.Second), c.ceiling, 0.03)
			must(t, w.Revert("x"))
			w.until(3500 * ms)
			near(t, c.path+" put back", w.queryRate(2*time.Second), 200, 0.03)
		})
	}
}

func TestANewLifetimeIsForNewFills(t *testing.T) {
	config := warmed(shop.WarmNone)
	config.Entries = map[string]shop.EntryConfig{"product": {}, "stock": {}}
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		w.read("k1")
		w.set("x", "entries.stock.ttl", "1s")
		w.read("k2")
		w.until(2 * time.Second)
		before := w.replica().Queries
		if old, fresh := w.read("k1"), w.read("k2"); old.Source != shop.Hit || fresh.Source != shop.Miss {
			t.Errorf("the page from before the change is a %s, and the one from after it a %s", old.Source, fresh.Source)
		}
		within(t, "entries filled again", w.replica().Queries-before, 1, 1)
	})
}

func TestAnUndoTakesAwayOnlyItsOwnChange(t *testing.T) {
	w := newWorld(t, defaults(), 1, 1)
	want := func(ttl, connections string) {
		t.Helper()
		for path, value := range map[string]string{"ttl": ttl, "database.connections": connections} {
			if working, asked := w.Setting(path); working != value || asked != value {
				t.Errorf("%s is %s, and %s is asked; want %s", path, working, asked, value)
			}
		}
	}
	w.set("first", "ttl", "5s", "database.connections", "3")
	w.set("second", "ttl", "none")
	want("none", "3")
	if w.Change("invalid", map[string]string{"database.connections": "0", "ttl": "1s"}) == nil {
		t.Error("a pool without connections was accepted")
	}
	want("none", "3")
	must(t, w.Revert("first"))
	must(t, w.Revert("first"))
	want("none", "20")
	must(t, w.Revert("second"))
	want(shop.TTL(600*time.Second).String(), "20")
}

func TestADefenceComesAndGoes(t *testing.T) {
	config := warmed(shop.WarmNone)
	config.Servers = 1
	w := newWorld(t, config, 10, 1)
	herd := func(id string) int64 {
		before := w.replica().Queries
		for range 10 {
			w.startRead(id)
		}
		w.tasks.Wait()
		return w.replica().Queries - before
	}
	w.run(func() {
		within(t, "queries before", herd("k1"), 10, 10)
		w.set("x", "defences", "[single-flight]")
		within(t, "queries with single-flight", herd("k2"), 1, 1)
		must(t, w.Revert("x"))
		within(t, "queries after", herd("k3"), 10, 10)
	})
}

// From 4 even slot ranges to 5, shard i keeps from i/4 to (i+1)/5 of the slots: half of them in all.
func TestWhatMovesToAnotherShardMisses(t *testing.T) {
	const products = 2000
	w := newWorld(t, warmed(shop.WarmAll, "circuit-breaker"), products, 1)
	w.run(func() {
		w.set("x", "cache.shards", "5")
		for n := range products {
			must(t, w.read(fmt.Sprint("k", n+1)).err)
		}
	})
	near(t, "the share that missed", float64(w.replica().Queries)/products, 0.5, 0.08)
}

func TestARollBackFindsTheOldEntriesAsTheyWere(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmAll), 10, 1)
	w.run(func() {
		release, first := w.Release(), w.NextKeys()
		w.Deploy()
		if w.read("k1").Source != shop.Miss {
			t.Error("the new release found an old entry")
		}
		written := w.write("k1", 7)
		w.RollBack(release)
		if o := w.read("k1"); o.Source != shop.Hit || o.Version >= written.Version {
			t.Errorf("after the rollback, read %+v", o.Answer)
		}
		if w.NextKeys() == first {
			t.Errorf("the next release would use %s again", first)
		}
	})
}
