package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func limited(policy string, shards int, entries int64) (config shop.CacheConfig) {
	config.SetDefaults()
	config.Policy, config.Shards, config.MaxEntries = policy, shards, entries
	return config
}

// memoryOf is a lone shard, to be called without the network.
func memoryOf(config shop.CacheConfig, seed uint64) *memory {
	return &NewCache(clock.NewVirtual(), config).Seeded(seed).shards()[0].memory
}

func named(key string) name { return name{key: key, part: noPart} }

func (m *memory) fill(t *testing.T, prefix string, count int, now, ttl time.Duration) {
	t.Helper()
	for i := range count {
		must(t, m.set(named(fmt.Sprint(prefix, i)), entry, now, ttl))
	}
}

func (m *memory) held(prefix string) (count int) {
	for key := range m.byKey {
		if strings.HasPrefix(key, prefix) {
			count++
		}
	}
	return count
}

func TestWhatEachPolicyEvicts(t *testing.T) {
	// Each group has 250 entries, and 100 must go.
	groups := []string{"lasting", "often", "once", "brief"}
	for policy, most := range map[string][4]int{
		shop.ExactLRU:       {100, 0, 0, 0},
		shop.AllKeysLRU:     {100, 10, 0, 0},
		shop.VolatileLRU:    {0, 100, 5, 0},
		shop.AllKeysLFU:     {100, 0, 10, 0},
		shop.VolatileLFU:    {0, 0, 100, 5},
		shop.VolatileTTL:    {0, 5, 5, 100},
		shop.AllKeysRandom:  {40, 40, 40, 40},
		shop.VolatileRandom: {0, 45, 45, 45},
	} {
		m := memoryOf(limited(policy, 1, 1000), 1)
		m.fill(t, "lasting", 250, 0, clock.Forever)
		for range 200 {
			m.fill(t, "often", 250, time.Minute, 2*time.Hour)
		}
		m.fill(t, "once", 250, time.Minute+5*time.Second, 3*time.Hour)
		for range 2 {
			m.fill(t, "brief", 250, time.Minute+10*time.Second, time.Hour)
		}
		m.fill(t, "new", 100, time.Minute+15*time.Second, 4*time.Hour)
		for i, group := range groups {
			if lost := 250 - m.held(group); lost > most[i] {
				t.Errorf("%s evicted %d of the entries named %s, want at most %d", policy, lost, group, most[i])
			}
		}
		if m.count() != 1000 || m.evicted != 100 {
			t.Errorf("%s holds %d entries after %d evictions", policy, m.count(), m.evicted)
		}
	}
}

func TestAFullShardWithNothingToEvictRefusesWrites(t *testing.T) {
	for policy, ttl := range map[string]time.Duration{
		shop.NoEviction: time.Hour, shop.VolatileLRU: clock.Forever, shop.VolatileLFU: clock.Forever,
		shop.VolatileRandom: clock.Forever, shop.VolatileTTL: clock.Forever,
	} {
		m := memoryOf(limited(policy, 1, 2), 1)
		must(t, m.set(named("absent"), shop.Entry{Kind: shop.Copy}, 0, ttl))
		must(t, m.set(named("tombstone"), shop.Entry{Kind: shop.Tombstone}, 0, ttl))
		if !errors.Is(m.set(named("new"), entry, 0, ttl), errFull) || !errors.Is(m.set(named("absent"), entry, 0, ttl), errFull) || m.refused != 2 || m.evicted != 0 {
			t.Errorf("%s refused %d writes and evicted %d entries", policy, m.refused, m.evicted)
		}
		m.delete(named("absent"), 0)
		must(t, m.set(named("brief"), entry, 0, time.Second))
		must(t, m.set(named("after its expiry"), entry, time.Second, ttl))
	}
}

// survivors counts how many of the newer half of a full shard outlive 250 evictions.
func survivors(t *testing.T, samples int, newerAt time.Duration) int {
	config := limited(shop.AllKeysLRU, 1, 1000)
	config.Samples = samples
	m := memoryOf(config, 1)
	m.fill(t, "older", 500, 0, time.Hour)
	m.fill(t, "newer", 500, newerAt, time.Hour)
	m.limit(750*shop.SmallEntryBytes, m.policy, newerAt)
	return m.held("newer")
}

