package model

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Expiries implements control.CacheKeys.
func (c *Cache) Expiries(keys []string) ([]time.Duration, time.Duration, error) {
	ends := make([]time.Duration, len(keys))
	err := c.onKeys(keys, func(_ *shard, place int, held item) { ends[place] = held.expires })
	return ends, c.clock.Now(), err
}

// CanExpire implements control.CacheKeys.
func (*Cache) CanExpire(string, bool) error { return nil }

// Expire implements control.CacheKeys.
func (c *Cache) Expire(keys []string) (count int64, err error) {
	err = c.onKeys(keys, func(s *shard, place int, _ item) {
		s.delete(keys[place], c.clock.Now())
		count++
	})
	return count, err
}

// onKeys acts on the keys that are cached, on all their shards in one instant.
func (c *Cache) onKeys(keys []string, effect func(s *shard, place int, held item)) (err error) {
	c.clock.Sleep(networkLeg)
	now := c.clock.Now()
	for place, key := range keys {
		s := c.home(key)
		s.mu.Lock()
		if !s.serving(now) || s.resumed != nil {
			err = errShardDown
		} else if held := s.peek(key, now); held != 0 {
			effect(s, place, s.items[held])
		}
		s.mu.Unlock()
	}
	c.clock.Sleep(networkLeg)
	return err
}

// Matching implements control.CacheKeys.
func (c *Cache) Matching(shards []int, pattern string, limit int) ([]string, bool, error) {
	var keys []string
	for _, index := range shards {
		err := c.control(index, func(s *shard, now time.Duration) error {
			s.dropExpired(now)
			keys = slices.AppendSeq(keys, maps.Keys(s.byKey))
			return nil
		})
		if err != nil {
			return nil, false, err
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, markerPrefix) || !control.Matches(pattern, key) })
	slices.Sort(keys)
	return keys[:min(len(keys), limit)], len(keys) <= limit, nil
}

// CanRemove implements control.CacheKeys.
func (*Cache) CanRemove(string) error { return nil }

// Remove implements control.CacheKeys. Unlike a scan of real servers, it takes no time.
func (c *Cache) Remove(shards []int, pattern string, only func(name string) bool) (int64, error) {
	keys, _, err := c.Matching(shards, pattern, math.MaxInt)
	if err != nil {
		return 0, err
	}
	return c.Expire(slices.DeleteFunc(keys, func(key string) bool { return only != nil && !only(key) }))
}
