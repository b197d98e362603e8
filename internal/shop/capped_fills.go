package shop

import (
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// FillCaps says how many fills each server may have in flight under capped-fills.
type FillCaps struct {
	PerServer int `yaml:"per_server" doc:"Fills that each app server may have in flight. Default 2."`
	CacheDown int `yaml:"cache_down" doc:"A separate budget on each app server for reads that the cache failed, as on a dead shard. Default 0: they share per_server."`
}

// SetDefaults lets eight servers use 16 of the replica's 20 connections.
func (c *FillCaps) SetDefaults() { *c = FillCaps{PerServer: 2} }

func (c *FillCaps) validate() error {
	var problems problem.List
	problems.Add("per_server", between(c.PerServer, 1, maxConnections))
	problems.Add("cache_down", between(c.CacheDown, 0, maxConnections))
	return problems.Err()
}

// cappedFills keeps the database alive when the cache is dead or empty. A server
// runs only a few fills at once. Other readers get what that server last saw of
// the product, or else a degraded page, and send no query.
//
// The cap covers misses of every entry and cause: one that covered only cache errors would
// survive a dead shard and then collapse when the shard came back empty.
func cappedFills(s *server) {
	recent, caps := newLastKnown(s.shop), s.shop.config.Fills
	shared, outage := &semaphore{free: caps.PerServer}, &semaphore{free: caps.CacheDown}
	capped := func(m miss, fill func(miss) (Answer, error)) (Answer, error) {
		places := shared
		if m.cacheDown && caps.CacheDown > 0 {
			places = outage
		}
		product, known := recent.recall(m.key)
		// A tombstone is proof that an earlier version is wrong.
		known = known && product.Version >= m.found.Version
		// While the cache is down a fill stores nothing, so the permits go to readers who have no last-known copy.
		if needed := !known || !m.cacheDown; needed && places.tryAcquire() {
			defer places.release()
			answer, err := fill(m)
			if err == nil {
				recent.remember(m.key, answer.Product, lastKnownLife)
			}
			return answer, err
		}
		if known {
			return Answer{Product: product, Source: LastKnown}, nil
		}
		return Answer{Source: Degraded}, nil
	}
	for _, e := range s.entries {
		e.afterLookup(func(got Lookup) Lookup {
			if got.Err == nil && got.Found.Kind == Copy {
				recent.remember(got.Key, got.Found.Product, lastKnownLife)
			}
			return got
		})
		fill := e.fill
		e.fill = func(m miss) (Answer, error) { return capped(m, fill) }
	}
}

// semaphore is a semaphore that never blocks.
type semaphore struct {
	mu   sync.Mutex
	free int
}

func (p *semaphore) tryAcquire() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.free == 0 {
		return false
	}
	p.free--
	return true
}

func (p *semaphore) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free++
}
