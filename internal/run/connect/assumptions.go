package connect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
)

// Assumptions describes a profile's system for predictions.
func Assumptions(p *profile.Profile, system control.System) run.Assumptions {
	var a run.Assumptions
	if p.Shop != nil {
		a = assumeShop(p.Shop)
	} else {
		a = assumeDescribed(p, system)
	}
	a.Cached = func(route string) bool {
		read := p.Target.Reads[route]
		// Those of the shop's routes that report no hits go past the cache.
		return read.Browser == nil && (p.Shop == nil || read.Hit != nil)
	}
	var figures []string
	switch a.TTL {
	case 0:
	case clock.Forever:
		figures = append(figures, "no TTL")
	default:
		figures = append(figures, "a TTL of "+units.Duration(a.TTL))
	}
	if a.AbsentTTL > 0 {
		figures = append(figures, "absent keys cached for "+units.Duration(a.AbsentTTL))
	}
	if a.MaxEntries > 0 {
		figures = append(figures, fmt.Sprintf("room for %s entries, evicted by exact LRU", units.Count(a.MaxEntries)))
	} else {
		figures = append(figures, "no eviction")
	}
	if a.Ceiling > 0 {
		figures = append(figures, "a pool that answers "+units.Rate(a.Ceiling))
	}
	a.Notes = slices.Concat(figures, a.Notes, []string{"one query for each miss or cache error"})
	return a
}

func assumeShop(config *shop.Config) run.Assumptions {
	a := run.Assumptions{System: predict.System{
		TTL: time.Duration(config.TTL), MaxEntries: config.Cache.MaxEntries, Shards: config.Cache.Shards,
		ShardOf: func(id string) int { return model.ShardOf(shop.CacheKey(id), config.Cache.Shards) },
		Ceiling: poolRate(config.Database.Connections, config.Database.QueryTime.Mean()),
	}}
	if slices.Contains(config.Defences, "negative-cache") {
		a.AbsentTTL = shop.AbsentLife
	}
	if policy := config.Cache.Policy; a.MaxEntries > 0 && !strings.HasSuffix(policy, "-lru") {
		a.Notes = append(a.Notes, fmt.Sprintf("not your %s, which only simulate models", policy))
	}
	if config.Cache.Replicas > 0 {
		a.Notes = append(a.Notes, "a lost shard as it is until its failover")
	}
	if config.Cache.MaxOps != 0 {
		a.Notes = append(a.Notes, "no shard slowed by max_ops")
	}
	if slices.ContainsFunc(config.Defences, func(name string) bool { return name != "negative-cache" }) {
		a.Notes = append(a.Notes, "no defence that limits fills")
	}
	return a
}

func poolRate(connections int, queryTime time.Duration) float64 {
	if queryTime == 0 {
		return 0
	}
	return float64(connections) / queryTime.Seconds()
}

func assumeDescribed(p *profile.Profile, system control.System) run.Assumptions {
	var a run.Assumptions
	cache, database := p.Cache, p.Database
	if cache == nil || cache.TTL == nil {
		a.Missing = append(a.Missing, "cache.ttl (and cache.max_entries) for the hit ratio and database rate")
	} else {
		a.TTL = time.Duration(*cache.TTL)
	}
	if cache != nil {
		a.AbsentTTL, a.MaxEntries = cache.AbsentTTL, cache.MaxEntries
	}
	placeKeys(&a, p, system)
	if database != nil {
		a.Ceiling = poolRate(database.Connections, database.QueryTime)
	}
	if a.Ceiling == 0 {
		a.Missing = append(a.Missing, "database.connections and database.query_time for the pool's rate")
	}
	return a
}

// placeKeys prefers the stated number of shards, since a profile may describe
// production while its URL leads to a smaller staging cluster.
func placeKeys(a *run.Assumptions, p *profile.Profile, system control.System) {
	cache := p.Cache
	name, _ := p.CacheKey() // loading the profile compiled it
	placer, connected := system.Cache.(driver.KeyPlacer)
	_, pooled := system.Cache.(control.CachePool)
	var shardOf func(key string) int
	switch {
	case cache != nil && cache.Shards == 1:
		return
	case pooled:
		a.Notes = append(a.Notes, "no shares for the pool's servers, whose clients' hash is not known")
		return
	case cache != nil && cache.Shards == 0 && system.Cache != nil && !connected:
		return // one server, of a kind that has no shards
	case name == nil && (connected || cache != nil && cache.Shards > 0):
		a.Missing = append(a.Missing, "cache.key for each shard's share")
		return
	case name == nil:
		a.Missing = append(a.Missing, "cache.key, and cache.shards or cache.url, for each shard's share")
		return
	case cache.Shards > 0:
		a.Shards, shardOf = cache.Shards, func(key string) int { return model.ShardOf(key, cache.Shards) }
		a.Notes = append(a.Notes, fmt.Sprintf("%d shards with equal slot ranges", a.Shards))
	case connected:
		var err error
		a.Shards, shardOf, err = placer.Placement()
		if err != nil {
			a.Missing = append(a.Missing, fmt.Sprintf("cache.shards, since the slots could not be read (%s)", p.Secrets().Redact(err.Error())))
			return
		}
		a.Notes = append(a.Notes, "the slot ranges that the cache has now")
	default:
		a.Missing = append(a.Missing, "cache.shards or cache.url for each shard's share")
		return
	}
	a.ShardOf = func(id string) int {
		key, _ := name(id) // a plain template takes any id
		return shardOf(key)
	}
}
