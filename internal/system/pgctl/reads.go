package pgctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// pg_stat_statements tells statements apart by their structure and not by their comments. These two
// have one that no application's has, or the mark would hide the application's calls along with ours.
const (
	readOnlySQL = "SELECT " + control.QueryMark + " set_config('transaction_read_only', 'on', true), set_config('statement_timeout', '2s', true) " +
		"FROM (SELECT NULL::name) AS cachedrill"
	valueSQL = "SELECT " + control.QueryMark + " left(found::text, 1048576), NULL::name FROM (%s\n) AS cachedrill (found) LIMIT 1"
)

// Value sends one batch, which is one read-only transaction, and so leaves no setting behind in a pooler.
func (c *conn) Value(ctx context.Context, query, id string) (layers.Content, error) {
	var batch pgconn.Batch
	batch.ExecParams(readOnlySQL, nil, nil, nil, nil)
	batch.ExecParams(fmt.Sprintf(valueSQL, query), [][]byte{[]byte(id)}, nil, nil, nil)
	replies, err := c.ExecBatch(ctx, &batch).ReadAll()
	if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && strings.HasPrefix(refusal.Code, "22") {
		// The message of a data exception may quote a row.
		return layers.Content{}, fmt.Errorf("the query met a value that does not fit its type (SQLSTATE %s); check its casts", refusal.Code)
	}
	if err != nil || len(replies) < 2 || len(replies[1].Rows) == 0 {
		return layers.Content{}, err
	}
	return layers.Content{Found: true, Texts: []string{string(replies[1].Rows[0][0])}}, nil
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
		batch.ExecParams(ownSelect+"* FROM ("+dbctl.Trimmed(query)+"\n) AS cachedrill_signal LIMIT 2", nil, nil, nil, nil)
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
