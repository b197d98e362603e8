package pgctl

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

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
// Left to itself, the driver would take the first every time.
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
		text := strings.Join(strings.Fields(err.Error()), " ")
		if r.config.Password != "" {
			text = strings.ReplaceAll(text, r.config.Password, "***")
		}
		return candidate{}, errors.New(text)
	}
	r.used[r.last] = true
	id, err := identify(ctx, conn)
	if err != nil {
		hangUp(conn)
		return candidate{}, err
	}
	return candidate{conn, id}, nil
}
