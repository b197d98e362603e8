package shop

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// jitter moves each lifetime by up to 10% either way, so that entries which were
// filled together do not expire together. It does nothing for one hot key.
func jitter(s *server) {
	// Servers that shared a sequence would give a batch the same lifetimes.
	chance := newRandom(s.shop.seed+uint64(s.index)<<32, jitterStream)
	for _, e := range s.entries {
		lifetime := e.lifetime
		e.lifetime = func(filled Entry) time.Duration {
			life := lifetime(filled)
			if life == clock.Forever {
				return life
			}
			spread := life / 10
			return life - spread + time.Duration(chance.below(int64(2*spread)+1))
		}
	}
}
