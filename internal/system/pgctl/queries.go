package pgctl

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// queryCounter counts the queries on every server that the profile names.
type queryCounter struct {
	idleReplicas int

	mu sync.Mutex
	// servers has the replicas, and then the primary.
	servers []*statements
	// counted is set once every server has been read.
	counted bool
	// lacksPrimary says why the primary was taken out of servers.
	lacksPrimary error
}

// newQueryCounter connects at the first count. primary and replica may be nil.
func newQueryCounter(primary, replica *session, config driver.DatabaseConfig) *queryCounter {
	q := &queryCounter{idleReplicas: config.IdleReplicas}
	if replica != nil {
		q.servers = append(q.servers, &statements{session: replica.clone(), key: "replica"})
	}
	others, _ := parseOtherReplicas(config) // parseDSNs has reported any mistake
	for i, other := range others {
		q.servers = append(q.servers, &statements{session: &session{config: other}, key: otherReplicaKey(i)})
	}
	if primary != nil {
		q.servers = append(q.servers, &statements{session: primary.clone(), key: primaryKey, onlyReads: replica != nil})
	}
	return q
}

const primaryKey = "primary"

func (q *queryCounter) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.servers {
		s.session.close()
	}
}

// Queries returns how often each statement has run in this database on each server, less cachedrill's own.
// The counts are kept apart because a server can evict or reset each, which a sum would hide.
func (c *Control) Queries() (map[string]float64, error) { return c.queries.count() }

func (q *queryCounter) count() (map[string]float64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.servers) == 0 {
		return nil, errors.New("no database to count queries on; give database.replica or database.primary")
	}
	// All are asked at once, so that their sum is of one moment.
	calls, errs := make([]map[string]float64, len(q.servers)), make([]error, len(q.servers))
	var reading sync.WaitGroup
	for i, s := range q.servers {
		reading.Go(func() { calls[i], errs[i] = s.calls() })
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
			return nil, fmt.Errorf("database.%s: %w", s.key, errs[i])
		case errs[i] != nil:
			return nil, errs[i]
		case !q.repeats(i):
			maps.Copy(all, calls[i])
		}
	}
	q.counted = true
	return all, nil
}

// repeats reports whether an earlier address has led to the same server.
func (q *queryCounter) repeats(i int) bool {
	id := q.servers[i].session.identity()
	return !id.Started.IsZero() && slices.ContainsFunc(q.servers[:i], func(s *statements) bool { return s.session.identity().SameProcess(id) })
}

// followersSQL counts the standbys that stream from a server, and says whether it is one itself. Any user may see these columns.
// A logical subscriber is connected to a database, and the backup tools go by their default names.
const followersSQL = `SELECT count(*), pg_is_in_recovery() FROM pg_stat_replication AS r JOIN pg_stat_activity AS a USING (pid)
	WHERE a.datid IS NULL AND r.application_name !~ '^(pg_basebackup|pg_receivewal|barman_)'`

// Coverage implements driver.ServerFinder.
func (c *Control) Coverage() (coverage driver.Coverage) {
	q := c.queries
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lacksPrimary != nil {
		return driver.Coverage{Uncounted: fmt.Sprintf("the primary's queries cannot be counted: %v", q.lacksPrimary)}
	}
	known, named := 0, 0
	for i, s := range q.servers {
		if s.key == primaryKey {
			coverage.Primary, coverage.WithoutWrites = true, s.onlyReads
		}
		var followers, standby string
		// A server that only speaks PostgreSQL's protocol may not have the view.
		if q.repeats(i) || s.session.row(followersSQL, &followers, &standby) != nil {
			continue
		}
		n, _ := strconv.Atoi(followers) // a count is a number
		known += n
		if standby == yes && c.primary != nil {
			named++
		}
	}
	if unnamed := known - named; unnamed > q.idleReplicas {
		coverage.Uncounted = fmt.Sprintf("the database has %s whose queries are not counted; list each by its own address under database.replica, "+
			"or set database.idle_replicas: %d if the application reads none of them", units.Counted(unnamed, "replica"), unnamed)
	}
	return coverage
}

