package shop

import "sync/atomic"

// replicaReads sends a server's lookups to a shard's primary and its replicas in
// turn, which divides a hot key's load by their number. A write shows only once
// its invalidation has been replicated.
//
// Anything but a hit is asked again of the primary, so that a replica which is
// behind or dead costs the database nothing.
func replicaReads(s *server) {
	replicas := int64(s.shop.config.Cache.Replicas)
	var turn atomic.Int64
	lookup := s.lookup
	s.lookup = func(key string) (Entry, error) {
		if node := turn.Add(1) % (replicas + 1); node < replicas {
			if found, err := s.shop.cache.GetFromReplica(key, int(node)); err == nil && found.Kind == Copy {
				return found, nil
			}
		}
		return lookup(key)
	}
}
