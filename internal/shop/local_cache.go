package shop

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const maxLocalTTL = time.Minute

// LocalCache holds the settings of the local-cache defence.
type LocalCache struct {
	TTL time.Duration `yaml:"ttl" doc:"How long an app server answers from its own copy. A write can stay unseen for this long. Default 500ms."`
}

// SetDefaults keeps a write's delay well under a second.
func (c *LocalCache) SetDefaults() { *c = LocalCache{TTL: 500 * time.Millisecond} }

func (c *LocalCache) validate() error {
	if c.TTL <= 0 || c.TTL > maxLocalTTL {
		return problem.At("ttl", "%s is out of range; write a time above 0s and up to %s", units.Duration(c.TTL), units.Duration(maxLocalTTL))
	}
	return nil
}

// localCache keeps each hit in the server's own memory for a moment. However hot a
// key is, its shard then sees about one read from each server in each TTL.
//
// No invalidation reaches these copies, so the TTL is also how late a write shows.
// Reading a copy must not renew it, or a hot key would never change.
func localCache(s *server) {
	copies := newLastKnown(s.shop)
	copies.life = s.shop.config.LocalCache.TTL
	lookup := s.lookup
	s.lookup = func(key string) (Entry, error) {
		if product, held := copies.recall(key); held {
			return Entry{Kind: Copy, Product: product}, nil
		}
		found, err := lookup(key)
		if err == nil && found.Kind == Copy {
			copies.remember(key, found.Product)
		}
		return found, err
	}
}
