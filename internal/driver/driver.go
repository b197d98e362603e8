// Package driver says what cachedrill needs of a target protocol, a cache or a database.
//
// A driver is a package that implements Target, Cache or Database, and has a row in the table of
// package drivers. The other interfaces are capabilities: a driver has those that its server
// allows, and a feature that needs a missing one is left out or says so. What faults can do to a
// cache or a database is in package control.
//
// Addresses reach a driver with their secrets filled in, so its errors must not quote them.
package driver

import (
	"context"
	"crypto/tls"
	"io"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/target"
)

// Target is a protocol over which load is sent. Only Open makes a lookup or a connection.
type Target interface {
	Check(*target.Config, target.Inputs) error
	Hosts(*target.Config, target.Inputs) ([]string, error)
	// Open also says what is under load. That description may have secrets in it.
	Open(*target.Config, TargetOptions) (client target.Target, description string, err error)
}

// TargetOptions is what a target needs beside its block of the profile.
type TargetOptions struct {
	target.Inputs
	// Written lists the ids that the run writes. It is set only if the target is a cache.
	Written []string
	// Seed differs between the workers of a run.
	Seed uint64
}

// Cache is a kind of cache server. Only Open makes a lookup or a connection.
type Cache interface {
	Check(CacheConfig) error
	// Hosts lists the hosts that Open contacts first, without ports.
	Hosts(CacheConfig) ([]string, error)
	Open(CacheConfig) (CacheClient, error)
}

// CacheConfig is a profile's cache block, as far as it says how to reach one of the addresses in its url.
type CacheConfig struct {
	URL string `yaml:"-"`
	Key string `yaml:"key" doc:"A key's name in the cache, such as product:{${id}}. Faults lose only keys of this form. Needed by flush, kill-shard, limit-memory, shard_of, expire, the look at a stale entry and the prediction of each shard's share."`

	Disposable bool `yaml:"disposable" doc:"States that everything on these servers may go, so that a fault need not spare keys outside cache.key. Default false."`

	TLS      *tlsconfig.Config `yaml:"tls" doc:"Whom to trust, and a client certificate. Needs a rediss:// or memcacheds:// URL."`
	Sentinel *Sentinel         `yaml:"sentinel" doc:"Says that url names a Sentinel. The URL's user, password and database are then the primary's."`
}

// Sentinel says how to ask Sentinel for the primary.
type Sentinel struct {
	Primary  string   `yaml:"primary" required:"true" doc:"The name under which Sentinel watches the primary."`
	User     string   `yaml:"user" doc:"The user on the Sentinels themselves. Default: none."`
	Password string   `yaml:"password" doc:"The password on the Sentinels themselves. Default: none."`
	Others   []string `yaml:"others" doc:"More Sentinels, as host:port, to ask when the URL's does not answer."`
}

// CacheClient is a connection to a cache. It may also be an EntryPeeker, a StatsReader or a KeyPlacer.
type CacheClient interface {
	control.Cache
	io.Closer
	// Reach fails, with a problem at the key "url", unless the cache answers. Open leaves
	// that to it, because an undo must work while a server is down.
	Reach() error
}

// BalancerProbes is how many new connections Reach makes, to see whether they all lead to one server.
const BalancerProbes = 8

// PoolMember is what a CacheClient must have to be one of a pool's servers.
type PoolMember interface {
	CacheClient
	EntryPeeker
	StatsReader
	control.CacheLimiter
	control.CacheKeys
	control.CacheCensus
	control.CacheIdentities
	control.CachePauser
	control.CacheTraffic
	control.CacheUse
}

// EntryPeeker can read an entry without changing its TTL or its rank for eviction.
type EntryPeeker interface {
	Peek(key string) (layers.Content, error)
}

// StatsReader can report the cache's own statistics, for info signals and shard_share.
type StatsReader interface {
	// Stats leaves out a node that does not answer, and names it in an error beside the others' fields.
	Stats() (NodeStats, error)
}

// NodeStats has each node's fields, by the node's address.
type NodeStats = map[string]map[string]string

// RequestsField is a field that drivers add to each node's: the total of its reads and writes, without those of monitoring.
const RequestsField = "cachedrill_requests"

// KeyPlacer can tell which shard holds a key, for predictions.
type KeyPlacer interface {
	// Placement returns a function that asks no server, and so can place many keys.
	Placement() (shards int, shardOf func(key string) int, err error)
}

// ReplyTimer can time a server's replies, to confirm a network fault through the address under "through".
type ReplyTimer interface {
	// Dialer makes no lookup or connection. The address is a URL with a host.
	Dialer(address string, trust *tls.Config) (dial Dialer, hosts []string, err error)
}

// Dialer connects and logs in.
type Dialer = func(context.Context) (TimedConn, error)

// TimedConn is a connection that is ready for requests.
type TimedConn interface {
	// Fetch times replies of size bytes in all, or the smallest one if size is 0.
	Fetch(ctx context.Context, size int) (time.Duration, error)
	Close()
}

// FileChecker is a ReplyTimer whose addresses can name files, such as certificates.
type FileChecker interface {
	// CheckFiles refuses a file that would be unsafe to read whole. It must come before Dialer.
	CheckFiles(address string) error
}
