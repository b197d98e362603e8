package shop

import "time"

// AbsentLife is how long negative-cache remembers that a product does not exist.
const AbsentLife = 60 * time.Second

// negativeCache remembers that a product does not exist, so that a dead link costs
// one query a minute. Ids that never repeat still cost a query each, and now memory too.
// The first entry remembers for the whole page.
func negativeCache(s *server) {
	first := s.entries[0]
	lifetime := first.lifetime
	first.lifetime = func(e Entry) time.Duration {
		if !e.Exists() {
			return AbsentLife
		}
		return lifetime(e)
	}
}
