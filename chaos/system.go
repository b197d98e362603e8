package chaos

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/command"
	"github.com/cachedrill/cachedrill/internal/tlsconfig"
)

// System is what faults act on. A part is nil if the profile does not name it.
// The real clients and the shop's models implement the same interfaces, and every
// call returns within a few seconds.
type System struct {
	Cache Cache
	// CacheKey turns a key's id into its name in the cache.
	CacheKey func(id string) (string, error)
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
	// Commands is set only if the user allows the profile to run commands.
	Commands *command.Runner
	Journal  Journal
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

func (n Needs) missingFrom(system System) error {
	switch {
	case n.Commands && system.Commands == nil:
		return errors.New("it runs a command; pass --allow-exec")
	case n.Cache && system.Cache == nil:
		return errors.New("there is no connection to the cache")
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

// Replica controls how far a database replica is behind its primary.
type Replica interface {
	// CanDelay checks the privileges for SetDelay and Lag without changing anything.
	CanDelay() error
	// Delay returns the setting in a form that SetDelay restores exactly.
	Delay() (Delay, error)
	SetDelay(Delay) error
	// CanMeasure checks the privileges for Lag alone, and CanPause those for SetPaused too.
	CanMeasure() error
	CanPause() error
	Paused() (bool, error)
	SetPaused(bool) error
	// Lag commits an empty transaction on the primary and measures how long the
	// replica takes to apply it. It gives up after limit, and returns limit.
	Lag(limit time.Duration) (time.Duration, error)
}

// Delay is a replica's apply delay.
type Delay struct {
	Length time.Duration `json:"length"`
	// Override is false if Length comes from the server's own configuration.
	// Setting such a Delay removes the override instead of pinning Length.
	Override bool `json:"override"`
}

// ShopDatabase controls how long the reference shop's queries take.
type ShopDatabase interface {
	QueryTime() time.Duration
	SetQueryTime(time.Duration)
	// TimeQuery runs the shop's own query, outside its queue, and measures it.
	TimeQuery() (time.Duration, error)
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
