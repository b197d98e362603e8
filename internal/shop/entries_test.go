package shop_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
)

// The places of a retail page's entries.
const productPart, reviewsPart, stockPart = 0, 1, 2

func entryOf(ttl, queryTime time.Duration) shop.EntryConfig {
	return shop.EntryConfig{TTL: new(shop.TTL(ttl)), QueryTime: &shop.QueryTime{Median: queryTime}}
}

func retail(mode shop.WarmMode, defences ...string) shop.Config {
	config := warmed(mode, defences...)
	config.Entries = map[string]shop.EntryConfig{
		"product": entryOf(time.Hour, 3*ms), "reviews": entryOf(6*time.Hour, 8*ms), "stock": entryOf(5*time.Second, 20*ms),
	}
	return config
}

func keyOf(part int, id string) string {
	config := retail(shop.WarmNone)
	return config.PageEntries()[part].Key(id)
}

func (w *world) expect(id string, source shop.Source) observation {
	w.t.Helper()
	o := w.read(id)
	if o.err != nil || o.Source != source {
		w.t.Errorf("at %v, %s was a %v (%v); want a %v", o.sent, id, o.Source, o.err, source)
	}
	return o
}

func (w *world) cacheCalls() (calls int64) {
	for _, shard := range w.Counters().Shards {
		calls += shard.Operations
	}
	return calls
}

