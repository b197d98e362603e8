// Package model imitates the shop's cache cluster and database in memory, on either clock.
package model

import (
	"iter"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// networkLeg is the time to or from a cache server.
const networkLeg = 500 * time.Microsecond

// Cache is a sharded cache. It is a shop.Cache, a chaos.Processes,
// and a chaos.Cache that can be paused and reached by key.
type Cache struct {
	clock  clock.Clock
	shards []shard
}

// NewCache returns an empty cache.
func NewCache(c clock.Clock, config shop.CacheConfig) *Cache {
	cache := &Cache{clock: c, shards: make([]shard, config.Shards)}
	for i := range cache.shards {
		cache.shards[i].empty()
	}
	return cache
}

// Load stores entries without letting time pass.
func (c *Cache) Load(preloads iter.Seq[shop.Preload]) {
	for p := range preloads {
		s := c.home(p.Key)
		s.mu.Lock()
		s.set(p.Key, p.Entry, c.clock.Now(), p.TTL)
		s.mu.Unlock()
	}
}

// Get implements shop.Cache.
func (c *Cache) Get(key string) (found shop.Entry, err error) {
	s := c.home(key)
	err = c.call(s, func(now time.Duration) { found = s.get(key, now) })
	return found, err
}

// Set implements shop.Cache.
func (c *Cache) Set(key string, e shop.Entry, ttl time.Duration) error {
	s := c.home(key)
	return c.call(s, func(now time.Duration) { s.set(key, e, now, ttl) })
}

// SetUnlessOlder implements shop.Cache.
func (c *Cache) SetUnlessOlder(key string, e shop.Entry, ttl time.Duration) (stored bool, err error) {
	s := c.home(key)
	err = c.call(s, func(now time.Duration) {
		if stored = !e.OlderThan(s.get(key, now)); stored {
			s.set(key, e, now, ttl)
		}
	})
	return stored, err
}

// Delete implements shop.Cache.
func (c *Cache) Delete(key string) error {
	s := c.home(key)
	return c.call(s, func(time.Duration) { delete(s.items, key) })
}

func (c *Cache) home(key string) *shard { return &c.shards[ShardOf(key, len(c.shards))] }

// call takes effect between its two network legs. A caller therefore acts on an
// answer that is already out of date, which is what lets refills race.
func (c *Cache) call(s *shard, effect func(now time.Duration)) error {
	return c.callWithin(callTimeout, s, effect)
}

func (c *Cache) callWithin(timeout time.Duration, s *shard, effect func(now time.Duration)) (err error) {
	c.clock.Sleep(networkLeg)
	s.mu.Lock()
	if resumed := s.resumed; resumed != nil {
		s.mu.Unlock()
		if !resumed.Wait(timeout) {
			return errShardPaused
		}
		s.mu.Lock()
	}
	if s.down {
		err = errShardDown
	} else {
		effect(c.clock.Now())
	}
	s.mu.Unlock()
	c.clock.Sleep(networkLeg)
	return err
}
