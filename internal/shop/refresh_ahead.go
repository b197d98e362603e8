package shop

import (
	"cmp"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// AheadConfig has the setting of the refresh-ahead defence.
type AheadConfig struct {
	Before time.Duration `yaml:"before" doc:"How long before its expiry a read of a copy refreshes it. Default: a fifth of the TTL."`
}

func (c *AheadConfig) validate(ttl TTL) error {
	if half := time.Duration(ttl) / 2; c.Before > half {
		return problem.At("before", "a copy would be due for most of its life; write at most %s, half of shop.ttl", units.Duration(half))
	}
	return nil
}

// refreshAhead refreshes a copy that is read near the end of its life. A hot key
// therefore never expires, and one that nobody reads costs nothing.
func refreshAhead(s *server) {
	s.refreshInBackground()
	before, due := cmp.Or(s.shop.config.Ahead.Before, time.Duration(s.shop.config.TTL)/5), s.due
	s.due = func(left time.Duration) bool { return left <= before || due(left) }
}

// refreshInBackground makes a hit start a fill beside the read when s.due says so, one
// at a time for each key. The defences that call it differ only in when a copy is due.
func (s *server) refreshInBackground() {
	if s.due != nil {
		return
	}
	s.due = func(time.Duration) bool { return false }
	var running sync.Map
	s.lookup = func(key string) (Entry, error) {
		found, left, err := s.shop.cache.GetWithTTL(key)
		if err != nil || found.Kind != Copy || !found.Exists() || !s.due(left) {
			return found, err
		}
		if _, busy := running.LoadOrStore(key, nil); !busy {
			s.shop.clock.Go(func() {
				defer running.Delete(key)
				// After a failure the copy is still due, so the next hit tries again.
				_, _ = s.fill(miss{id: idIn(key), key: key, found: found, left: left, from: Replica})
			})
		}
		return found, nil
	}
}
