package model

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// page is a product of 4kb, which takes productBytes, and a small stock level.
var page = []shop.PageEntry{{Name: "product", Size: 4 * units.KB}, {Name: "stock"}}

const productBytes = 5*1024 + 96

func pageConfig() (config shop.Config) {
	config.SetDefaults()
	config.Entries = map[string]shop.EntryConfig{"product": {Size: page[0].Size}, "stock": {}}
	return config
}

func pageKey(part int, id string) string {
	config := pageConfig()
	form := config.PageEntries()[part].KeyForm()
	return form.Prefix + id + form.Suffix
}

func catalogOf(t *testing.T, products int64, format string) shop.Catalog {
	t.Helper()
	catalog, err := workloads.Keys{Count: products, Format: format}.Open()
	must(t, err)
	return catalog
}

func stocked(c clock.Clock, cache shop.CacheConfig, catalog shop.Catalog) *Cache {
	config := pageConfig()
	return NewCache(c, cache).Stocking(config.PageEntries(), catalog)
}

func TestTheTableNamesAndPlacesKeysAsAClusterDoes(t *testing.T) {
	for _, format := range []string{"k${n}", "a}${n}", "{${n}}", "}${n}", "${n}:stock"} {
		catalog := catalogOf(t, 20, format)
		table := &stocked(clock.NewVirtual(), limited(shop.AllKeysLRU, 1, 0), catalog).table
		for rank := int64(1); rank <= 21; rank++ {
			for part := range page {
				key := pageKey(part, catalog.ID(rank))
				n := table.nameOf(key)
				if (n.place != 0) != (rank <= 20) || int(n.part) != part || table.keyOf(n) != key || table.slotOf(n) != hashslot.Of(key) {
					t.Errorf("%s is named %+v, spelled %s, and in slot %d; want slot %d", key, n, table.keyOf(n), table.slotOf(n), hashslot.Of(key))
				}
			}
		}
	}
}

func TestOtherKeysOfAnEntryHaveItsSize(t *testing.T) {
	table := &stocked(clock.NewVirtual(), limited(shop.AllKeysLRU, 1, 0), catalogOf(t, 10, "k${n}")).table
	for key, want := range map[string]int64{
		"product:{k1}": productBytes, "product:v2:{k1}": productBytes, "product:{k1#3}": productBytes, "v12:product:{k1}": productBytes,
		"version:product:{k1}": shop.SmallEntryBytes, pageKey(1, "k1"): shop.SmallEntryBytes,
	} {
		full, _ := table.sizeOf(table.nameOf(key), entry)
		absent, _ := table.sizeOf(table.nameOf(key), shop.Entry{Kind: shop.Copy})
		if full != want || absent != shop.SmallEntryBytes {
			t.Errorf("%s takes %d bytes, and %d for a product that does not exist; want %d", key, full, absent, want)
		}
	}
}

// The table is only a quicker way to hold keys, so a cache without one must do the very same.
func TestTheTableChangesNothing(t *testing.T) {
	catalog := catalogOf(t, 6, "k${n}")
	rapid.Check(t, func(r *rapid.T) {
		config := limited(rapid.SampledFrom([]string{shop.ExactLRU, shop.NoEviction}).Draw(r, "policy"), 2, 0)
		config.Memory, config.Replicas, config.ReplicaLag = 11*units.KB, 1, 3*time.Millisecond
		type step struct{ call, part, rank, number int }
		steps := make([]step, 40)
		for i := range steps {
			n := rapid.IntRange(0, 12*2*7*3-1).Draw(r, "step")
			steps[i] = step{n % 12, n / 12 % 2, n/24%7 + 1, n / 168}
		}
		play := func(catalog shop.Catalog) (seen []string) {
			v := clock.NewVirtual()
			cache := stocked(v, config, catalog)
			must(t, v.Run(func() {
				for _, s := range steps {
					key := pageKey(s.part, fmt.Sprint("k", s.rank))
					var err error
					switch s.call {
					case 0:
						err = cache.Delete(key)
					case 1:
						err = cache.Reshard(1 + s.number)
					case 2:
						err = errors.Join(cache.Kill(0), cache.FailOver(0))
						v.Sleep(config.FailoverTime)
						err = errors.Join(err, cache.Restart(0))
					case 3:
						v.Sleep(lookAhead)
					default:
						ttl := []time.Duration{10 * time.Millisecond, lookAhead + time.Second, clock.Forever}[s.number]
						err = cache.Set(key, shop.Entry{Kind: shop.Copy, Product: shop.Original(int64(s.rank + s.call%2))}, ttl)
					}
					found, left, _ := cache.GetWithTTL(pageKey(0, "k1"))
					keys, _, _ := cache.Matching([]int{0}, "*", 100)
					seen = append(seen, fmt.Sprint(err, found, left, keys, cache.Counters()))
				}
			}))
			return seen
		}
		if with, without := play(catalog), play(nil); !slices.Equal(with, without) {
			r.Fatalf("with the table:\n%q\nwithout:\n%q", with, without)
		}
	})
}