func TestTheOrderAndDefaultsOfEntries(t *testing.T) {
	for want, names := range map[string][]string{
		"product product:{k7}": nil,
		"product product:{k7} ads ads:{k7:ads} stock stock:{k7:stock}": {"stock", "product", "ads"},
		"hotel product:{k7} rooms rooms:{k7:rooms}":                    {"rooms", "hotel"},
	} {
		config := defaults()
		config.Entries = map[string]shop.EntryConfig{}
		for _, name := range names {
			config.Entries[name] = shop.EntryConfig{}
		}
		var got []string
		for _, e := range config.PageEntries() {
			got = append(got, e.Name, e.Key("k7"))
			if e.TTL != config.TTL || e.QueryTime != config.Database.QueryTime {
				t.Errorf("%+v does not have the shop's defaults", e)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestEntriesAreOnShardsOfTheirOwn(t *testing.T) {
	const products, shards = 6000, 12
	together := 0
	for n := range products {
		id := fmt.Sprint("k", n)
		if model.ShardOf(shop.CacheKey(id), shards) == model.ShardOf("stock:{"+id+":stock}", shards) {
			together++
		}
	}
	within(t, "products with two entries on one shard", together, 400, 600)
}

func TestBadEntriesAndWorkersAreRefused(t *testing.T) {
	for key, spoil := range map[string]func(*shop.Config){
		"entries.stock.ttl":        func(c *shop.Config) { c.Entries["stock"] = entryOf(0, ms) },
		"entries.stock.query_time": func(c *shop.Config) { c.Entries["stock"] = entryOf(time.Hour, time.Second) },
		"entries.stock.size":       func(c *shop.Config) { c.Entries["stock"] = shop.EntryConfig{Size: units.GB} },
		"entries.a{b}":             func(c *shop.Config) { c.Entries["a{b}"] = shop.EntryConfig{} },
		"entries.views":            func(c *shop.Config) { c.Entries["views"] = shop.EntryConfig{} },
		"entries": func(c *shop.Config) {
			for n := range shop.MaxPageEntries {
				c.Entries[fmt.Sprint("part", n)] = shop.EntryConfig{}
			}
		},
		"refresh_ahead.before": func(c *shop.Config) { c.Ahead.Before = 4 * time.Hour },
		"cache.memory":         func(c *shop.Config) { c.Design, c.Cache.Memory = "full-copy", units.GB },
		"workers":              func(c *shop.Config) { c.Workers = -1 },
		"page_time":            func(c *shop.Config) { c.PageTime.Median = time.Hour },
		"page_time.p99":        func(c *shop.Config) { c.PageTime = shop.QueryTime{Median: 2 * ms, P99: ms} },
		"network_time":         func(c *shop.Config) { c.NetworkTime = time.Hour },
	} {
		config := retail(shop.WarmAll)
		must(t, config.Validate())
		spoil(&config)
		got := problem.All(config.Validate())
		if len(got) != 1 || got[0].Key != key || !strings.Contains(got[0].Message, "; ") {
			t.Errorf("a bad %s gave %v", key, got)
		}
	}
}

func TestAPageIsOneRoundTripAndThenItsMissesInTurn(t *testing.T) {
	w := newWorld(t, retail(shop.WarmNone), 10, 1)
	took := func(what string, source shop.Source, want time.Duration) {
		o := w.expect("k7", source)
		within(t, what, o.done-o.sent, want, want)
		if o.PriceCached != strings.Contains(what, "stock") {
			t.Errorf("%s was %+v", what, o.Answer)
		}
	}
	w.run(func() {
		// Each miss costs its query, and a round trip to store the answer.
		took("a cold page", shop.Miss, ms+(3+1)*ms+(8+1)*ms+(20+1)*ms)
		took("a warm page", shop.Hit, ms)
		w.until(6 * time.Second)
		took("a page whose stock has expired", shop.Miss, ms+(20+1)*ms)
		written := w.write("k7", 3900)
		took("a page after a write", shop.Miss, ms+(3+1)*ms)
		within(t, "its version", w.expect("k7", shop.Hit).Version, written.Version, written.Version)
		w.Deploy()
		took("a page after a deploy", shop.Miss, ms+(3+1)*ms+(8+1)*ms+(20+1)*ms)
		took("the next", shop.Hit, ms)
	})
}

// Under Poisson reads a key is filled once in each ttl + 1/rate, and a page is a hit only if all its entries are.
func TestEachEntryIsQueriedAtItsOwnRate(t *testing.T) {
	const products, perProduct, length = 100, 1.0, 100 * time.Second
	config := warmed(shop.WarmAll)
	config.Entries = map[string]shop.EntryConfig{"product": entryOf(time.Hour, ms), "offer": entryOf(4*time.Second, ms), "stock": entryOf(time.Second, ms)}
	w := newWorld(t, config, products, 1)
	w.run(func() {
		w.traffic(products*perProduct, length, func() string { return fmt.Sprint("k", 1+w.random.IntN(products)) })
	})
	want := products * length.Seconds() * (1/(4+1/perProduct) + 1/(1+1/perProduct))
	within(t, "queries, over the arithmetic", float64(w.replica().Queries)/want, 0.97, 1.02)
	within(t, "the share of pages that hit", float64(w.Counters().Answers[shop.Hit])/float64(len(w.seen)), 0.38, 0.5)
}

// everySetUp has each design, and each defence with what it needs.
func everySetUp() map[string]shop.Config {
	all := map[string]shop.Config{}
	for _, design := range shop.Designs() {
		config := retail(shop.WarmAll)
		config.Design = design
		all["design "+design] = config
	}
	needs := map[string][]string{"bypass-uncertain-filter": {"bloom-filter"}, "rewind": {"change-stream"}}
	for _, defence := range slices.DeleteFunc(shop.Defences(), func(name string) bool { return name == "validate-ids" }) {
		config := retail(shop.WarmAll, append(needs[defence], defence)...)
		config.Servers, config.KeySplitting.Keys = 1, []string{"k7"}
		if defence == "replica-reads" {
			config.Cache.Replicas = 1
		}
		all[defence] = config
	}
	return all
}

func TestEveryDesignAndDefenceServesAllEntries(t *testing.T) {
	for name, config := range everySetUp() {
		t.Run(name, func(t *testing.T) {
			config.Workers = 4
			w := newWorld(t, config, 10, 1)
			w.run(func() {
				defer w.Close()
				w.read("k7")
				o := w.expect("k7", shop.Hit)
				within(t, "a hit's time", o.done-o.sent, 0, 2*ms)

				written := w.write("k7", 3900)
				// By now the stock has expired, even under stale-while-revalidate.
				w.until(70 * time.Second)
				want := shop.Miss
				if config.Design == "full-copy" {
					want = shop.Hit
				}
				o = w.expect("k7", want)
				if o.Product != written {
					t.Errorf("the page has %+v, want %+v", o.Product, written)
				}
				queries := w.replica().Demand + w.Counters().Pools[shop.Primary].Demand
				w.expect("k7", shop.Hit)
				within(t, "queries for a hit", w.replica().Demand+w.Counters().Pools[shop.Primary].Demand-queries, 0, 0)
			})
			within(t, "workers still held", w.Counters().Workers.Active, 0, 0)
		})
	}
}

func TestAHerdOnOneEntry(t *testing.T) {
	for name, c := range map[string]struct {
		design   string
		defences []string
		queries  int64
	}{
		"undefended":    {queries: 40},
		"single-flight": {defences: []string{"single-flight"}, queries: 2},
		"leases":        {defences: []string{"leases"}, queries: 1},
		"capped-fills":  {defences: []string{"capped-fills"}, queries: 4},
		"read-through":  {design: "read-through", queries: 1},
	} {
		config := retail(shop.WarmAll, c.defences...)
		config.Servers, config.Design = 2, max(config.Design, c.design)
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			w.until(6 * time.Second)
			for range 40 {
				w.startRead("k7")
			}
		})
		within(t, name+": queries for the stock", w.replica().Demand, c.queries, c.queries)
	}
}

func TestRefreshersKeepAShortLivedEntry(t *testing.T) {
	for _, defences := range [][]string{nil, {"refresh-ahead"}, {"xfetch"}, {"stale-while-revalidate"}, {"refresh-ahead", "cache-timeout"}, {"refresh-ahead", "local-cache"}} {
		config := retail(shop.WarmAll, append(defences, "single-flight")...)
		config.Servers, config.XFetch.Beta = 1, 20
		w := newWorld(t, config, 10, 1)
		w.run(func() { w.traffic(30, 21*time.Second, only("k7")) })
		misses := w.Counters().Answers[shop.Miss]
		if (misses == 0) == (defences == nil) {
			t.Errorf("under %v, %d pages missed", defences, misses)
		}
		// The stock's lifetime sets the pace, and the other entries are left alone.
		within(t, fmt.Sprint("queries under ", defences), w.replica().Demand, 4, 6)
	}
}

func TestJitterAndTheWarmStartUseEachEntrysLifetime(t *testing.T) {
	config := retail(shop.WarmAll, "jitter")
	lives := make([][]time.Duration, 3)
	for p := range newWorld(t, config, 1, 1).Preloads(catalogOf(t, 500), nil) {
		lives[p.Part] = append(lives[p.Part], p.TTL)
	}
	for i, e := range config.PageEntries() {
		within(t, e.Name+"'s shortest life", float64(slices.Min(lives[i]))/float64(e.TTL), 0.9, 0.91)
		within(t, e.Name+"'s longest life", float64(slices.Max(lives[i]))/float64(e.TTL), 1.09, 1.1)
	}
}

func TestALocalCopyDoesNotOutlastItsEntrysLifetime(t *testing.T) {
	config := retail(shop.WarmAll, "local-cache")
	config.Servers, config.LocalCache.TTL = 1, time.Minute
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		w.expect("k7", shop.Hit)
		w.expect("k7", shop.Hit)
		within(t, "calls for two pages", w.cacheCalls(), 3, 3)
		w.until(6 * time.Second)
		w.expect("k7", shop.Miss)
		within(t, "calls, with the stock's lookup and fill", w.cacheCalls(), 5, 5)
	})
}

