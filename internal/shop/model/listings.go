package model

import (
	"maps"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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

// SetListing implements shop.ListingCache. The rows lie beside an ordinary entry, whose fate they share.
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

// ReadListing implements shop.ListingStore.
func (d *Database) ReadListing(from shop.Role, ids []string) ([]shop.Product, error) {
	rows := make([]shop.Product, len(ids))
	d.mu.Lock()
	d.replay()
	for i, id := range ids {
		rows[i] = d.row(from, id)
	}
	d.mu.Unlock()
	d.clock.Sleep(d.NextQueryTime())
	return rows, nil
}
