// Package target sends requests to the system under test and reads its replies.
package target

import (
	"net/http"
	"strings"

	"github.com/cachedrill/cachedrill/results"
)

// Target is the system under test. It is safe for concurrent use, and never repeats
// a request that the server may have acted on.
type Target interface {
	// Do sends the request, waits for its end or its timeout, and overwrites reply.
	Do(request *Request, reply *Reply)
	Close()
}

// Request is a read or a write of one key.
type Request struct {
	// Route indexes the sorted names of the write routes if Write is set, or else of the read routes.
	Route int
	Write bool
	// ID is the key, and Rank its place in the catalog, or 0 if it is not there.
	ID   []byte
	Rank int64
	// Absent says that the key does not exist, so that 404 is the right answer.
	Absent bool
	// Malformed says that no key could have this id.
	Malformed bool
	// Client names who sends the request. It may be empty, and is never written to.
	Client []byte
	// Persona counts from 1 in the sorted names of the personas. 0 is none.
	Persona int
	// Query is added to the path's own, and is already escaped.
	Query []byte
	// Via matters only on a read route that has browsers.
	Via Via
	// condition is a header line with which a browser asks whether its copy is still right.
	condition string
	// Value is what a write puts in. A read that follows a write has its Value, and the Version that it returned.
	Value   []byte
	Version int64
	// ValueJSON, if set, is Value with its type, and is sent wherever a JSON body has ${value} outside quotes.
	ValueJSON []byte
	// Restores says that Value is the key's original.
	Restores bool
	// Body, if set, is sent in place of the route's own.
	Body []byte
	// Purge sends the read route's purge in place of the read.
	Purge bool

	// Path, if set, is a logged path and query. It is sent as it stands, with GET or else Head,
	// to the route's origin and with its headers. ID is empty if it is not a key's page.
	Path []byte
	Head bool
	// Also, if set, is one more status that is no error.
	Also int
}

// ShowsKey reports whether the reply should have a key's value.
func (r *Request) ShowsKey() bool {
	return !r.Absent && r.Also == 0 && (len(r.Path) == 0 || len(r.ID) > 0 && !r.Head)
}

// Deserves reports whether status is a refusal that the request has earned: that of a
// malformed id, or the throttling of a named client that asks for what does not exist.
func (r *Request) Deserves(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return r.Malformed
	case http.StatusTooManyRequests:
		return r.Absent && len(r.Client) > 0
	}
	return false
}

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
	results.Marks
	// Value is valid if HasValue is set. Its memory is reused by the next request.
	Value    []byte
	HasValue bool
	Version  results.Version
	// Search is empty unless the personas have rules.
	Search results.Search
}

// Raw is a reply as it came, but uncompressed. It is empty if no whole reply came.
type Raw struct {
	Status int
	// Proto is the protocol, such as "HTTP/1.1" or "HTTP/2.0".
	Proto  string
	Header http.Header
	Body   []byte
	// headersOnly is set beforehand by a caller that has no use for Body.
	headersOnly bool
}

// Reset empties the reply and keeps its memory, unless that is a lot: each request in flight has a Reply.
func (r *Reply) Reset() {
	*r = (Reply{Value: r.Value[:0]})
	if cap(r.Value) > ownBytes {
		r.Value = nil
	}
}

// Problem describes a reply that was not the expected one.
func (r *Reply) Problem() string {
	if r.Err == nil || r.Fate == results.TimedOut {
		return r.Cause
	}
	detail := strings.TrimPrefix(r.Err.Error(), errHandshake.Error()+": ")
	// A dial error names a local address even if there is none.
	return r.Cause + " (" + strings.Replace(detail, " :0->", " ", 1) + ")"
}
