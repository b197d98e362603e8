package workloads

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

// batchesAhead is how far the reading may get ahead of the run.
const batchesAhead = 64

var errLogChanged = errors.New("its log changed after the run was planned; replay a copy that nothing writes to")

// replayer hands out a log's requests while a goroutine reads on. Waiting for that goroutine
// takes no virtual time and decides nothing, so a simulation still follows from its seed.
type replayer struct {
	catalog      *Catalog
	filled, free chan *batch
	quit         chan struct{}
	// failure is set before filled is closed, and becomes err once the run gets there.
	failure, err error
	grew         atomic.Bool

	current *batch
	at      int
}

// newReplayer returns once the first requests are at hand.
func newReplayer(s *survey, catalog *Catalog) *replayer {
	r := &replayer{catalog: catalog, filled: make(chan *batch, batchesAhead), free: make(chan *batch, batchesAhead), quit: make(chan struct{})}
	for range batchesAhead {
		r.free <- new(batch)
	}
	go func() {
		defer close(r.filled)
		r.failure = r.readAhead(s)
	}()
	r.nextBatch()
	return r
}

// readAhead passes on only batches that are as the survey found them.
func (r *replayer) readAhead(s *survey) error {
	pass, err := s.source.open()
	if err != nil {
		return err
	}
	defer pass.reader.Close()
	left := s.reads
	for _, sum := range s.sums {
		var b *batch
		select {
		case b = <-r.free:
		case <-r.quit:
			return nil
		}
		pass.fillUpTo(b, min(left, batchRequests))
		if b.sum != sum {
			if err := pass.reader.Err(); err != nil {
				return err
			}
			return errLogChanged
		}
		left -= int64(len(b.requests))
		if left == 0 {
			r.grew.Store(pass.fillUpTo(new(batch), 1))
		}
		r.filled <- b
	}
	return nil
}

// nextBatch moves on to the next batch, which is nil if there is none.
func (r *replayer) nextBatch() {
	if r.current != nil {
		r.free <- r.current
	}
	r.current, r.at = <-r.filled, 0
	if r.current == nil {
		r.err = r.failure
	}
}

// next returns a request that is valid until the next call, or nil.
func (r *replayer) next() *Request {
	if r.current != nil && r.at == len(r.current.requests) {
		r.nextBatch()
	}
	if r.current == nil {
		return nil
	}
	r.at++
	return &r.current.requests[r.at-1]
}

func (r *replayer) fill(request, logged *Request) {
	due := request.Due
	request.copy(logged)
	request.Due = due
	if request.Rank == 0 && len(request.ID) > 0 {
		request.Rank = r.catalog.rankOf(request.ID)
	}
}

func (w Workload) replay(stream *Stream, s schedule, options Options) {
	r := newReplayer(w.survey, options.Catalog)
	var logged *Request
	stream.replayer, stream.pick = r, func(request *Request) { r.fill(request, logged) }
	if w.timed() {
		stream.pace = w.paceAsLogged(s, w.scaleBy(options.Scale), randomFor(options.Seed, "copies", w.Name), func() *Request {
			logged = r.next()
			return logged
		})
		return
	}
	pace := stream.pace
	stream.pace = func() (time.Duration, bool) {
		due, more := pace()
		if !more {
			return 0, false
		}
		logged = r.next()
		return due, logged != nil
	}
}

// paceAsLogged sends each read scale times on average. Its copies are spread
// over the pause before it, so that they make no burst which the log did not have.
func (w Workload) paceAsLogged(s schedule, scale float64, random *rand.Rand, next func() *Request) pacer {
	whole, fraction := math.Modf(scale)
	due := s.from
	var pause, copies, left time.Duration
	return func() (time.Duration, bool) {
		for left == 0 {
			logged := next()
			if logged == nil || w.compress(logged.Due) >= s.to-s.from {
				return 0, false
			}
			at := s.from + w.compress(logged.Due)
			due, pause, copies = at, min(at-due, time.Second), time.Duration(whole)
			if random.Float64() < fraction {
				copies++
			}
			left = copies
		}
		left--
		return due - pause*left/copies, true
	}
}

// Err says why a replay ended before its log did.
func (s *Stream) Err() error {
	if s.replayer == nil {
		return nil
	}
	return s.replayer.err
}

// LogGrew reports whether a replay found more reads at the end of its log than were planned. They are not sent.
func (s *Stream) LogGrew() bool { return s.replayer != nil && s.replayer.grew.Load() }

// Close lets go of a replay's files. Other streams hold nothing.
func (s *Stream) Close() {
	if r := s.replayer; r != nil && !s.closed {
		close(r.quit)
		for range r.filled {
			continue // until the reader has closed its files
		}
	}
	s.left, s.closed = 0, true
}

// A batch ends at whichever limit it reaches first.
const batchRequests, batchBytes = 1024, 256 << 10

