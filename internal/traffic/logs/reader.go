package logs

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// smallFile is the size on disk up to which a file is read at one go, so that it does not stay open.
const smallFile = 64 << 10

// Reader merges the reads of several logs. It always reads on in the file that is furthest
// behind, and releases a second once every file is a whole reorder window past it.
type Reader struct {
	settings
	name                string // of the first file, for messages
	sources             sourceHeap
	openFiles           int
	heldLimit, maxFiles int

	record  record
	id      []byte
	waiting reorderer
	direct  bucket  // reads that cannot wait: late ones, and those without a time
	current *bucket // being delivered
	next    int     // in current

	start           int64 // the log's earliest time
	begun           bool  // start is settled
	origin, at      int64 // the first entry's time, and the last one's At
	stats           Stats
	sawStatus, done bool
	err             error
}

// Open checks the configuration and the beginning of every file. The seed fixes how whole seconds are spread.
func Open(c Config, seed uint64) (*Reader, error) {
	set, err := c.compile()
	if err != nil {
		return nil, err
	}
	kind := inputfile.FittedLog
	if c.ReadTwice {
		kind = inputfile.ReplayedLog
	}
	sources, err := expand(c.Log, kind)
	if err != nil {
		return nil, err
	}
	r := &Reader{
		settings: set, name: sources[0].name, heldLimit: maxHeld, maxFiles: maxOpenFiles, start: math.MaxInt64,
		waiting: reorderer{seed: seed, buckets: map[int64]*bucket{}, closed: -1},
		stats:   Stats{Files: len(sources)},
	}
	r.current = &r.direct
	for _, s := range sources {
		if err := r.include(s); err != nil {
			r.Close()
			return nil, err
		}
	}
	if len(r.sources) == 0 {
		return nil, fmt.Errorf("%s is empty; name a log that holds requests", r.subject())
	}
	heap.Init(&r.sources)
	return r, nil
}

func (r *Reader) include(s *source) error {
	if err := s.probe(&r.settings); err != nil || s.format == nil {
		return err
	}
	r.sources = append(r.sources, s)
	if s.pipe {
		r.openFiles++
	}
	if !slices.Contains(r.stats.Formats, s.format.name) {
		r.stats.Formats = append(r.stats.Formats, s.format.name)
	}
	first := r.sources[0]
	r.stats.Timed, r.stats.Keyed = !first.format.list, first.format.keyed
	switch {
	case r.stats.Timed == s.format.list || r.stats.Keyed != s.format.keyed:
		return fmt.Errorf("%s (%s) cannot be merged with %s (%s); read them apart", s.name, s.format.name, first.name, first.format.name)
	case !r.stats.Timed && (r.from.given || r.to.given):
		return fmt.Errorf("%s is a list of %s, which has no times; remove from and to", s.name, s.format.name)
	case r.stats.Keyed && (r.filter.hosts != nil || r.filter.statuses != nil):
		return fmt.Errorf("%s holds keys, which have no host or status; remove hosts and statuses", s.name)
	}
	return nil
}

// Next fills e with the next read, reusing its slices. After false, see Err.
func (r *Reader) Next(e *Entry) bool {
	for !r.done {
		if r.next == len(r.current.reads) {
			r.refill()
		} else if r.next++; r.deliver(&r.current.reads[r.next-1], e) {
			return true
		}
	}
	return false
}

// deliver fills e, unless the read is outside the time window.
func (r *Reader) deliver(read *held, e *Entry) bool {
	e.At, e.Time = 0, time.Time{}
	if r.stats.Timed {
		nanos, late := r.current.second*second+int64(read.nanos), r.current == &r.direct
		r.begun = true
		if r.to.given && nanos >= r.to.resolve(r.start) {
			r.finish(nil)
			return false
		}
		if r.from.given && nanos < r.from.resolve(r.start) {
			r.stats.Outside++
			return false
		}
		if r.stats.Reads == 0 {
			r.origin = nanos
		}
		if late {
			r.stats.Late++
		} else {
			r.at = nanos - r.origin
		}
		e.At, e.Time = time.Duration(r.at), time.Unix(0, nanos).UTC()
	}
	text := r.current.text[read.offset:]
	e.Path = append(e.Path[:0], text[:read.pathLen]...)
	e.ID = append(e.ID[:0], text[read.pathLen:][:read.idLen]...)
	e.Head, e.Status = read.head, int(read.status)
	r.sawStatus = r.sawStatus || e.Status != 0
	r.stats.Reads++
	return true
}

// refill reads until there is something to deliver, or the end.
func (r *Reader) refill() {
	if r.current != &r.direct {
		r.waiting.recycle(r.current)
	}
	r.direct.reads, r.direct.text = r.direct.reads[:0], r.direct.text[:0]
	r.current, r.next = &r.direct, 0
	for !r.done && len(r.direct.reads) == 0 {
		switch {
		case r.mustRelease():
			r.current = r.waiting.release()
			return
		case len(r.sources) == 0:
			r.finish(nil)
		default:
			if err := r.advance(r.sources[0]); err != nil {
				r.finish(err)
			}
		}
	}
}

