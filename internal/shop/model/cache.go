// Package model imitates the shop's cache cluster and database in memory, on either clock.
package model

import (
	"math/rand/v2"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// networkLeg is the time to or from a cache server.
const networkLeg = 500 * time.Microsecond

// The warm start, and each shard's evictions, have random streams of their own.
const (
	residentStream uint64 = 0x6361636865<<24 + iota
	firstShardStream
)

// Cache is a sharded cache. It is a shop.Cache, a control.Processes, and a control.Cache
// that offers every optional control.
type Cache struct {
	clock  clock.Clock
	shards []shard
	// service is the time that a shard spends on a call, and 0 without max_ops.
	service time.Duration
	config  shop.CacheConfig
	seed    uint64
}

// NewCache returns an empty cache.
func NewCache(c clock.Clock, config shop.CacheConfig) *Cache {
	cache := &Cache{clock: c, config: config, shards: make([]shard, config.Shards)}
	if config.MaxOps > 0 {
		cache.service = time.Duration(float64(time.Second) / float64(config.MaxOps))
	}
	for i := range cache.shards {
		s := &cache.shards[i]
		s.servers = make([]server, 1+config.Replicas)
		s.memory = memory{
			keyspace: newKeyspace(config.Policy == shop.ExactLRU),
			maxBytes: config.ShardEntries(i) * entryBytes, policy: policyNamed(config.Policy), samples: config.Samples,
		}
		if config.Replicas > 0 {
			s.backlog.lag = config.ReplicaLag
		}
	}
	return cache.Seeded(0)
}

// Seeded sets the seed of a cache that is not yet in use, and returns the cache.
func (c *Cache) Seeded(seed uint64) *Cache {
	c.seed = seed
	for i := range c.shards {
		c.shards[i].random = rand.New(rand.NewPCG(seed, firstShardStream+uint64(i)))
	}
	return c
}

// Get implements shop.Cache.
func (c *Cache) Get(key string) (found shop.Entry, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		found = s.get(key, now)
	}
	c.leave(s)
	return found, err
}

// Set implements shop.Cache.
func (c *Cache) Set(key string, e shop.Entry, ttl time.Duration) error {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		err = s.set(key, e, now, ttl)
	}
	c.leave(s)
	return err
}

// SetIfAbsent implements shop.Cache.
func (c *Cache) SetIfAbsent(key string, e shop.Entry, ttl time.Duration) error {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil && s.get(key, now).Kind == shop.Empty {
		err = s.set(key, e, now, ttl)
	}
	c.leave(s)
	return err
}

// SetUnlessOlder implements shop.Cache.
func (c *Cache) SetUnlessOlder(key string, e shop.Entry, ttl time.Duration) (stored bool, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil && !e.OlderThan(s.get(key, now)) {
		err = s.set(key, e, now, ttl)
		stored = err == nil
	}
	c.leave(s)
	return stored, err
}

// Delete implements shop.Cache.
func (c *Cache) Delete(key string) error {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		s.delete(key, now)
		s.delete(shop.LeaseKey(key), now)
	}
	c.leave(s)
	return err
}

// Counters implements shop.Cache.
func (c *Cache) Counters() []shop.ShardCounters {
	all := make([]shop.ShardCounters, len(c.shards))
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		all[i] = shop.ShardCounters{Operations: s.operations, ReplicaReads: s.replicaReads, Evictions: s.evicted, RefusedWrites: s.refused}
		if now := c.clock.Now(); s.serving(now) {
			all[i].Entries = s.entries(now)
		}
		s.mu.Unlock()
	}
	return all
}

func (c *Cache) home(key string) *shard { return &c.shards[ShardOf(key, len(c.shards))] }

// arrive takes one of the shop's calls to its shard, and returns with the shard locked even
// if it fails. The call takes effect between its two network legs. A caller therefore
// acts on an answer that is already out of date, which is what lets refills race.
func (c *Cache) arrive(s *shard) (now time.Duration, err error) {
	c.clock.Sleep(networkLeg)
	s.mu.Lock()
	s.operations++
	timeout := callTimeout
	if s.resumed != nil {
		timeout, err = s.awaitResume(c.clock, timeout)
	}
	if c.service > 0 && err == nil {
		err = s.awaitTurn(c.clock, c.service, timeout)
	}
	now = c.clock.Now()
	if s.down && !s.serving(now) {
		err = errShardDown
	}
	return now, err
}

func (c *Cache) leave(s *shard) {
	s.mu.Unlock()
	c.clock.Sleep(networkLeg)
}
