package engine

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// sampler reads one signal during a phase.
type sampler struct {
	clock  clock.Clock
	stop   *run.Stop
	signal results.Signal
	source signals.Source
	record func(results.Sample)
	// end is when the load ends.
	period, end time.Duration
	// bounded is set if an assertion depends on the signal.
	bounded bool
	// suspect is how far a query counter must rise to contradict a high hit ratio, or 0 if it cannot.
	suspect float64
	// first and last are the values that it has had. taken counts the samples, and idle those from after the load.
	first, last float64
	taken, idle int
}

func newSampler(prepared *preflight.PreparedRun, signal results.Signal, c clock.Clock, stop *run.Stop, record func(results.Sample)) *sampler {
	s := &sampler{
		clock: c, stop: stop, signal: signal, source: prepared.Env.Signals[signal.Name], record: record,
		period: assertions.SamplePeriod(prepared.Profile.Assertions, signal.Name), end: prepared.Plan.Duration, bounded: prepared.Profile.HasAssertionOn(signal.Name),
	}
	if metric.CountsQueries(signal.Name) && !signal.CountsHits && prepared.Profile.HasAssertionOn(metric.HitRatio.Name) {
		s.suspect = max(prepared.Profile.ExpectedRequests(), 100) / 2
	}
	return s
}

// run reads the signal at every multiple of its period, so that samples fall on
// the edges of intervals, and once more when the load ends.
func (s *sampler) run() {
	defer s.measureBackground()
	if s.signal.Resolution > 0 {
		s.runDelayed()
		return
	}
	for at := time.Duration(0); ; at = min(s.clock.Now().Truncate(s.period)+s.period, s.end) {
		running := clock.Until(s.clock, at, s.stop.Event())
		s.takeSamples()
		if !running || at == s.end {
			return
		}
	}
}

// runDelayed is run for a source whose values lag behind, such as one that scrapes. It reads from before the
// load starts and, if a bound depends on the signal, until the source has a value for the load's end.
func (s *sampler) runDelayed() {
	if archive, timed := s.source.(signals.Archive); timed {
		archive.Restart() // a warm-up may have used it
	}
	// A source that has given nothing for the end by then never will.
	deadline := s.end + 3*s.signal.Resolution + 10*time.Second
	if !s.bounded || s.signal.Resolution > s.end {
		deadline = s.end
	}
	period := min(max(s.signal.Resolution/4, s.period), time.Second)
	pastEnd := func(sample results.Sample) bool {
		return sample.At-sample.Took/2 >= s.end || sample.At >= s.end && s.signal.Kind == results.Gauge
	}
	for running := true; ; running = clock.Until(s.clock, s.clock.Now()+period, s.stop.Event()) {
		if slices.ContainsFunc(s.takeSamples(), pastEnd) || !running || s.clock.Now() >= deadline {
			return
		}
	}
}

// measureBackground goes on reading a counter that rose about as often as requests were sent. What it does
// without the load shows whether those were other work on the database, or the queries of replies that said "hit".
func (s *sampler) measureBackground() {
	if s.suspect == 0 || s.last-s.first < s.suspect {
		return
	}
	deadline := s.end + 3*s.signal.Resolution + 5*time.Second
	next := s.end + metric.SettleTime
	for s.idle < 2 && next < deadline && clock.Until(s.clock, next, s.stop.Event()) {
		s.takeSamples()
		next = s.clock.Now() + time.Second
	}
}

// takeSamples records and returns what is new of the signal.
func (s *sampler) takeSamples() (samples []results.Sample) {
	if archive, timed := s.source.(signals.Archive); timed {
		samples = archive.Samples(s.clock.Now)
	} else {
		// The value may be as old as the source's resolution.
		from := s.clock.Now() - s.signal.Resolution
		reading, err := s.source.Read()
		now := s.clock.Now()
		samples = []results.Sample{{At: (from + now) / 2, Took: now - from, Value: reading.Value, Of: reading.Of, Parts: reading.Parts}}
		if err != nil {
			samples[0].Problem = err.Error()
		}
	}
	for _, sample := range samples {
		sample.Signal = s.signal.Name
		s.record(sample)
		if sample.Problem != "" {
			continue
		}
		if s.taken == 0 {
			s.first = sample.Value
		}
		s.last, s.taken = sample.Value, s.taken+1
		if metric.IsIdle(sample, s.end) {
			s.idle++
		}
	}
	return samples
}
