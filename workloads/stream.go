package workloads

import (
	"bytes"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Request is one read or write that a workload asks for.
type Request struct {
	// Due is the time since the start of the run.
	Due time.Duration
	// Rank is 0 for a key that is not in the catalog.
	Rank int64
	// ID is overwritten in place by Next, which reuses its capacity.
	ID []byte
	// Persona indexes the workload's Personas, if it has any.
	Persona int
	// Query holds the workload's parameters, escaped and joined. It is valid until the stream's next request.
	Query []byte

	// Path is a logged path and query, to be sent in place of the route's. It is reused like ID,
	// which is empty if the path is not a key's page. The query may hold secrets: show only Name.
	Path []byte
	// Head asks for HEAD in place of GET.
	Head bool
	// NoPage is the status with which a logged request found no page, such as 404 or 301, or else 0.
	NoPage int
	// guessed is set if NoPage follows from the catalog, and not from the log.
	guessed bool
}

// Name is the id, or else the start of Path, without its query or parameters.
func (r *Request) Name() []byte {
	const maxNameLength = 200
	if len(r.ID) > 0 {
		return r.ID
	}
	name := r.Path[:min(len(r.Path), maxNameLength)]
	if end := bytes.IndexAny(name, "?;#"); end >= 0 {
		return name[:end]
	}
	return name
}

// copy makes r say what other does, in its own memory.
func (r *Request) copy(other *Request) {
	own := *r
	*r = *other
	r.ID, r.Path = own.ID[:0], own.Path[:0]
	r.ID = append(r.ID, other.ID...)
	r.Path = append(r.Path, other.Path...)
}

// Options is what a stream needs to know of the run.
type Options struct {
	Catalog  *Catalog
	Duration time.Duration
	Seed     uint64
	// Scale multiplies read rates. 0 stands for 1.
	Scale float64
	// Workloads lists all of the run's workloads, so that no two enumerations ask
	// for the same id. Without it, only the size of the id space keeps them apart.
	Workloads []Workload
	// Share selects one worker's requests.
	Share Share
}

// Stream produces one workload's requests. It is not safe for concurrent use.
type Stream struct {
	pace pacer
	pick picker
	// variation is nil unless the workload has personas or a query.
	variation *variation
	// left counts down the requests of a workload that is done after so many; otherwise it is negative.
	left int64
	// replayer is nil unless the requests come from a log.
	replayer *replayer
	closed   bool
}

// picker sets the next request's Rank and ID.
type picker func(*Request)

// Stream starts the workload from its first request. That of a replay must be closed.
func (w Workload) Stream(options Options) *Stream {
	s := w.schedule(options.Catalog, options.Duration, options.Scale)
	options.Share = w.sharedBy(options.Share)
	if options.Share.Index >= options.Share.stride() {
		return &Stream{}
	}
	// Times and keys have separate sources, so that another rate leaves the order of keys alone.
	arrivals := randomFor(options.Seed, "arrivals", w.Name)
	stream := &Stream{variation: w.variation(options.Seed, options.Share), left: -1}
	if w.survey != nil {
		stream.pace = w.pacer(s, arrivals, Share{})
		w.replay(stream, s, options)
		stream.pace = options.Share.sharePace(stream.pace)
	} else {
		stream.pace, stream.pick = w.pacer(s, arrivals, options.Share), w.picker(options)
	}
	if w.Arrivals == Bursts {
		stream.pace = inBursts(stream.pace, s.from)
	}
	switch {
	case s.from >= options.Duration:
		stream.left = 0
	case s.exactly > 0:
		stream.left = options.Share.part(s.exactly)
	}
	return stream
}

func (w Workload) picker(options Options) picker {
	random := options.Share.random(options.Seed, "keys", w.Name)
	switch w.Type {
	case HotKey:
		return pickHot(options.Catalog, w.named(), random)
	case Enumeration:
		return w.malformed(w.pickEnumerated(options), options)
	case Scan:
		return pickInOrder(options.Catalog, options.Share)
	case Write:
		return pickInTurn(options.Catalog, w.WrittenIDs(options.Catalog, options.Seed))
	default:
		if options.Catalog.Weighted() {
			return pickByWeight(options.Catalog, random)
		}
		return pickZipf(options.Catalog, w.Exponent, random)
	}
}

// Next fills in the next request, in order of Due, and reports whether there was one.
// All of a closed loop's requests are due at its start, and the caller stops at the end of its span.
func (s *Stream) Next(request *Request) bool {
	if s.left == 0 {
		return false
	}
	due, more := s.pace()
	if !more {
		s.left = 0
		return false
	}
	s.left--
	request.Due = due
	s.pick(request)
	if s.variation != nil {
		s.variation.vary(request)
	}
	return true
}

func (w Workload) validateHotKey(catalog *Catalog) error {
	if len(w.named()) == 0 {
		return problem.At("key", "a hot-key workload needs its key; add key: ID, or keys: [ID, ID]")
	}
	return w.validateNamed(catalog)
}

// pickHot draws evenly from ids.
func pickHot(catalog *Catalog, ids []string, random *rand.Rand) picker {
	ranks := ranksOf(catalog, ids)
	return func(request *Request) {
		i := random.IntN(len(ids))
		request.Rank, request.ID = ranks[i], append(request.ID[:0], ids[i]...)
	}
}

func ranksOf(catalog *Catalog, ids []string) []int64 {
	ranks := make([]int64, len(ids))
	for i, id := range ids {
		ranks[i], _ = catalog.Rank(id)
	}
	return ranks
}

func (w Workload) scansOnce() bool { return w.Type == Scan && !w.Repeat }

// listLength is the number of reads after which a scan or an untimed replay is done, or else 0.
func (w Workload) listLength(catalog *Catalog) int64 {
	switch {
	case w.survey != nil:
		return w.survey.reads
	case w.scansOnce():
		return catalog.Len()
	}
	return 0
}

// pickInOrder goes through the catalog from the most popular key, and round again.
func pickInOrder(catalog *Catalog, share Share) picker {
	next := share.positions()
	return func(request *Request) { catalog.fill(request, next()%catalog.Len()+1) }
}

// pacer returns when the next request is due, or false if no more are.
type pacer func() (time.Duration, bool)

func (w Workload) pacer(s schedule, random *rand.Rand, share Share) pacer {
	switch {
	case w.ClosedLoop():
		return func() (time.Duration, bool) { return s.from, true }
	case w.writesOnce():
		return s.spread()
	case w.Arrivals == Even:
		return s.follow(share.shareCounts(evenCounts()))
	case s.exactly > 0:
		return s.follow(share.shareCounts(poissonCountsOf(s.exactly, random)))
	}
	return s.follow(share.shareCounts(poissonCounts(random)))
}

// follow turns arrivals at a rate of 1 into arrivals along the curve: a request that comes
// at x is due when the curve expects x requests. That is exact however steep a ramp is.
func (s schedule) follow(nextCount func() float64) pacer {
	rest, last := s.curve, s.from
	return func() (time.Duration, bool) {
		count := nextCount()
		for len(rest) > 1 && count >= rest[0].after {
			rest = rest[1:]
		}
		if len(rest) == 0 || s.exactly == 0 && count*(1+roundingError) >= s.curve.total() {
			return 0, false
		}
		// Rounding must neither reorder requests nor push one out of the span.
		last = min(max(last, rest[0].timeOf(count)), s.to-1)
		return last, true
	}
}

func evenCounts() func() float64 {
	count := -1.0
	return func() float64 {
		count++
		return count
	}
}

func poissonCounts(random *rand.Rand) func() float64 {
	var count float64
	return func() float64 {
		count += random.ExpFloat64()
		return count
	}
}

// poissonCountsOf gives Poisson arrivals on condition that exactly n come before n, so
// that a scan ends when planned. They are n uniform draws, produced in ascending order.
func poissonCountsOf(n int64, random *rand.Rand) func() float64 {
	count, left := 0.0, float64(n)
	return func() float64 {
		count -= (float64(n) - count) * math.Expm1(-random.ExpFloat64()/left)
		left--
		return count
	}
}
