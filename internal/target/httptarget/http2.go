package httptarget

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http2"

	"github.com/cachedrill/cachedrill/internal/target"
)

// How often a request is offered again. A server that sheds load by refusing streams
// must neither be flooded nor look healthy, while one that ends its connections after
// so many requests can catch the same request several times in a burst.
const (
	maxRefusals = 3
	maxSessions = 32
)

var (
	errNotProcessed = errors.New("the server would not take the request")
	errSessionEnded = errors.New("the HTTP/2 connection ended")
)

func (r *route) overHTTP2(a *attempt, reply *target.Reply, raw *capture) {
	ctx, cancel := context.WithDeadline(context.Background(), a.deadline)
	defer cancel()
	var out rendered
	content := body{budget: a.memory}
	defer content.release()
	wanted := func(status int) bool { return r.wantsBody(status, a, raw) }
	r.renderAttempt(&out, a)
	for refusals, sessions := 0, 0; ; {
		var got target.Raw
		joined, err := r.origin.takeStream(ctx, poolOf(a.request), a.deadline)
		untouched, again := err != nil, errors.Is(err, errNoFreeStream)
		if err == nil {
			reused := joined.answered.Load()
			got, untouched, err = joined.exchange(ctx, out.forHTTP2(r.origin.secure), &content, wanted)
			r.origin.releaseStream(joined)
			again = untouched
			hungUp := !untouched && got.Status == 0 && ctx.Err() == nil && (errors.Is(err, errSessionEnded) || target.IsHangUp(err))
			if hungUp && reused && a.repeatable() && !reply.Resent {
				reply.Resent = true
				continue
			}
		}
		if err == nil {
			encoding := []byte(got.Header.Get("Content-Encoding"))
			got.Body, err = content.uncompressed(encoding, a.deadline)
			m := &target.Message{Status: got.Status, Headers: headerMap(got.Header), Body: got.Body}
			r.noteVariants(m, isCompressed(encoding))
			r.judge(m, err, &out, a, reply)
			r.noteEmptiness(content.size, a.request, reply)
			if raw != nil {
				raw.Raw = got
				raw.Body = bytes.Clone(got.Body)
			}
			return
		}
		if isRefusal(err) {
			refusals++
		} else {
			sessions++
		}
		if again && ctx.Err() == nil && refusals <= maxRefusals && sessions <= maxSessions {
			continue
		}
		if again {
			err = fmt.Errorf("%w: %w", errNotProcessed, err)
		}
		reply.Unsent = untouched && !reply.Resent
		fail(reply, err, a.deadline)
		return
	}
}

// exchange uses the reserved stream. untouched says that the server provably did not act on the request.
func (s *session) exchange(ctx context.Context, request *http.Request, content *body, wanted func(status int) bool) (got target.Raw, untouched bool, err error) {
	var begun atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { begun.Store(true) }}
	response, err := s.conn.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil {
		// After a timeout, the headers may yet be written.
		return got, ctx.Err() == nil && (!begun.Load() || isRefusal(err) || isBeyondGoAway(err)), s.explain(err)
	}
	s.answered.Store(true)
	defer response.Body.Close() // reading has reported any error
	got = target.Raw{Status: response.StatusCode, Proto: response.Proto, Header: response.Header}
	if size := sizeOf(got.Header); size > ownBytes && !content.charge(size) {
		return got, false, errNoMemory
	}
	length := response.ContentLength
	if request.Method == http.MethodHead || got.Status == http.StatusNotModified {
		length = 0 // it is that of a body which is not sent
	}
	if err = content.read(response.Body, length, wanted(got.Status)); err != nil {
		return got, false, s.explain(err)
	}
	return got, false, nil
}

// sizeOf is about how much memory the headers take.
func sizeOf(header http.Header) (size int) {
	const overhead = 64
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(value) + overhead
		}
	}
	return size
}

func (s *session) explain(err error) error {
	if s.conn.Err() != nil {
		return fmt.Errorf("%w: %w", errSessionEnded, err)
	}
	return err
}

func isRefusal(err error) bool {
	reset, ok := errors.AsType[http2.StreamError](err)
	return ok && reset.Code == http2.ErrCodeRefusedStream
}

// isBeyondGoAway knows the error for a stream above a GOAWAY's last id by its
// words, since net/http does not export it. The tests notice if they change.
func isBeyondGoAway(err error) bool { return strings.Contains(err.Error(), "graceful shutdown GOAWAY") }

