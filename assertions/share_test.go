package assertions

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// takingTurns has two nodes, of which first one and then the other takes 90% for five seconds.
func takingTurns(rate float64) run {
	r := newRun(10*sec).signal(metric.ShardShare.Name, results.Ratio, func(s float64) (float64, float64) { return 0.9 * rate * s, rate * s })
	for i := range r.Samples[metric.ShardShare.Name] {
		sample := &r.Samples[metric.ShardShare.Name][i]
		s := sample.At.Seconds()
		a := rate * (0.9*min(s, 5) + 0.1*max(s-5, 0))
		sample.Parts = map[string]float64{"a": a, "b": sample.Of - a}
	}
	return r
}

func TestShardShare(t *testing.T) {
	whole := Assertion{Metric: metric.ShardShare.Name, Max: limit("60%")}
	each := whole
	each.Every = sec
	check(t, []expectation{
		{"the busiest is found for each interval", takingTurns(1000), each, Fail, nil, false, "90%"},
		{"over the whole run they are even", takingTurns(1000), whole, Pass, nil, false, ""},
		{"too few operations", takingTurns(5), whole, Inconclusive, nothing, false, "too few"},
		{"a node that cannot be read", takingTurns(1000).failSamples(metric.ShardShare.Name, 4*sec, 5*sec), whole, Inconclusive, nothing, false, "failed"},
	})
}
