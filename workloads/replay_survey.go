package workloads

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

const (
	// maxRateSteps bounds the steps of a log's rate over time, which last a second if that fits.
	maxRateSteps = 4000
	samplesKept  = 3
)

// LogOptions is what a replay needs to know of the run before it reads its log.
type LogOptions struct {
	Duration time.Duration
	Seed     uint64
	// Catalog has the profile's keys. If it is nil, Census is told of the log's.
	Catalog *Catalog
	Census  *Census
	// RoutePattern finds the id in a path, unless the workload has a pattern of its own.
	RoutePattern string
	// KeysOnly is for a target that serves only the route's own pages: ids go through the route, and other paths are left out.
	KeysOnly bool
}

// survey is what the first pass over a log found. It does not change afterwards.
type survey struct {
	source logSource
	stats  logs.Stats
	began  time.Time
	// length is the time from the first read to the last, as logged.
	length time.Duration
	// reads counts the requests that the log gives, and the other counts are parts of it.
	reads, inTime, noPages, keyless, strangers int64
	// unusable counts the logged reads that give no request.
	unusable int64
	// rate runs from the replay's start, at its speed and a scale of 1.
	rate curve
	// sums has a checksum for each batch, which the second pass must find again.
	sums []uint32
	// samples has pages of keys, other pages, and requests that found no page.
	samples [3][]Request
}

// ReadLog goes through a replay's log once, to plan the run. It must come before the other methods.
func (w *Workload) ReadLog(options LogOptions) error {
	source := logSource{config: w.Log, seed: options.Seed, catalog: options.Catalog, keysOnly: options.KeysOnly}
	source.config.Pattern = w.Pattern
	var problems problem.List
	problems.Add("", source.config.Validate())
	problems.Add("", w.validateSpeed())
	if err := problems.Err(); err != nil {
		return err
	}
	if w.Pattern == "" && options.RoutePattern != "" && source.hasPaths() {
		source.config.Pattern = options.RoutePattern
	}
	s := &survey{source: source}
	if err := s.take(*w, options); err != nil {
		if _, keyed := errors.AsType[*problem.Problem](err); keyed {
			return err
		}
		return problem.Under("log", err)
	}
	switch {
	case s.reads == 0 && s.unusable > 0:
		return problem.At("pattern", `none of the log's %s reads is for a key's page; say where the id is, as in pattern: "/products/${id}"`, units.Count(s.unusable))
	case s.reads == 0:
		return problem.At("log", "none of its %s lines is a read to replay; check from, to and the filters", units.Count(s.stats.Lines))
	case w.Pattern != "" && s.keyless == s.reads:
		return problem.At("pattern", "it matches none of the log's %s paths; correct it, or remove it", units.Count(s.reads))
	}
	w.survey = s
	return nil
}

func (s *survey) take(w Workload, options LogOptions) error {
	pass, err := s.source.open()
	if err != nil {
		return err
	}
	defer pass.reader.Close()
	room := max(w.end(options.Duration)-w.At, 0)
	step := time.Second * (room/time.Second/maxRateSteps + 1)
	var counts []int64
	for b := new(batch); pass.fill(b); {
		s.sums = append(s.sums, b.sum)
		for i := range b.requests {
			request := &b.requests[i]
			s.note(request, options)
			if due := w.compress(request.Due); due < room {
				for len(counts) <= int(due/step) {
					counts = append(counts, 0)
				}
				counts[due/step]++
				s.inTime++
			}
		}
	}
	for i, count := range counts {
		from := step * time.Duration(i)
		rate := float64(count) / min(step, room-from).Seconds()
		s.rate = s.rate.then(from, step, room, rate, rate)
	}
	s.stats, s.began, s.unusable = pass.reader.Stats(), pass.began, pass.unusable
	return pass.reader.Err()
}

func (s *survey) note(request *Request, options LogOptions) {
	s.reads++
	s.length = request.Due
	keyed := len(request.ID) > 0
	kind := 1
	switch {
	case request.NoPage != 0:
		kind = 2
		s.noPages++
	case keyed && !request.Head:
		kind = 0
	}
	if len(s.samples[kind]) < samplesKept {
		var sample Request
		sample.copy(request)
		s.samples[kind] = append(s.samples[kind], sample)
	}
	switch {
	case !keyed:
		s.keyless++
	case options.Catalog == nil && request.NoPage == 0:
		options.Census.add(request.ID)
	case options.Catalog != nil && request.Rank == 0 && (request.NoPage == 0 || request.guessed):
		s.strangers++
	}
}
