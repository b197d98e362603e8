// Package signals samples numbers that the system under test keeps about itself.
package signals

import (
	"io"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/results"
)

// readTimeout is how long any source has to answer.
const readTimeout = 2 * time.Second

// Source gives the current reading of one signal. One task at a time uses it.
type Source interface {
	Read() (Reading, error)
	Close()
}

// Archive is a Source that learns of values late, and knows when each was true.
type Archive interface {
	Source
	// Samples returns those that are new since the last call, timed by now.
	// The first call reaches a little into the past. Read must have succeeded before.
	Samples(now func() time.Duration) []results.Sample
	// Restart makes the next call of Samples a first one, which may go by another clock.
	Restart()
}

// Reading is a gauge's value, or a counter's total with its resets added in.
type Reading struct {
	Value float64
	// Of is the total of a ratio's second counter.
	Of float64
	// Parts has the total of each part of a share, as in results.Sample.
	Parts map[string]float64
	// Series counts the series or nodes behind Value.
	Series int
	// Resolution is how often the source itself changes, or 0 if it is always current.
	Resolution time.Duration
}

// Env looks up ${env:NAME}.
type Env = func(name string) (string, error)

// Systems are the parts of a profile that signals read, beside their own addresses.
type Systems struct {
	// Primary and Replica are the addresses that SQL reads. Either may be empty.
	Primary, Replica string
	SQL              driver.SQLReader
	// Info is the Stats of the cache's driver.StatsReader.
	Info func() (driver.NodeStats, error)
	// Page, if set, stands in for every scrape endpoint, as in a simulation.
	Page func() (io.Reader, error)
}
