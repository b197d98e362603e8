package assertions

import (
	"slices"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func TestARowInTheTableIsAllThatARatioOrRateNeeds(t *testing.T) {
	row := func(name string, unit metric.Unit) *metric.Metric {
		return &metric.Metric{
			Name: name, Source: metric.Requests, Units: []metric.Unit{unit}, Selects: metric.ErrorRatio.Selects,
			Count: func(c results.Counts) int64 { return c.Timeouts }, Verb: "timed out",
		}
	}
	table := metric.All
	defer func() { metric.All = table }()
	metric.All = append(slices.Clone(table), row("timeout_ratio", metric.Ratio), row("timeout_rate", metric.PerSecond))

	load := func(batches ...batch) run { return newRun(10*sec).each(0, 10*sec, catalog, batches...) }
	ratio := func(most string) Assertion { return Assertion{Metric: "timeout_ratio", Max: limit(most)} }
	check(t, []expectation{
		{name: "held", run: load(hits(98), timeouts(2)), Assertion: ratio("2%"), verdict: Pass, observed: new(0.02)},
		{name: "broken", run: load(hits(98), timeouts(2)), Assertion: ratio("1%"), verdict: Fail, says: "20 of 1,000 requests timed out"},
		{name: "lost requests", run: load(hits(999), lost(1)), Assertion: ratio("0%"), verdict: Inconclusive, says: "could have broken it"},
		{name: "nothing served", run: load(refused(100)), Assertion: ratio("1%"), verdict: Inconclusive, says: "no request got an expected reply"},
		{name: "a rate", run: load(hits(98), timeouts(2)), Assertion: Assertion{Metric: "timeout_rate", Max: limit("1/s")}, verdict: Fail, observed: new(2.0)},
	})
	if err := ratio("5ms").Validate(load().Plan); err == nil || !strings.Contains(err.Error(), "needs a percentage") {
		t.Errorf("a bound in the wrong unit gives %v", err)
	}
}

func TestAResultSaysWhenItsReasonAddsNothing(t *testing.T) {
	r, bounds := newRun(10*sec).each(0, 10*sec, catalog, hits(98), timeouts(2)), []Assertion{
		{Metric: "error_ratio", Max: limit("1%")}, {Metric: "latency", Percentile: 99, Max: limit("1s")}, {Metric: "hit_ratio", Min: limit("90%")},
	}
	r.End.Stopped = "interrupted"
	for i, got := range Judge(r.Recording, bounds).Results {
		if got.OnlyFigure != (i == 0) || got.RunInDoubt != (i == 2) {
			t.Errorf("%+v", got)
		}
	}
}
