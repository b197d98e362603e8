package engine

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// sample reads a signal at every multiple of its period, so that samples fall on
// the edges of intervals, and once more when the load ends.
func (r *execution) sample(signal results.Signal) {
	if signal.Resolution > 0 {
		r.sampleCoarse(signal)
		return
	}
	period := assertions.SamplePeriod(r.profile.Assertions, signal.Name)
	for at := time.Duration(0); ; {
		running := clock.Until(r.clock, at, r.stop.event)
		r.takeSamples(signal)
		if !running || at == r.Plan.Duration {
			return
		}
		at = min(r.clock.Now().Truncate(period)+period, r.Plan.Duration)
	}
}

// sampleCoarse follows a source that is behind the times: from before the load
// until it has told of the load's end, if a bound depends on that.
func (r *execution) sampleCoarse(signal results.Signal) {
	if archive, timed := r.env.Signals[signal.Name].(signals.Archive); timed {
		archive.Restart() // a warm-up may have used it
	}
	// A source that has given nothing for the end by then never will.
	end := r.Plan.Duration
	deadline := end + 3*signal.Resolution + 10*time.Second
	if !r.profile.Bounds(signal.Name) || signal.Resolution > end {
		deadline = end
	}
	period := min(max(signal.Resolution/4, assertions.SamplePeriod(r.profile.Assertions, signal.Name)), time.Second)
	pastEnd := func(s results.Sample) bool {
		return s.At-s.Took/2 >= end || s.At >= end && signal.Kind == results.Gauge
	}
	for running := true; ; running = clock.Until(r.clock, r.clock.Now()+period, r.stop.event) {
		if slices.ContainsFunc(r.takeSamples(signal), pastEnd) || !running || r.clock.Now() >= deadline {
			return
		}
	}
}

// takeSamples records and returns what is new of a signal.
func (r *execution) takeSamples(signal results.Signal) (samples []results.Sample) {
	source := r.env.Signals[signal.Name]
	if archive, timed := source.(signals.Archive); timed {
		samples = archive.Samples(r.clock.Now)
	} else {
		// The value may be as old as the source's resolution.
		from := r.clock.Now() - signal.Resolution
		reading, err := source.Read()
		now := r.clock.Now()
		samples = []results.Sample{{At: (from + now) / 2, Took: now - from, Value: reading.Value, Of: reading.Of, Parts: reading.Parts}}
		if err != nil {
			samples[0].Problem = err.Error()
		}
	}
	for _, sample := range samples {
		sample.Signal = signal.Name
		r.monitor.recordSample(sample)
	}
	return samples
}
