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
)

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
	if err != nil {
		text := strings.Join(strings.Fields(err.Error()), " ")
		if config.Password != "" {
			text = strings.ReplaceAll(text, config.Password, "***")
		}
		return errors.New(text)
	}
	return nil
}

func (s *signalSession) Close() { hangUp(s.conn) }