func TestMemoryEvictsByBytesAndMaxEntriesByCount(t *testing.T) {
	byBytes := limited(shop.ExactLRU, 1, 0)
	byBytes.Memory = 100 * shop.SmallEntryBytes
	for config, want := range map[shop.CacheConfig]int64{byBytes: (productBytes + shop.SmallEntryBytes - 1) / shop.SmallEntryBytes, limited(shop.ExactLRU, 1, 100): 1} {
		v := clock.NewVirtual()
		cache := stocked(v, config, catalogOf(t, 100, "k${n}"))
		must(t, v.Run(func() {
			for n := range 100 {
				must(t, cache.Set(pageKey(1, fmt.Sprint("k", n+1)), entry, time.Hour))
			}
			must(t, cache.Set(pageKey(0, "k1"), entry, time.Hour))
			must(t, cache.Set(pageKey(0, "k1"), entry, time.Hour))
		}))
		if got := cache.Counters()[0]; got.Evictions != want || got.Entries != 101-want || got.UsedBytes > int64(byBytes.Memory) {
			t.Errorf("with memory %s, one product left %+v; want %d evictions", config.Memory, got, want)
		}
	}
}

func TestAnEntryLargerThanItsShardEvictsNothing(t *testing.T) {
	config := limited(shop.AllKeysLRU, 1, 0)
	config.Memory = units.KB
	v := clock.NewVirtual()
	cache := stocked(v, config, nil)
	must(t, v.Run(func() {
		must(t, cache.Set(pageKey(1, "k1"), entry, time.Hour))
		if err := cache.Set(pageKey(0, "k1"), entry, time.Hour); !errors.Is(err, errFull) || cache.Counters()[0].Entries != 1 {
			t.Errorf("got %v, with %+v", err, cache.Counters())
		}
	}))
}

func TestAWarmStartFillsTheMemoryWithThePopular(t *testing.T) {
	const products, pageBytes = 1000, productBytes + shop.SmallEntryBytes
	for memory, want := range map[units.Bytes]int64{products * pageBytes: products, 100 * pageBytes: 100} {
		config, catalog, v := pageConfig(), catalogOf(t, products, "k${n}"), clock.NewVirtual()
		config.Cache.Shards, config.Cache.Memory, config.Warm.Mode = 1, memory, shop.WarmAll
		cache := stocked(v, config.Cache, catalog)
		cache.Load(shop.New(config, shop.Backends{Clock: v, Cache: cache}, 1).Preloads(catalog, nil))
		last, _, _ := cache.Peek(pageKey(1, catalog.ID(want)))
		if got := cache.Counters()[0]; got.Entries != 2*want || got.UsedBytes != int64(memory) || last.Kind != shop.Copy {
			t.Errorf("%s starts with %+v; want the top %d products", memory, got, want)
		}
	}
}

