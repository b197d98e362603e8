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
	copies, config := newLastKnown(s.shop), &s.shop.config
	s.recall = copies.recall
	for _, e := range s.entries {
		e.afterLookup(func(got Lookup) Lookup {
			if got.Err == nil && got.Found.Kind == Copy {
				life := config.LocalCache.TTL
				if len(config.Entries) > 0 {
					// One setting serves all entries, and must not outlast the shortest-lived.
					life = min(life, e.ttl())
				}
				copies.remember(got.Key, got.Found.Product, life)
			}
			return got
		})
		// A page that is looked up in one call asks s.recall itself.
		lookup := e.lookup
		e.lookup = func(key string) Lookup {
			product, held := copies.recall(key)
			if held {
				return Lookup{Key: key, Found: Entry{Kind: Copy, Product: product}}
			}
			return lookup(key)
		}
	}
}
