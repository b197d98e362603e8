// Package logs streams the reads in access logs and cache traces, in time order.
// Except to open a pipe, it starts no goroutine and reads no clock, so it also serves virtual time.
package logs

import "time"

// The limits, which docs/logs.md states.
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
	// At counts from the first entry in the window and never decreases. It is 0 in a list of keys.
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
	Timed   bool // false for a list of keys
	Keyed   bool // the log holds keys, not paths
	Lines   int64
	Reads   int64 // entries delivered
	Late    int64 // of those, how many came too late to be put in order
	Outside int64 // reads passed over on the way to the time window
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
