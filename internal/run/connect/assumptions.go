package connect

import (
	"cmp"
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
	switch {
	case a.TTL == 0:
	case len(a.Entries) > 1:
		figures = append(figures, fmt.Sprintf("%d entries a page, each with its own TTL", len(a.Entries)))
	case a.TTL == clock.Forever:
		figures = append(figures, "no TTL")
	default:
		figures = append(figures, "a TTL of "+units.Duration(a.TTL))
	}
	if a.AbsentTTL > 0 {
		figures = append(figures, "absent keys cached for "+units.Duration(a.AbsentTTL))
	}
	switch {
	case a.ShardMemory > 0:
		figures = append(figures, fmt.Sprintf("%s on each shard, evicted by exact LRU", units.Bytes(a.ShardMemory)))
	case a.MaxEntries > 0:
		figures = append(figures, fmt.Sprintf("room for %s entries, evicted by exact LRU", units.Count(a.MaxEntries)))
	default:
		figures = append(figures, "no eviction")
	}
	switch {
	case a.Ceiling == 0:
	case len(a.Entries) > 1:
		figures = append(figures, fmt.Sprintf("a pool that runs %s queries at once", units.Number(a.Ceiling*a.QueryTime.Seconds())))
	default:
		figures = append(figures, "a pool that answers "+units.Rate(a.Ceiling))
	}
	a.Notes = slices.Concat(figures, a.Notes, []string{"one query for each miss or cache error"})
	a.Limits = newForecast(p, a).limits
	return a
}

func assumeShop(config *shop.Config) run.Assumptions {
	cache, database := config.Cache, config.Database
	a := run.Assumptions{System: predict.System{MaxEntries: cache.MaxEntries, ShardMemory: int64(cache.Memory), Shards: cache.Shards}}
	for _, entry := range config.PageEntries() {
		a.Entries = append(a.Entries, predict.Entry{
			TTL: time.Duration(entry.TTL), QueryTime: entry.QueryTime.Mean(), Sent: entry.SentBytes(), Stored: entry.StoredBytes(),
			ShardOf: func(id string) int { return model.ShardOf(entry.Key(id), cache.Shards) },
		})
		a.QueryTime = max(a.QueryTime, entry.QueryTime.Mean())
	}
	a.TTL, a.ShardOf = a.Entries[0].TTL, a.Entries[0].ShardOf
	a.Hardware = predict.Hardware{
		MaxOps: float64(cache.MaxOps), Bandwidth: float64(cache.Bandwidth), RoundTrip: cache.RoundTrip(), Replicas: database.Servers(shop.Replica),
		Servers: config.Servers, Workers: config.Servers * config.Workers, Cores: config.Servers * config.Cores, PageTime: config.PageTime.Mean(),
	}
	a.Ceiling = poolRate(a.Replicas*database.Parallel(), a.QueryTime)
	uncounted := assumeDefences(&a.System, config)
	if a.MaxEntries+a.ShardMemory > 0 && !strings.HasSuffix(cache.Policy, "-lru") {
		a.Notes = append(a.Notes, fmt.Sprintf("not your %s, which only simulate models", cache.Policy))
	}
	if cache.Replicas > 0 {
		a.Notes = append(a.Notes, "a lost shard as it is until its failover")
	}
	if slices.ContainsFunc(config.Defences, func(name string) bool { return name != "negative-cache" }) {
		a.Notes = append(a.Notes, "no defence that limits fills, except in the limits")
	}
	if len(uncounted) > 0 {
		a.Notes = append(a.Notes, "limits without "+strings.Join(uncounted, ", "))
	}
	return a
}

// assumeDefences returns those that the arithmetic has no term for.
func assumeDefences(system *predict.System, config *shop.Config) (uncounted []string) {
	for _, name := range config.Defences {
		switch name {
		case "negative-cache":
			system.AbsentTTL = shop.AbsentLife
		case "single-flight":
			system.Fillers, system.FillersIfLost = cmp.Or(system.Fillers, config.Servers), config.Servers
		case "leases":
			system.Fillers = 1
		case "local-cache":
			system.LocalTTL = config.LocalCache.TTL
		case "replica-reads":
			system.ReadReplicas = config.Cache.Replicas
		case "key-splitting":
			system.Copies = map[string]int{}
			for _, id := range config.KeySplitting.Keys {
				system.Copies[id] = min(config.KeySplitting.Copies, config.Servers)
			}
		case "jitter": // it hardly changes the mean lifetime
		default:
			uncounted = append(uncounted, name)
		}
	}
	if config.Design == "read-through" {
		system.Fillers = 1
	}
	return uncounted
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
		a.Ceiling, a.QueryTime = poolRate(database.Connections, database.QueryTime), database.QueryTime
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
