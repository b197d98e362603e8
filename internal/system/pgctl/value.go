package pgctl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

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
		text, found, err := r.read(id)
		return layers.Content{Found: found, Texts: []string{text}}, err
	}
}

func newValueReader(on *session, query string) *valueReader {
	if on == nil || query == "" {
		return nil
	}
	return &valueReader{on.another(), fmt.Sprintf(valueSQL, strings.TrimRight(query, "; \t\r\n"))}
}

// read returns the first column of the first row, in a read-only transaction.
func (r *valueReader) read(id string) (text string, found bool, err error) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", false, errors.New("the database connection is closed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), callLimit)
	defer cancel()
	if s.conn != nil && !s.conn.IsClosed() {
		// An idle connection may have been cut.
		text, found, err = r.query(ctx, id)
		if err == nil || !s.conn.IsClosed() || ctx.Err() != nil {
			return text, found, err
		}
	}
	if err := s.dial(ctx); err != nil {
		return "", false, err
	}
	return r.query(ctx, id)
}

// query sends one batch, which is one transaction, and so leaves no setting behind in a pooler.
func (r *valueReader) query(ctx context.Context, id string) (text string, found bool, err error) {
	var batch pgconn.Batch
	batch.ExecParams(readOnlySQL, nil, nil, nil, nil)
	batch.ExecParams(r.statement, [][]byte{[]byte(id)}, nil, nil, nil)
	replies, err := r.session.conn.ExecBatch(ctx, &batch).ReadAll()
	if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && strings.HasPrefix(refusal.Code, "22") {
		// The message of a data exception may quote a row.
		return "", false, fmt.Errorf("the query met a value that does not fit its type (SQLSTATE %s); check its casts", refusal.Code)
	}
	if err != nil || len(replies) < 2 || len(replies[1].Rows) == 0 {
		return "", false, err
	}
	return string(replies[1].Rows[0][0]), true, nil
}

func (r *valueReader) close() {
	if r != nil {
		r.session.close()
	}
}
