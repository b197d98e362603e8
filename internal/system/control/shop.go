package control

import "time"

// ShopDatabase controls how long the reference shop's queries take.
type ShopDatabase interface {
	QueryTime() time.Duration
	SetQueryTime(time.Duration)
	// TimeQuery runs the shop's own query, outside its queue, and measures it.
	TimeQuery() (time.Duration, error)
}

// ShopRelease controls the format of the reference shop's cache keys.
type ShopRelease interface {
	// NextKeys is a pattern for the names that the shop will use after Deploy.
	NextKeys() string
	Deploy()
}

// ShopOrigin controls the reference shop's pages, which stand behind its edge.
type ShopOrigin interface {
	SetFailing(bool)
	// TryPage renders a page as it would for the edge.
	TryPage() error
}

// ShopReplicas controls the replication within the reference shop's cache.
type ShopReplicas interface {
	// CutReplicas keeps a shard's replicas from receiving anything, or lets them catch up. They can still be promoted.
	CutReplicas(shard int, cut bool) error
	// Replicates reports whether a write to the shard's primary reaches a replica, allowing wait beyond the usual lag.
	Replicates(shard int, wait time.Duration) (bool, error)
}