// statements reads one server's pg_stat_statements on a connection of its own, so that a fault never delays a sample.
type statements struct {
	session *session
	// key names the server in the profile's database block.
	key string
	// onlyReads is set for a primary that has a replica. A cache spares it no write, and the run's own go there.
	onlyReads bool

	// view is empty until the extension has been found and checked.
	view, filter string
	// counts says, for each statement in the last sample, whether it counts.
	counts map[string]bool
}

func (s *statements) calls() (map[string]float64, error) {
	if s.view == "" {
		if err := s.locate(); err != nil {
			return nil, err
		}
	}
	rows, err := s.read(false)
	if err != nil {
		return nil, err
	}
	// The server reads all texts from a file, so ask for them only when a statement is new.
	for _, row := range rows {
		if _, known := s.counts[row.identity]; !known {
			rows, err = s.learnTexts()
			if err != nil {
				return nil, err
			}
			break
		}
	}
	calls := make(map[string]float64, len(rows))
	for _, row := range rows {
		if s.counts[row.identity] {
			calls[row.identity] += row.calls
		}
	}
	return calls, nil
}

// locate finds the extension, and refuses every set-up in which it would count nothing.
func (s *statements) locate() error {
	var schema, version, track, queryIDs, nested string
	err := s.session.row(`SELECT extnamespace::regnamespace, extversion,
		current_setting('pg_stat_statements.track', true), current_setting('compute_query_id', true),
		EXISTS (SELECT FROM pg_proc WHERE proname = 'pg_stat_statements' AND 'toplevel' = ANY (proargnames))
		FROM (SELECT) AS one LEFT JOIN pg_extension ON extname = 'pg_stat_statements'`,
		&schema, &version, &track, &queryIDs, &nested)
	switch {
	case err != nil:
		return err
	case track == "":
		return errors.New("pg_stat_statements is not loaded; add it to shared_preload_libraries, restart the server, and run CREATE EXTENSION pg_stat_statements on the primary")
	case version == "":
		return errors.New("pg_stat_statements is not installed in this database; on the primary, run: CREATE EXTENSION pg_stat_statements")
	case track == "none":
		return errors.New("pg_stat_statements counts nothing; set pg_stat_statements.track = top")
	case queryIDs == "off":
		return errors.New("pg_stat_statements counts nothing; set compute_query_id = auto")
	}
	s.view = schema + ".pg_stat_statements"
	s.filter = "dbid = (SELECT oid FROM pg_database WHERE datname = current_database())"
	if nested == yes {
		s.filter += " AND toplevel"
	}
	return nil
}

type statementRow struct {
	identity string
	calls    float64
	counts   bool
}

// notARead matches the start of a write, or of what a client sends around one. Comments may come first.
var notARead = regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*` +
	`(?:insert|update|delete|merge|begin|start|commit|end|rollback|savepoint|release|set|reset|discard|deallocate)\b`)

func (s *statements) read(texts bool) ([]statementRow, error) {
	rows, err := s.session.rows(fmt.Sprintf("SELECT userid, queryid, calls, strpos(query, '%s') > 0, left(query, 1000) FROM %s(%t) WHERE %s",
		control.QueryMark, s.view, texts, s.filter))
	if err != nil {
		return nil, fmt.Errorf("reading pg_stat_statements: %w", err)
	}
	parsed := make([]statementRow, len(rows))
	for i, row := range rows {
		if row[1] == "" {
			return nil, fmt.Errorf("user %s cannot see other users' statements; on the primary, run: GRANT pg_read_all_stats TO %[1]s", s.session.role())
		}
		calls, err := strconv.ParseFloat(row[2], 64)
		if err != nil {
			return nil, fmt.Errorf("reading pg_stat_statements: %w", err)
		}
		leftOut := row[3] == yes || s.onlyReads && notARead.MatchString(row[4])
		parsed[i] = statementRow{identity: s.key + "/" + row[0] + "/" + row[1], calls: calls, counts: !leftOut}
	}
	return parsed, nil
}

func (s *statements) learnTexts() ([]statementRow, error) {
	rows, err := s.read(true)
	if err != nil {
		return nil, err
	}
	s.counts = make(map[string]bool, len(rows))
	for _, row := range rows {
		s.counts[row.identity] = row.counts
	}
	return rows, nil
}
