package results

import (
	"math"
	"slices"
	"time"
)

const (
	// valuesPerFlush caps the distinct values kept for a key and route between two
	// flushes. Only a field that changes by itself, such as a timestamp, exceeds it.
	valuesPerFlush = 2048
	// watchesPerWrite bounds how many watches are turned into text at once. At the start of a run, all have something to say.
	watchesPerWrite = 4096
)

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
	latest  latestWrite
	changed bool
}

// seenValue is the part of a Sighting that outlasts a flush. Every written key has one at all times, so it is kept small.
type seenValue struct {
	// spelling came from the target, so that the usual read, which repeats it, is matched without parsing or allocating.
	spelling, text                string
	version                       int64
	firstSent, firstEnd, lastSent time.Duration
	outdated                      outdating
	// news is nil unless there is something to write out.
	news                         *sightingNews
	hasVersion, absent, overflow bool
}

// sightingNews is the rest of a Sighting: what has happened since the last flush. The reader merges it with the earlier parts.
type sightingNews struct {
	count, hits, misses                          int64
	replaced, resumed, lastMissSent, lastMissEnd time.Duration
	timings                                      Timings
}

func (s *seenValue) value() Value { return Value{s.text, s.absent} }

func (s *seenValue) hasSameValue(other *seenValue) bool {
	return s.value() == other.value() && s.version == other.version && s.hasVersion == other.hasVersion && s.overflow == other.overflow
}

// watchList has the watches that changed since the last flush.
type watchList struct {
	changed []*Watch
	// spare is for reuse, so that a key which is read all the time costs no allocation.
	spare []*sightingNews
}

func (l *watchList) newsOf(s *seenValue) *sightingNews {
	switch last := len(l.spare) - 1; {
	case s.news != nil:
	case last >= 0:
		s.news, l.spare = l.spare[last], l.spare[:last]
	default:
		s.news = &sightingNews{}
	}
	return s.news
}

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

// NoteWrite takes in a write to the key when it is sent, and again when it ends.
func (w *Watch) NoteWrite(write Write) {
	w.recorder.watchMu.Lock()
	defer w.recorder.watchMu.Unlock()
	w.latest.note(write)
	for _, s := range w.seen {
		s.outdated.note(write)
	}
}

// Observe records a read.
func (w *Watch) Observe(o Observation) {
	if len(o.Text) > maxValueLength {
		o.Text = []byte(NewValue(string(o.Text)).Text) // or thousands would be kept whole
	}
	w.recorder.watchMu.Lock()
	defer w.recorder.watchMu.Unlock()
	list := &w.recorder.watched
	if !w.changed {
		w.changed = true
		list.changed = append(list.changed, w)
	}
	own := w.find(o)
	news := list.newsOf(own)
	if o.Sent > w.lastSent {
		if w.last != nil && !w.last.hasSameValue(own) {
			news.resumed = max(news.resumed, o.Sent)
		}
		w.lastSent, w.lastEnded, w.last = o.Sent, o.Ended, own
	}
	own.add(o)
	if news.replaced == 0 && own.lastSent < w.lastSent {
		news.replaced = w.lastEnded // a slow read, overtaken by one with another value
	}
	for _, other := range w.seen {
		if other != own && other.lastSent < o.Sent && list.newsOf(other).replaced == 0 {
			other.news.replaced = o.Ended
		}
	}
}

// add takes in one read, as Sighting.merge does many.
func (s *seenValue) add(o Observation) {
	news := s.news
	if o.Ended < s.firstEnd || o.Ended == s.firstEnd && o.Sent < s.firstSent {
		s.firstSent, s.firstEnd = o.Sent, o.Ended
	}
	if o.Sent > s.lastSent {
		s.lastSent, news.replaced = o.Sent, 0
	}
	news.count++
	if o.Hit {
		news.hits++
	} else if o.Miss {
		news.misses++
		news.lastMissSent, news.lastMissEnd = max(news.lastMissSent, o.Sent), max(news.lastMissEnd, o.Ended)
	}
	news.timings.add(s.outdated.time(o))
}

func (w *Watch) find(o Observation) *seenValue {
	for _, s := range slices.Backward(w.seen) {
		if s.overflow || s.spelling == string(o.Text) && (Version{s.version, s.hasVersion}) == o.Version && s.absent == o.Absent {
			return s
		}
	}
	s := &seenValue{firstSent: o.Sent, firstEnd: o.Ended, lastSent: o.Sent, overflow: len(w.seen) >= valuesPerFlush}
	if !s.overflow {
		s.spelling, s.version, s.hasVersion, s.absent = string(o.Text), o.Version.Number, o.Version.Known, o.Absent
		s.text = NewValue(s.spelling).Text
		s.outdated = w.latest.outdates(s.value())
	}
	w.seen = append(w.seen, s)
	return s
}

// drain returns what changed in the first count watches. Only values that nothing has replaced yet stay in memory.
func (l *watchList) drain(count int) (changed []*Sighting) {
	for _, w := range l.changed[:count] {
		var current []*seenValue
		for _, s := range w.seen {
			if !s.overflow && (s.news == nil || s.news.replaced == 0) {
				current = append(current, s)
			}
			if s.news == nil {
				continue
			}
			changed = append(changed, w.sighting(s))
			if len(l.spare) < watchesPerWrite {
				*s.news = sightingNews{}
				l.spare = append(l.spare, s.news)
			}
			s.news = nil
		}
		w.seen, w.changed = current, false
	}
	l.changed = slices.Delete(l.changed, 0, count)
	return changed
}

func (w *Watch) sighting(s *seenValue) *Sighting {
	news := s.news
	return &Sighting{
		Key: w.key, Route: w.route, Value: s.value(), Version: Version{s.version, s.hasVersion}, Overflow: s.overflow,
		FirstSent: s.firstSent, FirstEnd: s.firstEnd, LastSent: s.lastSent, Replaced: news.replaced, Resumed: news.resumed,
		Count: news.count, Hits: news.hits, Misses: news.misses, LastMissSent: news.lastMissSent, LastMissEnd: news.lastMissEnd, Timings: news.timings,
	}
}

// drainHistory returns the pending records and the sightings. If those are many, it writes out all but the last of them itself.
func (r *Recorder) drainHistory(recent *Recent) []record {
	r.watchMu.Lock()
	left := len(r.watched.changed)
	r.watchMu.Unlock()
	for ; left > watchesPerWrite; left -= watchesPerWrite {
		r.write(r.keepFirstFailures(r.drainWatches(watchesPerWrite), recent))
	}
	return r.drainWatches(left)
}

// drainWatches takes the sightings before the writes, so that the file never has one without the write that caused it.
func (r *Recorder) drainWatches(count int) []record {
	r.watchMu.Lock()
	sightings := r.watched.drain(count)
	r.watchMu.Unlock()
	r.pendingMu.Lock()
	records := r.pending
	r.pending = nil
	clear(r.extraReads)
	r.pendingMu.Unlock()

	for _, s := range sightings {
		s.Value.Text = r.redact(s.Value.Text)
		if r.plan.Workers > 0 {
			s.LeaderLastSent = max(s.LastSent, 0)
		} else {
			s.FirstSent = 0
		}
		records = append(records, record{Sighting: s})
	}
	return records
}
