package pgctl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/control"
)

const (
	callLimit = 5 * time.Second
)

// session is one connection, made again if it breaks.
type session struct {
	config *pgconn.Config

	mu     sync.Mutex
	conn   *pgconn.PgConn
	closed bool
}

// connect opens a session that stays with the server it first reached. A DSN can
// stand for several, and a delay must be undone on the one where it was set.
func connect(config *pgconn.Config) (*session, error) {
	s := &session{config: config}
	ctx, cancel := context.WithTimeout(context.Background(), 2*callLimit)
	defer cancel()
	if err := s.dial(ctx); err != nil {
		return nil, err
	}
	reached, dial := s.conn.Conn().RemoteAddr(), config.DialFunc
	if reached.Network() == "tcp" {
		config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dial(ctx, "tcp", reached.String())
		}
	}
	return s, nil
}

func (s *session) dial(ctx context.Context) error {
	conn, err := pgconn.ConnectConfig(ctx, s.config)
	if err != nil {
		text := strings.Join(strings.Fields(err.Error()), " ")
		if s.config.Password != "" {
			text = strings.ReplaceAll(text, s.config.Password, "***")
		}
		return errors.New(text)
	}
	s.conn = conn
	return nil
}

// rows runs one statement and returns its rows as text, with NULL as "". It uses
// the simple protocol, which every connection pooler passes on.
func (s *session) rows(statement string) ([][]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the database connection is closed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), callLimit)
	defer cancel()
	// The mark follows the first word, because newer servers drop a leading comment.
	statement = strings.Replace(statement, " ", " "+control.QueryMark+" ", 1)
	if s.conn != nil && !s.conn.IsClosed() {
		// Every statement here is safe to repeat, and an idle connection may have been cut.
		if rows, err := s.exec(ctx, statement); err == nil || !s.conn.IsClosed() || ctx.Err() != nil {
			return rows, err
		}
	}
	if err := s.dial(ctx); err != nil {
		return nil, err
	}
	return s.exec(ctx, statement)
}

func (s *session) exec(ctx context.Context, statement string) ([][]string, error) {
	results, err := s.conn.Exec(ctx, statement).ReadAll()
	if err != nil {
		return nil, err
	}
	var rows [][]string
	for _, result := range results {
		for _, fields := range result.Rows {
			row := make([]string, len(fields))
			for i, field := range fields {
				row[i] = string(field)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// row runs a statement that returns one row, and stores its columns.
func (s *session) row(statement string, columns ...*string) error {
	rows, err := s.rows(statement)
	if err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) != len(columns) {
		return fmt.Errorf("the server gave %d rows where PostgreSQL gives one", len(rows))
	}
	for i, column := range columns {
		*column = rows[0][i]
	}
	return nil
}

// role is the session's user, quoted for a GRANT.
func (s *session) role() string { return `"` + strings.ReplaceAll(s.config.User, `"`, `""`) + `"` }

func (s *session) close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // the socket is closed whatever it returns
	}
}

// yes is how PostgreSQL writes true.
const yes = "t"
