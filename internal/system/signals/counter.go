package signals

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
)

// mostRecentResets of the last 16 readings may show a reset. No process restarts more often.
const mostRecentResets = 3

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
	var rise float64
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if last, known := c.last[name]; known && values[name] < last {
			c.resets |= 1
			c.last[name] = 0
		}
		rise = combine(rise, values[name]-c.last[name])
		c.startAt(name, values[name])
	}
	c.total += rise
	if bits.OnesCount16(c.resets) > mostRecentResets {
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

// Series reads the current values of some series, by any name that tells them apart.
type Series interface {
	Values() (map[string]float64, error)
	Close()
}

// NewCounter returns a Source that sums the increases of series which may come and go.
func NewCounter(series Series) Source { return &seriesCounter{Series: series} }

type seriesCounter struct {
	Series
	counter counter
}

func (s *seriesCounter) Read() (Reading, error) {
	values, err := s.Values()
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
