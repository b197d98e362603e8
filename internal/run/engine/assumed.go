package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
)

// assumed is the system that predictions are made for. Its TTL is 0 if the profile does not say.
type assumed struct {
	predict.System
	// notes say what was assumed, and missing which keys would tell more.
	notes, missing []string
}

func (c *PreparedRun) assume() assumed {
	var a assumed
	if config := c.profile.Shop; config != nil {
		a = assumeShop(config)
	} else {
		a = c.assumeDescribed()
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
	a.notes = slices.Concat(figures, a.notes, []string{"one query for each miss or cache error"})
	return a
}

func assumeShop(config *shop.Config) assumed {
	a := assumed{System: predict.System{
		TTL: time.Duration(config.TTL), MaxEntries: config.Cache.MaxEntries, Shards: config.Cache.Shards,
		ShardOf: func(id string) int { return model.ShardOf(shop.CacheKey(id), config.Cache.Shards) },
		Ceiling: poolRate(config.Database.Connections, config.Database.QueryTime.Mean()),
	}}
	if slices.Contains(config.Defences, "negative-cache") {
		a.AbsentTTL = shop.AbsentLife
	}
	if policy := config.Cache.Policy; a.MaxEntries > 0 && !strings.HasSuffix(policy, "-lru") {
		a.notes = append(a.notes, fmt.Sprintf("not your %s, which only simulate models", policy))
	}
	if config.Cache.Replicas > 0 {
		a.notes = append(a.notes, "a lost shard as it is until its failover")
	}
	if config.Cache.MaxOps != 0 {
		a.notes = append(a.notes, "no shard slowed by max_ops")
	}
	if slices.ContainsFunc(config.Defences, func(name string) bool { return name != "negative-cache" }) {
		a.notes = append(a.notes, "no defence that limits fills")
	}
	return a
}

func poolRate(connections int, queryTime time.Duration) float64 {
	if queryTime == 0 {
		return 0
	}
	return float64(connections) / queryTime.Seconds()
}

func (c *PreparedRun) assumeDescribed() assumed {
	var a assumed
	cache, database := c.profile.Cache, c.profile.Database
	if cache == nil || cache.TTL == nil {
		a.missing = append(a.missing, "cache.ttl (and cache.max_entries) for the hit ratio and database rate")
	} else {
		a.TTL = time.Duration(*cache.TTL)
	}
	if cache != nil {
		a.AbsentTTL, a.MaxEntries = cache.AbsentTTL, cache.MaxEntries
	}
	c.placeKeys(&a)
	if database != nil {
		a.Ceiling = poolRate(database.Connections, database.QueryTime)
	}
	if a.Ceiling == 0 {
		a.missing = append(a.missing, "database.connections and database.query_time for the pool's rate")
	}
	return a
}

// placeKeys prefers the stated number of shards, since a profile may describe
// production while its URL leads to a smaller staging cluster.
func (c *PreparedRun) placeKeys(a *assumed) {
	cache := c.profile.Cache
	name, _ := c.profile.CacheKey() // loading the profile compiled it
	control, connected := c.env.System.Cache.(*valkeyctl.Control)
	var shardOf func(key string) int
	switch {
	case cache != nil && cache.Shards == 1:
		return
	case name == nil && (connected || cache != nil && cache.Shards > 0):
		a.missing = append(a.missing, "cache.key for each shard's share")
		return
	case name == nil:
		a.missing = append(a.missing, "cache.key, and cache.shards or cache.url, for each shard's share")
		return
	case cache.Shards > 0:
		a.Shards, shardOf = cache.Shards, func(key string) int { return model.ShardOf(key, cache.Shards) }
		a.notes = append(a.notes, fmt.Sprintf("%d shards with equal slot ranges", a.Shards))
	case connected:
		var err error
		a.Shards, shardOf, err = control.Placement()
		if err != nil {
			a.missing = append(a.missing, fmt.Sprintf("cache.shards, since the slots could not be read (%s)", c.profile.Secrets().Redact(err.Error())))
			return
		}
		a.notes = append(a.notes, "the slot ranges that the cache has now")
	default:
		a.missing = append(a.missing, "cache.shards or cache.url for each shard's share")
		return
	}
	a.ShardOf = func(id string) int {
		key, _ := name(id) // a plain template takes any id
		return shardOf(key)
	}
}
