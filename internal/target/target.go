// Package target describes the system under test, whatever its protocol: the Target interface, its requests and
// replies, the capabilities that only some protocols have, and the profile's target and personas blocks.
// Each protocol is a package below this one.
package target

import (
	"cmp"
	"net/http"
)

// Target is the system under test. It is safe for concurrent use, and never repeats
// a write that the server may have acted on.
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
	// AsWriter sends a read as the client that writes. A service may show that client what it shows no reader.
	AsWriter bool
	// ReadsBack counts from 1 in the write routes, for a read that follows a write. It is sent in that write's session.
	ReadsBack int
	// Connection, if above 0, picks one of a set of numbered connections that the load does not use. Each is kept open, since a
	// balancer may choose a server for each connection, and reads on many of them then reach every server.
	// A read never waits for its number: while that connection is busy, it takes a spare one. The writer has connections of its own.
	Connection int
	// Variant indexes the route's Variants. 0 is what the load asks for.
	Variant int
	// Admitted says that the run has already counted the request under its rate cap, so that a Pacer sends it at once.
	Admitted bool
	// Via matters only on a read route that has browsers.
	Via Via
	// Condition is a header line with which a browser asks whether its copy is still right.
	Condition string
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
	// Method, if set beside Path, is sent in place of GET, and with Body.
	Method string
	// Also, if set, is one more status that is no error.
	Also int
}

// Via says what a read has to do with its route's browsers, if there are any.
type Via uint8

const (
	// PastBrowsers neither uses nor leaves a copy.
	PastBrowsers Via = iota
	// AnyBrowser is a visitor's read.
	AnyBrowser
	// WatchedBrowser is a visitor's read of a key that the run writes. Its copies are the last to be evicted.
	WatchedBrowser
	// OldestCopy sends nothing. Its reply is the oldest copy that a WatchedBrowser could still
	// get of the key, and has no value if there is none.
	OldestCopy
	// ReturningBrowser revalidates the oldest expired copy that a WatchedBrowser holds of the key.
	// If none has a validator it sends nothing, and the reply has neither status nor problem.
	ReturningBrowser
)

// ShowsKey reports whether the reply should have a key's value.
func (r *Request) ShowsKey() bool {
	return !r.Absent && r.Also == 0 && (len(r.Path) == 0 || len(r.ID) > 0 && !r.Head)
}

// AllowAbsence makes "not found" no error.
func (r *Request) AllowAbsence() { r.Absent, r.Also = true, cmp.Or(r.Also, http.StatusGone) }

// AllowLogged makes a status that a log recorded no error. 0 allows none.
func (r *Request) AllowLogged(status int) {
	r.Also, r.Absent = status, r.Absent || ClassOf(status) == Absent
}

// AsPurge makes a read its route's purge. nginx's purge module answers 404 or 412 if it had no copy, so those are no errors.
func (r *Request) AsPurge() { r.Purge, r.Absent, r.Also = true, true, http.StatusPreconditionFailed }

// Deserves reports whether status is a refusal that the request has earned: that of a
// malformed id, or the throttling of a named client that asks for what does not exist.
func (r *Request) Deserves(status int) bool {
	class := ClassOf(status)
	return class == Invalid && r.Malformed || class == Throttled && r.Absent && len(r.Client) > 0
}
