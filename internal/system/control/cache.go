package control

import "time"

// Cache controls a cache's primaries. Shards are numbered from 0 in order of
// their lowest hash slot; a standalone server is shard 0.
type Cache interface {
	Shards() (int, error)
	ShardOf(key string) (int, error)
	// Plant stores a short-lived marker on the shard, and Planted reads it back
	// with a keyed read. Together they show the data path's view of a fault.
	Plant(shard int, marker string) error
	Planted(shard int, marker string) (bool, error)
	// Entries counts the shard's keys.
	Entries(shard int) (int64, error)
	// CanFlush checks the privilege for Flush without using it.
	CanFlush(shard int) error
	Flush(shard int) error
}

// Processes kills and restarts the servers of a Cache.
type Processes interface {
	// Kill ends the shard's primary at once.
	Kill(shard int) error
	// Restart starts it again, empty. It does nothing if the shard is running.
	Restart(shard int) error
}

// A Cache offers any of the interfaces below for which it has the mechanism.

// CacheNodes is a cache whose servers can be told apart.
type CacheNodes interface {
	// Primary is the server that answers a keyed read on the shard.
	Primary(shard int) (Node, error)
	// Node asks the server at an address about itself, whatever its role or identity.
	Node(address string) (Node, error)
	// Healthy counts the shard's servers that answer and, if they are replicas, are in step.
	Healthy(shard int) (int, error)
	CanShutDown(address string) error
	// ShutDown ends the server without saving.
	ShutDown(address string) error
}

// Node is a cache server at one moment.
type Node struct {
	Address string
	// Identity is set by Primary.
	Identity CacheIdentity
	// RunID changes whenever the server restarts.
	RunID string
	// Loaded counts the entries that it read from disk when it started.
	Loaded int64
	// MaxMemory is 0 if there is no limit.
	MaxMemory, UsedMemory int64
	Policy                string
	// Evicted and Refused count the entries and the commands that were lost to the limit.
	Evicted, Refused int64
}

// CachePauser is a cache whose shards can stop answering.
type CachePauser interface {
	CanPause(shard int) error
	// Pause lasts until Resume, or until this process ends.
	Pause(shard int) error
	// Resume does nothing to a shard that this process did not pause.
	Resume(shard int)
	// PauseBroke says why the shard's last pause ended before Resume, if it did.
	PauseBroke(shard int) error
	// Stalls reports whether a keyed read gets neither an answer nor an error within wait.
	Stalls(shard int, wait time.Duration) (bool, error)
}

// CacheWatched is a cache whose primaries something may replace when they stop answering.
type CacheWatched interface {
	// DownAfter is how long the shard's primary can be paused before that happens, or 0 if it never does.
	DownAfter(shard int) (time.Duration, error)
}

// CacheKeys is a cache whose entries can be reached by name. Patterns are globs, as SCAN takes them.
type CacheKeys interface {
	// Expiries gives the moment at which each entry ends, and the present one: 0 for
	// a key that is not cached, and clock.Forever for an entry that never ends.
	Expiries(keys []string) (ends []time.Duration, now time.Duration, err error)
	// Matching lists up to limit keys, and reports whether those are all.
	Matching(shards []int, pattern string, limit int) (keys []string, all bool, err error)
	// CanExpire checks the privileges for Expire on a key, or on a pattern.
	CanExpire(name string, pattern bool) error
	// Expire ends the entries in one instant, returns after it, and counts them.
	Expire(keys []string) (int64, error)
	CanRemove(pattern string) error
	// Remove deletes the entries that match, and that only accepts if it is set, and counts them. It gives up after some seconds.
	Remove(shards []int, pattern string, only func(name string) bool) (int64, error)
}

// CacheFailover is a cache whose replicas can take over.
type CacheFailover interface {
	CacheNodes
	// Leader describes the shard's primary. It fails if no replica could take over.
	Leader(shard int) (Leader, error)
	CanFailOver(shard int) error
	// FailOver asks for a replica to take over, and does not wait for it.
	FailOver(shard int) error
	// Reinstate returns once the server is its shard's primary, which can take half a minute.
	Reinstate(Leader) error
}

// Leader is a primary that is to get its role back.
type Leader struct {
	Address  string        `json:"address"`
	Identity CacheIdentity `json:"identity,omitzero"`
	// Service is the name under which Sentinel watches it, and empty in a cluster.
	Service string `json:"service,omitempty"`
	// Priority is its replica-priority, if steering Sentinel's choice has to change that.
	Priority string `json:"priority,omitempty"`
}

// CacheLimiter is a cache whose memory can be limited.
type CacheLimiter interface {
	CacheNodes
	CanLimit(address string) error
	// Limit succeeds only if the server then shows those settings.
	Limit(MemoryLimit) error
}

// MemoryLimit is one server's maxmemory and maxmemory-policy.
type MemoryLimit struct {
	Address  string        `json:"address"`
	Identity CacheIdentity `json:"identity,omitzero"`
	Bytes    int64         `json:"bytes"`
	Policy   string        `json:"policy"`
}