func TestAnAbsentProductCostsAPageOneQuery(t *testing.T) {
	for defence, want := range map[string]int64{"jitter": 3, "negative-cache": 1, "bloom-filter": 0} {
		w := newWorld(t, retail(shop.WarmAll, defence), 10, 1)
		w.run(func() {
			for range 3 {
				o := w.read("gone")
				if o.err != nil || o.Exists() {
					t.Errorf("under %s, the page was %+v", defence, o)
				}
			}
		})
		within(t, defence+": queries for three pages", w.replica().Demand, want, want)
	}
}

func TestARateLimitCountsPagesAndNotEntries(t *testing.T) {
	config := retail(shop.WarmAll, "rate-limit")
	config.Servers, config.RateLimit = 1, shop.RateLimit{Rate: 0.01, Burst: 5}
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		for page := 1; page <= 6; page++ {
			_, err := w.Serve(shop.Request{ID: "k7", Client: "crawler"})
			if errors.Is(err, shop.ErrLimited) != (page == 6) {
				t.Errorf("page %d gave %v", page, err)
			}
		}
	})
}

// apart returns a product whose stock has a shard to itself, and that shard.
func apart() (id string, shard int) {
	for next := inOrder("k"); ; {
		id = next()
		shard = model.ShardOf(keyOf(stockPart, id), 4)
		if shard != model.ShardOf(keyOf(productPart, id), 4) && shard != model.ShardOf(keyOf(reviewsPart, id), 4) {
			return id, shard
		}
	}
}

