package control

import (
	"errors"
	"fmt"
	"time"
)

// Cache controls a cache's primaries. Shards are numbered from 0 in order of
// their lowest hash slot; a standalone server is shard 0, and a pool's servers go by their place in its list.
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
	// Uptime is 0 if it is not known.
	Uptime time.Duration
	// Replica is set if it says that it follows another server.
	Replica bool
	// Loaded counts the entries that it read from disk when it started.
	Loaded int64
	// MaxMemory is 0 if there is no limit.
	MaxMemory, UsedMemory int64
	Policy                string
	// Evicted and Refused count the entries and the commands that were lost to the limit.
	Evicted, Refused int64
	// Memcached is set if its limit is in whole megabytes from MinMemcachedLimit up, and its policy cannot be changed.
	Memcached bool
}

// MinMemcachedLimit is the lowest memory limit that memcached takes.
const MinMemcachedLimit = 8 << 20

// CacheUse is a cache that can tell whether an application uses a shard.
type CacheUse interface {
	// InUse reports whether the shard's primary holds a key that matches the pattern, or any key if that
	// is empty, or has had a lookup from another client since InUse first asked about it.
	InUse(shard int, pattern string) (bool, error)
}

// CacheTraffic is a cache that counts what it is asked.
type CacheTraffic interface {
	// Requests is a running total of the reads and writes on the shard, without those of monitoring.
	Requests(shard int) (int64, error)
}

// CachePool is servers that know nothing of each other. Their clients place the keys by a hash that is
// not known here, so ShardOf asks the servers, and fails for a key that is not cached at that moment.
type CachePool interface {
	Cache
	// Holders lists the shards that hold the key now.
	Holders(key string) ([]int, error)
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

// ErrUnlisted is the error of a server that will not list its keys.
var ErrUnlisted = errors.New("the server does not list its keys")

// CacheVersions is a cache whose expiry times are too coarse to tell an entry from its refill.
type CacheVersions interface {
	// Versions gives a number for each entry that changes whenever it is stored, or 0 if there is no
	// entry or no number. The slice is nil if the expiry times will do after all.
	Versions(keys []string) ([]uint64, error)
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
	// Memcached is as in Node.
	Memcached bool `json:"memcached,omitempty"`
}

// Loss says which of a server's keys a fault could take, whatever their names.
type Loss int

// The losses, from the least to the greatest.
const (
	LosesNothing Loss = iota
	// LosesExpiring is the keys with a TTL, in any database of a primary.
	LosesExpiring
	// LosesDatabase is the cache's own database.
	LosesDatabase
	// LosesEverything is every database of a primary and of its replicas.
	LosesEverything
)

// CacheCensus is a cache whose servers may hold other things too, and can say what.
type CacheCensus interface {
	// Census finds the keys that a loss would take on the shards. Those in the cache's own database
	// that match the pattern, and that isEntry accepts if it is set, are entries; an empty pattern matches none. It stops when the time is
	// up, and soon after it has found a key that is no entry.
	Census(shards []int, loss Loss, pattern string, isEntry func(name string) bool, limit time.Duration) (Census, error)
	// OtherDatabase finds a database that has keys which match the pattern, if the cache's URL
	// gives no number and database 0 has none. Otherwise it returns 0. An empty pattern finds any other database with keys.
	OtherDatabase(shards []int, pattern string) (int, error)
}

// Census is what a loss would take.
type Census struct {
	// Entries is a sample of the cache's entries.
	Entries []string
	// Others has all other keys, the largest group first.
	Others []KeyGroup
	// Complete is set if every key was seen.
	Complete bool
	// Seen counts the keys that were looked at, and Took is how long that lasted.
	Seen int64
	Took time.Duration
}

// KeyGroup counts keys whose names begin alike. Whole names are not kept: a session's is often its secret.
type KeyGroup struct {
	Database int
	// Shape is such as session:*.
	Shape string
	Count int64
}

// CacheIdentity tells a cache server from any other that might answer at its address.
// It is zero for the models, and in a journal from before identities were kept.
type CacheIdentity struct {
	// NodeID is set in a cluster, and survives a restart.
	NodeID string `json:"node_id,omitempty"`
	// RunID changes whenever the server restarts.
	RunID string `json:"run_id,omitempty"`
	// Port is the one that the server itself listens on, and Seen is when it was identified.
	// A server on the same port that started later is taken to be this one, restarted.
	Port string    `json:"port,omitempty"`
	Seen time.Time `json:"seen,omitzero"`
}

// Same reports whether both are one server, by the most lasting id that both have.
func (i CacheIdentity) Same(other CacheIdentity) bool {
	if i.NodeID != "" && other.NodeID != "" {
		return i.NodeID == other.NodeID
	}
	return i.RunID == other.RunID
}

func (i CacheIdentity) String() string {
	switch {
	case i.NodeID != "":
		return "node " + i.NodeID
	case i.RunID != "":
		return "run_id " + i.RunID
	default:
		return "no id"
	}
}

// Label names the server at an address, for people.
func (i CacheIdentity) Label(address string) string {
	if i == (CacheIdentity{}) {
		return address
	}
	return address + " (" + i.String() + ")"
}

// CacheIdentities is a cache that identifies each server when it first meets it, and from
// then on refuses a connection on which another answers.
type CacheIdentities interface {
	// Servers labels the shard's primary, and then its replicas as far as they are known.
	Servers(shard int) ([]string, error)
	// Reidentify accepts whichever server next answers at the address of one that was killed.
	Reidentify(address string)
	// AllowRestarts accepts from now on a server that has restarted, though still no other.
	AllowRestarts()
}

// WrongServerError is the refusal of a connection on which the identified server did not answer.
type WrongServerError struct {
	Want, Found CacheIdentity
	Restarted   bool
}

func (e *WrongServerError) Error() string {
	if e.Restarted {
		return fmt.Sprintf("the server has restarted since it was identified (%s, now %s), so nothing was sent to it", e.Want, e.Found)
	}
	return fmt.Sprintf("another server answers (%s, where %s was identified), so nothing was sent to it; "+
		"make this address lead to that one server, or list the servers behind it in cache.url", e.Found, e.Want)
}
