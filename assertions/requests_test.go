package assertions

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

func percentile(p float64, bound string) Assertion {
	return Assertion{Metric: "latency", Percentile: p, Max: limit(bound)}
}

func once(batches ...batch) run { return newRun(10*sec).cell(0, catalog, batches...) }

func TestLatency(t *testing.T) {
	p99 := percentile(99, "100ms")
	perSecond := p99
	perSecond.Every = sec
	check(t, []expectation{
		{"quick", once(took(1000, 5*ms)), p99, Pass, new(0.005), false, "service time 5ms"},
		{"the bound itself passes", once(took(1000, 100*ms)), p99, Pass, new(0.1), false, ""},
		{"one in a hundred may be slow", once(took(990, ms), took(10, sec)), p99, Pass, new(0.001), false, ""},
		{"one more may not", once(took(989, ms), took(11, sec)), p99, Fail, new(1.0), false, "over the bound of 100ms"},
		{"p100 is the slowest", once(took(9999, ms), took(1, 101*ms)), percentile(100, "100ms"), Fail, new(0.101), false, ""},
		{"timeouts above the percentile", once(took(990, ms), timeouts(10)), p99, Pass, nil, false, "10 timed out"},
		{"a timeout exceeds every bound", once(took(989, ms), timeouts(11)), percentile(99, "1h"), Fail, new(3600.0), true, "exceeds every bound"},
		{"so does a drop", once(took(989, ms), dropped(11)), p99, Fail, new(0.1), true, "11 dropped"},
		{"the generator's lag", once(took(900, ms), delayed(100, 500*ms)), p99, Inconclusive, new(0.501), false, "generator's own lag"},
		{"lag within the bound", once(delayed(1000, 50*ms)), p99, Pass, new(0.051), false, "lag 50ms"},
		{"lag does not excuse a slow target", once(delayed(500, 500*ms), took(500, 200*ms)), p99, Fail, nil, false, ""},
		{"lost requests", once(took(9990, ms), lost(10)), percentile(99.99, "100ms"), Inconclusive, nil, true, "10 lost"},
		{"losses do not excuse a slow target", once(took(500, 200*ms), lost(500)), p99, Fail, nil, true, "at least 200ms"},
		{"losses go the target's way", once(took(95, ms), took(5, sec), lost(900)), p99, Inconclusive, nil, true, "generator"},
		{"the bound is inside the bucket", once(took(999, 100*ms+ms/10), took(1, sec)), p99, Inconclusive, nil, false, "too close"},
		{"a dead target is not quick", once(refused(1000)), p99, Inconclusive, nil, false, "connection refused"},
		{"nor for one second", newRun(3*sec).each(0, 2*sec, catalog, hits(100)).cell(2*sec, catalog, refused(100)), perSecond, Inconclusive, nil, false, "no request got an expected reply from 2s to 3s"},
		{"writes count", once(took(10, ms)).cell(0, reprice, took(10, sec)), p99, Fail, nil, false, ""},
		{"a timeout is worse than any reply", newRun(2*sec).cell(0, catalog, took(9, 3*sec)).cell(sec, catalog, timeouts(9)), perSecond, Fail, new(3.0), true, "broken in 2 of 2"},
	})
}

func TestErrorRatio(t *testing.T) {
	most := Assertion{Metric: "error_ratio", Max: limit("1%")}
	least := Assertion{Metric: "error_ratio", Min: limit("1%")}
	status := replies(3, ms, 0, results.Counts{Unexpected: 3, Causes: map[string]int64{"status 503": 3}})
	check(t, []expectation{
		{"the bound itself passes", once(hits(990), refused(10)), most, Pass, new(0.01), false, ""},
		{"every kind counts", once(hits(988), refused(3), timeouts(3), dropped(3), status), most, Fail, new(0.012), false, `3 × "status 503"`},
		{"a degraded answer is no error", once(degraded(1000)), most, Pass, new(0.0), false, ""},
		{"broken only with lost requests", once(hits(985), refused(8), lost(7)), most, Inconclusive, new(0.008), false, "7 requests that the generator lost could have broken it"},
		{"broken without them", once(hits(489), refused(11), lost(500)), most, Fail, new(0.011), false, "11 of 1,000 requests failed"},
		{"a min is not met by lost requests", once(hits(990), lost(10)), least, Inconclusive, nil, false, "generator lost"},
		{"a min is missed", once(hits(1000)), least, Fail, new(0.0), false, "under the bound"},
		{"a decimal bound is exact", once(hits(999), refused(1)), Assertion{Metric: "error_ratio", Max: limit("0.1%")}, Pass, nil, false, ""},
		{"read leaves out writes and other routes", once(hits(10)).cell(0, reprice, refused(5)).cell(0, search, refused(5)), Assertion{Metric: "error_ratio", Max: limit("0%"), Read: "product"}, Pass, nil, false, "0 of 10"},
		{"workload", once(hits(1000)).cell(0, bot, refused(1)), Assertion{Metric: "error_ratio", Max: limit("1%"), Workload: "bot"}, Fail, new(1.0), false, ""},
	})
}

