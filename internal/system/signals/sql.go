package signals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// ownSelect begins each statement with the mark by which db_qps leaves it out.
const ownSelect = "SELECT " + control.QueryMark + " "

// statements reads numbers from PostgreSQL, on a connection of its own.
type statements struct {
	dsn     string
	queries []term
	conn    *pgconn.PgConn
}

func newStatements(c Config, systems Systems) *statements {
	s := &statements{dsn: cmp.Or(systems.Replica, systems.Primary), queries: c.terms()}
	if strings.EqualFold(c.On, "primary") {
		s.dsn = systems.Primary
	}
	return s
}

// snapshot sends one batch, which the server runs as one transaction. BEGIN and
// COMMIT could not be told from the application's own in pg_stat_statements.
// For the same reason each query is wrapped, which gives it an entry to itself.
func (s *statements) snapshot() (snapshot, error) {
	// The server's own timeout comes first, and keeps the connection.
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout+time.Second)
	defer cancel()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	var batch pgconn.Batch
	batch.ExecParams(fmt.Sprintf(ownSelect+"set_config('transaction_read_only', 'on', true), set_config('statement_timeout', '%d', true) "+
		"FROM (SELECT) AS cachedrill_signal", readTimeout.Milliseconds()), nil, nil, nil, nil)
	for _, query := range s.queries {
		batch.ExecParams(ownSelect+"* FROM ("+strings.TrimRight(query.text, "; \t\r\n")+"\n) AS cachedrill_signal LIMIT 2", nil, nil, nil, nil)
	}
	answers, err := s.conn.ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("the query failed: %w", err)
	}
	if len(answers) != 1+len(s.queries) {
		return nil, errors.New("the server did not answer every statement")
	}
	found := newSnapshot(len(s.queries))
	for term, query := range s.queries {
		name := "the result of " + query.key
		found[term][name], err = onlyNumber(answers[1+term].Rows)
		if err != nil {
			return nil, fmt.Errorf("%s %w", name, err)
		}
	}
	return found, nil
}

// onlyNumber never quotes the value, which could be anything in the database.
func onlyNumber(rows [][][]byte) (float64, error) {
	switch {
	case len(rows) == 0:
		return 0, errors.New("has no row")
	case len(rows) > 1:
		return 0, errors.New("has several rows, and must be one number")
	case len(rows[0]) != 1:
		return 0, fmt.Errorf("has %d columns, and must be one number", len(rows[0]))
	case rows[0][0] == nil:
		return 0, errors.New("is NULL")
	}
	value, err := strconv.ParseFloat(string(rows[0][0]), 64)
	if err != nil {
		return 0, errors.New("is not a number (an interval needs extract(epoch FROM ...))")
	}
	return value, nil
}

func (s *statements) connect(ctx context.Context) error {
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

func (s *statements) Close() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // the socket is closed whatever it returns
	}
}
