package shop

import (
	"sync"
	"time"
)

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