// logSource turns a log into requests, in the same way on every pass.
type logSource struct {
	config logs.Config
	seed   uint64
	// catalog is nil if the keys come from the log.
	catalog  *Catalog
	keysOnly bool
}

// logPass is one reading of a log.
type logPass struct {
	logSource
	reader *logs.Reader
	entry  logs.Entry
	// began and origin are the first request's time, and its place in the log.
	began    time.Time
	origin   time.Duration
	started  bool
	unusable int64
}

// batch is some consecutive requests, due as logged. Its memory is reused.
type batch struct {
	requests []Request
	// text holds all that the requests say, and sum is its checksum.
	text []byte
	sum  uint32
}

func (s logSource) open() (*logPass, error) {
	s.config.ReadTwice = true // once to plan the run, and once to send it
	reader, err := logs.Open(s.config, s.seed)
	return &logPass{logSource: s, reader: reader}, err
}

// hasPaths reports whether the log holds paths and not keys.
func (s logSource) hasPaths() bool {
	pass, err := s.open()
	if err != nil {
		return false // the survey meets the same error
	}
	defer pass.reader.Close()
	return !pass.reader.Stats().Keyed
}

// fill reads the next batch, and reports whether there was one.
func (p *logPass) fill(b *batch) bool { return p.fillUpTo(b, batchRequests) }

func (p *logPass) fillUpTo(b *batch, most int64) bool {
	b.requests, b.text = b.requests[:0], b.text[:0]
	keep := func(text []byte) []byte {
		b.text = append(binary.AppendUvarint(b.text, uint64(len(text))), text...)
		return b.text[len(b.text)-len(text):]
	}
	for int64(len(b.requests)) < most && len(b.text) < batchBytes && p.reader.Next(&p.entry) {
		request, usable := p.request(&p.entry)
		if !usable {
			p.unusable++
			continue
		}
		if !p.started {
			p.began, p.origin, p.started = p.entry.Time, p.entry.At, true
		}
		request.Due, request.ID, request.Path = p.entry.At-p.origin, keep(request.ID), keep(request.Path)
		b.text = binary.AppendVarint(binary.AppendVarint(b.text, int64(request.Due)), int64(request.NoPage))
		if request.Head {
			b.text = append(b.text, 'H')
		}
		b.requests = append(b.requests, request)
	}
	b.sum = crc32.ChecksumIEEE(b.text)
	return len(b.requests) > 0
}

// request returns what to send for an entry, in the entry's memory.
func (s logSource) request(e *logs.Entry) (r Request, usable bool) {
	r = Request{ID: idOf(e), Path: e.Path, Head: e.Head, NoPage: noPage(e.Status)}
	if s.keysOnly {
		if r.NoPage == http.StatusGone {
			r.NoPage = http.StatusNotFound
		}
		r.Path, r.Head = nil, false
		if r.NoPage != 0 && r.NoPage != http.StatusNotFound {
			return r, false
		}
	}
	if s.catalog != nil && len(r.Path) > 0 && s.config.Pattern == "${id}" {
		// Keys that are whole paths may have a query, and a list of pages does not say that there are no others.
		if s.catalog.has(r.Path) {
			r.ID = r.Path
		}
		r.Rank = s.catalog.rankOf(r.ID)
		if r.Rank == 0 {
			r.ID = nil
		}
	} else if s.catalog != nil && len(r.ID) > 0 {
		// The profile says which keys exist, unless the log has a status for the request.
		served := e.Status/100 == 2 || e.Status == http.StatusNotModified
		r.Rank = s.catalog.rankOf(r.ID)
		if r.Rank == 0 && r.NoPage == 0 && !served {
			r.NoPage, r.guessed = http.StatusNotFound, true
		}
	}
	return r, len(r.ID)+len(r.Path) > 0
}

// idOf returns an entry's id if it is fit to be shown. A greedy pattern
// can run on into the rest of the query, which may hold secrets.
func idOf(e *logs.Entry) []byte {
	id := e.ID
	if path, _, hasQuery := bytes.Cut(e.Path, []byte("?")); hasQuery {
		for _, mark := range [][3]string{{"?", "%3F", "%3f"}, {"&", "%26", "&"}} {
			if at := bytes.Index(id, []byte(mark[0])); at >= 0 && !bytes.Contains(path, []byte(mark[1])) && !bytes.Contains(path, []byte(mark[2])) {
				id = id[:at]
			}
		}
	}
	if len(id) > maxIDLength || !utf8.Valid(id) || bytes.ContainsFunc(id, unicode.IsControl) {
		return nil
	}
	return id
}

// noPage returns a logged status if the request itself called for it, and otherwise 0.
// A timeout, a throttle or a 5xx is the incident, and must count as an error when it comes again.
func noPage(status int) int {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
		http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusGone, http.StatusRequestURITooLong, http.StatusUnprocessableEntity:
		return status
	}
	return 0
}
