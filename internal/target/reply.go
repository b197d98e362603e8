package target

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Reply is what came of a request.
type Reply struct {
	Fate results.Fate
	// Cause is set unless Fate is Answered, and comes from a small, fixed set.
	Cause string
	// Err has the details of a transport error.
	Err error
	// Status is the HTTP status, if there is one. Class says what it means.
	Status int
	class  Class
	// Unsent is set if the request failed and the server cannot have acted on it.
	Unsent bool
	// Resent is set if a read got no byte on a connection that had been used or had rested, and was sent once more on a new one.
	Resent bool
	// Setup is the time that went into logins, before requests and a try that met a lapsed login. It is no latency.
	Setup time.Duration
	// Parsing is the time that making sense of the reply took after it had come. It is the generator's, and so no latency either.
	Parsing time.Duration
	results.Marks
	// ValueHit is set if the value came from the cache, although another part of the page did not.
	ValueHit bool
	// Value is valid if HasValue is set. Its memory is reused by the next request.
	Value    []byte
	HasValue bool
	Version  results.Version
	// HasID is set if the reply said which key it is for, at the route's id. OtherKey is that key, if it is not the one asked for.
	HasID    bool
	OtherKey string
	// Search is empty unless the personas have rules.
	Search results.Search
}

// Reset empties the reply and keeps its memory, unless that is a lot: each request in flight has a Reply.
func (r *Reply) Reset() {
	const maxKeptValue = 16 << 10
	*r = Reply{Value: r.Value[:0]}
	if cap(r.Value) > maxKeptValue {
		r.Value = nil
	}
}

// ValueSource says whether the value is known to have come from the cache, or known not to have.
func (r *Reply) ValueSource() (hit, miss bool) {
	hit = r.Hit || r.ValueHit
	return hit, r.HitField && !hit
}

// Problem describes a reply that was not the expected one.
func (r *Reply) Problem() string {
	if r.Err == nil || r.Fate == results.TimedOut {
		return r.Cause
	}
	detail := strings.TrimPrefix(r.Err.Error(), ErrHandshake.Error()+": ")
	// A dial error names a local address even if there is none.
	return r.Cause + " (" + strings.Replace(detail, " :0->", " ", 1) + ")"
}

// Class is what a reply means, whatever the protocol.
type Class uint8

const (
	// NoReply is the class of a request that was not sent, or not answered.
	NoReply Class = iota
	// OK is that of a read or a write that was carried out. A cache's miss is one: the key may well exist outside the cache.
	OK
	// NotModified confirms a copy, and has no content.
	NotModified
	// Redirected points to another address.
	Redirected
	// Absent says that there is no such key.
	Absent
	// Invalid refuses the id or the value that was sent.
	Invalid
	// Unauthorised refuses the credentials.
	Unauthorised
	// Conflict refuses a write because of the key's state, as when a create finds it there.
	Conflict
	// WrongType refuses a cache entry that is no string.
	WrongType
	// Throttled asks the client to slow down.
	Throttled
	// Refused is any other refusal.
	Refused
	// ServerError is a failure of the server's own, after which a write may or may not have happened.
	ServerError
	// Interim is a reply that should have been followed by a final one.
	Interim
)

// IsRefusal reports whether the server turned the request down, and so did not act on it.
func (c Class) IsRefusal() bool { return c >= Absent && c <= Refused }

// Class returns what SetClass was given, or else the class of the reply's status.
func (r *Reply) Class() Class {
	if r.class != NoReply {
		return r.class
	}
	return ClassOf(r.Status)
}

// SetClass is for protocols that have no HTTP status.
func (r *Reply) SetClass(class Class) { r.class = class }

// ClassOf sorts an HTTP status.
func ClassOf(status int) Class {
	switch status {
	case 0:
		return NoReply
	case http.StatusNotModified:
		return NotModified
	case http.StatusNotFound, http.StatusGone:
		return Absent
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return Invalid
	case http.StatusUnauthorized, http.StatusForbidden:
		return Unauthorised
	case http.StatusConflict:
		return Conflict
	case http.StatusTooManyRequests:
		return Throttled
	}
	switch {
	case status >= 500:
		return ServerError
	case status >= 400:
		return Refused
	case status >= 300:
		return Redirected
	case status >= 200:
		return OK
	}
	return Interim
}

// StatusText is, for example, "status 404".
func (r *Reply) StatusText() string { return StatusCause(r.Status) }

// Lists reports whether the route has the reply's status under expect.
func (c Call) Lists(reply *Reply) bool { return slices.Contains(c.Expect, reply.Status) }

var statusCauses = func() (causes [600]string) {
	for status := range causes {
		causes[status] = "status " + strconv.Itoa(status)
	}
	return causes
}()

// StatusCause is the Reply.Cause of an unexpected status.
func StatusCause(status int) string {
	if status < 0 || status >= len(statusCauses) {
		return "status out of range"
	}
	return statusCauses[status]
}

// NotFound reports whether the target said that there is no such key.
func (r *Reply) NotFound() bool {
	return r.Err == nil && r.Class() == Absent
}

// ErrHandshake is wrapped by the errors of a TLS handshake.
var ErrHandshake = errors.New("TLS handshake")

// Fail sorts a transport error into the target's failures and the generator's own. timedOut says that the request's
// time is up. protocolCause, if set, is the Cause of an error that only the protocol knows.
func (r *Reply) Fail(err error, timedOut bool, protocolCause string) {
	r.Err, r.Fate = err, results.Failed
	var lookup *net.DNSError
	var certificate *tls.CertificateVerificationError
	var operation *net.OpError
	switch {
	case OutOfFiles(err):
		r.Fate, r.Cause = results.Lost, "generator out of open files"
	case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EADDRINUSE):
		r.Fate, r.Cause = results.Lost, "generator out of local ports"
	case errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM):
		r.Fate, r.Cause = results.Lost, "generator out of socket memory"
	case errors.As(err, &lookup):
		r.Cause = "name not resolved"
	case timedOut:
		r.Fate, r.Cause = results.TimedOut, "timeout"
	case errors.Is(err, syscall.ECONNREFUSED):
		r.Cause = "connection refused"
	case errors.As(err, &certificate):
		r.Cause = "TLS handshake failed: server certificate"
	case protocolCause != "":
		r.Cause = protocolCause
	case IsHangUp(err):
		r.Cause = "connection closed"
	case errors.As(err, &operation):
		r.Cause = "network error"
	default:
		r.Cause = "malformed reply"
	}
}

// IsHangUp reports whether the error is that of a connection which the server closed.
func IsHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// OutOfFiles reports whether the error is the generator's own lack of open files.
func OutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
