package diagnose

import "slices"

// The defences that may be known to be on already.
const (
	capFills        = "cap the fills in flight"
	singleFlight    = "one fill at a time for each key (single-flight or a lease)"
	serveStale      = "stale-while-revalidate"
	refreshEarly    = "refresh hot keys before they expire"
	jitter          = "add jitter to TTLs"
	validateIDs     = "check an id's form at the edge"
	bloomFilter     = "a Bloom filter of the ids that exist"
	bypassFilter    = "bypass a filter that may be out of date"
	rateLimit       = "a rate limit for each client"
	negativeCache   = `cache "not found" for a short time, and replace it on a create`
	warmUp          = "warm the cache before it takes traffic, most popular keys first"
	cacheReplica    = "a cache replica"
	localCopies     = "a short-lived copy of hot keys in each server"
	splitHotKey     = "split the key over several shards"
	replicaReads    = "read from cache replicas"
	scanBypass      = "let scans bypass the cache"
	evictRarest     = "evict by frequency (LFU)"
	cacheTimeout    = "a timeout of tens of milliseconds on cache calls"
	circuitBreaker  = "a circuit breaker"
	atLeastVersion  = "read at least the version that the write returned"
	tombstones      = "versioned tombstones, so that the cache refuses an older fill"
	compareVersions = "have the cache compare versions, and refuse the older"
	storeOnWrite    = "have the write store the new value"
	fillOnlyEmpty   = "have the write store the new value, and fill only empty keys"
	leases          = "leases"
	replicaStream   = "invalidate from the replica that the fills read"
	changeStream    = "invalidate from the database's change stream, which retries"
	keyPerVersion   = "a new key for each version, also for listings"
	readPrimary     = "read from the primary for a while after a write"
	rewind          = "replay recent invalidations when a node is promoted"
	purgeEdge       = "purge the edge on a write"
	versionedURLs   = "versioned URLs"
)

// shopDefences has the names under which Plan.Defences may list each of them.
var shopDefences = map[string][]string{
	capFills:        {"capped-fills"},
	singleFlight:    {"single-flight", "leases"},
	serveStale:      {"stale-while-revalidate"},
	refreshEarly:    {"refresh-ahead", "xfetch"},
	jitter:          {"jitter"},
	validateIDs:     {"validate-ids"},
	bloomFilter:     {"bloom-filter"},
	bypassFilter:    {"bypass-uncertain-filter"},
	rateLimit:       {"rate-limit"},
	negativeCache:   {"negative-cache"},
	warmUp:          {"warming"},
	cacheReplica:    {"cache.replicas"},
	localCopies:     {"local-cache"},
	splitHotKey:     {"key-splitting"},
	replicaReads:    {"replica-reads"},
	scanBypass:      {"scan-bypass"},
	evictRarest:     {"cache.policy"},
	cacheTimeout:    {"cache-timeout"},
	circuitBreaker:  {"circuit-breaker"},
	atLeastVersion:  {"at-least-version"},
	tombstones:      {"versioned-fill"},
	compareVersions: {"versioned-fill"},
	storeOnWrite:    {"overwrite", "write-through"},
	fillOnlyEmpty:   {"overwrite"},
	leases:          {"leases"},
	replicaStream:   {"replica-stream"},
	changeStream:    {"change-stream", "replica-stream", "full-copy"},
	keyPerVersion:   {"key-per-version", "versioned-listings"},
	readPrimary:     {"fill-from-primary"},
	rewind:          {"rewind"},
	purgeEdge:       {"edge.purge"},
	versionedURLs:   {"edge.versioned_urls"},
}

// stillOff leaves out the defences that the plan says are on.
func (t *timeline) stillOff(defences []string) []string {
	return slices.DeleteFunc(slices.Clone(defences), func(defence string) bool {
		return slices.ContainsFunc(shopDefences[defence], func(name string) bool { return slices.Contains(t.Plan.Defences, name) })
	})
}
