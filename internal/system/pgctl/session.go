package pgctl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

const callLimit = 5 * time.Second

// session is one connection, made again if it breaks. A DSN can stand for
// several servers, so each new connection looks for the one that the first reached.
type session struct {
	config *pgconn.Config
	// pinned is set if no other server will do. A session that makes no fault
	// takes what answers once its own server is gone, as after a failover.
	pinned bool
	// replaceable lets a pinned session move to a server that has started since its own was seen.
	replaceable atomic.Bool

	mu     sync.Mutex
	id     control.ServerID
	conn   *pgconn.PgConn
	closed bool
}

func connect(config *pgconn.Config, pinned bool) (*session, error) {
	s := &session{config: config, pinned: pinned}
	ctx, cancel := context.WithTimeout(context.Background(), 2*callLimit)
	defer cancel()
	if err := s.dial(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// another is a second session to the same server, which connects when it is first used.
func (s *session) another() *session { return &session{config: s.config, id: s.identity()} }

func (s *session) identity() control.ServerID {
	if s == nil {
		return control.ServerID{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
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

// exec has a pinned session's reads say who answered, in the same transaction.
// A pooler can hand each transaction of one connection to another server.
func (s *session) exec(ctx context.Context, statement string) ([][]string, error) {
	if !s.pinned || s.id.Started.IsZero() || !strings.HasPrefix(statement, "SELECT") {
		return query(ctx, s.conn, marked(statement))
	}
	rows, err := query(ctx, s.conn, marked(statement)+"; "+marked("SELECT "+startedSQL))
	if err != nil {
		return nil, err
	}
	var started time.Time
	if last := len(rows) - 1; last >= 0 {
		started, rows = parseMicroseconds(rows[last][0]), rows[:last]
	}
	if started.Equal(s.id.Started) {
		return rows, nil
	}
	if started.After(s.id.Seen) {
		// The server may have restarted behind the pooler, which a new connection will show.
		hangUp(s.conn)
	}
	return nil, errors.New("one connection to database.replica reaches several servers; point it at one replica, past the pooler")
}

// marked puts the mark after the first word, because newer servers drop a leading comment.
func marked(statement string) string {
	return strings.Replace(statement, " ", " "+control.QueryMark+" ", 1)
}

// refused reports whether the server answered with an error, as opposed to not answering.
func refused(err error) bool {
	_, answered := errors.AsType[*pgconn.PgError](err)
	return answered
}

func query(ctx context.Context, conn *pgconn.PgConn, statement string) ([][]string, error) {
	results, err := conn.Exec(ctx, statement).ReadAll()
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
	hangUp(s.conn)
}

func hangUp(conn *pgconn.PgConn) {
	if conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = conn.Close(ctx) // the socket is closed whatever it returns
	}
}

// yes is how PostgreSQL writes true.
const yes = "t"
