package stack

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// cacheOn starts only the cache, warm, in real time. It returns the entries that fit.
func cacheOn(t *testing.T, kind Kind, o Options) (backends, int64) {
	c := clock.NewReal()
	modelled := model.NewCache(c, o.Shop.Cache)
	preloads := shop.New(o.Shop, shop.Backends{Clock: c, Cache: modelled}, o.Seed).Preloads(o.Catalog, o.ReadRate)
	if kind == Embedded {
		modelled.Load(preloads)
		return backends{shop.Backends{Cache: modelled}, control.System{Cache: modelled, Processes: modelled}}, o.Shop.Cache.MaxEntries
	}
	s := &Stack{}
	t.Cleanup(func() { must(t, s.Close()) })
	cache, err := s.startCache(t.Context(), o)
	must(t, err)
	must(t, cache.Load(t.Context(), model.ResidentsOf(&o.Shop, o.Seed, preloads)))
	return backends{shop.Backends{Cache: cache}, s.System}, s.CacheSize.Entries
}

func onBothStacks(t *testing.T, test func(*testing.T, Kind)) {
	t.Parallel()
	for _, kind := range []Kind{Embedded, Local} {
		t.Run(string(kind), func(t *testing.T) {
			if kind == Local {
				slow.Skip(t)
			}
			t.Parallel()
			test(t, kind)
		})
	}
}

func product(rank int) string { return shop.CacheKey(fmt.Sprint("k", rank)) }

func TestHitRatiosAgreeWithValkey(t *testing.T) {
	slow.Skip(t)
	const products, entries, readers, readsEach = 30_000, 3000, 8, 1500
	weights, total := make([]float64, products), 0.0
	for i := range weights {
		total += 1 / float64(i+1)
		weights[i] = total
	}
	t.Parallel()
	for _, policy := range []string{shop.AllKeysLRU, shop.AllKeysLFU} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			o := options(t, products)
			o.Shop.Cache.Shards, o.Shop.Cache.MaxEntries, o.Shop.Cache.Policy = 1, entries, policy
			o.Shop.Warm.Mode, o.ReadRate = shop.WarmSteady, func(rank int64) float64 { return 2000 / total / float64(rank) }
			var ratios []float64
			for _, kind := range []Kind{Local, Embedded} {
				b, fit := cacheOn(t, kind, o)
				var hits atomic.Int64
				var all sync.WaitGroup
				for reader := range uint64(readers) {
					all.Go(func() {
						random, start := rand.New(rand.NewPCG(1, reader)), time.Now()
						for n := range time.Duration(readsEach) {
							// LRU tells only whole seconds apart, so the pace matters.
							time.Sleep(time.Until(start.Add(n * 2 * time.Millisecond)))
							place, _ := slices.BinarySearch(weights, random.Float64()*total)
							if found, _ := b.Cache.Get(product(place + 1)); found.Kind == shop.Copy {
								hits.Add(1)
							} else if err := b.Cache.Set(product(place+1), shop.Entry{Kind: shop.Copy, Product: shop.Original(int64(place + 1))}, time.Hour); err != nil {
								t.Error(err)
							}
						}
					})
				}
				all.Wait()
				ratios = append(ratios, 100*float64(hits.Load())/(readers*readsEach))
				eventually(t, "evictions are counted", func() bool { return b.Cache.Counters()[0].Evictions > entries/2 })
				counted := b.Cache.Counters()[0]
				t.Logf("%s: %.1f%%, %d fit, %+v", kind, ratios[len(ratios)-1], fit, counted)
				if math.Abs(float64(fit)/entries-1) > 0.1 || math.Abs(float64(counted.Entries)/entries-1) > 0.15 || counted.Operations != 2*readers*readsEach-hits.Load() {
					t.Errorf("%s fitted %d of %d entries, and counted %+v", kind, fit, entries, counted)
				}
			}
			if math.Abs(ratios[0]-ratios[1]) > 3 {
				t.Errorf("Valkey hits %.1f%% and the model %.1f%%", ratios[0], ratios[1])
			}
		})
	}
}

