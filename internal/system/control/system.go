// Package control is the seam between faults and what they act on: the interfaces that
// the real clients and the models implement, and the undos that the journal keeps.
package control

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

// System is what faults act on. A part is nil if the profile does not name it.
// The real clients and the shop's models implement the same interfaces, and every
// call returns within a few seconds.
type System struct {
	Cache    Cache
	CacheKey keyname.Format
	// LooksLikeID, if set, reports whether text could be a key's id.
	LooksLikeID func(text string) bool
	// CacheDisposable is the profile's word that everything on the cache's servers may go.
	CacheDisposable bool
	// RunLength is how long the load lasts, which a fault without `for` does too. It is 0 if unknown.
	RunLength time.Duration
	// KeyID gives the id of the key at a rank; 1 is the most popular.
	KeyID func(rank int64) string
	// Processes is set only for a cache that cachedrill started itself.
	Processes Processes
	Replica   Replica
	// ShopDatabase, ShopRelease and ShopOrigin are set only for the reference shop.
	ShopDatabase ShopDatabase
	ShopRelease  ShopRelease
	ShopOrigin   ShopOrigin
	// ShopReplicas is set only for the reference shop, if its cache has replicas.
	ShopReplicas ShopReplicas
	Network      Prober
	Toxiproxy    Toxiproxy
	// Filler is set only for a Valkey target.
	Filler FillerRemover
	// Commands is set only if the user allows the profile to run commands.
	Commands *command.Runner
	Journal  Journal
	Watchdog Watchdog
	// Env looks up ${env:NAME} in the address of Toxiproxy.
	Env func(name string) (string, error)
}

// Journal keeps each undo where it outlives the process.
type Journal interface {
	// Pending is called before the injection, which does not happen if it fails.
	Pending(step string, u Undo) error
	// Done is called once the undo has succeeded.
	Done(step string)
}

// Needs says which parts of a System a step uses.
type Needs struct {
	Cache, CacheKey, Processes bool
	// Database means both a primary and a replica.
	Database bool
	// Shop means the reference shop, in this process.
	Shop              bool
	Commands, Network bool
	// Target means a Valkey target, which need not be the profile's cache.
	Target bool
}

func (n Needs) missingFrom(system System) error {
	switch {
	case n.Commands && system.Commands == nil:
		return errors.New("it runs a command; pass --allow-exec")
	case n.Cache && system.Cache == nil:
		return errors.New("there is no connection to the cache")
	case n.Target && system.Filler == nil:
		return errors.New("there is no connection to a Valkey target")
	case n.Processes && system.Processes == nil:
		return errors.New("the cache's servers belong to another process")
	case n.Shop && system.ShopDatabase == nil:
		return errors.New("the reference shop belongs to another process")
	case n.Database && system.Replica == nil:
		return errors.New("there is no connection to the database")
	default:
		return nil
	}
}
