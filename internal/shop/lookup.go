package shop

import "time"

// Lookup is one of the keys that a page asks the cache for in one round trip, and what came of it.
type Lookup struct {
	Key   string
	Found Entry
	// Left is the life that Found still has.
	Left time.Duration
	// Err is set if the key's shard did not answer. The other keys' shards may have.
	Err error
}

// KeyForm is how the first release names one of the page's entries: a product's id goes between the two.
type KeyForm struct{ Prefix, Suffix string }

// PageCache is a Cache that can find a page's entries without their keys, which a hit has no other use for.
type PageCache interface {
	// GetPage is GetAll for the first release's keys of each entry, in order, and leaves Key alone.
	// It reports false, and does nothing, for a product that it does not know.
	GetPage(id string, lookups []Lookup) bool
}
