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
	"errors"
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

// CacheConfig is a profile's cache block, as far as it says how to reach the cache.
type CacheConfig struct {
	URL string `yaml:"url" doc:"Needed by faults and INFO signals. The Valkey or Redis server, any node of its cluster, or a Sentinel: redis://user:password@host:6379/0, or rediss:// for TLS."`
	Key string `yaml:"key" doc:"A key's name in the cache, such as product:{${id}}. Faults lose only keys of this form. Needed by flush, kill-shard, limit-memory, shard_of, expire, the look at a stale entry and the prediction of each shard's share."`

	Disposable bool `yaml:"disposable" doc:"States that everything on these servers may go, so that a fault need not spare keys outside cache.key. Default false."`

	TLS      *tlsconfig.Config `yaml:"tls" doc:"Whom to trust, and a client certificate. Needs a rediss:// URL."`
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

// KeyPlacer can tell which shard holds a key, for predictions.
type KeyPlacer interface {
	// Placement returns a function that asks no server, and so can place many keys.
	Placement() (shards int, shardOf func(key string) int, err error)
}

// Database is a kind of database server. Only Open makes a lookup or a connection. It may also be an SQLReader.
type Database interface {
	// Hosts checks the addresses, and lists the hosts that Open may contact, without ports.
	Hosts(DatabaseConfig) ([]string, error)
	// Server identifies the server at an address, so that two runs do not change it at once.
	Server(address string) (host, port string, err error)
	// QueryCountSource tells a report's reader where db_qps comes from.
	QueryCountSource() string
	Open(DatabaseConfig) (DatabaseClient, error)
}

// DatabaseConfig is a profile's database block, as far as it says how to reach the servers.
type DatabaseConfig struct {
	Primary, Replica string
	// Value is a query for the value of the key $1.
	Value string
	// OtherReplicas follow Replica in the profile's list. Their queries are counted, and they get no fault.
	OtherReplicas []string
	// IdleReplicas is how many more the profile says that there are, which the application does not read.
	IdleReplicas int
}

// DatabaseClient is a connection to a primary, a replica or both. It may also be a QueryCounter or a RowReader.
type DatabaseClient interface {
	control.Replica
	io.Closer
}

// QueryCounter can count the application's queries, for db_qps.
type QueryCounter interface {
	// Queries returns running totals, under any names that keep apart those which can be reset separately.
	Queries() (map[string]float64, error)
}

// ServerFinder is a QueryCounter that can tell whether it reaches every server.
type ServerFinder interface {
	// Coverage comes after a call of Queries that succeeded.
	Coverage() Coverage
}

// Coverage says which servers' queries are counted. Its fields are those of results.Signal.
type Coverage struct {
	Primary, WithoutWrites bool
	Uncounted              string
}

// RowReader can run the query under database.value.
type RowReader interface {
	// Rows returns nil for a server that is not given, and for both if there is no query.
	Rows() (primary, replica layers.Source)
}

// SQLReader can run the queries of sql signals.
type SQLReader interface {
	// NewSession connects at the first Select.
	NewSession(address string) SQLSession
}

// SQLSession is one signal's connection.
type SQLSession interface {
	// Select runs the queries in one read-only transaction, which db_qps does not count. Each gives at most two rows.
	Select(queries []string, timeout time.Duration) ([]Rows, error)
	Close()
}

// Rows is a query's result as text, by row and column. NULL is nil.
type Rows = [][][]byte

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

// ErrNotTimeable refuses an address that no ReplyTimer can use.
var ErrNotTimeable = errors.New("this is not a URL that can be measured; write redis://HOST:PORT, postgres://USER@HOST:PORT/DATABASE " +
	"or http://HOST:PORT/PAGE, with special characters in a password percent-encoded")

// FileChecker is a ReplyTimer whose addresses can name files, such as certificates.
type FileChecker interface {
	// CheckFiles refuses a file that would be unsafe to read whole. It must come before Dialer.
	CheckFiles(address string) error
}
