package shop

import (
	"errors"
	"time"
)

// tombstoneLife must exceed the slowest fill plus the worst replica lag.
const tombstoneLife = 60 * time.Second

// versionedFill stops an old value from returning after its invalidation.
//
// A delete leaves no trace, so a fill that read a lagging replica, or read just
// before the commit, can land after it and stay for a whole TTL. Here a write leaves
// a tombstone with its version, and the cache refuses anything older. Tombstones
// go through the same comparison, or two writers could cross. So does the row
// itself, where a write stores that instead.
func versionedFill(s *server) {
	cache := s.shop.cache
	s.invalidate = func(key string, written Product) error {
		entry, ttl := Entry{Kind: Tombstone, Product: Product{Version: written.Version}}, tombstoneLife
		if s.successor != nil {
			entry, ttl = s.successor(written)
		}
		_, err := cache.SetUnlessOlder(key, entry, ttl)
		return err
	}
	eachEntry(fillUnlessOlder)(s)
}

func fillUnlessOlder(e *entrySteps) {
	e.put = e.shop.cache.SetUnlessOlder
	fill := e.fill
	e.fill = func(m miss) (Answer, error) {
		answer, err := fill(m)
		if errors.Is(err, errOutdated) {
			m.from = Primary
			answer, err = fill(m)
		}
		if errors.Is(err, errOutdated) {
			// Yet another write landed. The primary's answer was true during this
			// read, so it can be served, though not kept.
			return answer, nil
		}
		return answer, err
	}
}
