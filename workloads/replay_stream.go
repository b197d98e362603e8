package workloads

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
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
