package httptarget

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http2"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/h2"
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
	errSessionEnded = h2.ErrEnded
	errNoHTTP2      = h2.ErrNotHTTP2
)

// stream has the buffers of one HTTP/2 request, as a connection has for HTTP/1.1.
type stream struct {
	h2.Stream
	rendered rendered
	body     body
	current  target.Message
	// length is what the reply states of its body, and keep whether that is wanted.
	length int64
	keep   bool

	route *route
	// attempt is a copy, since a pointer would move every attempt to the heap.
	attempt attempt
	raw     *capture
}

var idleStreams = sync.Pool{New: func() any {
	s := new(stream)
	s.Receiver = s
	return s
}}

func (r *route) overHTTP2(a *attempt, reply *target.Reply, raw *capture) {
	s := idleStreams.Get().(*stream)
	defer s.release()
	if s.route != nil && s.route.client != r.client {
		s.rendered = rendered{} // another client has other variables
	}
	s.route, s.attempt, s.raw, s.body.budget = r, *a, raw, a.memory
	r.renderAttempt(&s.rendered, a)
	request, content := s.rendered.request, s.rendered.body
	s.SetRequest(request[:len(request)-len(content)], content, r.origin.secure)
	err := s.send(reply)
	if errors.Is(err, h2.ErrHeadersTooLarge) {
		err = fasthttp.ErrBodyTooLarge
	}
	if err != nil {
		fail(reply, err, a.deadline)
		return
	}
	var encoding []byte
	for i, line := range s.Header.PeekAll("Content-Encoding") {
		if i == 0 {
			encoding = line // it has no room to append to, so a second line makes a copy
		} else {
			encoding = appendEncoding(encoding, line)
		}
	}
	m := &s.current
	*m = target.Message{Status: s.Status, Headers: &s.Header}
	r.conclude(m, &s.body, encoding, &s.rendered, a, reply, raw)
	if raw != nil {
		raw.Raw = target.Raw{Status: m.Status, Proto: "HTTP/2.0", Header: copyHeaders(m), Body: bytes.Clone(m.Body)}
	}
}

// send offers the request until it is answered. It does so again only if the server provably
// did not act on it or, once, if it is a read that got nothing from a connection that had been in use.
func (s *stream) send(reply *target.Reply) error {
	o, a := s.route.origin, &s.attempt
	for now, refusals, sessions := a.began, 0, 0; ; {
		joined, err := o.takeStream(poolOf(a.request), now, a.deadline)
		untouched, again, hungUp := true, errors.Is(err, h2.ErrNoFreeStream), false
		if err == nil {
			reused := joined.conn.Answered()
			err = joined.conn.Do(&s.Stream, a.deadline)
			o.releaseStream(joined)
			if err == nil {
				return nil
			}
			untouched, again = s.Untouched, s.Untouched
			hungUp = reused && !untouched && s.Status == 0 && errors.Is(err, h2.ErrEnded)
		}
		now = time.Now()
		inTime := now.Before(a.deadline)
		if hungUp && inTime && a.repeatable() && !reply.Resent {
			reply.Resent = true
			continue
		}
		if isRefusal(err) {
			refusals++
		} else {
			sessions++
		}
		if again && inTime && refusals <= maxRefusals && sessions <= maxSessions {
			continue
		}
		if again {
			err = fmt.Errorf("%w: %w", errNotProcessed, err)
		}
		reply.Unsent = untouched && !reply.Resent
		return err
	}
}

func isRefusal(err error) bool {
	reset, ok := errors.AsType[http2.StreamError](err)
	return ok && reset.Code == http2.ErrCodeRefusedStream
}

// Begin implements h2.Receiver.
func (s *stream) Begin(status, headerBytes int, length int64) error {
	if headerBytes > ownBytes && !s.body.charge(headerBytes) {
		return errNoMemory
	}
	s.length, s.keep = length, s.route.wantsBody(status, &s.attempt, s.raw)
	return s.Write(nil) // it refuses a length that is too large
}

// Write implements h2.Receiver.
func (s *stream) Write(data []byte) error { return s.body.write(data, s.length, s.keep) }

func (s *stream) release() {
	s.Release()
	s.body.release()
	s.current, s.attempt, s.raw = target.Message{}, attempt{}, nil
	idleStreams.Put(s)
}
