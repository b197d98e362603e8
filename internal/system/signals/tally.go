package signals

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// snapshot has the values of each of a signal's terms, by series.
type snapshot []map[string]float64

func newSnapshot(terms int) snapshot {
	s := make(snapshot, terms)
	for i := range s {
		s[i] = map[string]float64{}
	}
	return s
}

// tally turns one snapshot after another into readings.
type tally struct {
	kind results.SignalKind
	// misses is set if a ratio's whole is the sum of its terms.
	misses   bool
	combine  func(a, b float64) float64
	counters [2]counter
	// split is set for a share.
	split *byLabel
}

func newTally(c Config) *tally {
	t := &tally{kind: c.kind(), misses: c.Misses != "", combine: sum}
	if c.busiest() {
		t.combine = math.Max
	}
	if c.ShareBy != "" {
		t.split = newByLabel(c.ShareBy)
	}
	return t
}

func (t *tally) add(s snapshot) (Reading, error) {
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
	tally      *tally
	resolution time.Duration
	previous   snapshot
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
	reading, err := p.tally.add(current)
	reading.Resolution = p.resolution
	return reading, err
}
