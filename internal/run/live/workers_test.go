package live

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

func TestAFollowersErrorsAbortThoughItsSecondsComeInPairs(t *testing.T) {
	plan := results.Plan{Duration: time.Minute, Tick: time.Second, Workers: 2, Workloads: []results.Workload{{Name: "reads"}}}
	var stream bytes.Buffer
	plain := func(text string) string { return text }
	leader, follower := results.NewRecorder(io.Discard, plan, plain), results.NewRecorder(&stream, plan, plain)
	meter := NewMeter(&plan)
	guard := NewAbortRules([]Rule{{Metric: "error_ratio", Max: &assertions.Limit{Value: 0.1, Unit: assertions.Ratio}, For: 3 * time.Second}})
	for now := time.Second; now <= 4*time.Second; now += time.Second {
		leader.Request(&results.Outcome{})
		follower.Request(&results.Outcome{Fate: results.Failed})
		_, _ = follower.Flush(now) // a buffer takes everything
		if now%(2*time.Second) == 0 {
			if err := leader.Absorb(1, stream.Next(stream.Len())); err != nil {
				t.Fatal(err)
			}
		}
		recent, _ := leader.Flush(now)
		meter.Advance(recent)
		want := ""
		if now == 4*time.Second {
			want = "aborted: error_ratio was 50%, past the abort limit of 10% for 3s"
		}
		if reason, _ := guard.Check(meter); reason != want {
			t.Errorf("at %s: %q, want %q", now, reason, want)
		}
	}
}
