package shop

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxServers = 1000
	maxRetries = 10
	maxTimeout = time.Minute
)

// Config is a profile's shop block.
type Config struct {
	Servers  int            `yaml:"servers" doc:"App servers; each request goes to one at random. Default 8."`
	TTL      TTL            `yaml:"ttl" doc:"How long a cached product lives, or none. Default 600s."`
	Timeout  time.Duration  `yaml:"timeout" doc:"How long a reader waits for one query, queueing included. Default 1s."`
	Retries  int            `yaml:"retries" doc:"How often a read starts again after its query failed. Default 1."`
	Design   string         `yaml:"design" enum:"cache-aside,read-through,write-through,write-behind,refresh-ahead,full-copy" doc:"Where the cache sits. Default cache-aside."`
	Warm     Warm           `yaml:"warm" doc:"What the cache holds at the start: steady (default), none, all, or {top, age}."`
	Cache    CacheConfig    `yaml:"cache" doc:"The cache cluster."`
	Database DatabaseConfig `yaml:"database" doc:"The primary and its read replicas."`
	Defences []string       `yaml:"defences" enum:"replica-reads,xfetch,refresh-ahead,jitter,stale-while-revalidate,negative-cache,versioned-fill,overwrite,fill-if-absent,fill-from-primary,delete-before-commit,double-delete,capped-fills,leases,single-flight,warming,bloom-filter,bypass-uncertain-filter,key-splitting,local-cache,scan-bypass,validate-ids,rate-limit,cache-timeout,circuit-breaker,cache-logins,at-least-version,key-per-version,versioned-listings,change-stream,replica-stream,rewind" doc:"The defences to switch on, in any order. Default none."`

	Entries  map[string]EntryConfig `yaml:"entries" doc:"The cache entries that a read of a product looks up, by name. Default: one, named product."`
	Workers  int                    `yaml:"workers" doc:"Requests that one app server handles at once; more wait, for at most the timeout. Default 0: no limit."`
	Cores    int                    `yaml:"cores" doc:"Pages on which one app server can spend page_time at once; more wait, for at most the timeout. Default 0: no limit."`
	PageTime QueryTime              `yaml:"page_time" doc:"An app server's own work on a page, beside its waits for the cache and the database: a time, or {median, p99}. Default 0s."`

	NetworkTime time.Duration `yaml:"network_time" doc:"Time that each request spends outside the app servers, as in a proxy. It holds no worker. Default 0s."`

	Fills   FillCaps      `yaml:"capped_fills" doc:"The limits of the capped-fills defence, which are idle without it."`
	Leases  LeaseConfig   `yaml:"leases" doc:"The times of the leases defence."`
	Stale   StaleConfig   `yaml:"stale_while_revalidate" doc:"The window of the stale-while-revalidate defence."`
	Ahead   AheadConfig   `yaml:"refresh_ahead" doc:"When the refresh-ahead defence refreshes."`
	XFetch  XFetchConfig  `yaml:"xfetch" doc:"How early the xfetch defence refreshes."`
	Warming WarmingConfig `yaml:"warming" doc:"The limits of the warming defence."`

	RateLimit    RateLimit    `yaml:"rate_limit" doc:"What the rate-limit defence allows each client."`
	IDs          IDRules      `yaml:"validate_ids" doc:"Which ids the validate-ids defence lets through."`
	CacheTimeout CacheTimeout `yaml:"cache_timeout" doc:"How long the cache-timeout and cache-logins defences wait for the cache."`
	Breaker      Breaker      `yaml:"circuit_breaker" doc:"When the circuit-breaker defence gives up on a shard."`

	Stream            StreamConfig `yaml:"change_stream" doc:"The pace of the invalidators that follow the database's change stream."`
	Rewind            RewindConfig `yaml:"rewind" doc:"How far back the rewind defence goes."`
	LoseInvalidations float64      `yaml:"lose_invalidations" doc:"A mishap to try out: the share of the application's own invalidations that never arrive, from 0 to 1. Default 0."`

	DoubleDelete DoubleDelete `yaml:"double_delete" doc:"When the double-delete defence deletes again."`
	SlowReader   HoldUp       `yaml:"slow_reader" doc:"A mishap to try out: a product's first fill stalls between its query and its store."`
	SlowWriter   HoldUp       `yaml:"slow_writer" doc:"A mishap to try out: a product's first write stalls between its commit and the cache."`

	Behind WriteBehind `yaml:"write_behind" doc:"When the write-behind design and the view counter flush."`

	Filter         BloomFilter `yaml:"bloom_filter" doc:"The filter of the bloom-filter defence."`
	ErrorsAsAbsent bool        `yaml:"errors_as_absent" doc:"A mistake to try out: answer 404 when a query fails. Default false."`

	LocalCache   LocalCache   `yaml:"local_cache" doc:"How long the local-cache defence keeps a copy."`
	KeySplitting KeySplitting `yaml:"key_splitting" doc:"Which products the key-splitting defence splits."`
	ScanBypass   ScanBypass   `yaml:"scan_bypass" doc:"How much of the database the scan-bypass defence gives to batch jobs."`

	KeyPerVersion KeyPerVersion `yaml:"key_per_version" doc:"How long the key-per-version defence trusts a version."`
	Listings      ListingConfig `yaml:"listings" doc:"The cached listings behind the route listing."`
	Region        RegionConfig  `yaml:"region" doc:"The second region, which is started if a profile reads the route region."`

	Pages PageConfig `yaml:"pages" doc:"What the pages show, and how long they may be cached."`
	Edge  EdgeConfig `yaml:"edge" doc:"The shared HTTP cache in front of the pages."`
}

