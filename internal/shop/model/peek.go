package model

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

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

// Peek returns a row as one server has it, in no time.
func (d *Database) Peek(from shop.Role, id string) shop.Product {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replay()
	return d.row(from, id)
}
