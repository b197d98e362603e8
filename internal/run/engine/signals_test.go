package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// steadyCounter rises at one rate.
type steadyCounter struct {
	clock clock.Clock
	rate  float64
}

func (c steadyCounter) Read() (signals.Reading, error) {
	return signals.Reading{Value: c.rate * c.clock.Now().Seconds()}, nil
}

func (steadyCounter) Close() {}

func TestOnlyASuspectCounterIsReadAfterTheLoad(t *testing.T) {
	const end = 4 * time.Second
	for rate, want := range map[float64]int{10: 0, 200: 2} {
		virtual := clock.NewVirtual()
		var samples []results.Sample
		s := &sampler{
			clock: virtual, stop: run.NewStop(virtual), source: steadyCounter{virtual, rate}, period: time.Second / 4, end: end, suspect: 400,
			record: func(sample results.Sample) { samples = append(samples, sample) },
		}
		if err := virtual.Run(s.run); err != nil {
			t.Fatal(err)
		}
		idle := slices.DeleteFunc(samples, func(s results.Sample) bool { return !metric.IsIdle(s, end) })
		if len(idle) != want || want == 0 && virtual.Now() != end {
			t.Errorf("at %v/s: got %v by %s, want %d samples", rate, idle, virtual.Now(), want)
		}
	}
}
