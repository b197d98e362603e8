package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// queueing serves reads one at a time, and answers 503 once longestWait of work is queued.
// It goes on working while the generator is paused, from 4s on.
func queueing(each, longestWait, pause time.Duration) *scripted {
	const pausedAt = 4*time.Second + 500*time.Microsecond
	var free time.Duration
	return &scripted{
		clock: &pausable{pause: results.Span{From: pausedAt, To: pausedAt + pause}},
		behave: func(s *scripted, _ *target.Request, reply *target.Reply) bool {
			now := s.clock.Now()
			if free-now > longestWait {
				reply.Fate, reply.Status, reply.Cause = results.Unexpected, 503, target.StatusCause(503)
				return true
			}
			free = max(free, now) + each
			s.clock.Sleep(free - now)
			return false
		},
	}
}

func TestOverdueReadsAreSentAtTwiceThePaceAndNoFaster(t *testing.T) {
	o := queueing(4*time.Millisecond, 20*time.Millisecond, 900*time.Millisecond).run(t, steadyReads+"assertions: [{metric: error_ratio, max: 0%}]")
	if o.Verdict != assertions.Pass || o.total.Sent != 1000 {
		t.Errorf("%s with %+v", o.Verdict, o.total)
	}
	for _, cell := range o.Cells {
		if cell.At >= 5900*time.Millisecond && cell.Lag.Max > 0 {
			t.Errorf("still %v behind at %v", cell.Lag.Max, cell.At)
		}
	}
}

func TestNoPauseFailsATargetThatKeepsUpWithThePlannedLoad(t *testing.T) {
	const bounds = `
assertions:
  - {metric: latency, percentile: 100, max: 12ms}
  - {metric: latency, percentile: 50, max: 12ms, every: 1s}
  - {metric: error_ratio, max: 0%}
abort: [{metric: error_ratio, max: 1%}, {metric: latency, percentile: 99, max: 15ms}]
`
	const ms = time.Millisecond
	for _, pause := range []time.Duration{0, 25 * ms, 60 * ms, 200 * ms, 900 * ms, 2500 * ms} {
		for _, longestWait := range []time.Duration{10 * ms, 100 * ms, time.Hour} {
			t.Run(fmt.Sprint(pause, longestWait), func(t *testing.T) {
				o := queueing(9*ms, longestWait, pause).run(t, steadyReads+bounds, "duration=30s")
				if o.Verdict == assertions.Fail || pause == 0 && o.Verdict != assertions.Pass {
					t.Errorf("%s, stopped for %q, with %+v", o.Verdict, o.End.Stopped, o.total)
				}
			})
		}
	}
}

func TestATargetThatCannotKeepUpFailsThoughTheGeneratorPaused(t *testing.T) {
	for _, bound := range []string{
		"assertions: [{metric: latency, percentile: 99, max: 50ms}]",
		"assertions: [{metric: error_ratio, max: 5%}]",
		"abort: [{metric: error_ratio, max: 5%, for: 6s}]",
	} {
		if o := queueing(12*time.Millisecond, 100*time.Millisecond, 90*time.Millisecond).run(t, steadyReads+bound); o.Verdict != assertions.Fail {
			t.Errorf("%s: %s, %+v", bound, o.Verdict, o.Results)
		}
	}
}

func TestAPauseInUnderOnePercentOfTheRunIsDiscarded(t *testing.T) {
	for duration, want := range map[string]assertions.Verdict{"10s": assertions.Inconclusive, "100s": assertions.Pass} {
		o := queueing(time.Millisecond, time.Hour, 300*time.Millisecond).run(t,
			steadyReads+"assertions: [{metric: latency, percentile: 99, max: 50ms, every: 1s}]", "duration="+duration)
		if o.Verdict != want {
			t.Errorf("%s: %s: %s", duration, o.Verdict, o.Results[0].Reason)
		}
	}
}
