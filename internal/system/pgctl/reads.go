package pgctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// statements reads pg_stat_statements on a connection of its own, so that a fault never delays a sample.
type statements struct {
	session *session

	mu sync.Mutex
	// view is empty until the extension has been found and checked.
	view, filter string
	// own says, for each statement in the last sample, whether it is cachedrill's.
	own map[string]bool
}

// Queries returns how often each statement has run in this database, on the replica
// or else the primary, less cachedrill's own. The counts are kept apart because
// the server can evict or reset each, which a sum would hide.
func (c *Control) Queries() (map[string]float64, error) {
	s := &c.statements
	if s.session == nil {
		return nil, errors.New("no database to count queries on; give database.replica or database.primary")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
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
		if _, known := s.own[row.identity]; !known {
			rows, err = s.learnTexts()
			if err != nil {
				return nil, err
			}
			break
		}
	}
	calls := make(map[string]float64, len(rows))
	for _, row := range rows {
		if !s.own[row.identity] {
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
	own      bool
}

func (s *statements) read(texts bool) ([]statementRow, error) {
	rows, err := s.session.rows(fmt.Sprintf("SELECT userid, queryid, calls, strpos(query, '%s') > 0 FROM %s(%t) WHERE %s",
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
		parsed[i] = statementRow{identity: strings.Join(row[:2], "/"), calls: calls, own: row[3] == yes}
	}
	return parsed, nil
}

func (s *statements) learnTexts() ([]statementRow, error) {
	rows, err := s.read(true)
	if err != nil {
		return nil, err
	}
	s.own = make(map[string]bool, len(rows))
	for _, row := range rows {
		s.own[row.identity] = row.own
	}
	return rows, nil
}

// pg_stat_statements tells statements apart by their structure and not by their comments. These two
// have one that no application's has, or the mark would hide the application's calls along with ours.
const (
	readOnlySQL = "SELECT " + control.QueryMark + " set_config('transaction_read_only', 'on', true), set_config('statement_timeout', '2s', true) " +
		"FROM (SELECT NULL::name) AS cachedrill"
	valueSQL = "SELECT " + control.QueryMark + " left(found::text, 1048576), NULL::name FROM (%s\n) AS cachedrill (found) LIMIT 1"
)

// valueReader runs the query under "value" on one server. It has a connection
// of its own, made at the first call, so that it never delays a fault.
type valueReader struct {
	session   *session
	statement string
}

// Rows implements driver.RowReader.
func (c *Control) Rows() (primary, replica layers.Source) {
	return c.primaryValue.source(), c.replicaValue.source()
}

func (r *valueReader) source() layers.Source {
	if r == nil {
		return nil
	}
	return func(id string) (layers.Content, error) {
		return withConn(r.session, func(ctx context.Context) (layers.Content, error) { return r.query(ctx, id) })
	}
}

func newValueReader(on *session, query string) *valueReader {
	if on == nil || query == "" {
		return nil
	}
	return &valueReader{on.clone(), fmt.Sprintf(valueSQL, strings.TrimRight(query, "; \t\r\n"))}
}

// query returns the first column of the first row. It sends one batch, which is one read-only transaction,
// and so leaves no setting behind in a pooler.
func (r *valueReader) query(ctx context.Context, id string) (layers.Content, error) {
	var batch pgconn.Batch
	batch.ExecParams(readOnlySQL, nil, nil, nil, nil)
	batch.ExecParams(r.statement, [][]byte{[]byte(id)}, nil, nil, nil)
	replies, err := r.session.conn.ExecBatch(ctx, &batch).ReadAll()
	if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && strings.HasPrefix(refusal.Code, "22") {
		// The message of a data exception may quote a row.
		return layers.Content{}, fmt.Errorf("the query met a value that does not fit its type (SQLSTATE %s); check its casts", refusal.Code)
	}
	if err != nil || len(replies) < 2 || len(replies[1].Rows) == 0 {
		return layers.Content{}, err
	}
	return layers.Content{Found: true, Texts: []string{string(replies[1].Rows[0][0])}}, nil
}

func (r *valueReader) close() {
	if r != nil {
		r.session.close()
	}
}

// ownSelect begins each statement with the mark by which db_qps leaves it out.
const ownSelect = "SELECT " + control.QueryMark + " "

type signalSession struct {
	dsn  string
	conn *pgconn.PgConn
}

// NewSession implements driver.SQLReader.
func (Driver) NewSession(dsn string) driver.SQLSession { return &signalSession{dsn: dsn} }

// Select sends one batch, which the server runs as one transaction. BEGIN and
// COMMIT could not be told from the application's own in pg_stat_statements.
// For the same reason each query is wrapped, which gives it an entry to itself.
func (s *signalSession) Select(queries []string, timeout time.Duration) ([]driver.Rows, error) {
	// The server's own timeout comes first, and keeps the connection.
	ctx, cancel := context.WithTimeout(context.Background(), timeout+time.Second)
	defer cancel()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	var batch pgconn.Batch
	batch.ExecParams(fmt.Sprintf(ownSelect+"set_config('transaction_read_only', 'on', true), set_config('statement_timeout', '%d', true) "+
		"FROM (SELECT) AS cachedrill_signal", timeout.Milliseconds()), nil, nil, nil, nil)
	for _, query := range queries {
		batch.ExecParams(ownSelect+"* FROM ("+strings.TrimRight(query, "; \t\r\n")+"\n) AS cachedrill_signal LIMIT 2", nil, nil, nil, nil)
	}
	answers, err := s.conn.ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("the query failed: %w", err)
	}
	if len(answers) != 1+len(queries) {
		return nil, errors.New("the server did not answer every statement")
	}
	var rows []driver.Rows
	for _, answer := range answers[1:] {
		rows = append(rows, answer.Rows)
	}
	return rows, nil
}

func (s *signalSession) connect(ctx context.Context) error {
	if s.conn != nil && !s.conn.IsClosed() {
		return nil
	}
	// An empty DSN would mean whatever server the environment names.
	config, err := pgconn.ParseConfig(s.dsn)
	if err != nil || s.dsn == "" {
		return errors.New("the database's DSN is missing or malformed")
	}
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "cachedrill")
	s.conn, err = pgconn.ConnectConfig(ctx, config)
	return safeError(err, config)
}

func (s *signalSession) Close() { hangUp(s.conn) }
