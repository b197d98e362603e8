package target

import (
	"net/http"
	"slices"
)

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

// AllowLogged makes a status that a log recorded no error. 0 allows none.
func (r *Request) AllowLogged(status int) {
	r.Also, r.Absent = status, r.Absent || ClassOf(status) == Absent
}