func TestHitRatio(t *testing.T) {
	least := Assertion{Metric: "hit_ratio", Min: limit("95%")}
	most := Assertion{Metric: "hit_ratio", Max: limit("95%")}
	twoRoutes := func(r run) run { return r.with(func(r *results.Recording) { r.Plan.Reads[1].Hit = true }) }
	check(t, []expectation{
		{"the bound itself passes", once(hits(95), misses(5)), least, Pass, new(0.95), false, ""},
		{"errors, drops and degraded answers are no hits", once(hits(94), refused(2), dropped(2), degraded(2)), least, Fail, new(0.94), false, "94 of 100"},
		{"absent keys, writes and routes without hit are left out", once(hits(10)).cell(0, bot, misses(90)).cell(0, reprice, took(9, ms)).cell(0, search, took(9, ms)), least, Pass, new(1.0), false, ""},
		{"absent keys count when named", once(hits(10)).cell(0, bot, misses(90)), Assertion{Metric: "hit_ratio", Min: limit("95%"), Workload: "bot"}, Fail, new(0.0), false, ""},
		{"the field never came", once(took(100, ms)), least, Inconclusive, nothing, false, `check the header or path under "hit"`},
		{"nor does that keep a max", once(took(100, ms)), most, Inconclusive, nothing, false, "hit field"},
		{"nothing answered", once(refused(100)), least, Inconclusive, nothing, false, "no request got an expected reply"},
		{"the field came outside the scope", once(hits(1)).cell(5*sec, catalog, took(100, ms)), Assertion{Metric: "hit_ratio", Min: limit("95%"), From: sec}, Fail, new(0.0), false, ""},
		{"a blind route is not blamed", twoRoutes(once(hits(50)).cell(0, search, took(50, ms))), least, Inconclusive, nil, false, `"listing"`},
		{"a blind route does not keep a max", twoRoutes(once(hits(50)).cell(0, search, took(50, ms))), most, Inconclusive, nil, false, `"listing"`},
		{"a blind route does not excuse the other", twoRoutes(once(misses(50)).cell(0, search, took(50, ms))), least, Fail, nil, false, ""},
		{"lost requests might have hit", once(hits(945), misses(50), lost(5)), least, Inconclusive, new(0.945), false, "generator lost"},
		{"but not enough", once(hits(900), misses(95), lost(5)), least, Fail, nil, false, ""},
		{"both sides", newRun(2*sec).cell(0, catalog, hits(6), misses(4)).cell(sec, catalog, hits(10)), Assertion{Metric: "hit_ratio", Min: limit("50%"), Max: limit("90%"), Every: sec}, Fail, new(1.0), false, "over the bound of 90%"},
	})
}

func TestDegradedRatio(t *testing.T) {
	most := Assertion{Metric: "degraded_ratio", Max: limit("5%")}
	least := Assertion{Metric: "degraded_ratio", Min: limit("5%")}
	valueless := func(n int64) batch { return replies(n, ms, 0, results.Counts{NoValue: n}) }
	withoutValue := func(r *results.Recording) { r.Plan.Reads[0].Value = false }
	const unshown = "no value to show a full answer"
	check(t, []expectation{
		{"neither flag nor value came", once(hits(94), valueless(6)), most, Inconclusive, new(0.0), false, "6 reads had " + unshown},
		{"with those degraded on another route", once(hits(94), degraded(3)).cell(0, search, took(3, ms)).with(func(r *results.Recording) { r.Plan.Reads[1].Degraded = true }), most, Inconclusive, new(0.03), false, unshown},
		{"too seldom to matter", once(hits(95), valueless(5)), most, Pass, new(0.0), false, ""},
		{"nor does that break a min", once(hits(94), valueless(6)), least, Inconclusive, nil, false, unshown},
		{"full answers do", once(hits(100)), least, Fail, new(0.0), false, ""},
		{"a route with no value to go by", once(hits(100)).with(withoutValue), most, Inconclusive, nothing, false, unshown},
		{"one flag proves the path", once(hits(99), degraded(1)).with(withoutValue), most, Pass, new(0.01), false, ""},
		{"a route that defines no flag", once(hits(10)).cell(0, search, took(90, ms)), most, Pass, new(0.0), false, `has no "degraded"`},
		{"over reads due", once(degraded(5), hits(45)).cell(0, bot, misses(50)).cell(0, reprice, took(900, ms)), most, Pass, new(0.05), false, ""},
		{"broken", once(degraded(6), hits(94)), most, Fail, new(0.06), false, ""},
		{"the flag never came", once(hits(100)), most, Pass, new(0.0), false, `the path under "degraded" is wrong`},
		{"nothing was served", once(timeouts(100)), most, Inconclusive, nil, false, "no request got an expected reply"},
		{"most was dropped", once(hits(10), dropped(90)), most, Inconclusive, nil, false, "90 dropped"},
	})
}

