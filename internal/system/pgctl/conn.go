package pgctl

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// address is a dbctl.Address.
type address struct{ config *pgconn.Config }

func (a address) User() string { return a.config.User }

func (a address) Hosts() []string {
	return slices.DeleteFunc(hostsOf(a.config), func(host string) bool {
		network, _ := pgconn.NetworkAddress(host, 0)
		return network == "unix"
	})
}

func (a address) Dialer(pinned bool) func(context.Context) (dbctl.Conn, error) {
	hosts := newRotation(a.config)
	return func(ctx context.Context) (dbctl.Conn, error) {
		next, err := hosts.next(ctx)
		if err != nil {
			return nil, err
		}
		id, err := identify(ctx, next)
		if err != nil {
			hangUp(next)
			return nil, err
		}
		return &conn{next, id, pinned}, nil
	}
}

// conn is a dbctl.Conn.
type conn struct {
	*pgconn.PgConn
	id     control.ServerID
	pinned bool
}

func (c *conn) Identity() control.ServerID { return c.id }
func (c *conn) Broken() bool               { return c.IsClosed() }
func (c *conn) Close()                     { hangUp(c.PgConn) }

// Query uses the simple protocol, which every connection pooler passes on. A pinned connection's reads also say
// who answered, in the same transaction, since a pooler can hand each transaction to another server.
func (c *conn) Query(ctx context.Context, statement string) (dbctl.Table, error) {
	if !c.pinned || !c.id.Known() || !strings.HasPrefix(statement, "SELECT") {
		rows, err := query(ctx, c.PgConn, marked(statement))
		return dbctl.Table{Rows: rows}, err
	}
	rows, err := query(ctx, c.PgConn, marked(statement)+"; "+marked("SELECT "+startedSQL))
	if err != nil {
		return dbctl.Table{}, err
	}
	var started time.Time
	if last := len(rows) - 1; last >= 0 {
		started, rows = parseMicroseconds(rows[last][0]), rows[:last]
	}
	if started.Equal(c.id.Started) {
		return dbctl.Table{Rows: rows}, nil
	}
	if started.After(c.id.Seen) {
		// The server may have restarted behind the pooler, which a new connection will show.
		c.Close()
	}
	return dbctl.Table{}, errors.New("one connection to database.replica reaches several servers; point it at one replica, past the pooler")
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

// role is the session's user, quoted for a GRANT.
func role(s *dbctl.Session) string { return `"` + strings.ReplaceAll(s.User(), `"`, `""`) + `"` }

// safeError words a connection's error, without the password.
func safeError(err error, config *pgconn.Config) error {
	const wrongPassword = "28P01"
	if err == nil {
		return nil
	}
	text := dbctl.SafeText(err, config.Password)
	if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && refusal.Code == wrongPassword {
		return dbctl.LoginError{Text: text + "; " + dbctl.CheckPassword}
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

const (
	// Times travel as microseconds, which no DateStyle or time zone can change.
	startedSQL  = "(extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8"
	identitySQL = "SELECT %s, host(inet_server_addr()), current_setting('port'), current_setting('primary_slot_name', true), " +
		startedSQL + ", (extract(epoch FROM clock_timestamp()) * 1e6)::int8"
)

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

func (r *rotation) next(ctx context.Context) (*pgconn.PgConn, error) {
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
		return nil, safeError(err, r.config)
	}
	r.used[r.last] = true
	return conn, nil
}
