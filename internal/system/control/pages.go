package control

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// Pages is the target's read routes, as far as a purge needs them. It is safe for concurrent use.
type Pages interface {
	// Route finds a read route by its name. Without one, it takes the only route that could be meant.
	Route(name string) (PageRoute, error)
}

// PageRoute is a read route with an HTTP cache in front of it.
type PageRoute interface {
	Name() string
	// Clock is the one that times its pages.
	Clock() clock.Clock
	// Keys is how many keys the profile has.
	Keys() int64
	PurgeReach() PurgeReach
	// Purge sends the route's purge request for each key. It fails if one was refused.
	Purge(ids []string) error
	// Read reads the keys together, as a visitor would. Each place in ids keeps its connection, and so its server.
	Read(ids []string) []Page
}

// PurgeReach is what one purge request takes.
type PurgeReach int

// A request that is the same for every key is taken to purge them all.
const (
	NoPurge PurgeReach = iota
	PurgesOneKey
	PurgesAll
)

// Page is what one reply says of the cached copy behind it.
type Page struct {
	// Err is set if the read failed, and so says nothing.
	Err         error
	Sent, Ended time.Duration
	Hit         bool
	// Age is in whole seconds, and valid if HasAge is set.
	Age    time.Duration
	HasAge bool
	// Lifetime is how long a shared cache may keep the reply, or 0 if it does not say.
	Lifetime time.Duration
	// FilledBy is the cache's id for the request that fetched the copy, if it gives one.
	FilledBy string
}
