// Package model imitates the shop's cache cluster and database in memory, on either clock.
package model

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// The warm start, and each shard's evictions, have random streams of their own.
const (
	residentStream uint64 = 0x6361636865<<24 + iota
	firstShardStream
)

// Cache is a sharded cache. It is a shop.Cache, a control.Processes, and a control.Cache
// that offers every optional control.
type Cache struct {
	clock      clock.Clock
	table      table
	cluster    atomic.Pointer[cluster]
	resharding sync.Mutex
	// leg is the time to or from a server.
	leg time.Duration
	// service is the time that a shard spends on a call, and 0 without max_ops.
	service time.Duration
	// nanosPerByte is 0 without a bandwidth.
	nanosPerByte float64
	config       shop.CacheConfig
	seed         uint64
}

// NewCache returns an empty cache.
func NewCache(c clock.Clock, config shop.CacheConfig) *Cache {
	cache := &Cache{clock: c, config: config, table: table{items: make([]item, 1)}, leg: config.RoundTrip() / 2}
	if config.MaxOps > 0 {
		cache.service = time.Duration(float64(time.Second) / float64(config.MaxOps))
	}
	if config.Bandwidth > 0 {
		cache.nanosPerByte = float64(time.Second) / float64(config.Bandwidth)
	}
	shards := make([]*shard, config.Shards)
	for i := range shards {
		shards[i] = cache.newShard(i, len(shards))
	}
	cache.cluster.Store(&cluster{all: shards, serving: shards})
	return cache
}

// Seeded sets the seed of a cache that is not yet in use, and returns the cache.
func (c *Cache) Seeded(seed uint64) *Cache {
	c.seed = seed
	for i, s := range c.shards() {
		s.random = c.shardRandom(i)
	}
	return c
}

// Stocking tells a cache that is not yet in use what it will hold, and returns the cache. Without that, it takes
// every entry to be small. The catalog only makes it quicker, and may be nil.
func (c *Cache) Stocking(entries []shop.PageEntry, catalog shop.Catalog) *Cache {
	for _, e := range entries {
		p := part{KeyForm: e.KeyForm(), family: strings.TrimSuffix(e.KeyForm().Prefix, "{"), stored: e.StoredBytes(), sent: e.SentBytes()}
		if c.config.MaxEntries != 0 {
			p.stored = shop.SmallEntryBytes // such a cache counts its entries, whatever their sizes
		}
		c.table.parts = append(c.table.parts, p)
	}
	if catalog != nil {
		c.table.stock(catalog, c.config.Policy == shop.ExactLRU)
	}
	for _, s := range c.shards() {
		// Growing by steps would leave five times as much garbage. A thirty-second more covers the luck of hashing.
		even := len(c.table.items) / c.config.Shards
		s.expiring = make([]ref, 0, even+even/32)
	}
	return c
}

// Get implements shop.Cache.
func (c *Cache) Get(key string) (shop.Entry, error) {
	found, _, err := c.GetWithTTL(key)
	return found, err
}

// GetWithTTL implements shop.Cache.
func (c *Cache) GetWithTTL(key string) (shop.Entry, time.Duration, error) {
	one := [1]shop.Lookup{{Key: key}}
	c.GetAll(one[:])
	return one[0].Found, one[0].Left, one[0].Err
}

// Set implements shop.Cache.
func (c *Cache) Set(key string, e shop.Entry, ttl time.Duration) error {
	return c.change(key, func(s *shard, n name, now time.Duration) error { return s.set(n, e, now, ttl) })
}

// SetIfAbsent implements shop.Cache.
func (c *Cache) SetIfAbsent(key string, e shop.Entry, ttl time.Duration) error {
	return c.change(key, func(s *shard, n name, now time.Duration) error {
		if s.get(n, now).Kind != shop.Empty {
			return nil
		}
		return s.set(n, e, now, ttl)
	})
}

// SetUnlessOlder implements shop.Cache.
func (c *Cache) SetUnlessOlder(key string, e shop.Entry, ttl time.Duration) (stored bool, err error) {
	err = c.change(key, func(s *shard, n name, now time.Duration) error {
		if e.OlderThan(s.get(n, now)) {
			return nil
		}
		stored = true
		return s.set(n, e, now, ttl)
	})
	return stored && err == nil, err
}

// Delete implements shop.Cache.
func (c *Cache) Delete(key string) error {
	return c.change(key, func(s *shard, n name, now time.Duration) error {
		s.delete(n, now)
		s.delete(leaseOn(key), now)
		return nil
	})
}

// Counters implements shop.Cache. A shard that Reshard has left without slots keeps its element.
func (c *Cache) Counters() []shop.ShardCounters {
	shards := c.cluster.Load().all
	all := make([]shop.ShardCounters, len(shards))
	for i, s := range shards {
		s.mu.Lock()
		all[i] = s.counters(c.clock.Now())
		s.mu.Unlock()
	}
	return all
}

