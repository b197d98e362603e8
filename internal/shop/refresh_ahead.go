package shop

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// AheadConfig has the setting of the refresh-ahead defence.
type AheadConfig struct {
	Before time.Duration `yaml:"before" doc:"How long before its expiry a read of a copy refreshes it. Default: a fifth of the entry's TTL. Never over half of it."`
}

func (c *AheadConfig) validate(entries []PageEntry) error {
	longest := slices.MaxFunc(entries, func(a, b PageEntry) int { return cmp.Compare(a.TTL, b.TTL) })
	half := time.Duration(longest.TTL) / 2
	if c.Before > half {
		return problem.At("before", "a copy would be due for most of its life; write at most %s, half of the longest ttl", units.Duration(half))
	}
	return nil
}

// refreshAhead refreshes a copy that is read near the end of its life. A hot key
// therefore never expires, and one that nobody reads costs nothing.
func refreshAhead(e *entrySteps) {
	e.refreshInBackground()
	before, due := e.shop.config.Ahead.Before, e.due
	e.due = func(left time.Duration) bool {
		ttl := e.ttl()
		return left <= min(cmp.Or(before, ttl/5), ttl/2) || due(left)
	}
}

// refreshInBackground makes a hit start a fill beside the read when e.due says so, one
// at a time for each key. The defences that call it differ only in when a copy is due.
func (e *entrySteps) refreshInBackground() {
	if e.due != nil {
		return
	}
	e.due = func(time.Duration) bool { return false }
	e.lookup = func(key string) Lookup {
		found, left, err := e.shop.cache.GetWithTTL(key)
		return Lookup{Key: key, Found: found, Left: left, Err: err}
	}
	var running sync.Map
	refresh := func(m miss) {
		_, busy := running.LoadOrStore(m.key, nil)
		if busy {
			return
		}
		e.shop.clock.Go(func() {
			defer running.Delete(m.key)
			// After a failure the copy is still due, so the next hit tries again.
			_, _ = e.fill(m)
		})
	}
	e.afterLookup(func(got Lookup) Lookup {
		if got.Err == nil && got.Found.Kind == Copy && got.Found.Exists() && e.due(got.Left) {
			refresh(miss{id: e.idIn(got.Key), key: got.Key, found: got.Found, left: got.Left, from: Replica})
		}
		return got
	})
}

// Refreshes reports whether the shop needs to know how long a copy has left.
func (c *Config) Refreshes() bool { return slices.ContainsFunc(refreshers, c.uses) }
