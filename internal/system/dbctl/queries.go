package dbctl

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// Counter counts the queries on one server, less cachedrill's own.
type Counter interface {
	// Count returns running totals, under any names that keep apart those which can be reset separately.
	Count() (map[string]float64, error)
	// IsReplica comes after a Count that succeeded.
	IsReplica() bool
	// QueryTime is the seconds that the queries of the last Count took in all, or 0 if the server does not say.
	QueryTime() float64
	// Connections counts the application's, and those of them that are in a query or a transaction.
	Connections() (open, active int, err error)
}

// queryCounter counts the queries on every server that the profile names.
type queryCounter struct {
	idleReplicas int

	mu sync.Mutex
	// servers has the replicas, and then the primary.
	servers []countedServer
	// counted is set once every server has been read.
	counted bool
	// lacksPrimary says why the primary was taken out of servers.
	lacksPrimary error
}

type countedServer struct {
	Counter
	session *Session
	// onlyReads is set for a primary that has a replica. A cache spares it no write, and the run's own go there.
	onlyReads bool
	// counts says whether Count has worked for Use, and is nil until that is tried.
	counts *bool
}

func (c *Client) newQueryCounter(replicas []*Session, idle int) *queryCounter {
	q := &queryCounter{idleReplicas: idle}
	add := func(server *Session, onlyReads bool) {
		own := c.spare(server)
		q.servers = append(q.servers, countedServer{Counter: c.dialect.NewCounter(own, onlyReads), session: own, onlyReads: onlyReads})
	}
	for _, replica := range replicas {
		add(replica, false)
	}
	if c.primary != nil {
		add(c.primary, len(replicas) > 0)
	}
	return q
}

// Queries implements driver.QueryCounter. The servers' counts are kept apart because each can be reset, which a sum would hide.
func (c *Client) Queries() (map[string]float64, error) {
	q := c.queries
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.servers) == 0 {
		return nil, errors.New("no database to count queries on; give database.replica or database.primary")
	}
	// All are asked at once, so that their sum is of one moment.
	counts, errs := make([]map[string]float64, len(q.servers)), make([]error, len(q.servers))
	var reading sync.WaitGroup
	for i, s := range q.servers {
		reading.Go(func() { counts[i], errs[i] = s.Count() })
	}
	reading.Wait()
	all := map[string]float64{}
	for i, s := range q.servers {
		switch {
		case errs[i] != nil && s.onlyReads && !q.counted:
			// The replicas alone can still show that a bound is broken.
			s.session.close()
			q.servers, q.lacksPrimary = q.servers[:i], errs[i]
		case errs[i] != nil && i > 0:
			return nil, fmt.Errorf("database.%s: %w", s.session.Key, errs[i])
		case errs[i] != nil:
			return nil, errs[i]
		case !q.repeats(i):
			for name, count := range counts[i] {
				all[s.session.Key+"/"+name] = count
			}
		}
	}
	q.counted = true
	return all, nil
}

// repeats reports whether an earlier address has led to the same server.
func (q *queryCounter) repeats(i int) bool {
	id := q.servers[i].session.Identity()
	return id.Known() && slices.ContainsFunc(q.servers[:i], func(s countedServer) bool { return s.session.Identity().Same(id) })
}

// Coverage implements driver.ServerFinder.
func (c *Client) Coverage() (coverage driver.Coverage) {
	q := c.queries
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lacksPrimary != nil {
		return driver.Coverage{Uncounted: fmt.Sprintf("the primary's queries cannot be counted: %v", q.lacksPrimary), Denied: true}
	}
	known, listed := 0, 0
	for i, s := range q.servers {
		if s.session.Key == primaryKey {
			coverage.Primary, coverage.WithoutWrites = true, s.onlyReads
		}
		if q.repeats(i) {
			continue
		}
		followers, err := c.dialect.Followers(s.session)
		if err != nil {
			coverage.Uncounted = fmt.Sprintf("there is no telling whether the database has other replicas: %v", err)
			coverage.Denied = true
		}
		known += followers
		if c.primary != nil && s.IsReplica() {
			listed++
		}
	}
	if unnamed := known - listed; unnamed > q.idleReplicas && !coverage.Denied {
		coverage.Uncounted = fmt.Sprintf("the database has %s whose queries are not counted; list each by its own address under database.replica, "+
			"or set database.idle_replicas: %d if the application reads none of them", units.Counted(unnamed, "replica"), unnamed)
	}
	return coverage
}
