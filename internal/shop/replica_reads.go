package shop

import "sync/atomic"

// replicaReads sends a server's lookups to a shard's primary and its replicas in
// turn, which divides a hot key's load by their number. A write shows only once
// its invalidation has been replicated.
//
// Anything but a hit is asked again of the primary, so that a replica which is
// behind or dead costs the database nothing.
func replicaReads(e *entrySteps) {
	replicas := int64(e.shop.config.Cache.Replicas)
	var turn atomic.Int64
	lookup := e.lookup
	e.aroundLookup(func(key string) Lookup {
		node := turn.Add(1) % (replicas + 1)
		if node < replicas {
			found, err := e.shop.cache.GetFromReplica(key, int(node))
			if err == nil && found.Kind == Copy {
				return Lookup{Key: key, Found: found}
			}
		}
		return lookup(key)
	})
}
