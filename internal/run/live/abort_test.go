package live

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// abortsAt returns the second at which a rule on a counter stops the run, and why.
func abortsAt(sample func(second int) results.Sample) (second int, reason string, pastLimit bool) {
	meter := NewMeter(&results.Plan{Signals: []results.Signal{{Name: "queries", Kind: results.Counter}}})
	guard := NewAbortRules([]Rule{{Metric: "queries", Max: &assertions.Limit{Value: 100, Unit: assertions.PerSecond}, For: 2 * time.Second}})
	for second := range 30 {
		s := sample(second)
		s.Signal, s.At = "queries", time.Duration(second)*time.Second
		meter.Sample(s)
		meter.Advance(results.Recent{})
		if reason, pastLimit := guard.Check(meter); reason != "" {
			return second, reason, pastLimit
		}
	}
	return -1, "", false
}

func TestACountersRateAborts(t *testing.T) {
	second, reason, pastLimit := abortsAt(func(second int) results.Sample {
		return results.Sample{Value: float64(50*second + 450*max(second-10, 0))}
	})
	if second != 12 || !pastLimit || !strings.Contains(reason, "queries was 500/s") {
		t.Errorf("at %d: %s", second, reason)
	}
}

func TestASignalThatCannotBeReadAborts(t *testing.T) {
	second, reason, pastLimit := abortsAt(func(second int) results.Sample {
		if second > 10 {
			return results.Sample{Problem: "connection refused"}
		}
		return results.Sample{}
	})
	if second != 15 || pastLimit || !strings.Contains(reason, "could not be read for 5s: connection refused") {
		t.Errorf("at %d: %s", second, reason)
	}
}

func TestTheGeneratorsLossesAreLeftOut(t *testing.T) {
	meter := NewMeter(&results.Plan{Workloads: []results.Workload{{Name: "reads"}}})
	meter.Advance(results.Recent{ByWorkload: []results.RecentWorkload{{Counts: results.Counts{Due: 100, Sent: 20, Failed: 5, Lost: 80}}}})
	if got := meter.Value(metric.DBQPS, metric.ErrorRatio); got == nil || *got != 0.25 {
		t.Errorf("error_ratio is %v", got)
	}
}

func TestASignalThatCannotBeReadHasNoValue(t *testing.T) {
	meter := NewMeter(&results.Plan{Signals: []results.Signal{{Name: "hit_ratio", Kind: results.Gauge}}})
	for _, problem := range []string{"", "connection refused"} {
		meter.Sample(results.Sample{Signal: "hit_ratio", Value: 0.99, Problem: problem})
		meter.Advance(results.Recent{})
		if got := meter.Value(metric.HitRatio); (got == nil) != (problem != "") {
			t.Errorf("with the problem %q, the value is %v", problem, got)
		}
	}
}
