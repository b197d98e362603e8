// Package logs streams the reads in access logs and cache traces, in time order.
// Except to open a pipe, it starts no goroutine and reads no clock, so it also serves virtual time.
package logs

import (
	"bytes"
	"net/http"
	"time"
)

// reason is why a line is skipped.
type reason string

const (
	accepted reason = ""

	unreadable reason = "unreadable"
	badTime    reason = "no readable time"
	noMethod   reason = "no method"
	longLine   reason = "line over 128 KiB"
	notJSON    reason = "not JSON"

	blank        reason = "blank or comment"
	notRequest   reason = "not a request"
	notRead      reason = "not a read"
	scriptCall   reason = "script call, whose reads are logged apart"
	otherSite    reason = "not the first page's host, which hosts can change"
	browserCache reason = "served from the browser's cache"
	longTarget   reason = "path or key over 32 KiB"

	noHost      reason = "no host logged"
	otherHost   reason = "another host"
	otherStatus reason = "another status"
	notIncluded reason = "not included"
	excluded    reason = "excluded"
	noMatch     reason = "key does not match the pattern"
)

// understood is whether the line was a request or command in the parser's format.
func (r reason) understood() bool {
	return r == accepted || r == notRead || r == scriptCall || r == otherSite || r == browserCache
}

// record is what a parser found in one line. It lasts until the next line is read.
type record struct {
	stamp
	timed  bool // set for writes too, which also show how far the log has come
	head   bool
	status int
	host   []byte
	path   []byte   // a request's
	keys   [][]byte // a command's
	buffer []byte   // for unescaping
}

func (r *record) reset() {
	*r = record{path: r.path[:0], keys: r.keys[:0], buffer: r.buffer[:0]}
}

// setRequestLine takes "GET /path HTTP/1.1". The path may hold spaces, and the version may be missing.
func (r *record) setRequestLine(line []byte) reason {
	method, target, ok := bytes.Cut(line, []byte(" "))
	if !ok {
		return notRequest
	}
	if last := bytes.LastIndexByte(target, ' '); last >= 0 && bytes.HasPrefix(target[last+1:], []byte("HTTP/")) {
		target = target[:last]
	}
	return r.setRequest(method, bytes.Trim(target, " "))
}

// setRequest is the only way to a path, so every format drops the host and escapes alike.
func (r *record) setRequest(method, target []byte) reason {
	if r.status == http.StatusSwitchingProtocols || string(method) == "CONNECT" {
		// A WebSocket is logged when it closes, so its arrival may be hours before the log's start.
		r.timed = false
		return notRead
	}
	r.head = bytes.EqualFold(method, []byte("HEAD"))
	if !r.head && !bytes.EqualFold(method, []byte("GET")) {
		return notRead
	}
	target, _, _ = bytes.Cut(target, []byte("#"))
	if !bytes.HasPrefix(target, []byte("/")) {
		scheme, rest, ok := bytes.Cut(target, []byte("://"))
		if !ok || bytes.ContainsAny(scheme, "/?= ") {
			return notRequest
		}
		end := bytes.IndexAny(rest, "/?")
		if end < 0 {
			end = len(rest)
		}
		r.host, target = rest[bytes.LastIndexByte(rest[:end], '@')+1:end], rest[end:]
		if !bytes.HasPrefix(target, []byte("/")) {
			r.path = append(r.path, '/')
		}
	}
	r.path = appendEscapedURL(r.path, target)
	return accepted
}

// parseStatus gives 0 for "-", and a negative number for what is no status.
func parseStatus(text []byte) int {
	text = bytes.TrimSuffix(text, []byte(".0")) // as a data frame saves a column with gaps
	switch {
	case string(text) == "-" || string(text) == "0":
		return 0
	case len(text) == 3:
		return int(number(text))
	}
	return -1
}

// The limits, which docs/reference/logs.md states.
const (
	maxLine      = 128 << 10
	maxTarget    = 32 << 10 // a path or a key
	maxFiles     = 100_000
	maxOpenFiles = 512
	maxHeld      = 48 << 20 // bytes waiting to be put in order
)

// DefaultReorder is how far out of order a line may be, unless Config says otherwise.
const DefaultReorder = 120 * time.Second

// Entry is one logged read. It never holds a host, client address, cookie or user agent.
type Entry struct {
	// At counts from the first entry in the window and never decreases. It is 0 in a list.
	At time.Duration
	// Time is the logged time in UTC, spread if it was a whole second. It goes back for a late entry.
	Time time.Time
	// Head is true for HEAD and false for GET.
	Head bool
	// Path is the path and query: a slash, then printable ASCII without spaces.
	// It is empty for formats that log keys.
	Path []byte
	// ID is the key or the pattern's match, unescaped, so it may hold any byte.
	// It is empty if there is none, which happens only beside a Path.
	ID []byte
	// Status is 0 if none was logged.
	Status int
}

// Stats describes what has been read so far. Formats, Files, Timed and Keyed are known from Open.
type Stats struct {
	Formats []string // each once
	Files   int
	Timed   bool // false for a list of keys or URLs
	Keyed   bool // the log holds keys, not paths
	Lines   int64
	Reads   int64 // entries delivered
	// NoStatus is set if the log is of requests, and no status was found for any, so that a 404 cannot be told from a page.
	NoStatus bool
	Late     int64 // of those, how many came too late to be put in order
	Outside  int64 // reads passed over on the way to the time window
	// Narrowed is the least to which a dense log shrank the reorder window, or 0 if it did not.
	Narrowed time.Duration
	Skipped  []Skip // in order of first occurrence
}

// Skip counts the lines left out for one reason, and locates the first.
type Skip struct {
	Reason    string
	Count     int64
	File      string
	FirstLine int64
}
