package assertions

import (
	"math"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// counted is ten strict seconds in which each tick has the given reads of the catalog, beside a counter with a steady rate.
func counted(name string, rate float64, reads ...batch) run {
	r := newRun(10*sec).signal(name, results.Counter, func(s float64) (float64, float64) { return 5 + math.Floor(rate*s), 0 })
	r.Plan.Strict = true
	return r.eachTick(catalog, reads...)
}

func (r run) eachTick(workload int, reads ...batch) run {
	for at := time.Duration(0); at < r.Plan.Duration && len(reads) > 0; at += r.Plan.Tick {
		r.cell(at, workload, reads...)
	}
	return r
}

func (r run) stated(change func(*results.Signal)) run {
	change(&r.Plan.Signals[0])
	return r
}

func (r run) extra(at time.Duration, route string, sent, hits, misses int64) run {
	r.ExtraReads = append(r.ExtraReads, results.ExtraReads{At: at, Route: route, Sent: sent, Hits: hits, Misses: misses})
	return r
}

// idleAt adds two samples after the load, between which the first signal has the given rate.
func (r run) idleAt(rate float64) run {
	name := r.Plan.Signals[0].Name
	last := r.Samples[name][len(r.Samples[name])-1]
	for _, after := range []time.Duration{250 * ms, 1250 * ms} {
		r.Samples[name] = append(r.Samples[name], results.Sample{At: last.At + after, Value: last.Value + rate*after.Seconds()})
	}
	return r
}

func mayStandStill(s *results.Signal)          { s.MayStandStill = true }
func recordedBeforeRules(r *results.Recording) { r.Plan.Strict = false }

func TestACounterThatNeverMoves(t *testing.T) {
	errs, queries := Assertion{Metric: "errors", Max: limit("1/s")}, Assertion{Metric: "db_qps", Max: limit("50/s")}
	share := func() run {
		return newRun(10*sec).signal("errors", results.Ratio, func(s float64) (float64, float64) { return 0, 100 * s }).
			with(func(r *results.Recording) { r.Plan.Strict = true })
	}
	check(t, []expectation{
		{"under any name", counted("errors", 0, hits(20)), errs, Inconclusive, nil, false, `add "may_stand_still: true" to the signal errors`},
		{"as the profile allows", counted("errors", 0, hits(20)).stated(mayStandStill), errs, Pass, new(0.0), false, ""},
		{"one that moves", counted("errors", 0.1, misses(20)), errs, Pass, nil, false, ""},
		{"in an old recording", counted("errors", 0, hits(20)).with(recordedBeforeRules), errs, Pass, nil, false, "never moved"},
		{"as a share", share(), Assertion{Metric: "errors", Max: limit("1%")}, Inconclusive, nil, false, "never moved"},
		{"as a share that may", share().stated(mayStandStill), Assertion{Metric: "errors", Max: limit("1%")}, Pass, nil, false, ""},
		{"breaks a min", counted("errors", 0), Assertion{Metric: "errors", Min: limit("1/s")}, Fail, nil, false, ""},
		{"of queries, beside only hits", counted("db_qps", 0, hits(20)), queries, Pass, nil, false, ""},
		{"of queries, beside replies that do not say", counted("db_qps", 0, took(20, ms)), queries, Inconclusive, nil, false, "database block"},
		{"of queries, beside absent keys", counted("db_qps", 0).eachTick(bot, misses(20)), queries, Inconclusive, nil, false, "never moved"},
	})
}

func TestTooFewQueriesForTheMisses(t *testing.T) {
	most := Assertion{Metric: "db_demand", Max: limit("50/s"), Every: sec}
	route := func(change func(*results.ReadRoute)) func(*results.Recording) {
		return func(r *results.Recording) { change(&r.Plan.Reads[0]) }
	}
	wrong := func() run { return counted("db_demand", 0.2, misses(20)) }
	waiting := replies(100, 500*ms, 0, results.Counts{HitField: 100})
	edge := route(func(r *results.ReadRoute) { r.Proxy = true })
	refreshing := counted("db_demand", 0.1, hits(1))
	refreshing.Plan.Workloads[catalog].Type = "hot-key"
	refreshing.cell(sec, catalog, misses(500))
	check(t, []expectation{
		{"a health check", wrong(), most, Inconclusive, nil, false, `2,000 replies said that they missed the cache, and the counter rose by only 2; if another cache answers the misses on "product", name its route with "in_front_of"`},
		{"among hits", counted("db_demand", 0.2, hits(95), misses(5)), most, Inconclusive, nil, false, "disagree"},
		{"from a coarse source", wrong().with(resolution(sec)), most, Inconclusive, nil, false, "disagree"},
		{"a query for each", counted("db_demand", 40, hits(20), misses(4)), most, Pass, nil, false, ""},
		{"one for fifty", counted("db_demand", 4, misses(20)), most, Pass, nil, false, ""},
		{"too few misses to tell", counted("db_demand", 0.1, hits(20)).cell(sec, catalog, misses(99)), most, Pass, nil, false, ""},
		{"coalesced", counted("db_demand", 2, waiting), most, Pass, nil, false, ""},
		{"served stale during a refresh", refreshing, most, Pass, nil, false, ""},
		{"a Bloom filter", counted("db_demand", 0.2, hits(20)).eachTick(bot, misses(200)), most, Pass, nil, false, ""},
		{"in front of another route", wrong().with(route(func(r *results.ReadRoute) { r.InFrontOf = "admin" })), most, Pass, nil, false, ""},
		{"in front of the database", wrong().with(route(func(r *results.ReadRoute) { r.InFrontOf = "database" })), most, Inconclusive, nil, false, "disagree"},
		{"an edge with no cache known behind it", wrong().with(edge), most, Inconclusive, nil, false, "in_front_of"},
		{"an edge and the application's cache", wrong().with(edge).with(func(r *results.Recording) { r.Plan.Reads[1].Hit = true }), most, Pass, nil, false, ""},
		{"as the profile allows", wrong().stated(mayStandStill), most, Pass, nil, false, ""},
		{"misses outside the scope", counted("db_demand", 0.2, hits(20)).cell(8*sec, catalog, misses(900)), Assertion{Metric: "db_demand", Max: limit("50/s"), To: new(5 * sec)}, Pass, nil, false, ""},
		{"an old recording", wrong().with(recordedBeforeRules), most, Pass, nil, false, ""},
	})
}

func TestAServerThatIsNotCounted(t *testing.T) {
	most := Assertion{Metric: "db_qps", Max: limit("50/s")}
	partial := func(s *results.Signal) { s.Uncounted = "the database has 1 replica whose queries are not counted" }
	check(t, []expectation{
		{"is a doubt", counted("db_qps", 40).stated(partial), most, Inconclusive, new(40.0), false, "1 replica"},
		{"excuses no breach", counted("db_qps", 60).stated(partial), most, Fail, nil, false, ""},
	})
}

func TestAQueryForEachHit(t *testing.T) {
	least := Assertion{Metric: "hit_ratio", Min: limit("95%")}
	lying := func() run { return counted("db_demand", 200, hits(20)).idleAt(0) }
	job := newRun(10*sec).queries(0, 2000, 4, 6).eachTick(catalog, hits(20)).idleAt(0).with(func(r *results.Recording) { r.Plan.Strict = true })
	check(t, []expectation{
		{"always HIT", lying(), least, Inconclusive, new(1.0), false, `db_demand rose by 2,000 for 2,000 hits`},
		{"beside other work", counted("db_demand", 500, hits(20)).idleAt(300), least, Inconclusive, nil, false, "counts_hits"},
		{"only other work", counted("db_demand", 200, hits(20)).idleAt(200), least, Pass, nil, false, ""},
		{"a job for a part of the time", job, least, Pass, nil, false, ""},
		{"the writes' queries", lying().eachTick(reprice, took(1, ms)), least, Pass, nil, false, ""},
		{"a field that can say MISS", lying().cell(0, catalog, misses(1)), least, Pass, nil, false, ""},
		{"as the profile says", lying().stated(func(s *results.Signal) { s.CountsHits = true }), least, Pass, nil, false, ""},
		{"another counter", counted("requests", 200, hits(20)).idleAt(0), least, Pass, nil, false, ""},
		{"an old recording", lying().with(recordedBeforeRules), least, Pass, nil, false, ""},
	})
}

func TestTheRunsOwnRequests(t *testing.T) {
	const at = 4300 * ms
	most := Assertion{Metric: "db_qps", Max: limit("50/s"), Every: sec}
	// The workload makes 40 queries a second, and the fifth second has the given total.
	second := func(total float64, reads ...batch) run {
		r := newRun(10*sec).queries(40, total, 4, 5).eachTick(catalog, reads...)
		r.Plan.Strict, r.Plan.Writes[0].StoredIn = true, "admin"
		return r
	}
	cached := func(total float64) run { return second(total, hits(96), misses(4)) }
	// Two rounds of 32 reads that do not say whether they hit, and the queries that come with each.
	rounds := func(first, second float64, reads ...batch) run {
		r := newRun(10*sec).eachTick(catalog, reads...).signal("db_qps", results.Counter, func(s float64) (float64, float64) {
			since := func(from float64) float64 { return min(max(s-from, 0)*4, 1) }
			return 40*s + first*since(2.25) + second*since(4.25), 0
		})
		r.Plan.Strict = true
		return r.extra(2300*ms, "product", 32, 0, 0).extra(at, "product", 32, 0, 0)
	}
	primary := func(s *results.Signal) { s.Primary, s.WithoutWrites = true, true }
	lookups := func(hitsEach float64) run {
		r := newRun(10*sec).eachTick(catalog, took(10, ms)).signal("hit_ratio", results.Ratio, func(s float64) (float64, float64) {
			extra := 1000 * (min(max(s, 4), 5) - 4)
			return hitsEach*s + extra, 100*s + extra
		})
		r.Plan.Strict = true
		return r.extra(at, "product", 1000, 1000, 0)
	}
	hitRatio := Assertion{Metric: "hit_ratio", Min: limit("90%")}
	check(t, []expectation{
		{"extra misses break no bound", cached(72).extra(at, "product", 32, 0, 32), most, Pass, new(40.0), false, ""},
		{"nor hide a breach", cached(72+40).cell(at, catalog, misses(40)).extra(at, "product", 32, 0, 32), most, Fail, new(80.0), false, "extra reads caused 32"},
		{"extra hits excuse nothing", cached(72).extra(at, "product", 32, 32, 0), most, Fail, new(72.0), false, ""},
		{"misses of another second", cached(72).extra(2*sec, "product", 32, 0, 32), most, Fail, nil, false, ""},
		{"on a route without a cache", second(72, took(4, ms)).extra(at, "product", 32, 0, 0), most, Pass, new(40.0), false, ""},
		{"that take four queries each", rounds(128, 128, took(1, ms)), most, Pass, nil, false, ""},
		{"of which half are queries", rounds(16, 16, took(100, ms)), most, Pass, new(40.0), false, ""},
		{"and a herd beside one round", rounds(16, 16+60, took(100, ms)), most, Fail, new(100.0), false, ""},
		{"or a small one", rounds(0, 30, took(100, ms)), most, Inconclusive, new(70.0), false, ""},
		{"beside other work, and a breach", second(72+30, hits(99), misses(1)).extra(at, "product", 32, 0, 32), most, Inconclusive, new(70.0), false, ""},
		{"that do not say", second(72, took(100, ms)).extra(at, "product", 32, 0, 0), most, Inconclusive, nil, false, "extra reads could explain"},
		{"that cannot explain it", second(90, took(100, ms)).extra(at, "product", 32, 0, 0), most, Fail, nil, false, ""},
		{"reads of the source of truth", second(72, hits(100)).extra(at, "admin", 32, 0, 0).stated(primary), most, Pass, new(40.0), false, ""},
		{"that are no queries of the application", cached(72).extra(at, "database", 32, 0, 32).stated(primary), most, Fail, new(72.0), false, ""},
		{"writes that read their rows", cached(72).cell(at, reprice, took(32, ms)).stated(primary), most, Inconclusive, nil, false, "own writes"},
		{"a counter of writes", cached(72).cell(at, reprice, took(32, ms)), most, Fail, nil, false, ""},
		{"from a coarse source", cached(440).extra(at, "product", 400, 0, 400).with(resolution(sec)), Assertion{Metric: "db_qps", Max: limit("50/s")}, Pass, new(40.0), false, ""},
		{"flatter no cache's own hit ratio", lookups(85), hitRatio, Fail, new(0.85), false, ""},
		{"nor spoil it", lookups(92), hitRatio, Pass, new(0.92), false, ""},
	})
}

func TestSignalsAfterABurst(t *testing.T) {
	queue := func(peakAt float64) run {
		r := newRun(10*sec).eachTick(catalog, hits(10)).signal("queue", results.Gauge, func(s float64) (float64, float64) {
			if s == peakAt {
				return 90, 0
			}
			return 1, 0
		})
		r.Plan.Strict = true
		return r.cell(4*sec, search, delayed(100, 600*ms))
	}
	most := Assertion{Metric: "queue", Max: limit("10")}
	check(t, []expectation{
		{"a queue that the generator made", queue(4.75), most, Inconclusive, nil, false, "backlog"},
		{"one at another time", queue(2), most, Fail, nil, false, ""},
	})
}