func TestLRUSeesOnlyItsSamplesAndWholeSeconds(t *testing.T) {
	one, five, sameSecond := survivors(t, 1, time.Second), survivors(t, 5, time.Second), survivors(t, 5, time.Second-1)
	if one > 400 || five < 490 || sameSecond > 400 {
		t.Errorf("of 500 newer entries, %d survive one sample, %d five, and %d five within the same second", one, five, sameSecond)
	}
}

// The counters are those that valkey.conf lists for lfu-log-factor 10.
func TestLFUCountsLogarithmicallyAndDecays(t *testing.T) {
	for reads, want := range map[int]int{0: 5, 100: 10, 1000: 18, 100_000: 142, 1_000_000: 255} {
		m := memoryOf(limited(shop.AllKeysLFU, 1, 0), 1)
		must(t, m.set(named("k"), entry, 0, time.Hour))
		for range reads {
			m.get(named("k"), 0)
		}
		got := m.item(1).frequency
		if slack := min(want-5, want/4); int(got) < want-slack || int(got) > want+slack {
			t.Errorf("%d reads count as %d, want about %d", reads, got, want)
		}
		if got.decayed(59*time.Second, 3*time.Minute) != got-3 || got.decayed(-1, 0) != got-1 || got.decayed(0, 5*time.Hour) != 0 {
			t.Errorf("%d does not fall by one as each minute begins", got)
		}
	}
}

func TestExactLRUAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		type row struct {
			key     string
			expires time.Duration
		}
		const size = 5
		var oldestFirst []row
		m := memoryOf(limited(shop.ExactLRU, 1, size), 1)
		for now := range time.Duration(100) {
			key := fmt.Sprint(rapid.IntRange(0, 9).Draw(r, "key"))
			oldestFirst = slices.DeleteFunc(oldestFirst, func(held row) bool { return held.expires <= now })
			var held []row
			if place := slices.IndexFunc(oldestFirst, func(held row) bool { return held.key == key }); place >= 0 {
				held = append(held, oldestFirst[place])
				oldestFirst = slices.Delete(oldestFirst, place, place+1)
			}
			switch rapid.SampledFrom([]string{"set", "set", "get", "delete"}).Draw(r, "call") {
			case "set":
				ttl := rapid.SampledFrom([]time.Duration{2, 7, 30, clock.Forever}).Draw(r, "ttl")
				must(t, m.set(named(key), entry, now, ttl))
				oldestFirst = append(oldestFirst[max(len(oldestFirst)-size+1, 0):], row{key, expiry(now, ttl)})
			case "get":
				if found := m.get(named(key), now) == entry; found != (held != nil) {
					r.Fatalf("found %s: %v, with %v", key, found, held)
				}
				oldestFirst = append(oldestFirst, held...)
			default:
				m.delete(named(key), now)
			}
			if got := m.entries(now); got != int64(len(oldestFirst)) || len(m.expiring)+len(m.lasting) != len(oldestFirst) {
				r.Fatalf("%d entries, want %v", got, oldestFirst)
			}
		}
	})
}

func TestOneSeedEvictsTheSameEntries(t *testing.T) {
	for _, policy := range []string{shop.AllKeysLRU, shop.AllKeysLFU, shop.VolatileRandom, shop.VolatileTTL} {
		left := func(seed uint64) []extra {
			m := memoryOf(limited(policy, 1, 100), seed)
			m.fill(t, "k", 300, 0, time.Hour)
			m.fill(t, "k", 200, time.Second, time.Hour)
			return m.extras
		}
		if first := left(1); !slices.Equal(first, left(1)) || slices.Equal(first, left(2)) {
			t.Errorf("%s does not follow the seed", policy)
		}
	}
}

func TestAHitAllocatesNothing(t *testing.T) {
	for _, policy := range shop.Policies() {
		v := clock.NewVirtual()
		cache := NewCache(v, limited(policy, 4, 100))
		must(t, v.Run(func() {
			must(t, cache.Set("product:{k7}", entry, time.Hour))
			allocations := testing.AllocsPerRun(100, func() {
				if got, _ := cache.Get("product:{k7}"); got != entry {
					t.Error("a miss")
				}
			})
			if allocations > 0 {
				t.Errorf("under %s a hit allocates %v times", policy, allocations)
			}
		}))
	}
}
