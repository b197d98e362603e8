package model

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

var errShardDown = errors.New("the cache shard is down")

const smallestSweep = 1024

// shard is one cache server's memory. Its methods need mu held.
type shard struct {
	mu      sync.Mutex
	down    bool
	items   map[string]item
	sweepAt int
	// resumed is set while the shard is paused.
	resumed clock.Event
}

type item struct {
	entry   shop.Entry
	expires time.Duration
}

func (s *shard) empty() { s.items, s.sweepAt = map[string]item{}, smallestSweep }

func (s *shard) get(key string, now time.Duration) shop.Entry {
	if held := s.items[key]; now < held.expires {
		return held.entry
	}
	return shop.Entry{}
}

func (s *shard) set(key string, e shop.Entry, now, ttl time.Duration) {
	expires := now + ttl
	if ttl == clock.Forever {
		expires = ttl
	}
	s.items[key] = item{e, expires}
	if len(s.items) >= s.sweepAt {
		s.sweep(now)
	}
}

// sweep frees expired entries. Sweeping whenever the shard has doubled bounds its
// memory at a constant cost for each write, and map order cannot affect the outcome.
func (s *shard) sweep(now time.Duration) {
	maps.DeleteFunc(s.items, func(_ string, held item) bool { return held.expires <= now })
	s.sweepAt = max(2*len(s.items), smallestSweep)
}
