package driver

import (
	"errors"
	"io"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/results"
)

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
	// OtherReplicas follow Replica in the profile's list.
	OtherReplicas []string
	// IdleReplicas is how many more the profile says that there are, which the application does not read.
	IdleReplicas int
	// Lazy has Open connect to no server until that one is needed.
	Lazy bool
}

// Replicas lists them all, in the profile's order.
func (c DatabaseConfig) Replicas() []string {
	if c.Replica == "" && len(c.OtherReplicas) == 0 {
		return nil
	}
	return append([]string{c.Replica}, c.OtherReplicas...)
}

// DatabaseClient is a connection to a primary, a replica or both. It may also be a control.ReplicaSet, a QueryCounter or a RowReader.
type DatabaseClient interface {
	control.Replica
	io.Closer
}

// QueryCounter can count the application's queries, for db_qps.
type QueryCounter interface {
	// Queries returns running totals, under any names that keep apart those which can be reset separately.
	Queries() (map[string]float64, error)
}

// UseReader can tell how busy the application keeps each server.
type UseReader interface {
	// Use leaves out a server that does not answer. It needs no grant, and says more with those of db_qps.
	Use() []results.DatabaseReading
}

// ServerFinder is a QueryCounter that can tell whether it reaches every server.
type ServerFinder interface {
	// Coverage comes after a call of Queries that succeeded.
	Coverage() Coverage
}

// Coverage says which servers' queries are counted.
type Coverage struct {
	// These are the fields of results.Signal.
	Primary, WithoutWrites bool
	Uncounted              string
	// Denied is set if Uncounted is about what a named server would not show, as for want of a grant.
	Denied bool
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

// ErrNotTimeable refuses an address that no ReplyTimer can use.
var ErrNotTimeable = errors.New("this is not a URL that can be measured; write redis://HOST:PORT, memcached://HOST:PORT, " +
	"postgres://USER@HOST:PORT/DATABASE, mysql://USER@HOST:PORT/DATABASE or http://HOST:PORT/PAGE, with special characters in a password percent-encoded")