// SetDefaults describes the reference shop, with no defence.
func (c *Config) SetDefaults() {
	*c = Config{Servers: 8, TTL: TTL(600 * time.Second), Timeout: time.Second, Retries: 1, Design: cacheAside}
	c.Cache.SetDefaults()
	c.Database.SetDefaults()
	c.Fills.SetDefaults()
	c.LocalCache.SetDefaults()
	c.KeySplitting.SetDefaults()
	c.ScanBypass.SetDefaults()
	c.Filter.SetDefaults()
	c.Leases.SetDefaults()
	c.Stale.SetDefaults()
	c.XFetch.SetDefaults()
	c.Warming.SetDefaults()
	c.RateLimit.SetDefaults()
	c.IDs.SetDefaults()
	c.CacheTimeout.SetDefaults()
	c.Breaker.SetDefaults()
	c.Behind.SetDefaults()
	c.DoubleDelete.SetDefaults()
	c.KeyPerVersion.SetDefaults()
	c.Listings.SetDefaults()
	c.Region.SetDefaults()
	c.Pages.SetDefaults()
	c.Edge.SetDefaults()
	c.Stream.SetDefaults()
	c.Rewind.SetDefaults()
}

// Validate reports every key that the shop cannot honour.
func (c *Config) Validate() error {
	var problems problem.List
	problems.Add("servers", between(c.Servers, 1, maxServers))
	problems.Add("retries", between(c.Retries, 0, maxRetries))
	problems.Add("cache", c.Cache.validate())
	problems.Add("database", c.Database.validate())
	problems.Add("capped_fills", c.Fills.validate())
	problems.Add("rate_limit", c.RateLimit.validate())
	problems.Add("validate_ids", c.IDs.validate())
	problems.Add("cache_timeout", c.CacheTimeout.validate())
	problems.Add("circuit_breaker", c.Breaker.validate())
	problems.Add("cache.replicas", c.validateCachedLogins())
	problems.Add("", c.validateWriteBehind())
	problems.Add("", c.validateStream())
	problems.Add("", c.validateVersionedKeys())
	problems.Add("listings", c.Listings.validate())
	problems.Add("region", c.Region.validate())
	problems.Add("pages", c.Pages.validate())
	problems.Add("edge", c.Edge.validate())
	problems.Add("leases", c.Leases.validate())
	problems.Add("stale_while_revalidate.window", lasting(c.Stale.Window, 24*time.Hour))
	problems.Add("refresh_ahead", c.Ahead.validate(c.PageEntries()))
	problems.Add("xfetch", c.XFetch.validate())
	problems.Add("warming", c.Warming.validate())
	problems.Add("", c.validateFilter())
	problems.Add("local_cache", c.LocalCache.validate())
	problems.Add("key_splitting", c.KeySplitting.validate(slices.Contains(c.Defences, "key-splitting")))
	problems.Add("scan_bypass", c.ScanBypass.validate())
	if slices.Contains(c.Defences, "replica-reads") && c.Cache.Replicas == 0 {
		problems.Addf("cache.replicas", "replica-reads has no replica to read; write replicas: 1 or more")
	}
	for _, spreads := range []string{"replica-reads", "key-splitting"} {
		for _, refreshes := range refreshers {
			if c.uses(spreads) && c.uses(refreshes) {
				problems.Addf("defences", "%s watches one entry on its primary, and %s reads others; remove one, or use local-cache", refreshes, spreads)
			}
		}
	}
	problems.Add("warm", c.Warm.validate())
	problems.Add("ttl", c.TTL.validate())
	problems.Add("entries", c.validateEntries())
	problems.Add("", c.validateWorkers())
	if c.Timeout <= 0 || c.Timeout > maxTimeout {
		problems.Addf("timeout", "%s is out of range; write a time above 0s and up to %s",
			units.Duration(c.Timeout), units.Duration(maxTimeout))
	}
	problems.Add("database.query_time", c.Database.QueryTime.validateWithin(c.Timeout))
	problems.Add("", c.validateDesign())
	problems.Add("", c.validateWritePath())
	known := Defences()
	for i, name := range c.Defences {
		if !slices.Contains(known, name) {
			problems.Addf(fmt.Sprint("defences.", i), "there is no defence %q; %s", name, problem.Suggest(name, known))
		}
	}
	return problems.Err()
}

func between(n, lowest, highest int) error {
	if n < lowest || n > highest {
		return fmt.Errorf("%d is out of range; write a number from %d to %s", n, lowest, units.Count(highest))
	}
	return nil
}

// TTL is how long a cached product lives.
type TTL time.Duration

// NoTTL keeps an entry until something removes it.
const NoTTL = TTL(clock.Forever)

// UnmarshalText reads a time, or none.
func (t *TTL) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "none") {
		*t = NoTTL
		return nil
	}
	d, err := units.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%w, or none for no expiry", err)
	}
	*t = TTL(d)
	return nil
}

func (t TTL) validate() error {
	if t < TTL(time.Millisecond) {
		return fmt.Errorf("%s is too short to cache anything; write at least 1ms, or none for no expiry", t)
	}
	return nil
}

func (t TTL) String() string {
	if t == NoTTL {
		return "none"
	}
	return units.Duration(time.Duration(t))
}
