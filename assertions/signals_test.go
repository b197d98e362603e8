package assertions

import (
	"math"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

func resolution(d time.Duration) func(*results.Recording) {
	return func(r *results.Recording) { r.Plan.Signals[0].Resolution = d }
}

func TestCounters(t *testing.T) {
	each := Assertion{Metric: "db_qps", Max: limit("1000/s"), Every: sec}
	mean := Assertion{Metric: "db_qps", Max: limit("1000/s")}
	least := Assertion{Metric: "db_qps", Min: limit("400/s"), Every: sec}
	except := Assertion{Metric: "db_qps", Max: limit("1000/s"), Every: sec, Except: []string{"kill"}}
	meanExcept := except
	meanExcept.Every = 0
	steady := func(rate float64) run { return newRun(10*sec).queries(rate, rate, 0, 0) }
	spike := func(peak float64) run { return newRun(10*sec).queries(500, peak, 4, 5) }
	lateSample := steady(950).with(func(r *results.Recording) { r.Samples["db_qps"][20] = results.Sample{At: 5100 * ms, Value: 950 * 5.1} })
	slowSample := spike(1050).with(func(r *results.Recording) { r.Samples["db_qps"][20].Took = 200 * ms })
	check(t, []expectation{
		{"the bound itself passes", steady(1000), each, Pass, new(1000.0), false, "held in all 10 intervals"},
		{"a spike", spike(1001), each, Fail, new(1001.0), false, "from 4s to 5s"},
		{"a mean hides it", spike(2000), mean, Pass, new(650.0), false, ""},
		{"divided by measured time", lateSample, each, Pass, new(950.0), false, ""},
		{"no samples", steady(1).dropSamples("db_qps", 0, 11*sec), each, Inconclusive, nothing, false, "no samples"},
		{"only failed samples", steady(1).failSamples("db_qps", 0, 11*sec), mean, Inconclusive, nothing, false, `"status 503"`},
		{"one failed sample", steady(1).failSamples("db_qps", 4500*ms, 4600*ms), each, Inconclusive, nil, false, `4.5s failed: "status 503"`},
		{"a failed sample outside the scope", steady(1).failSamples("db_qps", 8*sec, 9*sec), Assertion{Metric: "db_qps", Max: limit("9/s"), To: new(5 * sec)}, Pass, nil, false, ""},
		{"an interval without a sample", steady(1).dropSamples("db_qps", 4*sec, 5*sec), each, Inconclusive, nil, false, "no samples"},
		{"samples that end early", steady(1).dropSamples("db_qps", 8500*ms, 11*sec), mean, Inconclusive, nil, false, "no samples"},
		{"a gap hides a spike", spike(1500).failSamples("db_qps", 3*sec, 7*sec), each, Inconclusive, nil, false, "status 503"},
		{"a mean across a gap is already too high", spike(9000).failSamples("db_qps", 3*sec, 7*sec), each, Fail, nil, false, "this is a mean"},
		{"a gap cannot break a min", steady(1).failSamples("db_qps", 100*ms, 9900*ms), least, Inconclusive, nil, false, ""},
		{"a part of the scope is not its mean", newRun(10*sec).queries(0, 2000, 0, 2).failSamples("db_qps", 2100*ms, 11*sec), mean, Inconclusive, nil, false, ""},
		{"a coarse source", steady(1).with(resolution(15 * sec)), each, Inconclusive, nothing, false, "too coarse"},
		{"is not blamed for its jumps", spike(5000).with(resolution(5 * sec)), each, Inconclusive, nothing, false, "too coarse"},
		{"but serves a long scope", steady(1).with(resolution(5 * sec)), mean, Pass, nil, false, ""},
		{"a slow reading explains it", slowSample, each, Inconclusive, new(1050.0), false, "timing of the samples"},
		{"a stall explains it", spike(1200).cell(3700*ms, catalog, delayed(1, 300*ms)), each, Inconclusive, new(1200.0), false, "300ms behind"},
		{"a stall does not explain it", spike(1400).cell(3700*ms, catalog, delayed(1, 300*ms)), each, Fail, nil, false, ""},
		{"a stall at another time", spike(1200).cell(2*sec, catalog, delayed(1, 300*ms)), each, Fail, nil, false, ""},
		{"a dip", spike(300), least, Fail, new(300.0), false, "under the bound"},
		{"a stall explains a dip", spike(300).cell(4600*ms, catalog, delayed(1, 400*ms)), least, Inconclusive, nil, false, ""},
		{"losses explain a dip", spike(300).cell(4600*ms, catalog, hits(1), lost(1)), least, Inconclusive, nil, false, ""},
		{"an excepted spike", spike(9000).step("kill", 4*sec, 5*sec, 0), except, Pass, new(500.0), false, "all 9 intervals"},
		{"an excepted spike is not in the mean", spike(9000).step("kill", 4*sec, 5*sec, 0), meanExcept, Pass, new(500.0), false, "in 9s"},
		{"nor does it fail across a gap", spike(9000).step("kill", 4*sec, 5*sec, 0).failSamples("db_qps", 3*sec, 4900*ms), except, Inconclusive, nil, false, ""},
		{"nor through the nearest sample", newRun(10*sec).queries(500, 20000, 4, 5.09).step("kill", 4*sec, 5*sec, 90*ms), except, Inconclusive, nil, false, "just outside the scope"},
		{"a counter that goes backwards", steady(1).with(func(r *results.Recording) { r.Samples["db_qps"][40].Value = 0 }), each, Inconclusive, nil, false, "backwards"},
		{"a reading that is no number", steady(1).with(func(r *results.Recording) { r.Samples["db_qps"][40].Value = math.NaN() }).dropSamples("db_qps", 9100*ms, 9900*ms), each, Inconclusive, nil, false, ""},
		{"a counter that never moves", steady(0), each, Pass, new(0.0), false, "never moved"},
		{"not even for a miss", steady(0).cell(sec, catalog, misses(3)), each, Inconclusive, nil, false, "3 of the replies"},
	})
}

func TestGauges(t *testing.T) {
	lag := func(peak float64) run {
		return newRun(10*sec).signal("lag", results.Gauge, func(s float64) (float64, float64) {
			if s == 4.25 {
				return peak, 0
			}
			return 0.1, 0
		})
	}
	most := Assertion{Metric: "lag", Max: limit("1s")}
	check(t, []expectation{
		{"within", lag(1), most, Pass, new(1.0), false, "40 samples"},
		{"one sample breaks it", lag(3), most, Fail, new(3.0), false, "at 4.25s was 3s"},
		{"a negative min", lag(-3), Assertion{Metric: "lag", Min: limit("-2")}, Fail, new(-3.0), false, ""},
		{"a gap", lag(1).failSamples("lag", sec, 2*sec), most, Inconclusive, nil, false, "status 503"},
		{"a silence", lag(3).dropSamples("lag", 3*sec, 6*sec), most, Inconclusive, nil, false, "no samples from 2.75s to 6s"},
		{"a gap does not excuse it", lag(3).failSamples("lag", sec, 2*sec), most, Fail, nil, false, ""},
		{"a coarse source", lag(1).with(resolution(time.Minute)), most, Inconclusive, nil, false, "too coarse"},
		{"a coarse source can still break it", lag(3).with(resolution(time.Minute)), most, Fail, nil, false, ""},
	})
}

func TestHitRatioFromASignal(t *testing.T) {
	from := func(kind results.SignalKind, read func(float64) (float64, float64)) run {
		return newRun(10*sec).each(0, 10*sec, catalog, hits(100)).signal("hit_ratio", kind, read)
	}
	falling := func(s float64) (float64, float64) { return 100*min(s, 8) + 50*max(s-8, 0), 100 * s }
	each := Assertion{Metric: "hit_ratio", Min: limit("90%"), Every: sec}
	named := each
	named.Workload = "catalog"
	check(t, []expectation{
		{"one increase over the other", from(results.Ratio, falling), each, Fail, new(0.5), false, "50 of 100"},
		{"over the whole run", from(results.Ratio, falling), Assertion{Metric: "hit_ratio", Min: limit("90%")}, Pass, new(0.9), false, ""},
		{"a workload means replies", from(results.Ratio, falling), named, Pass, new(1.0), false, ""},
		{"no lookups", from(results.Ratio, func(float64) (float64, float64) { return 7, 7 }), each, Inconclusive, nothing, false, "did not move"},
		{"a gap", from(results.Ratio, falling).failSamples("hit_ratio", 8*sec, 10*sec), each, Inconclusive, nil, false, "status 503"},
		{"a gauge", from(results.Gauge, func(float64) (float64, float64) { return 0.97, 0 }), each, Pass, new(0.97), false, ""},
		{"a gauge in percent", from(results.Gauge, func(float64) (float64, float64) { return 40, 0 }), each, Inconclusive, nothing, false, "from 0 to 1"},
	})
}
