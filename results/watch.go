package results

import (
	"math"
	"time"
)

// valuesPerFlush caps the distinct values kept for a key and route between two
// flushes. Only a field that changes by itself, such as a timestamp, exceeds it.
const valuesPerFlush = 2048

// Observation is one read that returned a value for a written key.
type Observation struct {
	Text        []byte
	Absent      bool
	Version     Version
	Sent, Ended time.Duration
	// Hit or Miss is set if the reply said so.
	Hit, Miss bool
}

// Watch collects the reads of one written key on one read route.
type Watch struct {
	recorder   *Recorder
	key, route string
	seen       []*seenValue
	// lastSent and lastEnded are of the observation that was sent last.
	lastSent, lastEnded time.Duration
	// last is the value of that observation.
	last    *seenValue
	changed bool
}

// seenValue remembers the spelling that came from the target, so that the usual
// read, which repeats it, is matched without parsing or allocating.
type seenValue struct {
	Sighting
	spelling string
	changed  bool
}

// watchList has the watches that changed since the last flush.
type watchList []*Watch

// Watch returns a new watch of key on the named read route.
func (r *Recorder) Watch(key, route string) *Watch {
	return &Watch{recorder: r, key: key, route: route, lastSent: math.MinInt64}
}

// SeenAfter reports whether any observation was sent after the given moment.
func (w *Watch) SeenAfter(moment time.Duration) bool {
	w.recorder.watchMu.Lock()
	defer w.recorder.watchMu.Unlock()
	return w.lastSent > moment
}

// Observe records a read.
func (w *Watch) Observe(o Observation) {
	if len(o.Text) > longestValue {
		o.Text = []byte(NewValue(string(o.Text)).Text) // or thousands would be kept whole
	}
	w.recorder.watchMu.Lock()
	defer w.recorder.watchMu.Unlock()
	if !w.changed {
		w.changed = true
		w.recorder.watched = append(w.recorder.watched, w)
	}
	own, read := w.find(o), Sighting{FirstSent: o.Sent, FirstEnd: o.Ended, LastSent: o.Sent, Count: 1}
	if o.Sent > w.lastSent {
		if w.last != nil && w.last.id() != own.id() {
			read.Resumed = o.Sent
		}
		w.lastSent, w.lastEnded, w.last = o.Sent, o.Ended, own
	}
	if o.Hit {
		read.Hits = 1
	} else if o.Miss {
		read.Misses, read.LastMissSent, read.LastMissEnd = 1, o.Sent, o.Ended
	}
	own.merge(read)
	own.changed = true
	if own.Replaced == 0 && own.LastSent < w.lastSent {
		own.Replaced = w.lastEnded // a slow read, overtaken by one with another value
	}
	for _, other := range w.seen {
		if other != own && other.Replaced == 0 && other.LastSent < o.Sent {
			other.Replaced, other.changed = o.Ended, true
		}
	}
}

func (w *Watch) find(o Observation) *seenValue {
	for i := len(w.seen) - 1; i >= 0; i-- {
		s := w.seen[i]
		if s.Overflow || s.spelling == string(o.Text) && s.Version == o.Version && s.Value.Absent == o.Absent {
			return s
		}
	}
	s := &seenValue{Sighting: Sighting{Key: w.key, Route: w.route, FirstSent: o.Sent, FirstEnd: o.Ended, LastSent: o.Sent}}
	if len(w.seen) >= valuesPerFlush {
		s.Overflow = true
	} else {
		s.spelling, s.Version = string(o.Text), o.Version
		s.Value = NewValue(s.spelling)
		s.Value.Absent = o.Absent
	}
	w.seen = append(w.seen, s)
	return s
}

// drain returns what changed. Only values that nothing has replaced yet stay in memory.
func (l *watchList) drain() []Sighting {
	var changed []Sighting
	for _, w := range *l {
		var current []*seenValue
		for _, s := range w.seen {
			if s.changed {
				changed = append(changed, s.Sighting)
			}
			if s.Replaced == 0 && !s.Overflow {
				s.Count, s.Hits, s.Misses, s.changed = 0, 0, 0, false
				current = append(current, s)
			}
		}
		w.seen, w.changed = current, false
	}
	*l = (*l)[:0]
	return changed
}