func TestADeadShardCostsOnlyItsOwnEntry(t *testing.T) {
	id, shard := apart()
	for _, defences := range [][]string{nil, {"cache-timeout", "circuit-breaker"}} {
		config := retail(shop.WarmAll, defences...)
		config.Servers = 1
		w := newWorld(t, config, 100, 1)
		w.run(func() {
			must(t, w.cache.Kill(shard))
			for range 10 {
				o := w.expect(id, shop.Miss)
				within(t, "the page's time", o.done-o.sent, 21*ms, 21*ms)
			}
		})
		within(t, "queries", w.replica().Demand, 10, 10)
	}
}

func TestAnEntryThatCannotBeReadFailsThePage(t *testing.T) {
	for _, asAbsent := range []bool{false, true} {
		config := retail(shop.WarmAll)
		config.Entries["stock"], config.ErrorsAsAbsent = entryOf(time.Second, 900*ms), asAbsent
		config.Database.Connections, config.Retries = 1, 0
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			w.until(2 * time.Second)
			w.startRead("k1")
			w.startRead("k2")
		})
		first, second := w.seen[0], w.seen[1]
		if !first.Exists() || second.Exists() || errors.Is(second.err, shop.ErrTimeout) == asAbsent {
			t.Errorf("with errors_as_absent %v, the pages were %+v and %+v", asAbsent, first, second)
		}
	}
}

func TestWarmingLoadsTheEntriesThatLast(t *testing.T) {
	for lost, want := range map[int]int64{stockPart: 10, reviewsPart: 100} {
		config := retail(shop.WarmAll, "warming")
		config.Warming = shop.WarmingConfig{Top: 100, Rate: 10}
		w := newWorld(t, config, 100, 1)
		w.run(func() {
			for n := 1; n <= 100; n++ {
				must(t, w.cache.Delete(keyOf(lost, fmt.Sprint("k", n))))
			}
			for n := 1; n <= 10; n++ {
				w.read(fmt.Sprint("k", n))
			}
			w.until(time.Minute)
		})
		// The reader who starts the job races it for the tenth product.
		within(t, "queries after the loss of "+keyOf(lost, "*"), w.replica().Demand, want, want+1)
	}
}

func TestAFullCopyWithEntries(t *testing.T) {
	config := retail(shop.WarmAll)
	config.Design = "full-copy"
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		defer w.Close()
		_, err := w.Create("new", 100)
		must(t, err)
		w.until(time.Minute)
		within(t, "a new product's price", w.expect("new", shop.Hit).Price, 100, 100)
		must(t, w.cache.Delete(keyOf(stockPart, "k7")))
		w.expect("k7", shop.Degraded)
	})
	within(t, "queries", w.replica().Demand, 0, 0)
}

func TestAnExportPastTheCacheQueriesEveryEntry(t *testing.T) {
	w := newWorld(t, retail(shop.WarmAll, "scan-bypass"), 10, 1)
	w.run(func() {
		answer, err := w.Export(shop.Request{ID: "k7"})
		must(t, err)
		within(t, "the price", answer.Price, 4900, 4900)
		within(t, "its time", w.clock.Now(), 31*ms, 31*ms)
	})
	within(t, "cache calls", w.cacheCalls(), 0, 0)
}

// The one allocation is the text of the keys. The race detector makes sync.Pool forget, which the rounding down allows for.
func TestAPageThatHitsAllocatesOnlyItsKeys(t *testing.T) {
	for name, config := range map[string]shop.Config{"one entry": warmed(shop.WarmAll), "three": retail(shop.WarmAll, "single-flight", "jitter")} {
		config.Workers = 10
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			allocations := testing.AllocsPerRun(1000, func() { _, _ = w.Read("k7") })
			within(t, name+": allocations", allocations, 0, 1)
		})
	}
}
