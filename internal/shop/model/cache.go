// Package model imitates the shop's cache cluster and database in memory, on either clock.
package model

import (
	"maps"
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

// GetAll implements shop.Cache.
func (c *Cache) GetAll(lookups []shop.Lookup) {
	c.clock.Sleep(networkLeg)
	for i := range lookups {
		l := &lookups[i]
		s, now := c.home(l.Key), c.clock.Now()
		s.mu.Lock()
		s.operations++
		l.Found, l.Left, l.Err = shop.Entry{}, 0, errShardDown
		if s.serving(now) && s.resumed == nil {
			l.Found, l.Left = s.getWithTTL(l.Key, now)
			l.Err = nil
		}
		s.mu.Unlock()
	}
	c.clock.Sleep(networkLeg)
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

// GetWithTTL implements shop.Cache.
func (c *Cache) GetWithTTL(key string) (found shop.Entry, left time.Duration, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		found, left = s.getWithTTL(key, now)
	}
	c.leave(s)
	return found, left, err
}

// Lease implements shop.Cache. A lease is an entry of its own, with the token for a version,
// so it expires, takes memory and is lost like any other.
func (c *Cache) Lease(key string, life, spare time.Duration) (_ shop.Entry, token shop.Token, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	defer c.leave(s)
	if err != nil {
		return shop.Entry{}, 0, err
	}
	if found, left := s.getWithTTL(key, now); found.Kind == shop.Copy && left > spare {
		return found, 0, nil
	}
	if s.leaseHolder(key, now) != 0 {
		return shop.Entry{}, 0, nil
	}
	s.tokens++
	lease := shop.Entry{Kind: shop.Tombstone, Product: shop.Product{Version: int64(s.tokens)}}
	if err := s.set(shop.LeaseKey(key), lease, now, life); err != nil {
		return shop.Entry{}, 0, err
	}
	return shop.Entry{}, s.tokens, nil
}

// Redeem implements shop.Cache.
func (c *Cache) Redeem(key string, e shop.Entry, ttl time.Duration) (stored bool, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil && e.Lease != 0 && s.leaseHolder(key, now) == e.Lease && !e.OlderThan(s.get(key, now)) {
		s.delete(shop.LeaseKey(key), now)
		err = s.set(key, e, now, ttl)
		stored = err == nil
	}
	c.leave(s)
	return stored, err
}

// Release implements shop.Cache.
func (c *Cache) Release(key string, token shop.Token) error {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil && s.leaseHolder(key, now) == token {
		s.delete(shop.LeaseKey(key), now)
	}
	c.leave(s)
	return err
}

// GetFromReplica implements shop.Cache. The primary does not see the read, so it does not keep the entry from eviction.
func (c *Cache) GetFromReplica(key string, replica int) (shop.Entry, error) {
	if replica < 0 || replica >= c.config.Replicas {
		return shop.Entry{}, errNoReplicas
	}
	s := c.home(key)
	c.clock.Sleep(networkLeg)
	s.mu.Lock()
	defer c.leave(s)
	s.operations++
	s.replicaReads[replica]++
	s.serving(c.clock.Now()) // an election may be due
	server := &s.servers[(s.primary+1+replica)%len(s.servers)]
	if server.down {
		return shop.Entry{}, errReplicaDown
	}
	if c.service > 0 {
		if err := s.queue(c.clock, &server.busyUntil, c.service, callTimeout); err != nil {
			return shop.Entry{}, err
		}
	}
	return s.replicated(key, c.clock.Now()), nil
}

// GetListing implements shop.ListingCache.
func (c *Cache) GetListing(key string) (rows []shop.Product, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil && s.get(key, now).Kind != shop.Empty {
		rows = s.listings[key]
	}
	c.leave(s)
	return rows, err
}

// SetListing implements shop.ListingCache. The rows are kept beside an ordinary entry, and count as gone once it is.
func (c *Cache) SetListing(key string, rows []shop.Product, ttl time.Duration) error {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		err = s.set(key, shop.Entry{Kind: shop.Copy}, now, ttl)
	}
	if err == nil {
		if s.listings == nil {
			s.listings = map[string][]shop.Product{}
		}
		s.listings[key] = rows
		if len(s.listings) > 2*s.count() {
			maps.DeleteFunc(s.listings, func(key string, _ []shop.Product) bool { return s.peek(key, now) == 0 })
		}
	}
	c.leave(s)
	return err
}

// Count implements shop.Counting. The counter is kept in the entry's price, as it has no other number to spare.
func (c *Cache) Count(key string, step int64) error {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		err = s.set(key, shop.Entry{Kind: shop.Copy, Product: shop.Product{Price: s.get(key, now).Price + step}}, now, clock.Forever)
	}
	c.leave(s)
	return err
}

// TakeCount implements shop.Counting.
func (c *Cache) TakeCount(key string) (count int64, err error) {
	s := c.home(key)
	now, err := c.arrive(s)
	if err == nil {
		count = s.get(key, now).Price
		s.delete(key, now)
	}
	c.leave(s)
	return count, err
}

// Peek returns an entry and the time that it has left, which is negative if it never
// expires. It takes no time, and does not count as a use.
func (c *Cache) Peek(key string) (shop.Entry, time.Duration, error) {
	s, now := c.home(key), c.clock.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.serving(now) || s.resumed != nil {
		return shop.Entry{}, 0, errShardDown
	}
	held := s.peek(key, now)
	if held == 0 {
		return shop.Entry{}, 0, nil
	}
	it := &s.items[held]
	if it.expires == clock.Forever {
		return it.entry(), -1, nil
	}
	return it.entry(), it.expires - now, nil
}

// Failovers implements shop.Cache.
func (c *Cache) Failovers(index int) int64 {
	s := &c.shards[index]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving(c.clock.Now()) // an election may be due
	return s.failovers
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
