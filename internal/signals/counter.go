package signals

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
)

// Series reads the current values of some series, by any name that tells them apart.
type Series interface {
	Values() (map[string]float64, error)
	Close()
}

// mostRecentResets of the last 16 readings may show a reset. No process restarts more often.
const mostRecentResets = 3

// counter sums the increases of its series. Each is followed by itself: in a
// plain sum, one process restarting would hide the others' traffic.
type counter struct {
	series Series
	last   map[string]float64
	total  float64
	// resets has a bit for each recent reading in which a series went down.
	resets uint16
}

// NewCounter returns a Source whose reading only grows. A series that goes down,
// or appears after the first reading, counts from zero.
func NewCounter(series Series) Source { return &counter{series: series} }

func (c *counter) Read() (Reading, error) {
	values, err := c.series.Values()
	if err != nil {
		return Reading{}, err
	}
	if c.last == nil {
		c.last = values
		return Reading{}, nil
	}
	c.resets <<= 1
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] < c.last[name] {
			c.resets |= 1
			c.last[name] = 0
		}
		c.total += values[name] - c.last[name]
		c.last[name] = values[name]
	}
	if bits.OnesCount16(c.resets) > mostRecentResets {
		return Reading{}, errors.New("the counter keeps going down; it may be a gauge, or the address may lead to several processes, which must be read one by one")
	}
	return Reading{Value: c.total}, nil
}

func (c *counter) Close() { c.series.Close() }

// gauge sums the current values of its series.
type gauge struct{ Series }

func (g gauge) Read() (Reading, error) {
	values, err := g.Values()
	var sum Reading
	for _, name := range slices.Sorted(maps.Keys(values)) {
		sum.Value += values[name]
	}
	return sum, err
}
