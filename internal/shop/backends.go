package shop

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Product is one row of the catalog. The zero Product is one that does not exist.
type Product struct {
	Price int64
	// Version rises with every write. What never existed has version 0, so any row outranks it.
	Version int64
	// Deleted marks what a delete leaves. It keeps the version, so that a later create still outranks every copy.
	Deleted bool
}

// Exists reports whether the database had the row.
func (p Product) Exists() bool { return p.Version > 0 && !p.Deleted }

// EntryKind says what a cache entry stands for.
type EntryKind uint8

const (
	// Empty is a key that the cache does not hold.
	Empty EntryKind = iota
	// Copy is the database's answer, which may be that the product does not exist.
	Copy
	// Tombstone says that its Version exists, without saying what is in it.
	Tombstone
)

// Entry is what the cache holds under one key.
type Entry struct {
	Kind EntryKind
	Product
	// Lease is the token under which a fill offers the entry. The cache does not store it.
	Lease Token
}

// OlderThan orders entries by version. A tombstone is older than the copy that it announces.
func (e Entry) OlderThan(other Entry) bool {
	if e.Version != other.Version {
		return e.Version < other.Version
	}
	return e.Kind == Tombstone && other.Kind == Copy
}

// Cache is the shop's view of its cache. Calls block, and fail within a bounded
// time if the key's shard is down. A ttl is positive; clock.Forever never expires.
type Cache interface {
	Get(key string) (Entry, error)
	// GetWithTTL also says how long the entry has left.
	GetWithTTL(key string) (Entry, time.Duration, error)
	// GetAll is GetWithTTL for several keys, in one round trip.
	GetAll(lookups []Lookup)
	// GetFromReplica asks one of the shard's replicas, counted from 0. It may be behind.
	GetFromReplica(key string, replica int) (Entry, error)
	Set(key string, e Entry, ttl time.Duration) error
	// SetIfAbsent stores e only if the key holds nothing, as SET NX does.
	SetIfAbsent(key string, e Entry, ttl time.Duration) error
	// SetUnlessOlder stores e unless it is OlderThan the key's entry, atomically.
	SetUnlessOlder(key string, e Entry, ttl time.Duration) (stored bool, err error)
	// Delete also voids the key's lease.
	Delete(key string) error
	Leaser
	Counting
	ListingCache
	// ShardOf is the index of the key's shard. It does not block.
	ShardOf(key string) (int, error)
	// Failovers rises when a shard gets another primary, before any call to that one returns. It does not block.
	Failovers(shard int) int64
	// Counters has an element for each shard. It does not block.
	Counters() []ShardCounters
}

// ShardCounters is what one shard has done since the shop started, across restarts and failovers.
type ShardCounters struct {
	// Operations counts the shop's calls, answered or not.
	Operations int64
	// ReplicaReads are those of the calls that went to each replica.
	ReplicaReads [MaxCacheReplicas]int64
	// Entries is what the shard holds now, and 0 while it is down.
	Entries int64
	// Evictions and RefusedWrites are what a full shard has cost.
	Evictions, RefusedWrites int64
	// Busy is the time that a modelled primary has spent serving under max_ops.
	Busy time.Duration
	// SentBytes is the values that hits have returned, and UsedBytes the memory that the entries take now.
	SentBytes, UsedBytes int64
	// ReplicaBusy and ReplicaSentBytes are Busy and SentBytes for each replica.
	ReplicaBusy      [MaxCacheReplicas]time.Duration
	ReplicaSentBytes [MaxCacheReplicas]int64
}

// Role is the database's primary, or its replicas.
type Role uint8

// Fills read the replica; writes go to the primary.
const (
	Replica Role = iota
	Primary
)

func (r Role) String() string {
	if r == Primary {
		return "primary"
	}
	return "replica"
}

// Store is the shop's view of its database. Calls block for one query. The shop
// does the queueing, and never exceeds its configured connections to either server.
type Store interface {
	LoginStore
	ViewStore
	ListingStore
	Stream
	// Read returns the row as it was when the query began.
	Read(from Role, id string) (Product, error)
	// ReadEntry is Read, in a time drawn from takes in place of database.query_time.
	ReadEntry(from Role, id string, takes QueryTime) (Product, error)
	// Version is the version of that row. It reads only an index, so it is quick however slow a row's query is.
	Version(from Role, id string) (int64, error)
	// SetPrice commits on the primary and returns the new row. It creates nothing.
	SetPrice(id string, price int64) (Product, error)
	// Create and Delete do likewise. They return the zero Product if there is one already, and if there is none.
	Create(id string, price int64) (Product, error)
	Delete(id string) (Product, error)
}

// CacheKey names a product in the cache. The braces make the id its hash tag.
func CacheKey(id string) string { return "product:{" + id + "}" }

// StreamRetention is how many of the latest changes a Stream keeps.
const StreamRetention = 100_000

// Position numbers the changes 1, 2, 3 in the order of their commits, with no gaps. Zero is before the first.
type Position int64

// Change is one committed write: the row as it left it.
type Change struct {
	Position Position
	ID       string
	Product
	// Age is the time from its commit on the primary until it was read from the stream.
	Age time.Duration
}

// Stream is the database's outbox: each write adds its Change in its own transaction, so
// neither exists without the other. It has connections of its own, outside the shop's pools.
type Stream interface {
	// Changes returns the oldest changes after a position, in order, without waiting for more.
	// The replica shows a change only once it has the row. Once a position has been
	// returned no lower one appears, and one that is skipped has passed out of retention.
	Changes(from Role, after Position, most int) ([]Change, error)
}

// MaxProducts is the largest catalog that the shop stocks: start-up touches every product.
const MaxProducts = 20_000_000

// MaxLocalProducts is the largest catalog that real servers are stocked with.
const MaxLocalProducts = 2_000_000

// Catalog lists the products that exist. Rank 1 is the most popular.
type Catalog interface {
	Len() int64
	ID(rank int64) string
	Rank(id string) (int64, bool)
}

// CheckCatalog refuses a catalog that the shop cannot stock.
func CheckCatalog(c Catalog) error {
	if c.Len() > MaxProducts {
		return fmt.Errorf("the reference shop stocks at most %s products, not %s; use fewer keys, or a target of your own",
			units.Count(MaxProducts), units.Count(c.Len()))
	}
	return nil
}

// Original is a product before any write. Neighbours differ, so that a mixed-up key shows.
func Original(rank int64) Product {
	return Product{Price: 700 * (1 + (rank-1)%100), Version: 1 + (rank-1)%10}
}
