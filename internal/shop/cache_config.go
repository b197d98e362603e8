package shop

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// MaxCacheReplicas is the most replicas that a shard can have.
const MaxCacheReplicas = 5

// MaxShards is the most shards that the cache can have.
const MaxShards = 512

const (
	// maxSamples is Valkey's own limit.
	maxSamples = 64
	maxEntries = 1_000_000_000_000

	minShardRate, maxShardRate = 10, 10_000_000
	maxCacheReplicaLag         = time.Minute

	maxCacheLatency   = 100 * time.Millisecond
	minShardMemory    = units.KB
	minShardBandwidth = units.Bandwidth(1000)
)

// The eviction policies. All but ExactLRU are Valkey's.
const (
	AllKeysLRU     = "allkeys-lru"
	AllKeysLFU     = "allkeys-lfu"
	AllKeysRandom  = "allkeys-random"
	VolatileLRU    = "volatile-lru"
	VolatileLFU    = "volatile-lfu"
	VolatileRandom = "volatile-random"
	VolatileTTL    = "volatile-ttl"
	NoEviction     = "noeviction"
	ExactLRU       = "exact-lru"
)

// Policies lists the eviction policies.
func Policies() []string {
	return []string{AllKeysLRU, AllKeysLFU, AllKeysRandom, VolatileLRU, VolatileLFU, VolatileRandom, VolatileTTL, NoEviction, ExactLRU}
}

// CacheConfig describes the cache cluster.
type CacheConfig struct {
	Shards       int           `yaml:"shards" doc:"Shards, which split the hash slots evenly. Default 4."`
	Replicas     int           `yaml:"replicas" doc:"Replicas of each shard; one takes over from a dead primary. Default 0."`
	ReplicaLag   time.Duration `yaml:"replica_lag" doc:"How far a modelled cache replica is behind; a dead primary takes those writes with it. Default 1ms."`
	FailoverTime time.Duration `yaml:"failover_time" doc:"How long a modelled shard is down before a replica takes over. Default 3s."`
	RejoinTime   time.Duration `yaml:"rejoin_time" doc:"In the models, how long a restarted primary refuses keys. Default 2s, as in a Valkey cluster."`
	MaxEntries   int64         `yaml:"max_entries" doc:"Entries that the cache can hold, split evenly among the shards. Default 0: unlimited."`
	Policy       string        `yaml:"policy" enum:"allkeys-lru,allkeys-lfu,allkeys-random,volatile-lru,volatile-lfu,volatile-random,volatile-ttl,noeviction,exact-lru" doc:"What a full shard evicts: one of Valkey's policies, or exact-lru on the models. Default allkeys-lru."`
	Samples      int           `yaml:"samples" doc:"Entries examined for each eviction, as in maxmemory-samples. Default 5."`
	MaxOps       Throughput    `yaml:"max_ops" doc:"The most calls that each modelled shard serves, such as 100000/s; more wait in a queue. Default none."`

	Memory    units.Bytes     `yaml:"memory" doc:"Each shard's memory for entries, such as 13gb, in place of max_entries. Default 0: unlimited."`
	Bandwidth units.Bandwidth `yaml:"bandwidth" doc:"What each modelled shard can send, such as 1GB/s or 10Gbit/s; more waits in a queue. Default 0: unlimited."`
	Latency   *time.Duration  `yaml:"latency" doc:"The round trip to a modelled shard, without any queueing. Default 1ms."`
}

// RoundTrip is Latency, or its default.
func (c *CacheConfig) RoundTrip() time.Duration {
	if c.Latency == nil {
		return time.Millisecond
	}
	return *c.Latency
}

// SetDefaults describes the reference cache.
func (c *CacheConfig) SetDefaults() {
	*c = CacheConfig{Shards: 4, ReplicaLag: time.Millisecond, RejoinTime: 2 * time.Second, FailoverTime: 3 * time.Second, Policy: AllKeysLRU, Samples: 5}
}

// ShardEntries is one shard's part of MaxEntries, and so 0 if there is no limit.
func (c *CacheConfig) ShardEntries(shard int) int64 {
	return (c.MaxEntries + int64(c.Shards-1-shard)) / int64(c.Shards)
}

func (c *CacheConfig) validate() error {
	var problems problem.List
	problems.Add("shards", between(c.Shards, 1, MaxShards))
	problems.Add("replicas", between(c.Replicas, 0, MaxCacheReplicas))
	problems.Add("samples", between(c.Samples, 1, maxSamples))
	if c.MaxEntries < 0 || c.MaxEntries > maxEntries || c.MaxEntries > 0 && c.MaxEntries < int64(c.Shards) {
		problems.Addf("max_entries", "%d is out of range; write a number from %d (one for each shard) to %s, or 0 for no limit",
			c.MaxEntries, c.Shards, units.Count(int64(maxEntries)))
	}
	if c.Memory != 0 && c.MaxEntries != 0 {
		problems.Addf("memory", "max_entries already says how much the cache holds; remove one of the two")
	} else if c.Memory != 0 && c.Memory < minShardMemory {
		problems.Addf("memory", "%s holds next to nothing; write each shard's memory, from %s up, or 0 for no limit", c.Memory, minShardMemory)
	}
	if c.Bandwidth != 0 && c.Bandwidth < minShardBandwidth {
		problems.Addf("bandwidth", "%s sends next to nothing; write each shard's bandwidth, from %s up, or 0 for no limit", c.Bandwidth, minShardBandwidth)
	}
	if c.RoundTrip() < 0 || c.RoundTrip() > maxCacheLatency {
		problems.Addf("latency", "%s is out of range; write a time up to %s", units.Duration(c.RoundTrip()), units.Duration(maxCacheLatency))
	}
	if !slices.Contains(Policies(), c.Policy) {
		problems.Addf("policy", "there is no policy %q; %s", c.Policy, problem.Suggest(c.Policy, Policies()))
	}
	if c.MaxOps != 0 && (c.MaxOps < minShardRate || c.MaxOps > maxShardRate) {
		problems.Addf("max_ops", "%s is out of range; write a rate from %s to %s, or none", c.MaxOps, units.Rate(minShardRate), units.Rate(maxShardRate))
	}
	if c.ReplicaLag > maxCacheReplicaLag {
		problems.Addf("replica_lag", "%s is out of range; write a time up to %s", units.Duration(c.ReplicaLag), units.Duration(maxCacheReplicaLag))
	}
	if c.Replicas > 0 && c.FailoverTime < time.Second {
		problems.Addf("failover_time", "no cluster notices a dead server within %s; write at least 1s", units.Duration(c.FailoverTime))
	}
	return problems.Err()
}

// Throughput is a ceiling in calls a second. Zero is no ceiling.
type Throughput float64

// UnmarshalText reads a rate, or none.
func (t *Throughput) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "none") {
		*t = 0
		return nil
	}
	perSecond, err := units.ParseRate(string(text))
	if err != nil {
		return fmt.Errorf("%w, or none for no ceiling", err)
	}
	*t = Throughput(perSecond)
	return nil
}

func (t Throughput) String() string {
	if t == 0 {
		return "none"
	}
	return units.Rate(float64(t))
}