func TestVolatileLRUWithNothingToEvictRefusesWrites(t *testing.T) {
	slow.Skip(t)
	onBothStacks(t, func(t *testing.T, kind Kind) {
		o := options(t, 5000)
		o.Shop.TTL, o.Shop.Cache.Shards, o.Shop.Cache.MaxEntries, o.Shop.Cache.Policy = shop.NoTTL, 1, 1000, shop.VolatileLRU
		b, _ := cacheOn(t, kind, o)
		// A real server has room again whenever one of its buffers shrinks.
		var refused int64
		for rank := 2001; rank <= 3000; rank++ {
			if b.Cache.Set(product(rank), copyOf(1), clock.Forever) != nil {
				refused++
			}
		}
		for rank := 3001; ; rank++ {
			if _, err := b.Cache.SetUnlessOlder(product(rank), tombstone(9), clock.Forever); err != nil {
				break
			} else if rank == 4000 {
				t.Fatal("a full shard keeps taking tombstones")
			}
		}
		b.holds(t, product(1), shop.Entry{Kind: shop.Copy, Product: shop.Original(1)})
		must(t, b.Cache.Delete(product(1)))
		if got := b.Cache.Counters()[0]; refused < 700 || got.RefusedWrites != refused+1 || got.Evictions != 0 {
			t.Errorf("%d writes failed, and the shard counts %+v", refused, got)
		}
	})
}

func TestFailoverKeepsWarmthAndLosesAnInvalidation(t *testing.T) {
	slow.Skip(t)
	onBothStacks(t, func(t *testing.T, kind Kind) {
		o := options(t, 10)
		o.Shop.Cache.Shards, o.Shop.Cache.Replicas, o.Shop.Cache.MaxEntries, o.Shop.Cache.Policy = 3, 1, 3000, shop.AllKeysLFU
		b, _ := cacheOn(t, kind, o)
		roles, key := b.system.Cache.(control.CacheFailover), product(7)
		shard := model.ShardOf(key, 3)
		stillWarm := func() {
			eventually(t, "the shard answers", func() bool {
				_, err := b.Cache.Get(key)
				return err == nil
			})
			b.holds(t, key, shop.Entry{Kind: shop.Copy, Product: shop.Original(7)})
		}
		first, err := roles.Primary(shard)
		must(t, err)
		eventually(t, "the replica has the entry too", func() bool {
			entry, err := b.Cache.GetFromReplica(key, 0)
			return err == nil && entry.Product == shop.Original(7)
		})
		for range 2 {
			time.Sleep(300 * time.Millisecond) // for the replica to catch up
			must(t, b.system.Processes.Kill(shard))
			killed := time.Now()
			if b.Cache.Delete(key) == nil {
				t.Error("a dead primary took an invalidation")
			}
			stillWarm()
			t.Log("down for", time.Since(killed))
			must(t, b.system.Processes.Restart(shard))
			eventually(t, "the dead server is a replica", func() bool {
				healthy, _ := roles.Healthy(shard)
				return healthy == 2
			})
		}
		must(t, roles.Reinstate(control.Leader{Address: first.Address}))
		stillWarm()
		if now, err := roles.Primary(shard); err != nil || now.Address != first.Address || now.MaxMemory != first.MaxMemory || now.Policy != first.Policy {
			t.Errorf("the primary was %+v, and is now %+v, %v", first, now, err)
		}
	})
}

func TestTheLocalStackRefusesWhatOnlyModelsCanDo(t *testing.T) {
	for key, ask := range map[string]func(*shop.CacheConfig){
		"policy":        func(c *shop.CacheConfig) { c.Policy = shop.ExactLRU },
		"max_ops":       func(c *shop.CacheConfig) { c.MaxOps = 1000 },
		"max_entries":   func(c *shop.CacheConfig) { c.MaxEntries = 100 },
		"replicas":      func(c *shop.CacheConfig) { c.Shards, c.Replicas = 2, 1 },
		"replica_lag":   func(c *shop.CacheConfig) { c.ReplicaLag = time.Second },
		"failover_time": func(c *shop.CacheConfig) { c.FailoverTime = time.Minute },
	} {
		o := options(t, 10)
		ask(&o.Shop.Cache)
		start(t, Embedded, o)
		if _, err := Start(t.Context(), Local, o); err == nil || !strings.Contains(err.Error(), "shop.cache."+key) || !strings.Contains(err.Error(), "--stack embedded") {
			t.Errorf("%s gave %v", key, err)
		}
	}
}

func TestMetricsCountEachShard(t *testing.T) {
	o := options(t, 10)
	o.Shop.Cache.Shards, o.Shop.Cache.MaxEntries = 1, 5
	start(t, Embedded, o).expect(t,
		exchange{"GET /products/k5", "", 200, "HIT", ""},
		exchange{"GET /products/k6", "", 200, "MISS", ""},
		exchange{"GET /metrics", "", 200, "", "shop_cache_operations_total{shard=\"0\"} 3\n"},
		exchange{"GET /metrics", "", 200, "", "shop_cache_entries{shard=\"0\"} 5\n"},
		exchange{"GET /metrics", "", 200, "", "shop_cache_evictions_total{shard=\"0\"} 1\n"},
		exchange{"GET /metrics", "", 200, "", "shop_cache_refused_writes_total{shard=\"0\"} 0\n"},
	)
}
