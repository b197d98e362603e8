package shop_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestValidateNamesTheKeyAndARemedy(t *testing.T) {
	for key, spoil := range map[string]func(*shop.Config){
		"servers":              func(c *shop.Config) { c.Servers = 0 },
		"ttl":                  func(c *shop.Config) { c.TTL = 0 },
		"timeout":              func(c *shop.Config) { c.Timeout = 0 },
		"retries":              func(c *shop.Config) { c.Retries = -1 },
		"design":               func(c *shop.Config) { c.Design = "write-around" },
		"warm.top":             func(c *shop.Config) { c.Warm.Age = time.Second },
		"cache.shards":         func(c *shop.Config) { c.Cache.Shards = 1 << 20 },
		"cache.replicas":       func(c *shop.Config) { c.Cache.Replicas = -1 },
		"cache.max_entries":    func(c *shop.Config) { c.Cache.MaxEntries = 3 },
		"cache.policy":         func(c *shop.Config) { c.Cache.Policy = "lru" },
		"cache.samples":        func(c *shop.Config) { c.Cache.Samples = 0 },
		"cache.max_ops":        func(c *shop.Config) { c.Cache.MaxOps = 0.5 },
		"cache.replica_lag":    func(c *shop.Config) { c.Cache.ReplicaLag = time.Hour },
		"cache.failover_time":  func(c *shop.Config) { c.Cache.Replicas, c.Cache.FailoverTime = 1, 0 },
		"database.connections": func(c *shop.Config) { c.Database.Connections = 0 },
		"database.query_time":  func(c *shop.Config) { c.Database.QueryTime.Median = time.Second },
		"defences.1":           func(c *shop.Config) { c.Defences = []string{"jitter", "singleflight"} },
	} {
		config := defaults()
		spoil(&config)
		if got := problem.All(config.Validate()); len(got) != 1 || got[0].Key != key || !strings.Contains(got[0].Message, "; ") {
			t.Errorf("a bad %s gave %v", key, got)
		}
	}
}

func TestScalars(t *testing.T) {
	for text, want := range map[string]shop.TTL{"none": shop.NoTTL, "90s": shop.TTL(90 * time.Second), "600": 0, "never": 0} {
		var got shop.TTL
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("ttl %q read as %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]shop.WarmMode{"steady": shop.WarmSteady, "None": shop.WarmNone, "all": shop.WarmAll} {
		got := shop.Warm{Top: new(int64(1))}
		if err := got.UnmarshalText([]byte(text)); err != nil || got != (shop.Warm{Mode: want}) {
			t.Errorf("warm %q read as %+v, %v", text, got, err)
		}
	}
	if new(shop.Warm).UnmarshalText([]byte("hot")) == nil {
		t.Error("warm: hot was accepted")
	}
}

func TestWarm(t *testing.T) {
	const products, second = 10_000, time.Second
	oncePerTTL := func(int64) float64 { return 1.0 / 600 }
	for name, c := range map[string]struct {
		warm             shop.Warm
		ttl              shop.TTL
		defence          string
		rate             func(int64) float64
		fewest, most     int
		soonest, longest time.Duration
	}{
		"none":             {warm: shop.Warm{Mode: shop.WarmNone}},
		"all":              {warm: shop.Warm{Mode: shop.WarmAll}, fewest: products, most: products, soonest: 600 * second, longest: 600 * second},
		"all, jittered":    {warm: shop.Warm{Mode: shop.WarmAll}, defence: "jitter", fewest: products, most: products, soonest: 540 * second, longest: 660 * second},
		"top":              {warm: shop.Warm{Top: new(int64(10)), Age: 500 * second}, fewest: 10, most: 10, soonest: 100 * second, longest: 100 * second},
		"top, refilled":    {warm: shop.Warm{Top: new(int64(1e9)), Age: 700 * second}, fewest: products, most: products, soonest: 500 * second, longest: 500 * second},
		"steady":           {rate: oncePerTTL, fewest: 4800, most: 5200, longest: 600 * second},
		"steady, unread":   {rate: func(int64) float64 { return 0 }},
		"steady, for ever": {rate: oncePerTTL, ttl: shop.NoTTL, defence: "jitter", fewest: products - 1, most: products, soonest: clock.Forever, longest: clock.Forever},
	} {
		t.Run(name, func(t *testing.T) {
			config := defaults(c.defence)
			config.Warm, config.TTL = c.warm, max(config.TTL, c.ttl)
			v := clock.NewVirtual()
			s := shop.New(config, shop.Backends{Clock: v, Cache: newWorld(t, defaults(), 1, 1).cache}, 1)
			count, soonest, longest := 0, clock.Forever, time.Duration(0)
			for p := range s.Preloads(catalogOf(t, products), c.rate) {
				count, soonest, longest = count+1, min(soonest, p.TTL), max(longest, p.TTL)
			}
			within(t, "entries", count, c.fewest, c.most)
			if count > 0 {
				within(t, "the first expiry's error", soonest-c.soonest, 0, second)
				within(t, "the last expiry's error", c.longest-longest, 0, second)
			}
		})
	}
}
