// Package dbctl is what the database drivers share: connections that stay with one server, the set of a
// profile's servers, the timing of lag and the sum of query counts. A driver supplies its Dialect.
package dbctl

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// Dialect is what differs between kinds of database.
type Dialect interface {
	// Parse makes no lookup or connection. Its error does not quote the DSN.
	Parse(dsn string) (Address, error)
	// NewReplica does not connect.
	NewReplica(Link) Replica
	// NewCounter does not connect.
	NewCounter(on *Session, onlyReads bool) Counter
	// Followers counts the replicas that stream from a server.
	Followers(*Session) (int, error)
	Activity(*Session) (control.Activity, error)
}

// Replica is one real replica of a primary.
type Replica interface {
	control.Replica
	control.ReplicaServer
}

// Client is a driver.DatabaseClient, whose own methods as a replica go to the first. It is safe for concurrent use.
type Client struct {
	Replica
	dialect Dialect
	// primary is nil if the profile leaves it out.
	primary  *Session
	replicas []Replica
	queries  *queryCounter
	// primaryValue and replicaValues are empty without a query for the value.
	primaryValue  layers.Source
	replicaValues []layers.Source
	// sessions has all that Close must close.
	sessions []*Session
}

var (
	_ control.ReplicaSet  = (*Client)(nil)
	_ driver.QueryCounter = (*Client)(nil)
	_ driver.ServerFinder = (*Client)(nil)
	_ driver.UseReader    = (*Client)(nil)
	_ driver.RowReader    = (*Client)(nil)
)

const primaryKey = "primary"

// parse returns a session for each server, which has not connected yet. primary is nil if the profile leaves it out.
func parse(dialect Dialect, config driver.DatabaseConfig) (primary *Session, replicas []*Session, err error) {
	var problems problem.List
	session := func(key, dsn string) *Session {
		dsn = strings.TrimSpace(dsn)
		if dsn == "" {
			problems.Addf(key, "the DSN is empty; write one, or remove it from the list")
			return nil
		}
		address, err := dialect.Parse(dsn)
		problems.Add(key, err)
		return &Session{Key: key, address: address, pinned: key != primaryKey}
	}
	if strings.TrimSpace(config.Primary) != "" {
		primary = session(primaryKey, config.Primary)
	}
	for place, dsn := range config.Replicas() {
		replicas = append(replicas, session(control.ReplicaKey(place, len(config.Replicas())), dsn))
	}
	return primary, replicas, problems.Err()
}

// named leaves out a primary that is nil.
func named(primary *Session, replicas []*Session) []*Session {
	if primary == nil {
		return slices.Clone(replicas)
	}
	return append([]*Session{primary}, replicas...)
}

// Hosts is driver.Database's.
func Hosts(dialect Dialect, config driver.DatabaseConfig) (hosts []string, err error) {
	primary, replicas, err := parse(dialect, config)
	if err != nil {
		return nil, err
	}
	for _, s := range named(primary, replicas) {
		for _, host := range s.address.Hosts() {
			if !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts, nil
}

// Open connects to every server that config names, unless it is lazy.
func Open(dialect Dialect, config driver.DatabaseConfig) (*Client, error) {
	primary, replicas, err := parse(dialect, config)
	if err != nil {
		return nil, err
	}
	c := &Client{dialect: dialect, primary: primary, sessions: named(primary, replicas)}
	if !config.Lazy {
		if err := c.connect(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	for _, s := range replicas {
		c.replicas = append(c.replicas, dialect.NewReplica(Link{Primary: primary, Replica: s, dialect: dialect}))
	}
	if len(replicas) == 0 {
		c.replicas = []Replica{dialect.NewReplica(Link{Primary: primary, dialect: dialect})}
	}
	c.Replica = c.replicas[0]
	c.queries = c.newQueryCounter(replicas, config.IdleReplicas)
	if config.Value != "" {
		c.openValues(replicas, config.Value)
	}
	return c, nil
}

func (c *Client) connect() error {
	errs := make([]error, len(c.sessions))
	var connecting sync.WaitGroup
	for i, s := range c.sessions {
		connecting.Go(func() { errs[i] = problem.Under(s.Key, s.connect()) })
	}
	connecting.Wait()
	return errors.Join(errs...)
}

// spare is another session to the same server, so that a sample and a fault never wait for each other. It connects when first used.
func (c *Client) spare(s *Session) *Session {
	spare := &Session{Key: s.Key, address: s.address, id: s.Identity()}
	c.sessions = append(c.sessions, spare)
	return spare
}

// Close disconnects. It does not undo a fault.
func (c *Client) Close() error {
	for _, s := range c.sessions {
		s.close()
	}
	return nil
}

// Replicas implements control.ReplicaSet.
func (c *Client) Replicas() (all []control.Replica) {
	for _, replica := range c.replicas {
		all = append(all, replica)
	}
	return all
}

// Together implements control.ReplicaSet.
func (*Client) Together(tasks []func()) {
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(task)
	}
	running.Wait()
}

// PrimaryActivity implements control.ReplicaSet.
func (c *Client) PrimaryActivity() (control.Activity, error) { return c.dialect.Activity(c.primary) }

func (c *Client) openValues(replicas []*Session, query string) {
	query = Trimmed(query)
	reader := func(on *Session) layers.Source {
		own := c.spare(on)
		return func(id string) (layers.Content, error) { return own.value(query, id) }
	}
	if c.primary != nil {
		c.primaryValue = reader(c.primary)
	}
	for _, s := range replicas {
		c.replicaValues = append(c.replicaValues, reader(s))
	}
}

// Trimmed is a user's query without the semicolon that may end it.
func Trimmed(query string) string { return strings.TrimRight(query, "; \t\r\n") }

// Rows implements driver.RowReader.
func (c *Client) Rows() (primary, replica layers.Source) {
	switch {
	case len(c.replicaValues) == 0:
		return c.primaryValue, nil
	case len(c.replicaValues) == 1 || c.primary == nil:
		return c.primaryValue, c.replicaValues[0]
	default:
		return c.primaryValue, c.replicaBehind
	}
}

// replicaBehind reads a key from the first replica that differs from the primary, since any one of them can be the source of a stale value.
func (c *Client) replicaBehind(id string) (content layers.Content, err error) {
	truth, err := c.primaryValue(id)
	if err != nil {
		return c.replicaValues[0](id)
	}
	for _, read := range c.replicaValues {
		content, err = read(id)
		if err != nil || content.Found != truth.Found || !slices.Equal(content.Texts, truth.Texts) {
			break
		}
	}
	return content, err
}
