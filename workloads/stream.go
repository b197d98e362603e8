package workloads

import "time"

// Request is one read or write that a workload asks for.
type Request struct {
	// Due is the time since the start of the run.
	Due time.Duration
	// Rank is 0 for a key that is not in the catalog.
	Rank int64
	// ID is overwritten in place by Next, which reuses its capacity.
	ID []byte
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
}

// Stream produces one workload's requests. It is not safe for concurrent use.
type Stream struct {
	pace pacer
	pick picker
	// left counts down the requests of a workload that is done after so many; otherwise it is negative.
	left int64
}

// picker sets the next request's Rank and ID.
type picker func(*Request)

// Stream starts the workload from its first request.
func (w Workload) Stream(options Options) *Stream {
	s := w.schedule(options.Catalog, options.Duration, options.Scale)
	// Times and keys have separate sources, so that another rate leaves the order of keys alone.
	stream := &Stream{pace: w.pacer(s, randomFor(options.Seed, "arrivals", w.Name)), pick: w.picker(options), left: -1}
	switch {
	case s.from >= options.Duration:
		stream.left = 0
	case s.exactly > 0:
		stream.left = s.exactly
	}
	return stream
}

func (w Workload) picker(options Options) picker {
	random := randomFor(options.Seed, "keys", w.Name)
	switch w.Type {
	case HotKey:
		return pickHot(options.Catalog, w.named(), random)
	case Enumeration:
		return w.pickEnumerated(options)
	case Scan:
		return pickInOrder(options.Catalog)
	case Write:
		return pickInTurn(options.Catalog, w.WrittenRanks(options.Catalog, options.Seed))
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
	return true
}
