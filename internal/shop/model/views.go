package model

import (
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// Count implements shop.Counting. An entry's one number, a product's price, holds the counter.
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

// AddViews implements shop.ViewStore.
func (d *Database) AddViews(id string, views int64) (int64, error) {
	d.clock.Sleep(d.NextQueryTime())
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.views == nil {
		d.views = map[string]int64{}
	}
	if views != 0 {
		d.views[id] += views
	}
	return d.views[id], nil
}
