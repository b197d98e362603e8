package pgctl

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

const callTimeout = 5 * time.Second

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
	ctx, cancel := context.WithTimeout(context.Background(), 2*callTimeout)
	defer cancel()
	if err := s.dial(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// clone is a second session to the same server, which connects when it is first used.
func (s *session) clone() *session { return &session{config: s.config, id: s.identity()} }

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
	return withConn(s, func(ctx context.Context) ([][]string, error) { return s.exec(ctx, statement) })
}

// withConn calls use while s.conn is connected. An idle connection may have been
// cut, so use is called again on a new one, and must be safe to repeat.
func withConn[T any](s *session, use func(context.Context) (T, error)) (none T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return none, errors.New("the database connection is closed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if s.conn != nil && !s.conn.IsClosed() {
		result, err := use(ctx)
		if err == nil || !s.conn.IsClosed() || ctx.Err() != nil {
			return result, err
		}
	}
	if err := s.dial(ctx); err != nil {
		return none, err
	}
	return use(ctx)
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

// safeError puts a connection's error on one line, without the password.
func safeError(err error, config *pgconn.Config) error {
	if err == nil {
		return nil
	}
	text := strings.Join(strings.Fields(err.Error()), " ")
	if config.Password != "" {
		text = strings.ReplaceAll(text, config.Password, "***")
	}
	return errors.New(text)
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

// maxDials bounds one search for a server. A balancer that picks one of
// five at random misses it this often in under one search of a thousand.
const maxDials = 32

const (
	// Times travel as microseconds, which no DateStyle or time zone can change.
	startedSQL  = "(extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8"
	identitySQL = "SELECT %s, host(inet_server_addr()), current_setting('port'), current_setting('primary_slot_name', true), " +
		startedSQL + ", (extract(epoch FROM clock_timestamp()) * 1e6)::int8"
)

// Identity implements control.ReplicaServer.
func (c *Control) Identity() control.ServerID { return c.replica.identity() }

// Pin implements control.ReplicaServer.
func (c *Control) Pin(id control.ServerID) {
	s := c.replica
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaceable.Store(false)
	if !s.id.SameProcess(id) {
		hangUp(s.conn)
		s.id = id
	}
}

// AllowReplacement implements control.ReplicaServer.
func (c *Control) AllowReplacement() {
	if c.replica != nil {
		c.replica.replaceable.Store(true)
	}
}

// identify leaves Cluster empty if the user may not read it, and everything if the server only speaks PostgreSQL's protocol.
func identify(ctx context.Context, conn *pgconn.PgConn) (control.ServerID, error) {
	for _, cluster := range []string{"(SELECT system_identifier FROM pg_control_system())", "NULL"} {
		rows, err := query(ctx, conn, marked(fmt.Sprintf(identitySQL, cluster)))
		switch {
		case refused(err) && !conn.IsClosed():
			continue
		case err != nil:
			return control.ServerID{}, err
		case len(rows) == 1 && len(rows[0]) == 6:
			row := rows[0]
			address := net.JoinHostPort(row[1], row[2])
			if row[1] == "" {
				address = "local socket " + row[2]
			}
			return control.ServerID{Cluster: row[0], Address: address, Slot: row[3], Started: parseMicroseconds(row[4]), Seen: parseMicroseconds(row[5])}, nil
		}
	}
	return control.ServerID{}, nil
}

func parseMicroseconds(text string) time.Time {
	microseconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMicro(microseconds).UTC()
}

// candidate is an open connection, and the server that answered on it.
type candidate struct {
	conn *pgconn.PgConn
	id   control.ServerID
}

// dial connects until the session's own server answers. A pinned session takes what looks like
// that server after a restart only when the search is over, since the server itself may be next in line.
func (s *session) dial(ctx context.Context) error {
	// The statement that follows needs some of the time.
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)*4/5)
	defer cancel()
	hosts, replaceable := newRotation(s.config), s.replaceable.Load()
	var best candidate
	for range maxDials {
		next, err := hosts.next(ctx)
		switch {
		case err != nil && best.conn == nil:
			return err
		case err != nil: // one of the balancer's other servers may be down
		case s.id.Started.IsZero() || s.id.SameProcess(next.id) || !s.pinned && s.id.RestartedAs(next.id):
			hangUp(best.conn)
			s.conn, s.id = next.conn, next.id
			return nil
		case best.conn == nil || s.id.RestartedAs(next.id) || s.id.Precedes(next.id) && !s.id.Precedes(best.id):
			hangUp(best.conn)
			best = next
		default:
			hangUp(next.conn)
		}
	}
	replaced := replaceable && s.id.Precedes(best.id)
	if s.pinned && !s.id.RestartedAs(best.id) && !replaced {
		hangUp(best.conn)
		return fmt.Errorf("database.replica no longer leads to the server %s, but to %s", s.id, best.id)
	}
	s.conn, s.id = best.conn, best.id
	return nil
}

func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline() // every call has one
	return time.Until(deadline)
}

// rotation connects to each of a DSN's hosts, and each of their addresses, in turn.
// Left to itself, pgx would take the first every time.
type rotation struct {
	config *pgconn.Config
	used   map[string]bool
	// last is the address dialled last. skipTurn is set if it was dialled twice for one connection.
	last     string
	skipTurn func(context.Context)
}

func newRotation(config *pgconn.Config) *rotation {
	r := &rotation{config: config.Copy(), used: map[string]bool{}}
	r.config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if r.used[address] {
			return nil, errors.New("already tried")
		}
		if address == r.last {
			r.skipTurn = func(ctx context.Context) {
				if conn, err := config.DialFunc(ctx, network, address); err == nil {
					_ = conn.Close() // nothing was sent
				}
			}
		}
		r.last = address
		return config.DialFunc(ctx, network, address)
	}
	return r
}

func (r *rotation) next(ctx context.Context) (candidate, error) {
	// With sslmode=prefer, a server without TLS takes two dials. A balancer that
	// alternates between two such servers would then give the same one every time.
	if r.skipTurn != nil && rand.N(2) == 0 {
		r.skipTurn(ctx)
	}
	r.last, r.skipTurn = "", nil
	conn, err := pgconn.ConnectConfig(ctx, r.config)
	if err != nil && len(r.used) > 0 {
		clear(r.used)
		conn, err = pgconn.ConnectConfig(ctx, r.config)
	}
	if err != nil {
		return candidate{}, safeError(err, r.config)
	}
	r.used[r.last] = true
	id, err := identify(ctx, conn)
	if err != nil {
		hangUp(conn)
		return candidate{}, err
	}
	return candidate{conn, id}, nil
}
