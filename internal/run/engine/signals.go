package engine

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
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
}

func newSampler(prepared *preflight.PreparedRun, signal results.Signal, c clock.Clock, stop *run.Stop, record func(results.Sample)) *sampler {
	return &sampler{
		clock: c, stop: stop, signal: signal, source: prepared.Env.Signals[signal.Name], record: record,
		period: assertions.SamplePeriod(prepared.Profile.Assertions, signal.Name), end: prepared.Plan.Duration, bounded: prepared.Profile.HasAssertionOn(signal.Name),
	}
}

// run reads the signal at every multiple of its period, so that samples fall on
// the edges of intervals, and once more when the load ends.
func (s *sampler) run() {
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
	}
	return samples
}
