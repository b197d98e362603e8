package target

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/net/http2"
)

// usualStreams is the stream limit to assume until a server has stated its own.
const usualStreams = 100

// unreadBytes is how far a server may send ahead of the readers on one connection. By default it is 4 MiB for each stream.
const unreadBytes = 4 << 20

var (
	errNoHTTP2 = errors.New("turn HTTP/2 on there, or set http2: false")
	errNoRoom  = errors.New("the connection takes no more streams")
)

// session is one HTTP/2 connection. It is an http.ClientConn, because a Transport
// would queue requests, retry them and choose addresses by itself.
type session struct {
	server *server
	// ready is closed once conn or err is set.
	ready chan struct{}
	conn  *http.ClientConn
	err   error
	// users counts the requests that have a stream or wait for ready. The origin's mutex guards both.
	users    int
	lastUsed time.Time
}

func (s *session) connecting() bool { return s.conn == nil && s.err == nil }

// takeStream returns a session on which a stream is reserved, to be given back with leave.
func (o *origin) takeStream(ctx context.Context, deadline time.Time) (*session, error) {
	for refusals := 0; ; {
		now := time.Now()
		s, _, choices := o.next(now)
		if s == nil {
			if err := o.resolve(deadline); err != nil {
				return nil, err
			}
			continue
		}
		joined, err := o.streamAt(ctx, s, now)
		refusals++
		if refusals >= choices || !errors.Is(err, syscall.ECONNREFUSED) {
			return joined, err
		}
		o.passOver(s, now)
	}
}

func (o *origin) streamAt(ctx context.Context, s *server, now time.Time) (*session, error) {
	joined, reserved := o.join(s, now)
	if reserved {
		return joined, nil
	}
	var err error
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-joined.ready:
		// Those who joined late have time left when the session's runs out.
		err = joined.err
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) ||
			err == nil && joined.conn.Reserve() != nil {
			err = errNoRoom
		}
	}
	if err != nil {
		o.leave(joined)
		return nil, err
	}
	return joined, nil
}

// join prefers a free stream, then a place on a session that is still connecting, then a new session.
func (o *origin) join(s *server, now time.Time) (joined *session, reserved bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, candidate := range s.sessions {
		reserved = candidate.conn != nil && candidate.conn.Available() > 0 && candidate.conn.Reserve() == nil
		if reserved {
			joined = candidate
			break
		}
		if candidate.connecting() && candidate.users < cmp.Or(s.streams, usualStreams) {
			joined = candidate
		}
	}
	if joined == nil {
		s.dropSessions(now)
		joined = &session{server: s, ready: make(chan struct{})}
		s.sessions = append(s.sessions, joined)
		go o.establish(joined)
	}
	joined.users, joined.lastUsed = joined.users+1, now
	return joined, reserved
}

func (o *origin) leave(joined *session) {
	o.mu.Lock()
	defer o.mu.Unlock()
	joined.users--
	if joined.users == 0 && joined.server.retired {
		joined.server.dropSessions(time.Now())
	}
}

// dropSessions closes the sessions that nobody uses and nobody will.
func (s *server) dropSessions(now time.Time) {
	s.sessions = slices.DeleteFunc(s.sessions, func(old *session) bool {
		spent := old.users == 0 && !old.connecting() &&
			(old.conn == nil || s.retired || now.Sub(old.lastUsed) > longestIdle || old.conn.Available() == 0)
		if spent && old.conn != nil {
			go old.conn.Close() // closing may wait for the server, and nothing depends on it
		}
		return spent
	})
}

func (o *origin) establish(joined *session) {
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	conn, err := o.connectHTTP2(ctx, joined.server)
	o.mu.Lock()
	defer o.mu.Unlock()
	joined.conn, joined.err = conn, err
	if err == nil {
		joined.server.streams = cmp.Or(conn.Available(), joined.server.streams)
	}
	close(joined.ready)
	if joined.server.retired {
		joined.server.dropSessions(time.Now())
	}
}

// connectHTTP2 returns once the server has stated its stream limit.
func (o *origin) connectHTTP2(ctx context.Context, s *server) (_ *http.ClientConn, err error) {
	socket, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = socket.Close()
		}
	}()
	var stream net.Conn = socket
	if o.secure {
		stream, err = o.handshake(ctx, socket)
		if err != nil {
			return nil, err
		}
	}
	watched := &greeting{Conn: stream, secure: o.secure, reader: bufio.NewReader(stream), done: make(chan error, 1)}
	// Any TLS is already under the stream, so the transport has only to speak.
	transport := &http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return watched, nil },
		Protocols:          new(http.Protocols),
		DisableCompression: true, MaxResponseHeaderBytes: largestHeaders,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerConnection: unreadBytes, MaxReadFrameSize: 64 << 10},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "http", s.address.String())
	if err != nil {
		// The write failed because the server hung up; its reason can still be read.
		_ = socket.SetReadDeadline(time.Now().Add(time.Second))
		return nil, cmp.Or(watched.expectSettings(), err)
	}
	select {
	case err = <-watched.done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// greeting watches for the SETTINGS frame with which an HTTP/2 server begins.
type greeting struct {
	net.Conn
	secure bool
	reader *bufio.Reader
	// done gets one value: nil when the client asks for what follows the frame, and so has applied it.
	done        chan error
	begun, over bool
	unread      int
}

func (g *greeting) Read(into []byte) (int, error) {
	var err error
	if !g.begun {
		g.begun, err = true, g.expectSettings()
	}
	if !g.over && (err != nil || g.unread <= 0) {
		g.over = true
		g.done <- err
		if err != nil {
			return 0, err
		}
	}
	n, err := g.reader.Read(into)
	if !g.over {
		g.unread -= n
		if err != nil {
			g.over = true
			g.done <- err
		}
	}
	return n, err
}

func (g *greeting) expectSettings() error {
	const frameHeader = 9
	head, err := g.reader.Peek(frameHeader)
	switch {
	case err != nil && g.secure:
		return lateHandshakeError(err)
	case err != nil:
		return fmt.Errorf("%w instead of an HTTP/2 greeting", err)
	case http2.FrameType(head[3]) != http2.FrameSettings:
		return errNoHTTP2
	}
	g.unread = frameHeader + (int(head[0])<<16 | int(head[1])<<8 | int(head[2]))
	return nil
}
