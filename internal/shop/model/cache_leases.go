package model

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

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

func (m *memory) getWithTTL(key string, now time.Duration) (shop.Entry, time.Duration) {
	r := m.peek(key, now)
	if r == 0 {
		return shop.Entry{}, 0
	}
	m.use(r, now)
	it := &m.items[r]
	if !it.volatile() {
		return it.entry(), clock.Forever
	}
	return it.entry(), it.expires - now
}

// Lease implements shop.Cache. A lease is an entry of its own, with the token for a version,
// so it expires, takes room and is lost like any other.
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
	if s.holder(key, now) != 0 {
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
	if err == nil && e.Lease != 0 && s.holder(key, now) == e.Lease && !e.OlderThan(s.get(key, now)) {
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
	if err == nil && s.holder(key, now) == token {
		s.delete(shop.LeaseKey(key), now)
	}
	c.leave(s)
	return err
}

func (m *memory) holder(key string, now time.Duration) shop.Token {
	return shop.Token(m.get(shop.LeaseKey(key), now).Version)
}
