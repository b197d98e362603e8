package shop

import (
	"sync/atomic"
	"time"
)

// SetPreflight says whether the reads that come are preflight's. The shop keeps no copy of what
// those fetch, so that the load finds each cache as the warm key describes it.
func (s *Shop) SetPreflight(on bool) {
	s.preflight.Store(on)
	if s.region != nil {
		s.region.SetPreflight(on)
	}
}

// InPreflight reports whether an edge must keep no copy of the pages either.
func (o *Origin) InPreflight() bool { return o.shop.preflight.Load() }

// preflightCache accepts an entry during preflight, and does not store it.
type preflightCache struct {
	Cache
	on *atomic.Bool
}

func (c preflightCache) Set(key string, e Entry, ttl time.Duration) error {
	if c.on.Load() {
		return nil
	}
	return c.Cache.Set(key, e, ttl)
}

func (c preflightCache) SetIfAbsent(key string, e Entry, ttl time.Duration) error {
	if c.on.Load() {
		return nil
	}
	return c.Cache.SetIfAbsent(key, e, ttl)
}

func (c preflightCache) SetUnlessOlder(key string, e Entry, ttl time.Duration) (bool, error) {
	if c.on.Load() {
		return true, nil
	}
	return c.Cache.SetUnlessOlder(key, e, ttl)
}

func (c preflightCache) Redeem(key string, e Entry, ttl time.Duration) (bool, error) {
	if c.on.Load() {
		return true, c.Release(key, e.Lease)
	}
	return c.Cache.Redeem(key, e, ttl)
}

func (c preflightCache) SetListing(key string, rows []Product, ttl time.Duration) error {
	if c.on.Load() {
		return nil
	}
	return c.Cache.SetListing(key, rows, ttl)
}