func TestBandwidthQueuesRepliesUntilTheyTimeOut(t *testing.T) {
	config := limited(shop.AllKeysLRU, 1, 0)
	config.Bandwidth = 100 * 4096 // a product takes 10ms
	v := clock.NewVirtual()
	cache, calls := stocked(v, config, nil), clock.NewGroup(v)
	must(t, v.Run(func() {
		must(t, cache.Set(pageKey(0, "k1"), entry, time.Hour))
		began := v.Now()
		for place := range time.Duration(150) {
			calls.Go(func() {
				_, err := cache.Get(pageKey(0, "k1"))
				if want := config.RoundTrip() + min((place+1)*10*time.Millisecond, callTimeout); v.Now()-began != want || errors.Is(err, errShardSlow) != (place >= 100) {
					t.Errorf("call %d took %v with %v, want %v", place, v.Now()-began, err, want)
				}
			})
		}
		calls.Wait()
	}))
	if got := cache.Counters()[0]; got.SentBytes != 100*4096 || got.Busy != 0 {
		t.Errorf("counted %+v", got)
	}
}

func TestAPageTakesOneRoundTripAndEachKeyHasItsOwnFate(t *testing.T) {
	config := limited(shop.AllKeysLRU, 3, 0)
	config.MaxOps = 1000
	v := clock.NewVirtual()
	cache := NewCache(v, config)
	// These are on shards 0, 2 and 2.
	lookups := []shop.Lookup{{Key: "k7"}, {Key: "k1"}, {Key: "{k1}b"}}
	expect := func(when string, took time.Duration, first error) {
		began := v.Now()
		cache.GetAll(lookups)
		if v.Now()-began != took || !errors.Is(lookups[0].Err, first) || (lookups[0].Found == entry) != (first == nil) ||
			lookups[1].Found != entry || lookups[2] != (shop.Lookup{Key: "{k1}b"}) {
			t.Errorf("%s the page took %v and found %+v", when, v.Now()-began, lookups)
		}
	}
	must(t, v.Run(func() {
		must(t, errors.Join(cache.Set("k7", entry, time.Hour), cache.Set("k1", entry, time.Hour)))
		expect("with all well", 3*time.Millisecond, nil)
		must(t, cache.Pause(0))
		expect("with a shard paused", time.Millisecond+callTimeout, errShardSlow)
		v.Go(func() {
			v.Sleep(100 * time.Millisecond)
			cache.Resume(0)
		})
		expect("with a pause that ends", 102*time.Millisecond, nil)
		must(t, cache.Kill(0))
		expect("with a shard dead", 3*time.Millisecond, errShardDown)
	}))
	if got := cache.Counters()[2].Busy; got != 9*time.Millisecond {
		t.Errorf("nine calls kept a shard busy for %v", got)
	}
}

func TestReshardingLosesTheEntriesThatMove(t *testing.T) {
	config, catalog, v := pageConfig(), catalogOf(t, 200, "k${n}"), clock.NewVirtual()
	config.Warm.Mode = shop.WarmAll
	cache := stocked(v, config.Cache, catalog)
	cache.Load(shop.New(config, shop.Backends{Clock: v, Cache: cache}, 1).Preloads(catalog, nil))
	for _, count := range []int{4, 5, 3} {
		must(t, cache.Reshard(count))
		for rank := range catalog.Len() {
			key := pageKey(1, catalog.ID(rank+1))
			stayed := ShardOf(key, 4) == ShardOf(key, count) && (count != 3 || ShardOf(key, 4) == ShardOf(key, 5))
			if found, _, err := cache.Peek(key); err != nil || (found.Kind == shop.Copy) != stayed {
				t.Fatalf("with %d shards %s holds %+v, %v", count, key, found, err)
			}
		}
	}
	if shards, _ := cache.Shards(); shards != 3 || len(cache.Counters()) != 5 || cache.Counters()[4].UsedBytes != 0 || cache.Reshard(0) == nil {
		t.Errorf("there are %d shards, with %+v", shards, cache.Counters())
	}
}
