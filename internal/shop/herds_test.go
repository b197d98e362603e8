package shop_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// expiring is a shop whose products all reach their TTL at one second.
func expiring(t *testing.T, defences ...string) *world {
	config := warmed(shop.WarmAll, defences...)
	config.TTL = shop.TTL(time.Second)
	return newWorld(t, config, 10, 1)
}

func TestWhatAHotKeysExpiryCosts(t *testing.T) {
	for defences, want := range map[string]struct {
		fewest, most int64
		waits        bool
	}{
		"jitter":                        {20, 70, true},
		"leases":                        {1, 1, true},
		"stale-while-revalidate":        {1, 8, false},
		"refresh-ahead":                 {1, 8, false},
		"xfetch":                        {1, 8, false},
		"leases,stale-while-revalidate": {1, 1, false},
		"leases,xfetch,single-flight":   {1, 1, false},
	} {
		t.Run(defences, func(t *testing.T) {
			w := expiring(t, strings.Split(defences, ",")...)
			w.run(func() {
				w.until(700 * ms)
				w.traffic(2000, 500*ms, only("k7"))
			})
			within(t, "queries", w.replica().Demand, want.fewest, want.most)
			if c := w.Counters(); (c.Answers[shop.Miss] > 0) != want.waits || c.FailedReads > 0 {
				t.Errorf("%d readers waited and %d failed", c.Answers[shop.Miss], c.FailedReads)
			}
		})
	}
}

func TestALeaseStopsASlowReaderFromStoringAnOldPrice(t *testing.T) {
	for defence, stale := range map[string]bool{"single-flight": true, "leases": false} {
		w := newWorld(t, warmed(shop.WarmNone, defence), 10, 1)
		w.run(func() {
			w.db.SetQueryTime(200 * ms)
			w.startRead("k7")
			w.until(10 * ms)
			w.db.SetQueryTime(20 * ms)
			w.write("k7", 3900)
			w.until(time.Second)
			if got := w.read("k7"); (got.Price != 3900) != stale || w.seen[0].err != nil {
				t.Errorf("%s: the slow read got %+v, and the next %+v", defence, w.seen[0], got)
			}
		})
	}
}

func TestALeaseOutlivesOnlyAHolderThatVanished(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmNone, "leases"), 10, 1)
	w.run(func() {
		for range 2 {
			if got := w.read("no such id"); got.err != nil || got.done-got.sent > 40*ms {
				t.Errorf("a fill that stored nothing held up the next: %+v", got)
			}
		}
		_, _, err := w.cache.Lease(shop.CacheKey("k7"), 10*time.Second, 0)
		must(t, err)
		if got := w.read("k7"); !errors.Is(got.err, shop.ErrTimeout) {
			t.Errorf("a waiter got %+v", got)
		}
		w.until(11 * time.Second)
		must(t, w.read("k7").err)
	})
	within(t, "queries", w.replica().Demand, 3, 3)
}

func TestAStaleCopyIsServedOnlyWithinItsWindow(t *testing.T) {
	w := expiring(t, "stale-while-revalidate")
	w.run(func() {
		w.until(60 * time.Second)
		inside := w.read("k1")
		w.until(62 * time.Second)
		if refreshed, outside := w.read("k1"), w.read("k2"); inside.Source != shop.Hit || refreshed.Source != shop.Hit || outside.Source != shop.Miss {
			t.Errorf("got %v, %v and %v; want two hits and a miss", inside.Source, refreshed.Source, outside.Source)
		}
	})
}

func TestWarmingLoadsTheMostPopularFirstAtItsRate(t *testing.T) {
	config := warmed(shop.WarmAll, "warming")
	config.Warming = shop.WarmingConfig{Top: 200, Rate: 100}
	w := newWorld(t, config, 300, 1)
	cached := func(id string) bool {
		found, err := w.cache.Get(w.Key(id))
		must(t, err)
		return found.Kind == shop.Copy
	}
	w.run(func() {
		w.Deploy()
		w.traffic(100, time.Second, inOrder("absent"))
		w.until(2 * time.Second)
		if cached("k1") {
			t.Error("ids that do not exist started the job")
		}
		before := w.replica().Demand
		for range 10 {
			w.startRead("k150")
		}
		w.until(3 * time.Second)
		within(t, "the job's queries in a second", w.replica().Demand-before-10, 95, 100)
		if !cached("k90") || cached("k110") {
			t.Error("the job did not go by popularity")
		}
		w.until(6 * time.Second)
		if !cached("k200") || cached("k201") {
			t.Error("the job did not stop at top")
		}
	})
}

func TestAWriteAfterADeployInvalidatesTheNewKey(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmAll), 10, 1)
	w.run(func() {
		w.Deploy()
		first, second := w.read("k7"), w.read("k7")
		w.write("k7", 3900)
		if third := w.read("k7"); first.Source != shop.Miss || second.Source != shop.Hit || third.Price != 3900 {
			t.Errorf("got %+v", w.seen)
		}
	})
}

func TestHerdSettingsOutOfRangeAreRefused(t *testing.T) {
	for key, spoil := range map[string]func(*shop.Config){
		"leases.life":                   func(c *shop.Config) { c.Leases.Life = 0 },
		"leases.retry":                  func(c *shop.Config) { c.Leases.Retry = 0 },
		"stale_while_revalidate.window": func(c *shop.Config) { c.Stale.Window = 0 },
		"refresh_ahead.before":          func(c *shop.Config) { c.Ahead.Before = time.Hour },
		"xfetch.beta":                   func(c *shop.Config) { c.XFetch.Beta = 0 },
		"warming.top":                   func(c *shop.Config) { c.Warming.Top = 0 },
		"warming.rate":                  func(c *shop.Config) { c.Warming.Rate = 0 },
	} {
		config := defaults()
		spoil(&config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}
