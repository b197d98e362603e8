// Package signals samples numbers that the system under test keeps about itself.
package signals

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// readTimeout is how long any source has to answer.
const readTimeout = 2 * time.Second

// Source gives the current reading of one signal. One task at a time uses it.
type Source interface {
	Read() (Reading, error)
	Close()
}

// Archive is a Source whose values arrive late, each with the time at which it was sampled, as from Prometheus.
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

// DatabaseQueries is the signal that a profile gets from naming its database. The driver names its source.
var DatabaseQueries = results.Signal{Name: metric.DBQPS.Name, Kind: results.Counter}

// snapshot has the values of each of a signal's terms, by series.
type snapshot []map[string]float64

func newSnapshot(terms int) snapshot {
	s := make(snapshot, terms)
	for i := range s {
		s[i] = map[string]float64{}
	}
	return s
}

// accumulator turns one snapshot after another into readings.
type accumulator struct {
	kind results.SignalKind
	// misses is set if a ratio's whole is the sum of its terms.
	misses   bool
	combine  func(a, b float64) float64
	counters [2]counter
	// split is set for a share.
	split *byLabel
}

func newAccumulator(c Config) *accumulator {
	t := &accumulator{kind: c.kind(), misses: c.Misses != "", combine: sum}
	if c.busiest() {
		t.combine = math.Max
	}
	if c.ShareBy != "" {
		t.split = newByLabel(c.ShareBy)
	}
	return t
}

func (t *accumulator) add(s snapshot) (Reading, error) {
	for _, values := range s {
		for name, value := range values {
			if math.IsNaN(value) || math.IsInf(value, 0) {
				return Reading{}, fmt.Errorf("%s is %v", name, value)
			}
		}
	}
	if t.split != nil {
		return t.split.add(s[0])
	}
	r := Reading{Series: len(s[0])}
	if t.kind == results.Gauge {
		for i, name := range slices.Sorted(maps.Keys(s[0])) {
			if i == 0 {
				r.Value = s[0][name]
			} else {
				r.Value = t.combine(r.Value, s[0][name])
			}
		}
		return r, nil
	}
	var first, second error
	r.Value, first = t.counters[0].add(s[0], t.combine)
	if t.kind == results.Ratio {
		r.Of, second = t.counters[1].add(s[1], t.combine)
		if t.misses {
			r.Of += r.Value
		}
	}
	return r, cmp.Or(first, second)
}

// snapshotter asks a system for its current values.
type snapshotter interface {
	snapshot() (snapshot, error)
	Close()
}

// polled is a Source that asks at the moment of each reading.
type polled struct {
	snapshotter
	accumulator *accumulator
	resolution  time.Duration
	previous    snapshot
}

func (p *polled) Read() (Reading, error) {
	current, err := p.snapshot()
	if err != nil {
		return Reading{}, err
	}
	// Without one of its series a sum is smaller, and looks like good news.
	for i, values := range p.previous {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if _, there := current[i][name]; !there {
				return Reading{}, fmt.Errorf("%s has disappeared", name)
			}
		}
	}
	p.previous = current
	reading, err := p.accumulator.add(current)
	reading.Resolution = p.resolution
	return reading, err
}

// maxRecentResets of the last 16 readings may show a reset. No process restarts more often.
const maxRecentResets = 3

// counter sums the increases of its series. Each is followed by itself: in a
// plain sum, one process restarting would hide the others' traffic.
type counter struct {
	last  map[string]float64
	total float64
	// resets has a bit for each recent reading in which a series went down.
	resets uint16
}

// add takes a reading and returns the total, which only grows. A series that
// goes down, or is new, counts from zero.
func (c *counter) add(values map[string]float64, combine func(a, b float64) float64) (float64, error) {
	c.resets <<= 1
	var increase float64
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if last, known := c.last[name]; known && values[name] < last {
			c.resets |= 1
			c.last[name] = 0
		}
		increase = combine(increase, values[name]-c.last[name])
		c.startAt(name, values[name])
	}
	c.total += increase
	if bits.OnesCount16(c.resets) > maxRecentResets {
		return 0, errors.New("the counter keeps going down; it may be a gauge, or the address may lead to several processes, which must be read one by one")
	}
	return c.total, nil
}

// startAt sets the value from which a series' next increase is counted.
func (c *counter) startAt(name string, value float64) {
	if c.last == nil {
		c.last = map[string]float64{}
	}
	c.last[name] = value
}

func sum(a, b float64) float64 { return a + b }

// SeriesFunc reads the current values of some series, by any name that tells them apart.
type SeriesFunc func() (map[string]float64, error)

// NewCounter returns a Source that sums the increases of series which may come and go.
func NewCounter(read SeriesFunc) Source { return &seriesCounter{read: read} }

type seriesCounter struct {
	read    SeriesFunc
	counter counter
}

func (*seriesCounter) Close() {}

func (s *seriesCounter) Read() (Reading, error) {
	values, err := s.read()
	if err != nil {
		return Reading{}, err
	}
	// One that is not there was evicted or reset, and counts from zero if it returns.
	maps.DeleteFunc(s.counter.last, func(name string, _ float64) bool {
		_, there := values[name]
		return !there
	})
	total, err := s.counter.add(values, sum)
	return Reading{Value: total, Series: len(values)}, err
}
