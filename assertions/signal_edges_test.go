package assertions

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func renamed(from, to string) func(*results.Recording) {
	return func(r *results.Recording) { r.Plan.Signals[0].Name, r.Samples[to] = to, r.Samples[from] }
}

func TestEdgesOfSampledSignals(t *testing.T) {
	level := func(name string, value float64) run {
		return newRun(10*sec).signal(name, results.Gauge, func(float64) (float64, float64) { return value, 0 })
	}
	counter := func(rate float64) run { return newRun(10*sec).queries(rate, rate, 0, 0) }
	hitsPerLookup := func(n float64) run {
		return newRun(10*sec).signal("hit_ratio", results.Ratio, func(s float64) (float64, float64) { return n * 100 * s, 100 * s })
	}
	queries, hitRatio := Assertion{Metric: "db_qps", Max: limit("9/s"), Every: sec}, Assertion{Metric: "hit_ratio", Min: limit("90%")}
	check(t, []expectation{
		{"a gauge falls silent", level("n", 1).dropSamples("n", 7*sec, 11*sec), Assertion{Metric: "n", Max: limit("5")}, Inconclusive, nil, false, "from 6.75s to 10s"},
		{"a gauge skips an interval", level("n", 1).dropSamples("n", 4*sec, 5*sec), Assertion{Metric: "n", Max: limit("5"), Every: sec}, Inconclusive, nil, false, "from 4s to 5s"},
		{"no sample near an edge", counter(1).dropSamples("db_qps", 3300*ms, 4700*ms), queries, Inconclusive, nil, false, "near both ends"},
		{"nor near the first edge alone", counter(1).dropSamples("db_qps", 2*sec, 5500*ms), Assertion{Metric: "db_qps", Max: limit("9/s"), From: 4 * sec}, Inconclusive, nil, false, "near both ends"},
		{"a silence in the middle", level("n", 1).dropSamples("n", 4*sec, 6250*ms), Assertion{Metric: "n", Max: limit("5")}, Inconclusive, nil, false, "from 3.75s to 6.25s"},
		{"a divisor that goes backwards", newRun(10*sec).signal("hit_ratio", results.Ratio, func(s float64) (float64, float64) { return s, 100 - s }), hitRatio, Inconclusive, nothing, false, "backwards"},
		{"a negative hit ratio", level("hit_ratio", -1), hitRatio, Inconclusive, nothing, false, "from 0 to 1"},
		{"hits counted a moment early", hitsPerLookup(1.04), hitRatio, Pass, nil, false, ""},
		{"more hits than that explains", hitsPerLookup(1.06), hitRatio, Inconclusive, nothing, false, "more hits than lookups"},
		{"a stuck db_demand", counter(0).cell(sec, catalog, misses(3)).with(renamed("db_qps", "db_demand")), Assertion{Metric: "db_demand", Max: limit("9/s")}, Inconclusive, nil, false, "never moved"},
		{"absent keys need no query", counter(0).cell(sec, bot, misses(3)), queries, Pass, nil, false, ""},
		{"nor do degraded answers", counter(0).cell(sec, catalog, replies(3, ms, 0, results.Counts{HitField: 3, Degraded: 3})), queries, Pass, nil, false, ""},
		{"just enough operations for a share", takingTurns(10), Assertion{Metric: metric.ShardShare.Name, Max: limit("60%")}, Pass, new(0.5), false, ""},
	})
}

func TestEdgesOfScrapedSignals(t *testing.T) {
	counter := func(rate float64) run { return scraped(results.Counter, 500*ms, 0, burst(rate, rate, 0, 0)) }
	share := func(part func(float64) (float64, float64)) run {
		return scraped(results.Ratio, 500*ms, 0, func(s float64) (float64, float64) {
			value, _ := part(s)
			all, _ := burst(100, 100, 0, 0)(s)
			return value, all
		})
	}
	reset := func(r *results.Recording) {
		for i := range r.Samples["n"][8:] {
			r.Samples["n"][8+i].Value -= 1e6
		}
	}
	most := Assertion{Metric: "n", Max: limit("1000/s"), From: 4 * sec, To: new(8 * sec)}
	least := Assertion{Metric: "n", Min: limit("1000/s"), From: 4 * sec, To: new(8 * sec)}
	check(t, []expectation{
		{"too high", counter(1400), most, Fail, nil, false, ""},
		{"a stall explains it", counter(1400).cell(3700*ms, catalog, delayed(1, 400*ms)), most, Inconclusive, nil, false, ""},
		{"too low", counter(700), least, Fail, nil, false, ""},
		{"losses explain it", counter(700).cell(5*sec, catalog, hits(1), lost(1)), least, Inconclusive, nil, false, ""},
		{"so does a stall at the end", counter(700).cell(7200*ms, catalog, delayed(1, 900*ms)), least, Inconclusive, nil, false, ""},
		{"a counter that goes backwards", counter(1).with(reset), most, Inconclusive, nil, false, "backwards"},
		{"a share may be over its max", share(burst(2, 100, 3.7, 4)), Assertion{Metric: "n", Max: limit("10%"), Every: 4 * sec}, Inconclusive, nil, false, "too coarse to tell"},
		{"more hits than lookups", share(burst(150, 150, 0, 0)).with(renamed("n", "hit_ratio")), Assertion{Metric: "hit_ratio", Min: limit("90%")}, Inconclusive, nothing, false, "more hits than lookups"},
	})
}

func TestEachPieceOfAScopeCounts(t *testing.T) {
	split := func(r run) run { return r.step("kill", 4*sec, 6*sec, 0) }
	except := func(metric, most string) Assertion {
		return Assertion{Metric: metric, Max: limit(most), Except: []string{"kill"}}
	}
	gauge := newRun(10*sec).signal("n", results.Gauge, func(float64) (float64, float64) { return 1, 0 })
	check(t, []expectation{
		{"a gauge's gap", split(gauge).failSamples("n", sec, 2*sec), except("n", "5"), Inconclusive, nil, false, "status 503"},
		{"a counter's gap", split(newRun(10*sec).queries(1, 1, 0, 0)).failSamples("db_qps", sec, 2*sec), except("db_qps", "9/s"), Inconclusive, nil, false, "status 503"},
		{"a scraped counter's gap", split(scraped(results.Counter, 500*ms, 0, burst(1, 1, 0, 0))).failSamples("n", sec, 2*sec), except("n", "9/s"), Inconclusive, nil, false, "status 503"},
		{"a node's operations", split(takingTurns(1000)), except(metric.ShardShare.Name, "48%"), Fail, new(0.5), false, ""},
	})
}

func TestASlowScrapeMayBeFromEitherSideOfAnEdge(t *testing.T) {
	most := Assertion{Metric: "n", Max: limit("1000/s"), From: 4 * sec, To: new(8 * sec)}
	readAsItBegan := func(s float64) (float64, float64) { return burst(1, 1e5, 7.6, 8)(s - 1) }
	check(t, []expectation{
		{"a spike at the start", scraped(results.Counter, 400*ms, sec, burst(1, 1e5, 4, 4.4)), most, Inconclusive, nil, false, "too coarse to tell"},
		{"a spike at the end", scraped(results.Counter, 600*ms, sec, readAsItBegan), most, Inconclusive, nil, false, "too coarse to tell"},
	})
}
