//go:build !race

package model

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// hitRatios warms the reference shop's cache, reads it at 20,000/s without the network,
// and returns the hit ratio in percent between each of the moments and the next.
func hitRatios(t *testing.T, cache shop.CacheConfig, ttl shop.TTL, moments ...time.Duration) (ratios []float64) {
	const products, rate = 100_000, 20_000
	catalog, err := workloads.Keys{Count: products, Format: "k${n}"}.Open()
	must(t, err)
	var config shop.Config
	config.SetDefaults()
	config.Cache, config.TTL = cache, ttl
	v := clock.NewVirtual()
	c := NewCache(v, cache).Seeded(1).Stocking(config.PageEntries(), catalog)
	weights, total := make([]float64, products), 0.0
	for i := range weights {
		total += 1 / float64(i+1)
		weights[i] = total
	}
	c.Load(shop.New(config, shop.Backends{Clock: v, Cache: c}, 1).Preloads(catalog, func(rank int64) float64 { return rate / total / float64(rank) }))
	for i, shard := range c.Counters() {
		if shard.Entries != cache.ShardEntries(i) {
			t.Errorf("shard %d starts with %d entries, want %d", i, shard.Entries, cache.ShardEntries(i))
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := 1; i < len(moments); i++ {
		var hits, reads float64
		for now := moments[i-1]; now < moments[i]; now, reads = now+time.Second/rate, reads+1 {
			rank, _ := slices.BinarySearch(weights, random.Float64()*total)
			n := c.table.nameAt(int64(rank+1), 0)
			if s := c.shards()[shardOfSlot(c.table.slotOf(n), cache.Shards)]; s.get(n, now) != (shop.Entry{}) {
				hits++
			} else {
				_ = s.set(n, c.table.original(n.place), now, time.Duration(ttl)) // noeviction refuses
			}
		}
		ratios = append(ratios, 100*hits/reads)
	}
	return ratios
}

func TestSweepPublishedHitRatios(t *testing.T) {
	slow.Skip(t)
	for _, c := range []struct {
		policy       string
		entries      int64
		want, within float64
	}{
		{shop.ExactLRU, 10_000, 73.8, 0.5}, {shop.ExactLRU, 20_000, 81.2, 0.5}, {shop.ExactLRU, 50_000, 91.8, 0.5},
		{shop.AllKeysLRU, 10_000, 74.2, 1.5}, {shop.AllKeysLFU, 10_000, 78.7, 1.5},
	} {
		got := hitRatios(t, limited(c.policy, 4, c.entries), shop.NoTTL, 0, 10*time.Second, 70*time.Second)[1]
		t.Logf("%s at %d: %.2f%%", c.policy, c.entries, got)
		if math.Abs(got-c.want) > c.within {
			t.Errorf("want %v%%", c.want)
		}
	}
}

func TestSweepASteadyStartIsWhatLongTrafficLeaves(t *testing.T) {
	slow.Skip(t)
	const brief = shop.TTL(30 * time.Second)
	for _, c := range []struct {
		policy string
		ttl    shop.TTL
	}{
		{shop.AllKeysLRU, brief}, {shop.AllKeysLFU, brief}, {shop.AllKeysLFU, shop.NoTTL}, {shop.AllKeysRandom, shop.NoTTL},
		{shop.VolatileTTL, brief}, {shop.NoEviction, brief}, {shop.NoEviction, shop.NoTTL},
	} {
		got := hitRatios(t, limited(c.policy, 4, 10_000), c.ttl, 0, 2*time.Second, time.Minute, time.Minute+2*time.Second)
		if math.Abs(got[0]-got[2]) > 1 {
			t.Errorf("with %v the hit ratio starts at %.1f%%, and is %.1f%% a minute later", c, got[0], got[2])
		}
	}
}
