package shop_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestALateFillRespectsATombstone(t *testing.T) {
	config := narrow(0)
	config.Database.Overload.LateFills, config.Defences = true, []string{"versioned-fill"}
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		w.lag(time.Minute)
		w.write("k7", 3900)
		for _, id := range []string{"k1", "k2", "k7"} {
			w.startRead(id)
		}
		w.until(5 * time.Second)
		if held, _ := w.cache.Get(shop.CacheKey("k7")); held.Kind != shop.Tombstone || !errors.Is(w.seen[2].err, shop.ErrTimeout) {
			t.Errorf("the cache holds %+v after %+v", held, w.seen[2])
		}
	})
}

func TestQueryTimesFollowTheirDistribution(t *testing.T) {
	config := defaults()
	config.Database.QueryTime = shop.QueryTime{Median: 15 * ms, P99: 80 * ms}
	mean := config.Database.QueryTime.Mean()
	measure := func(seed uint64, stretch time.Duration) (times []time.Duration, sum time.Duration) {
		w := newWorld(t, config, 1, seed)
		w.db.SetQueryTime(stretch * w.db.QueryTime())
		w.run(func() {
			for range 20_000 {
				start := w.clock.Now()
				_, err := w.db.Read(shop.Replica, "k1")
				must(t, err)
				times = append(times, w.clock.Now()-start)
			}
			sum = w.clock.Now()
			probe, err := w.db.TimeQuery()
			must(t, err)
			within(t, "a fault's probe", probe, stretch*mean, stretch*mean)
		})
		slices.Sort(times)
		return times, sum
	}
	times, sum := measure(1, 1)
	within(t, "median", times[10_000], 14500*time.Microsecond, 15500*time.Microsecond)
	within(t, "p99", times[19_800], 75*ms, 85*ms)
	within(t, "mean", sum/20_000, mean*98/100, mean*102/100)
	_, again := measure(1, 1)
	if _, other := measure(2, 1); again != sum || other == sum {
		t.Errorf("one seed took %v and %v, and another %v", sum, again, other)
	}
	slowed, _ := measure(1, 10)
	within(t, "p99 on a slow database", slowed[19_800], 750*ms, 850*ms)
}

func TestADeadShardCanHaveItsOwnFills(t *testing.T) {
	for budget, want := range map[int]struct{ dead, live int }{0: {2, 0}, 3: {3, 2}} {
		config := warmed(shop.WarmNone, "capped-fills")
		config.Servers, config.Fills.CacheDown = 1, budget
		w := newWorld(t, config, 100, 1)
		dead := w.shardOf("k7")
		w.run(func() {
			must(t, w.cache.Kill(dead))
			for _, onDead := range []bool{true, false} {
				for next, i := inOrder("k"), 0; i < 100; i++ {
					if id := next(); (w.shardOf(id) == dead) == onDead {
						w.startRead(id)
					}
				}
				w.clock.Sleep(5 * ms)
			}
		})
		filled := map[bool]int{}
		for _, o := range w.seen {
			if o.Source == shop.Miss {
				filled[w.shardOf(o.id) == dead]++
			}
		}
		within(t, "fills for the dead shard", filled[true], want.dead, want.dead)
		within(t, "fills for the others", filled[false], want.live, want.live)
	}
}

func TestABatchCanSitInASteadyCache(t *testing.T) {
	config := defaults()
	config.Warm = shop.Warm{Top: new(int64(10)), Age: 500 * time.Second, Rest: "steady"}
	var together, others int
	for p := range newWorld(t, config, 1, 1).Preloads(catalogOf(t, 10_010), func(int64) float64 { return 1.0 / 600 }) {
		if p.TTL == 100*time.Second {
			together++
		} else {
			others++
		}
	}
	within(t, "entries that expire together", together, 10, 10)
	within(t, "other entries", others, 4800, 5200)
}

func TestBadPoolSettingsNameTheKeyAndARemedy(t *testing.T) {
	for _, c := range []struct {
		key   string
		spoil func(*shop.Config)
	}{
		{"database.query_time.p99", func(c *shop.Config) { c.Database.QueryTime.P99 = ms }},
		{"database.query_time.p99", func(c *shop.Config) { c.Database.QueryTime.P99 = time.Minute }},
		{"database.query_time.p99", func(c *shop.Config) { c.Database.QueryTime = shop.QueryTime{P99: ms} }},
		{"database.overload.queue", func(c *shop.Config) { c.Database.Overload.Queue = "random" }},
		{"database.overload.max_queue", func(c *shop.Config) { c.Database.Overload.MaxQueue = -1 }},
		{"capped_fills.per_server", func(c *shop.Config) { c.Fills.PerServer = 0 }},
		{"capped_fills.cache_down", func(c *shop.Config) { c.Fills.CacheDown = -1 }},
		{"warm.top", func(c *shop.Config) { c.Warm.Rest = "steady" }},
	} {
		config := defaults()
		c.spoil(&config)
		if got := problem.All(config.Validate()); len(got) != 1 || got[0].Key != c.key || !strings.Contains(got[0].Message, "; ") {
			t.Errorf("a bad %s gave %v", c.key, got)
		}
	}
}
