package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http2"
)

// How often a request is offered again. A server that sheds load by refusing streams
// must neither be flooded nor look healthy, while one that ends its connections after
// so many requests can catch the same request several times in a burst.
const (
	mostRefusals = 3
	mostSessions = 32
)

var (
	errNotProcessed = errors.New("the server would not take the request")
	errSessionEnded = errors.New("the HTTP/2 connection ended")
)

func (r *route) overHTTP2(a *attempt, reply *Reply, raw *Raw) {
	ctx, cancel := context.WithDeadline(context.Background(), a.deadline)
	defer cancel()
	var out rendered
	content := body{room: a.room}
	defer content.release()
	wanted := func(status int) bool { return r.wantsBody(status, a.request, raw) }
	r.render(&out, a.request, a.token)
	for refusals, sessions := 0, 0; ; {
		var got Raw
		joined, err := r.origin.takeStream(ctx, a.deadline)
		untouched, again := err != nil, errors.Is(err, errNoRoom)
		if err == nil {
			got, untouched, err = joined.exchange(ctx, out.forHTTP2(r.origin.secure), &content, wanted)
			r.origin.leave(joined)
			again = untouched
		}
		if err == nil {
			got.Body, err = content.uncompressed([]byte(got.Header.Get("Content-Encoding")), a.deadline)
			r.judgeHTTP2(got, err, &out, a.request, reply, raw)
			return
		}
		if isRefusal(err) {
			refusals++
		} else {
			sessions++
		}
		if again && ctx.Err() == nil && refusals <= mostRefusals && sessions <= mostSessions {
			continue
		}
		if again {
			err = fmt.Errorf("%w: %w", errNotProcessed, err)
		}
		reply.Unsent = untouched
		reply.fail(err, a.deadline)
		return
	}
}

// exchange uses the reserved stream. untouched says that the server provably did not act on the request.
func (s *session) exchange(ctx context.Context, request *http.Request, content *body, wanted func(status int) bool) (got Raw, untouched bool, err error) {
	var begun atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { begun.Store(true) }}
	response, err := s.conn.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil {
		// After a timeout, the headers may yet be written.
		return got, ctx.Err() == nil && (!begun.Load() || isRefusal(err) || isBeyondGoAway(err)), s.explain(err)
	}
	defer response.Body.Close() // reading has reported any error
	got = Raw{Status: response.StatusCode, Proto: response.Proto, Header: response.Header}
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

// forHTTP2 takes the request apart again. No part can hold a line break, nor the path a space.
func (r *rendered) forHTTP2(secure bool) *http.Request {
	line, headers, _ := strings.Cut(string(r.request[:len(r.request)-len(r.body)]), "\r\n")
	method, path, _ := strings.Cut(strings.TrimSuffix(line, " HTTP/1.1"), " ")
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

// judgeHTTP2 takes the error from uncompressing the body.
func (r *route) judgeHTTP2(got Raw, err error, sent *rendered, request *Request, reply *Reply, raw *Raw) {
	m := &message{status: got.Status, headers: headerMap(got.Header), body: got.Body}
	if r.accepts(got.Status, request, reply) {
		r.extract(m, err, request, reply)
	}
	r.search(m, err, sent, request, reply)
	if raw != nil {
		*raw = got
		raw.Body = bytes.Clone(got.Body)
	}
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
