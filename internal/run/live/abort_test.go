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

func TestTheRunsOwnReadsAreNotHeldAgainstTheTarget(t *testing.T) {
	for name, c := range map[string]struct {
		// Each read that misses costs three queries.
		loadMisses, extraMisses, extraSeconds int
		stops, pastLimit                      bool
	}{
		"a round of extra reads": {10, 64, 1, false, false},
		"rounds without end":     {10, 64, 20, true, false},
		"the load's misses":      {200, 64, 1, true, true},
	} {
		meter := NewMeter(&results.Plan{Signals: []results.Signal{{Name: metric.DBQPS.Name, Kind: results.Counter}}})
		rules := NewAbortRules([]Rule{{Metric: metric.DBQPS.Name, Max: &assertions.Limit{Value: 100, Unit: assertions.PerSecond}, For: time.Second}})
		meter.Sample(results.Sample{Signal: metric.DBQPS.Name})
		reason, pastLimit, queries := "", false, 0
		for second := 1; second <= 10 && reason == ""; second++ {
			queries += 3 * c.loadMisses
			for i := 0; i < c.extraMisses && second <= c.extraSeconds; i++ {
				meter.ExtraRead(results.Observation{Miss: true})
				queries += 3
			}
			meter.Sample(results.Sample{Signal: metric.DBQPS.Name, At: time.Duration(second) * time.Second, Value: float64(queries)})
			meter.Advance(results.Recent{ByWorkload: []results.RecentWorkload{{Counts: results.Counts{Sent: 500, Hits: int64(500 - c.loadMisses)}}}})
			reason, pastLimit = rules.Check(meter)
		}
		if (reason != "") != c.stops || pastLimit != c.pastLimit {
			t.Errorf("%s: %q, past the limit %t", name, reason, pastLimit)
		}
	}
}
