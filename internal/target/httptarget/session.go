package httptarget

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/cachedrill/cachedrill/internal/target/h2"
)

// assumedStreams is the stream limit to assume until a server has stated its own.
const assumedStreams = 100

// session is one HTTP/2 connection.
type session struct {
	pool *pool
	// ready is closed once conn or err is set.
	ready chan struct{}
	conn  *h2.Conn
	err   error
	// users counts the requests that have a stream or wait for ready. The origin's mutex guards both.
	users    int
	lastUsed time.Time
}

func (s *session) connecting() bool { return s.conn == nil && s.err == nil }

// takeStream returns a session on which a stream is reserved, to be given back with releaseStream.
func (o *origin) takeStream(id poolID, now, deadline time.Time) (*session, error) {
	for refusals := 0; ; {
		p, _, choices := o.next(id, now, false)
		if p == nil {
			if err := o.resolve(deadline); err != nil {
				return nil, err
			}
			continue
		}
		joined, err := o.streamAt(p, now, deadline)
		refusals++
		if refusals >= choices || !errors.Is(err, syscall.ECONNREFUSED) {
			return joined, err
		}
		o.markRefused(p.server, now)
	}
}

func (o *origin) streamAt(p *pool, now, deadline time.Time) (*session, error) {
	joined, connected := o.join(p, now)
	if connected {
		return joined, nil
	}
	var err error
	select {
	case <-time.After(time.Until(deadline)):
		err = os.ErrDeadlineExceeded
	case <-joined.ready:
		// Those who joined late have time left when the session's runs out.
		err = joined.err
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
			err = h2.ErrNoFreeStream
		}
	}
	if err != nil {
		o.releaseStream(joined)
		return nil, err
	}
	return joined, nil
}

// join prefers a free stream, then a session that is still connecting, then a new session.
func (o *origin) join(p *pool, now time.Time) (joined *session, connected bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, candidate := range p.sessions {
		connected = candidate.conn != nil && candidate.users < candidate.conn.Limit()
		if connected {
			joined = candidate
			break
		}
		if candidate.connecting() && candidate.users < cmp.Or(p.server.streams, assumedStreams) {
			joined = candidate
		}
	}
	if joined == nil {
		p.dropSessions(now)
		joined = &session{pool: p, ready: make(chan struct{})}
		p.sessions = append(p.sessions, joined)
		go o.establish(joined)
	}
	joined.users, joined.lastUsed = joined.users+1, now
	return joined, connected
}

func (o *origin) releaseStream(joined *session) {
	o.mu.Lock()
	defer o.mu.Unlock()
	joined.users--
	if joined.users == 0 && joined.pool.server.retired {
		joined.pool.dropSessions(time.Now())
	}
}

func (s *server) dropSessions(now time.Time) {
	for _, p := range s.pools {
		p.dropSessions(now)
	}
}

// dropSessions closes the sessions that nobody uses and nobody will.
func (p *pool) dropSessions(now time.Time) {
	p.sessions = slices.DeleteFunc(p.sessions, func(old *session) bool {
		spent := old.users == 0 && !old.connecting() &&
			(old.conn == nil || p.server.retired || now.Sub(old.lastUsed) > p.id.maxIdle() || old.conn.Limit() == 0)
		if spent && old.conn != nil {
			old.conn.Close()
		}
		return spent
	})
}

func (o *origin) establish(joined *session) {
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	conn, err := o.connectHTTP2(ctx, joined.pool.server)
	o.mu.Lock()
	defer o.mu.Unlock()
	joined.conn, joined.err = conn, err
	if err == nil {
		joined.pool.server.streams = cmp.Or(conn.Limit(), joined.pool.server.streams)
	}
	close(joined.ready)
	if joined.pool.server.retired {
		joined.pool.dropSessions(time.Now())
	}
}

// connectHTTP2 returns once the server has stated its stream limit.
func (o *origin) connectHTTP2(ctx context.Context, s *server) (_ *h2.Conn, err error) {
	socket, err := s.dial(ctx)
	if err != nil {
		return nil, o.blameProxy(err)
	}
	defer func() {
		if err != nil {
			_ = socket.Close()
		}
	}()
	stream, err := o.establishStream(ctx, socket)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	conn, err := h2.Open(stream, deadline)
	if err != nil && o.secure {
		return nil, lateHandshakeError(err)
	}
	return conn, err
}