func (r *rendered) forHTTP2(secure bool) *http.Request {
	method, path, headers := r.head()
	// An opaque path is sent as it stands, and an empty User-Agent not at all.
	request := &http.Request{Method: method, URL: &url.URL{Scheme: "http", Opaque: path}, Header: http.Header{"User-Agent": nil}}
	for line := range strings.SplitSeq(headers, "\r\n") {
		switch name, value, found := strings.Cut(line, ": "); {
		case strings.EqualFold(name, "Host"):
			request.URL.Host = value
		case found:
			request.Header.Set(name, strings.Trim(value, " \t"))
		}
	}
	if secure {
		request.URL.Scheme = "https"
	}
	if strings.HasPrefix(path, "//") {
		request.URL.Opaque = "//" + request.URL.Host + path
	}
	if len(r.body) > 0 {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(r.body)), int64(len(r.body))
	}
	return request
}

// headerMap lets a finder read the headers that net/http parsed.
type headerMap http.Header

// PeekAll returns every value of the named header.
func (h headerMap) PeekAll(name string) [][]byte {
	var all [][]byte
	for _, value := range http.Header(h).Values(name) {
		all = append(all, []byte(value))
	}
	return all
}

// assumedStreams is the stream limit to assume until a server has stated its own.
const assumedStreams = 100

// unreadBytes is how far a server may send ahead of the readers on one connection. By default it is 4 MiB for each stream.
const unreadBytes = 4 << 20

var (
	errNoHTTP2      = errors.New("turn HTTP/2 on there, or set http2: false")
	errNoFreeStream = errors.New("the connection takes no more streams")
)

// session is one HTTP/2 connection. It is an http.ClientConn, because a Transport
// would queue requests, retry them and choose addresses by itself.
type session struct {
	pool *pool
	// ready is closed once conn or err is set.
	ready chan struct{}
	conn  *http.ClientConn
	err   error
	// answered is set once a reply has begun.
	answered atomic.Bool
	// users counts the requests that have a stream or wait for ready. The origin's mutex guards both.
	users    int
	lastUsed time.Time
}

func (s *session) connecting() bool { return s.conn == nil && s.err == nil }

// takeStream returns a session on which a stream is reserved, to be given back with releaseStream.
func (o *origin) takeStream(ctx context.Context, id poolID, deadline time.Time) (*session, error) {
	for refusals := 0; ; {
		now := time.Now()
		p, _, choices := o.next(id, now, false)
		if p == nil {
			if err := o.resolve(deadline); err != nil {
				return nil, err
			}
			continue
		}
		joined, err := o.streamAt(ctx, p, now)
		refusals++
		if refusals >= choices || !errors.Is(err, syscall.ECONNREFUSED) {
			return joined, err
		}
		o.markRefused(p.server, now)
	}
}

func (o *origin) streamAt(ctx context.Context, p *pool, now time.Time) (*session, error) {
	joined, reserved := o.join(p, now)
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
			err = errNoFreeStream
		}
	}
	if err != nil {
		o.releaseStream(joined)
		return nil, err
	}
	return joined, nil
}

// join prefers a free stream, then a session that is still connecting, then a new session.
func (o *origin) join(p *pool, now time.Time) (joined *session, reserved bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, candidate := range p.sessions {
		reserved = candidate.conn != nil && candidate.conn.Available() > 0 && candidate.conn.Reserve() == nil
		if reserved {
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
	return joined, reserved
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
			(old.conn == nil || p.server.retired || now.Sub(old.lastUsed) > p.id.maxIdle() || old.conn.Available() == 0)
		if spent && old.conn != nil {
			go old.conn.Close() // closing may wait for the server, and nothing depends on it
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
		joined.pool.server.streams = cmp.Or(conn.Available(), joined.pool.server.streams)
	}
	close(joined.ready)
	if joined.pool.server.retired {
		joined.pool.dropSessions(time.Now())
	}
}

// connectHTTP2 returns once the server has stated its stream limit.
func (o *origin) connectHTTP2(ctx context.Context, s *server) (_ *http.ClientConn, err error) {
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
	watched := &settingsWatcher{Conn: stream, secure: o.secure, reader: bufio.NewReader(stream), done: make(chan error, 1)}
	// Any TLS is already under the stream, so the transport has only to speak.
	transport := &http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return watched, nil },
		Protocols:          new(http.Protocols),
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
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

// settingsWatcher watches for the SETTINGS frame with which an HTTP/2 server begins.
type settingsWatcher struct {
	net.Conn
	secure bool
	reader *bufio.Reader
	// done gets one value: nil when the client asks for what follows the frame, and so has applied it.
	done        chan error
	begun, over bool
	unread      int
}

func (g *settingsWatcher) Read(into []byte) (int, error) {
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

func (g *settingsWatcher) expectSettings() error {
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
