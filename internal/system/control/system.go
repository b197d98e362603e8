// Package control is the seam between faults and what they act on: the interfaces that
// the real clients and the models implement, and the undos that the journal keeps.
package control

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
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

// Scope is what a fault would touch, as preflight found it. It is for showing to the user.
type Scope struct {
	// Servers names each one by its address and its identity.
	Servers []string
	// Keys is a sample of the cache keys that would be lost.
	Keys []string
}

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

// Prober opens paths through the network.
type Prober interface {
	// Open checks the URL, which may hold ${env:NAME}. It does not connect.
	Open(through string, certificates *tlsconfig.Config) (Path, error)
}

// Path is a way to a server. It is safe for concurrent use.
type Path interface {
	// Measure times a reply of size bytes, or the smallest one if size is 0. The
	// time to connect is not in the result, but counts towards limit.
	Measure(size int, limit time.Duration) (time.Duration, error)
	Close()
}

// The ways in which a network fault makes Path.Measure fail.
var (
	ErrSilent = errors.New("no reply came")
	ErrCut    = errors.New("the connection was cut")
)

// Toxiproxy is the API of Toxiproxy servers. Each toxic's Server must have its secrets filled in.
type Toxiproxy interface {
	// CheckProxy makes sure that the proxy exists and is enabled, and returns the address of the server behind it.
	CheckProxy(Toxic) (upstream string, err error)
	// Add puts the toxic on every reply that crosses the proxy.
	Add(toxic Toxic, kind string, attributes map[string]int64) error
	// Remove succeeds only when Toxiproxy says that it has no such toxic.
	Remove(Toxic) error
}
