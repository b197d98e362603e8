package dbctl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

const (
	callTimeout = 5 * time.Second
	// maxDials bounds one search for a server. A balancer that picks one of
	// five at random misses it this often in under one search of a thousand.
	maxDials = 32
)

// Address is a parsed DSN.
type Address interface {
	// Hosts leaves out ports and Unix sockets.
	Hosts() []string
	User() string
	// Dialer returns a function that connects, each time to the next of the address's hosts if it has several.
	// Its errors hold no password. pinned says that no other server may answer on the connection later.
	Dialer(pinned bool) func(context.Context) (Conn, error)
}

// Conn is one connection.
type Conn interface {
	// Identity is that of the server which answered when the connection was made.
	Identity() control.ServerID
	// Query runs one of cachedrill's own statements, which db_qps does not count.
	Query(ctx context.Context, statement string) (Table, error)
	// Value runs the user's query for the key $1, read-only, and returns the first column of the first row.
	Value(ctx context.Context, query, id string) (layers.Content, error)
	Broken() bool
	Close()
}

// Table is a statement's result as text, with NULL as "".
type Table struct {
	// Columns is left out by a driver that never asks for Records.
	Columns []string
	Rows    [][]string
}

// Records gives each row by the names of its columns.
func (t Table) Records() (records []map[string]string) {
	for _, row := range t.Rows {
		record := map[string]string{}
		for i, column := range t.Columns {
			record[column] = row[i]
		}
		records = append(records, record)
	}
	return records
}

// Session is one connection, made again if it breaks. A DSN can stand for several servers, so each new connection
// looks for the one that the first reached. A nil Session is a server that the profile leaves out.
type Session struct {
	// Key names the server in the profile's database block.
	Key     string
	address Address
	// pinned is set if no other server will do. A session that makes no fault
	// takes what answers once its own server is gone, as after a failover.
	pinned bool
	// replaceable lets a pinned session move to a server that has started since its own was seen.
	replaceable atomic.Bool

	mu     sync.Mutex
	id     control.ServerID
	conn   Conn
	closed bool
}

// ErrNeedsBoth is the answer of a nil Session.
var ErrNeedsBoth = errors.New("a primary and a replica are both needed; give database.primary and database.replica")

// IsPrimary reports whether the profile gives the server as its primary.
func (s *Session) IsPrimary() bool { return s.Key == primaryKey }

// User is the one that the DSN names.
func (s *Session) User() string { return s.address.User() }

// Identity is zero until the session has connected or been pinned.
func (s *Session) Identity() control.ServerID {
	if s == nil {
		return control.ServerID{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// Query runs one statement, which must be safe to repeat.
func (s *Session) Query(statement string) (Table, error) {
	return withConn(s, func(ctx context.Context) (Table, error) { return s.conn.Query(ctx, statement) })
}

// Exec is Query without the result.
func (s *Session) Exec(statement string) error {
	_, err := s.Query(statement)
	return err
}

// Row runs a statement that returns one row, and stores its columns.
func (s *Session) Row(statement string, columns ...*string) error {
	table, err := s.Query(statement)
	if err != nil {
		return err
	}
	if len(table.Rows) != 1 || len(table.Rows[0]) != len(columns) {
		return fmt.Errorf("the server gave %d rows where one was expected", len(table.Rows))
	}
	for i, column := range columns {
		*column = table.Rows[0][i]
	}
	return nil
}

func (s *Session) value(query, id string) (layers.Content, error) {
	return withConn(s, func(ctx context.Context) (layers.Content, error) { return s.conn.Value(ctx, query, id) })
}

// withConn calls use while s.conn is connected. An idle connection may have been
// cut, so use is called again on a new one, and must be safe to repeat.
func withConn[T any](s *Session, use func(context.Context) (T, error)) (none T, err error) {
	if s == nil {
		return none, ErrNeedsBoth
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return none, errors.New("the database connection is closed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if s.conn != nil && !s.conn.Broken() {
		result, err := use(ctx)
		if err == nil || !s.conn.Broken() || ctx.Err() != nil {
			return result, err
		}
	}
	if err := s.dial(ctx); err != nil {
		return none, err
	}
	return use(ctx)
}

// CheckPassword is the remedy for a login that is refused.
const CheckPassword = "check the user and the password; one that is typed into a URL must be percent-encoded"

// LoginError is a server's refusal of a connection. Its text ends with the remedy.
type LoginError struct{ Text string }

func (e LoginError) Error() string { return e.Text }

// connect is for preflight, before the session is shared.
func (s *Session) connect() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*callTimeout)
	defer cancel()
	err := s.dial(ctx)
	if err == nil || errors.As(err, new(LoginError)) {
		return err
	}
	return fmt.Errorf("%w; check the DSN, and that the server is up", err)
}

func (s *Session) pin(id control.ServerID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaceable.Store(false)
	if !s.id.Same(id) {
		hangUp(s.conn)
		s.id = id
	}
}

func (s *Session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	hangUp(s.conn)
}

func hangUp(conn Conn) {
	if conn != nil {
		conn.Close()
	}
}

// dial connects until the session's own server answers. A pinned session takes what looks like
// that server after a restart only when the search is over, since the server itself may be next in line.
func (s *Session) dial(ctx context.Context) error {
	// The statement that follows needs some of the time.
	deadline, _ := ctx.Deadline() // every call has one
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)*4/5)
	defer cancel()
	connect, replaceable := s.address.Dialer(s.pinned), s.replaceable.Load()
	var best Conn
	for range maxDials {
		next, err := connect(ctx)
		if err != nil && best == nil {
			return err
		}
		if err != nil {
			continue // one of the balancer's other servers may be down
		}
		switch id := next.Identity(); {
		case !s.id.Known() || s.id.Same(id) || !s.pinned && s.id.RestartedAs(id):
			hangUp(best)
			s.conn, s.id = next, id
			return nil
		case best == nil || s.id.RestartedAs(id) || s.id.Precedes(id) && !s.id.Precedes(best.Identity()):
			hangUp(best)
			best = next
		default:
			next.Close()
		}
	}
	id := best.Identity()
	replaced := replaceable && s.id.Precedes(id)
	if s.pinned && !s.id.RestartedAs(id) && !replaced {
		best.Close()
		return fmt.Errorf("database.%s no longer leads to the server %s, but to %s", s.Key, s.id, id)
	}
	s.conn, s.id = best, id
	return nil
}

// SafeText puts a connection's error on one line, without the password.
func SafeText(err error, password string) string {
	text := strings.Join(strings.Fields(err.Error()), " ")
	if password != "" {
		text = strings.ReplaceAll(text, password, "***")
	}
	return text
}
