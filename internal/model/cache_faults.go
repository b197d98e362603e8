package model

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

const (
	markerPrefix = "cachedrill:marker:"
	markerLife   = time.Minute
)

// Shards implements chaos.Cache.
func (c *Cache) Shards() (int, error) { return len(c.shards), nil }

// ShardOf implements chaos.Cache.
func (c *Cache) ShardOf(key string) (int, error) { return ShardOf(key, len(c.shards)), nil }

// Plant implements chaos.Cache.
func (c *Cache) Plant(index int, marker string) error {
	return c.callShard(index, func(s *shard, now time.Duration) {
		s.set(markerPrefix+marker, shop.Entry{Kind: shop.Copy}, now, markerLife)
	})
}

// Planted implements chaos.Cache.
func (c *Cache) Planted(index int, marker string) (found bool, err error) {
	err = c.callShard(index, func(s *shard, now time.Duration) {
		found = s.get(markerPrefix+marker, now).Kind != shop.Empty
	})
	return found, err
}

// Entries implements chaos.Cache.
func (c *Cache) Entries(index int) (count int64, err error) {
	err = c.callShard(index, func(s *shard, now time.Duration) {
		s.sweep(now)
		count = int64(len(s.items))
	})
	return count, err
}

// CanFlush implements chaos.Cache.
func (c *Cache) CanFlush(index int) error { return c.callShard(index, func(*shard, time.Duration) {}) }

// Flush implements chaos.Cache.
func (c *Cache) Flush(index int) error {
	return c.callShard(index, func(s *shard, _ time.Duration) { s.empty() })
}

// Kill implements chaos.Processes.
func (c *Cache) Kill(index int) error { return c.setDown(index, true) }

// Restart implements chaos.Processes.
func (c *Cache) Restart(index int) error { return c.setDown(index, false) }

func (c *Cache) setDown(index int, down bool) error {
	s, err := c.shard(index)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down = down; down {
		s.empty()
	}
	return nil
}

func (c *Cache) callShard(index int, effect func(s *shard, now time.Duration)) error {
	s, err := c.shard(index)
	if err != nil {
		return err
	}
	return c.call(s, func(now time.Duration) { effect(s, now) })
}

func (c *Cache) shard(index int) (*shard, error) {
	if index < 0 || index >= len(c.shards) {
		return nil, fmt.Errorf("the cache has no shard %d; use 0 to %d", index, len(c.shards)-1)
	}
	return &c.shards[index], nil
}
