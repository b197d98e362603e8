package shop_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// using returns a warm shop with the given design and defences.
func using(names ...string) shop.Config {
	config := warmed(shop.WarmAll)
	for _, name := range names {
		if slices.Contains(shop.Designs(), name) {
			config.Design = name
		} else {
			config.Defences = append(config.Defences, name)
		}
	}
	return config
}

// leavesStale plays a trace, and reports whether k7 is still wrong long after everything has landed.
func leavesStale(t *testing.T, config shop.Config, trace func(*world)) (stale bool) {
	t.Helper()
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		trace(w)
		w.until(10 * time.Second)
		truth, err := w.ReadPrimary("k7")
		must(t, err)
		last := w.read("k7")
		must(t, last.err)
		if truth == shop.Original(7) {
			t.Error("the trace wrote nothing")
		}
		stale = last.Product != truth
		must(t, w.Close())
	})
	return stale
}

func laggingReplica(t *testing.T, config shop.Config) bool {
	return leavesStale(t, config, func(w *world) {
		w.lag(200 * ms)
		w.write("k7", 3900)
		// Late enough for the primary's stream to have had its say.
		w.until(120 * ms)
		w.read("k7")
	})
}

func slowReader(t *testing.T, config shop.Config) bool {
	config.Warm.Mode, config.SlowReader = shop.WarmNone, shop.HoldUp{Key: "k7", Pause: time.Second}
	return leavesStale(t, config, func(w *world) {
		w.startRead("k7")
		w.until(100 * ms)
		w.write("k7", 3900)
	})
}

func crossedWriters(t *testing.T, config shop.Config) bool {
	config.SlowWriter = shop.HoldUp{Key: "k7", Pause: 100 * ms}
	return leavesStale(t, config, func(w *world) {
		w.tasks.Go(func() { w.write("k7", 3900) })
		w.until(10 * ms)
		w.write("k7", 3800)
	})
}

func TestTheManualSaysWhatClosesEachRace(t *testing.T) {
	page, err := os.ReadFile("../../docs/shop/defences.md")
	must(t, err)
	races := []func(*testing.T, shop.Config) bool{laggingReplica, slowReader, crossedWriters}
	rows := regexp.MustCompile(`(?m)^\| (.+?) \| (open|closed) \| (open|closed) \| (open|closed) \|\r?$`).FindAllStringSubmatch(string(page), -1)
	if len(rows) < 12 {
		t.Errorf("the table has only %d rows", len(rows))
	}
	for _, row := range rows {
		names := strings.Split(strings.ReplaceAll(row[1], "`", ""), " with ")
		for i, race := range races {
			if stale := race(t, using(names...)); stale != (row[2+i] == "open") {
				t.Errorf("%s: race %d is not %s", row[1], i+1, row[2+i])
			}
		}
	}
}

func TestDeletingBeforeTheCommitNeedsNoLagOrStallToFail(t *testing.T) {
	trace := func(w *world) {
		w.tasks.Go(func() { w.write("k7", 3900) })
		w.until(2 * ms)
		w.read("k7")
	}
	if leavesStale(t, using(), trace) || !leavesStale(t, using("delete-before-commit"), trace) {
		t.Error("a read during the commit should go wrong only if the delete came first")
	}
}

func TestADoubleDeleteMustOutlastTheLag(t *testing.T) {
	config := using("double-delete")
	config.DoubleDelete.After = 150 * ms
	if !leavesStale(t, config, func(w *world) {
		w.lag(200 * ms)
		w.traffic(236, time.Second, only("k7"))
		w.write("k7", 3900)
	}) {
		t.Error("the refill after the second delete was fresh")
	}
}

func TestALateTombstoneDoesNotLetTheFirstWriteBack(t *testing.T) {
	trace := func(w *world) {
		w.lag(200 * ms)
		w.tasks.Go(func() { w.write("k7", 3900) })
		w.until(10 * ms)
		w.write("k7", 3800)
		w.until(225 * ms) // the replica has only the first write
		w.read("k7")
	}
	for defence, want := range map[string]bool{"leases": true, "versioned-fill": false} {
		config := using(defence)
		config.SlowWriter = shop.HoldUp{Key: "k7", Pause: 16 * ms}
		if got := leavesStale(t, config, trace); got != want {
			t.Errorf("with %s, stale is %v", defence, got)
		}
	}
}

func TestASlowReaderCannotBringBackADeletedProduct(t *testing.T) {
	for name, want := range map[string]bool{"cache-aside": true, "overwrite": false} {
		config := using(name)
		config.Warm.Mode, config.SlowReader = shop.WarmNone, shop.HoldUp{Key: "k7", Pause: time.Second}
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			w.startRead("k7")
			w.until(100 * ms)
			_, err := w.Delete("k7")
			must(t, err)
			w.until(2 * time.Second)
			if o := w.read("k7"); o.err != nil || o.Exists() != want {
				t.Errorf("with %s the reader got %+v", name, o)
			}
		})
	}
}

func TestOnlyTheFirstFillOfTheNamedProductStalls(t *testing.T) {
	config := warmed(shop.WarmNone)
	config.SlowReader = shop.HoldUp{Key: "k7", Pause: time.Second}
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		for _, id := range []string{"k6", "k7", "k7"} {
			w.startRead(id)
			w.clock.Sleep(ms)
		}
	})
	for _, o := range w.seen {
		if stalled := o.done-o.sent > time.Second; stalled != (o.sent == ms) || o.Source != shop.Miss {
			t.Errorf("a reader got %+v", o)
		}
	}
}
