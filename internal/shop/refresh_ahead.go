package shop

import (
	"cmp"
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