// mustRelease is whether the earliest second is complete, or memory is full.
func (r *Reader) mustRelease() bool {
	if len(r.waiting.order) == 0 {
		return false
	}
	if len(r.sources) == 0 {
		return true
	}
	waited := r.sources[0].mark - (r.waiting.order[0].second+1)*second
	if waited >= r.reorder {
		return true
	}
	if r.waiting.size <= r.heldLimit {
		return false
	}
	window := time.Duration(max(waited, int64(time.Millisecond)))
	r.stats.Narrowed = min(cmp.Or(r.stats.Narrowed, window), window)
	return true
}

// advance reads one line of the file that is furthest behind, or all of it if it is small.
func (r *Reader) advance(s *source) error {
	if s.file == nil {
		if r.openFiles >= r.maxFiles {
			return fmt.Errorf("%s: more than %d large log files cover the same moment; use fewer, or join and sort them", s.name, r.maxFiles)
		}
		if err := s.open(&r.settings); err != nil {
			return err
		}
		r.openFiles++
	}
	for {
		why, err := s.next(&r.record)
		if errors.Is(err, io.EOF) {
			s.close()
			r.openFiles--
			heap.Pop(&r.sources)
			return nil
		} else if err != nil {
			return err
		}
		r.take(s, why)
		// Reading ahead may use only a part of the memory, or it would narrow the window.
		if alone := len(r.sources) == 1; alone {
			return nil
		} else if s.size > smallFile || s.pipe || len(r.direct.reads) > 0 || r.waiting.size > r.heldLimit/2 {
			heap.Fix(&r.sources, 0)
			return nil
		}
	}
}

// take queues the reads of the line just parsed, or counts why it has none.
func (r *Reader) take(s *source, why reason) {
	r.stats.Lines++
	if r.record.timed && !r.begun {
		r.start = min(r.start, r.record.nanos)
	}
	switch {
	case why != accepted:
	case !s.format.keyed:
		why = r.takePath(r.record.path)
	default:
		taken := false
		for _, key := range r.record.keys {
			why = r.takeKey(key)
			taken = taken || why == accepted
		}
		if taken {
			return
		}
	}
	if why == accepted {
		return
	}
	i := slices.IndexFunc(r.stats.Skipped, func(skip Skip) bool { return skip.Reason == string(why) })
	if i < 0 {
		i = len(r.stats.Skipped)
		r.stats.Skipped = append(r.stats.Skipped, Skip{Reason: string(why), File: s.name, FirstLine: s.line})
	}
	r.stats.Skipped[i].Count++
}

func (r *Reader) takePath(path []byte) reason {
	if len(path) > maxTarget {
		return longTarget
	}
	if why := r.filter.check(&r.record, path); why != accepted {
		return why
	}
	if r.pattern != nil {
		r.id = r.pattern.appendID(r.id[:0], path)
	}
	r.queue(path, r.id)
	return accepted
}

func (r *Reader) takeKey(key []byte) reason {
	if len(key) > maxTarget {
		return longTarget
	}
	if why := r.filter.check(&r.record, key); why != accepted {
		return why
	}
	if r.pattern != nil {
		key = r.pattern.inKey(key)
		if len(key) == 0 {
			return noMatch
		}
	}
	r.queue(nil, key)
	return accepted
}

func (r *Reader) queue(path, id []byte) {
	if sec := r.record.nanos / second; !r.stats.Timed || sec <= r.waiting.closed {
		r.direct.second = sec
		r.direct.add(&r.record, path, id)
	} else {
		r.waiting.add(&r.record, path, id)
	}
}

func (r *Reader) finish(err error) {
	if err == nil && r.stats.Reads == 0 {
		err = r.nothingRead()
	}
	r.err = err
	r.Close()
}

func (r *Reader) subject() string {
	if r.stats.Files > 1 {
		return fmt.Sprintf("%s, like the other files,", r.name)
	}
	return r.name
}

func (r *Reader) nothingRead() error {
	if r.begun {
		return fmt.Errorf("%s has no read between from and to; the log starts at %s",
			r.subject(), time.Unix(0, r.start).UTC().Format(time.RFC3339))
	}
	counts := []string{units.Count(r.stats.Lines) + " lines"}
	for _, skip := range r.stats.Skipped {
		counts = append(counts, fmt.Sprintf("%s: %s from line %d", skip.Reason, units.Count(skip.Count), skip.FirstLine))
	}
	remedy := "check the format and the filters"
	if slices.Contains(r.stats.Formats, jsonFormat.name) {
		remedy = "name the keys of time, method and path under fields, and check the filters"
	}
	return fmt.Errorf("%s holds no read (%s); %s", r.subject(), strings.Join(counts, ", "), remedy)
}

// Err is why Next stopped early: a file is damaged or mostly unreadable. A log without any read is an error too.
func (r *Reader) Err() error { return r.err }

// Stats describes the reading so far, which is up to a reorder window ahead of Next.
func (r *Reader) Stats() Stats {
	stats := r.stats
	stats.Formats, stats.Skipped = slices.Clone(stats.Formats), slices.Clone(stats.Skipped)
	stats.NoStatus = stats.Timed && !stats.Keyed && !r.sawStatus
	return stats
}

// Close releases the files and ends the reading. It may be called again.
func (r *Reader) Close() {
	for _, s := range r.sources {
		s.close()
	}
	r.sources, r.waiting, r.current, r.done = nil, reorderer{}, nil, true
}
