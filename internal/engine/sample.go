package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/results"
)

// sample reads a signal at every multiple of its period, so that samples fall on
// the edges of intervals, and once more when the load ends.
func (r *run) sample(name string) {
	period := assertions.SamplePeriod(r.profile.Assertions, name)
	for at := time.Duration(0); ; {
		running := clock.Until(r.clock, at, r.stop.event)
		began := r.clock.Now()
		reading, err := r.world.Signals[name].Read()
		now := r.clock.Now()
		sample := results.Sample{Signal: name, At: (began + now) / 2, Took: now - began, Value: reading.Value, Of: reading.Of}
		if err != nil {
			sample.Problem = err.Error()
		}
		r.monitor.recordSample(sample)
		if !running || at == r.Plan.Duration {
			return
		}
		at = min(now.Truncate(period)+period, r.Plan.Duration)
	}
}
