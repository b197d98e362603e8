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

// Shards implements control.Cache.
func (c *Cache) Shards() (int, error) { return len(c.shards), nil }

// ShardOf implements control.Cache.
func (c *Cache) ShardOf(key string) (int, error) { return ShardOf(key, len(c.shards)), nil }

// Plant implements control.Cache.
func (c *Cache) Plant(index int, marker string) error {
	return c.control(index, func(s *shard, now time.Duration) error {
		return s.set(markerPrefix+marker, shop.Entry{Kind: shop.Copy}, now, markerLife)
	})
}

// Planted implements control.Cache.
func (c *Cache) Planted(index int, marker string) (found bool, err error) {
	err = c.control(index, func(s *shard, now time.Duration) error {
		found = s.get(markerPrefix+marker, now).Kind != shop.Empty
		return nil
	})
	return found, err
}

// Entries implements control.Cache.
func (c *Cache) Entries(index int) (count int64, err error) {
	err = c.control(index, func(s *shard, now time.Duration) error {
		count = s.entries(now)
		return nil
	})
	return count, err
}

// CanFlush implements control.Cache.
func (c *Cache) CanFlush(index int) error { return c.control(index, ping) }

// Flush implements control.Cache.
func (c *Cache) Flush(index int) error {
	return c.control(index, func(s *shard, _ time.Duration) error {
		s.empty()
		return nil
	})
}

// Kill implements control.Processes.
func (c *Cache) Kill(index int) error {
	return c.atOnce(index, func(s *shard) { s.kill(c.clock.Now(), c.config.FailoverTime) })
}

// Restart implements control.Processes.
func (c *Cache) Restart(index int) error {
	return c.atOnce(index, func(s *shard) { s.restart(c.clock.Now(), c.config.RejoinTime) })
}

func (c *Cache) atOnce(index int, effect func(s *shard)) error {
	s, err := c.shard(index)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	effect(s)
	return nil
}

func ping(*shard, time.Duration) error { return nil }

// control makes a fault's call. Having its own connection, it does not queue behind the shop's.
func (c *Cache) control(index int, effect func(s *shard, now time.Duration) error) error {
	return c.controlWithin(callTimeout, index, effect)
}

func (c *Cache) controlWithin(timeout time.Duration, index int, effect func(s *shard, now time.Duration) error) error {
	s, err := c.shard(index)
	if err != nil {
		return err
	}
	c.clock.Sleep(networkLeg)
	s.mu.Lock()
	_, err = s.awaitResume(c.clock, timeout)
	if now := c.clock.Now(); !s.serving(now) {
		err = errShardDown
	} else if err == nil {
		err = effect(s, now)
	}
	c.leave(s)
	return err
}

func (c *Cache) shard(index int) (*shard, error) {
	if index < 0 || index >= len(c.shards) {
		return nil, fmt.Errorf("the cache has no shard %d; use 0 to %d", index, len(c.shards)-1)
	}
	return &c.shards[index], nil
}