// Faults that users met in other load and chaos tools.
func TestFaultsOfOtherTools(t *testing.T) {
	frozen := newRun(10 * sec)
	for at := time.Duration(0); at < 10*sec; at += 10 * ms {
		service := ms
		if at >= 4*sec && at < 6*sec {
			service = 6*sec - at
		}
		frozen.cell(at.Truncate(100*ms), catalog, took(1, service))
	}
	throttled := func() run {
		return newRun(10*sec).each(0, 10*sec, catalog, took(100, 100*ms), dropped(900)).queries(10, 10, 0, 0)
	}
	workers := once(took(9950, ms)).cell(0, catalog, took(50, sec))
	idle := percentile(99, "1s")
	idle.From = 5 * sec
	noEffect := once(hits(100)).step("wipe", sec, sec, 0).with(func(r *results.Recording) {
		r.Steps[0].Confirmed, r.Steps[0].Problem = false, "the keys are still there"
	})
	check(t, []expectation{
		{"k6 4283: nothing was sent in the span", once(hits(100)), idle, Inconclusive, nothing, false, "no samples"},
		{"k6 2837: drops break latency", throttled(), percentile(99, "1s"), Fail, nil, true, "10,000 planned, 1,000 sent, 9,000 dropped"},
		{"k6 2837: drops do not flatter the database", throttled(), Assertion{Metric: "db_qps", Max: limit("50/s")}, Inconclusive, nil, false, "10,000 planned, 1,000 sent, 9,000 dropped"},
		{"wrk2 81: a freeze of 2s", frozen, percentile(99, "1s"), Fail, new(1.9), false, ""},
		{"valkey 3115: nothing is clamped", once(took(100, 5*sec)), percentile(50, "4s"), Fail, new(5.0), false, ""},
		{"valkey 3115: timeouts count", once(took(50, 5*sec), timeouts(50)), percentile(99, "4s"), Fail, new(5.0), true, "50 timed out"},
		{"hey 166: late samples count", once(took(1_000_000, ms)).cell(9*sec, catalog, took(200_000, sec)), percentile(90, "10ms"), Fail, new(1.0), false, "1,200,000 planned"},
		{"k6 1136: a spike breaks a bound per second", newRun(60*sec).queries(100, 5000, 30, 32), Assertion{Metric: "db_qps", Max: limit("1000/s"), Every: sec}, Fail, new(5000.0), false, "broken in 2 of 60"},
		{"k6-operator 812: merged p99", workers, percentile(99, "10ms"), Pass, new(0.001), false, ""},
		{"k6-operator 812: merged p99.9", workers, percentile(99.9, "10ms"), Fail, new(1.0), false, ""},
		{"Chaos Mesh 3302: the fault changed nothing", noEffect, percentile(99, "1s"), Inconclusive, nil, false, `not confirmed: "the keys are still there"`},
	})
}

func TestRequestsSentLateIntoAFaultAreNotTheTargetsFailure(t *testing.T) {
	beforeFlush := Assertion{Metric: "hit_ratio", Min: limit("90%"), To: new(5 * sec)}
	lateMisses := func(lag time.Duration) run {
		return newRun(10*sec).step("wipe", 5*sec, 5*sec, 0).cell(4500*ms, catalog, hits(500), replies(500, ms, lag, results.Counts{HitField: 500}))
	}
	check(t, []expectation{
		{"sent after the flush", lateMisses(700 * ms), beforeFlush, Inconclusive, new(0.5), false, "into the next fault"},
		{"late, but before it", lateMisses(300 * ms), beforeFlush, Fail, new(0.5), false, ""},
	})
}
