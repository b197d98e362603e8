package shop

import "time"

// writeThrough stores the new row after its commit, so the next reader hits. It also
// caches products that nobody reads, and does nothing for those that nobody writes.
//
// Unlike deletes, two stores must arrive in order. Without versioned-fill, a writer
// that is held up after its commit puts its row over a later one.
func writeThrough(s *server) {
	s.successor = func(written Product) (Entry, time.Duration) {
		entry := Entry{Kind: Copy, Product: written}
		if !written.Exists() {
			// A delete leaves a mark too, or a conditional fill would find the key free.
			return entry, tombstoneLife
		}
		return entry, s.entries[0].lifetime(entry)
	}
	s.invalidate = func(key string, written Product) error {
		entry, ttl := s.successor(written)
		return s.shop.cache.Set(key, entry, ttl)
	}
}