func (s *shard) counters(now time.Duration) shop.ShardCounters {
	counters := shop.ShardCounters{
		Operations: s.operations, ReplicaReads: s.replicaReads, Evictions: s.evicted, RefusedWrites: s.refused,
		Busy: s.load.calls.busy(now), SentBytes: s.load.sentBytes,
	}
	for i := range s.replicaLoads {
		counters.ReplicaBusy[i], counters.ReplicaSentBytes[i] = s.replicaLoads[i].calls.busy(now), s.replicaLoads[i].sentBytes
	}
	if s.serving(now) {
		counters.Entries = s.entries(now)
		counters.UsedBytes = s.usedBytes
	}
	return counters
}

// Lease implements shop.Cache. A lease is an entry of its own, with the token for a version,
// so it expires, takes memory and is lost like any other.
func (c *Cache) Lease(key string, life, spare time.Duration) (found shop.Entry, token shop.Token, err error) {
	err = c.call(key, func(s *shard, n name, now time.Duration) (shop.Entry, error) {
		held, left := s.getWithTTL(n, now)
		if held.Kind == shop.Copy && left > spare {
			found = held
			return found, nil
		}
		lease := leaseOn(key)
		if s.leaseHolder(lease, now) != 0 {
			return shop.Entry{}, nil
		}
		s.tokens++
		token = s.tokens
		return shop.Entry{}, s.set(lease, shop.Entry{Kind: shop.Tombstone, Product: shop.Product{Version: int64(token)}}, now, life)
	})
	if err != nil {
		return shop.Entry{}, 0, err
	}
	return found, token, nil
}

// Redeem implements shop.Cache.
func (c *Cache) Redeem(key string, e shop.Entry, ttl time.Duration) (stored bool, err error) {
	err = c.change(key, func(s *shard, n name, now time.Duration) error {
		lease := leaseOn(key)
		if e.Lease == 0 || s.leaseHolder(lease, now) != e.Lease || e.OlderThan(s.get(n, now)) {
			return nil
		}
		s.delete(lease, now)
		stored = true
		return s.set(n, e, now, ttl)
	})
	return stored && err == nil, err
}

// Release implements shop.Cache.
func (c *Cache) Release(key string, token shop.Token) error {
	return c.change(key, func(s *shard, _ name, now time.Duration) error {
		if lease := leaseOn(key); s.leaseHolder(lease, now) == token {
			s.delete(lease, now)
		}
		return nil
	})
}

// GetListing implements shop.ListingCache.
func (c *Cache) GetListing(key string) (rows []shop.Product, err error) {
	err = c.call(key, func(s *shard, n name, now time.Duration) (shop.Entry, error) {
		found := s.get(n, now)
		if found.Kind != shop.Empty {
			rows = s.listings[key]
		}
		return found, nil
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// SetListing implements shop.ListingCache. The rows are kept beside an ordinary entry, and count as gone once it is.
func (c *Cache) SetListing(key string, rows []shop.Product, ttl time.Duration) error {
	return c.change(key, func(s *shard, n name, now time.Duration) error {
		err := s.set(n, shop.Entry{Kind: shop.Copy}, now, ttl)
		if err != nil {
			return err
		}
		s.listings[key] = rows
		if len(s.listings) > 2*len(s.byKey) {
			maps.DeleteFunc(s.listings, func(key string, _ []shop.Product) bool { return s.peek(c.table.nameOf(key), now) == 0 })
		}
		return nil
	})
}

// Count implements shop.Counting. The counter is kept in the entry's price, as it has no other number to spare.
func (c *Cache) Count(key string, step int64) error {
	return c.change(key, func(s *shard, n name, now time.Duration) error {
		return s.set(n, shop.Entry{Kind: shop.Copy, Product: shop.Product{Price: s.get(n, now).Price + step}}, now, clock.Forever)
	})
}

// TakeCount implements shop.Counting.
func (c *Cache) TakeCount(key string) (count int64, err error) {
	err = c.change(key, func(s *shard, n name, now time.Duration) error {
		count = s.get(n, now).Price
		s.delete(n, now)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

// Peek returns an entry and the time that it has left, which is negative if it never
// expires. It takes no time, and does not count as a use.
func (c *Cache) Peek(key string) (shop.Entry, time.Duration, error) {
	n := c.table.nameOf(key)
	s, now := c.lockHome(n), c.clock.Now()
	defer s.mu.Unlock()
	if !s.serving(now) || s.resumed != nil {
		return shop.Entry{}, 0, errShardDown
	}
	switch held := s.record(s.peek(n, now)); {
	case held.entry.Kind == shop.Empty:
		return shop.Entry{}, 0, nil
	case held.expires == clock.Forever:
		return held.entry, -1, nil
	default:
		return held.entry, held.expires - now, nil
	}
}

// Failovers implements shop.Cache.
func (c *Cache) Failovers(index int) int64 {
	s := c.cluster.Load().all[index]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving(c.clock.Now()) // an election may be due
	return s.failovers
}
