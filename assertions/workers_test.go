package assertions

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// crew makes it a run on three workers, whose clocks are unsure by so much.
func (r run) crew(uncertainty time.Duration) run {
	r.Plan.Workers = 3
	r.Workers = []results.Worker{
		{Finished: true},
		{Index: 1, Finished: true, Uncertainty: uncertainty},
		{Index: 2, Name: "pod-2", Finished: true},
	}
	return r
}

func (r run) losesWorker(at time.Duration) run {
	r.crew(0).Workers[2] = results.Worker{Index: 2, Name: "pod-2", Reached: at, Problem: "it went silent"}
	return r
}

func byLeader(s *results.Sighting) { s.LeaderLastSent = s.LastSent }

func TestStaleWindowsAllowForTheClocks(t *testing.T) {
	const uncertainty = 50 * ms
	closedAt := func(at time.Duration, changes ...func(*results.Sighting)) run {
		return old(9*sec).wrote("new", 10*sec).saw("new", 10100*ms, at, changes...).crew(uncertainty)
	}
	seenEarly := func(lastStale time.Duration) run {
		return old(lastStale).wrote("new", 12*sec, sentAt(8*sec)).saw("new", 10*sec, 29*sec).crew(uncertainty)
	}
	flushed := func(uncertainty time.Duration) run {
		return healsAfter(500*ms).step("wipe", 10540*ms, 10540*ms, 0).crew(uncertainty)
	}
	check(t, []expectation{
		{"surely within", healsAfter(950 * ms).crew(uncertainty), oneSecond, Pass, new(0.95), false, "clocks unsure by 50ms"},
		{"perhaps over", healsAfter(951 * ms).crew(uncertainty), oneSecond, Inconclusive, new(0.951), false, "between 901ms and 1"},
		{"perhaps within", healsAfter(1050 * ms).crew(uncertainty), oneSecond, Inconclusive, new(1.05), false, "clocks are unsure by 50ms"},
		{"surely over", healsAfter(1051 * ms).crew(uncertainty), oneSecond, Fail, new(1.051), false, ""},
		{"the leader saw it", old(11010*ms, byLeader).wrote("new", 10*sec).saw("new", 12*sec, 29*sec).crew(uncertainty), oneSecond, Fail, nil, false, ""},
		{"two clocks, within", seenEarly(10900 * ms), oneSecond, Pass, nil, false, ""},
		{"two clocks, perhaps over", seenEarly(10901 * ms), oneSecond, Inconclusive, nil, false, "unsure"},
		{"two clocks, perhaps within", seenEarly(11100 * ms), oneSecond, Inconclusive, nil, false, "unsure"},
		{"two clocks, over", seenEarly(11101 * ms), oneSecond, Fail, nil, false, ""},
		{"perhaps not observed in time", closedAt(11020 * ms), oneSecond, Inconclusive, nil, false, "was not observed after"},
		{"the leader's closing read is in time", closedAt(11020*ms, byLeader), oneSecond, Pass, nil, false, ""},
		{"seen just before it was sent", old(9*sec).wrote("new", 10*sec).saw("new", 9960*ms, 29*sec).crew(uncertainty), oneSecond, Pass, nil, false, ""},
		{"healed before a flush", flushed(ms), oneSecond, Pass, nil, false, ""},
		{"perhaps healed by a flush", flushed(uncertainty), oneSecond, Inconclusive, nil, true, "healed only when"},
		{"a lost worker excuses nothing", healsAfter(2 * sec).losesWorker(0), oneSecond, Fail, new(2.0), false, ""},
	})
}

func TestOtherBoundsAllowForTheClocks(t *testing.T) {
	steady := func() run { return newRun(30*sec).each(0, 30*sec, catalog, hits(100)) }
	faulty := func(at time.Duration) run {
		return steady().step("lag", 10*sec, 20*sec, 0).cell(at, catalog, hits(95), refused(5))
	}
	noErrors := Assertion{Metric: "error_ratio", Max: limit("0%")}
	eachSecond, except := noErrors, noErrors
	eachSecond.Every, except.Except = sec, []string{"lag"}
	queries := Assertion{Metric: "db_qps", Max: limit("100/s"), Every: sec}
	check(t, []expectation{
		{"the whole run needs no clock", steady().crew(5 * sec), noErrors, Pass, nil, false, ""},
		{"wide intervals", steady().crew(100 * ms), eachSecond, Pass, nil, false, ""},
		{"narrow intervals", steady().crew(101 * ms), eachSecond, Inconclusive, nil, false, "too much for an interval of 1s"},
		{"a step's edges", faulty(15 * sec).crew(300 * ms), except, Inconclusive, nil, false, `around chaos step "lag"`},
		{"errors just before a fault", faulty(9900 * ms).crew(10 * ms), except, Inconclusive, nil, false, "workers' clocks"},
		{"errors before a fault, by sure clocks", faulty(9900 * ms).crew(0), except, Fail, nil, false, ""},
		{"a rate just over", steady().queries(50, 103, 5, 6).crew(50 * ms), queries, Inconclusive, nil, false, "could explain"},
		{"a rate far over", steady().queries(50, 120, 5, 6).crew(50 * ms), queries, Fail, nil, false, ""},
	})
}

func TestAWorkerThatFellShortIsNamed(t *testing.T) {
	for want, change := range map[string]func(*results.Recording){
		`worker 2 did not do its share: "it never joined the run"`: func(r *results.Recording) { r.Workers = r.Workers[:2] },
		"worker 2 (pod-2) did not finish: its records end at 12s":  func(r *results.Recording) { r.Workers[2].Finished, r.Workers[2].Reached = false, 12*sec },
		"worker 1 started 2s late":                                 func(r *results.Recording) { r.Workers[1].StartedLate = 2 * sec },
		`worker 1 did not do its share: "it was evicted"`:          func(r *results.Recording) { r.Workers[1].Problem = "it was evicted" },
	} {
		r := newRun(30*sec).each(0, 30*sec, catalog, hits(100)).crew(ms)
		if j := Judge(r.Recording, nil); j.Verdict != Pass {
			t.Fatalf("with all workers: %+v", j)
		}
		if j := Judge(r.with(change).Recording, nil); j.Verdict != Inconclusive || !slices.Equal(j.Doubts, []string{want}) {
			t.Errorf("%s, %q; want %q", j.Verdict, strings.Join(j.Doubts, "; "), want)
		}
	}
}

func TestAMissingShareIsNotTheTargets(t *testing.T) {
	steady := func() run { return newRun(30*sec).each(0, 30*sec, catalog, hits(100)).losesWorker(10 * sec) }
	gauge := func(from, to, level float64) run {
		return steady().signal("busy", results.Gauge, func(s float64) (float64, float64) {
			if from <= s && s < to {
				return level, 0
			}
			return 10, 0
		})
	}
	enoughQueries := Assertion{Metric: "db_qps", Min: limit("90/s"), Every: sec}
	busy := Assertion{Metric: "busy", Min: limit("8"), Max: limit("12"), Every: sec}
	hitRatio := Assertion{Metric: "hit_ratio", Min: limit("90%"), Every: sec}
	p90 := Assertion{Metric: "latency", Percentile: 90, Max: limit("100ms"), Every: sec}
	const excused = "the load that a worker did not send could explain that"
	check(t, []expectation{
		{"nothing broken", steady(), hitRatio, Inconclusive, new(1.0), false, `worker 2 (pod-2) did not do its share: "it went silent"`},
		{"a rate fell with the load", steady().queries(100, 67, 10, 30), enoughQueries, Inconclusive, new(67.0), false, excused},
		{"a rate fell further", steady().queries(100, 30, 10, 30), enoughQueries, Fail, new(30.0), false, ""},
		{"a rate fell before the loss", steady().queries(100, 67, 5, 30), enoughQueries, Fail, new(67.0), false, ""},
		{"a rate is too high all the same", steady().queries(50, 101, 20, 30), Assertion{Metric: "db_qps", Max: limit("100/s"), Every: sec}, Fail, nil, false, ""},
		{"a gauge fell", gauge(11, 30, 1), busy, Inconclusive, new(1.0), false, excused},
		{"a gauge fell before the loss", gauge(3, 4, 7), busy, Fail, nil, false, ""},
		{"a gauge rose", gauge(20, 30, 13), busy, Fail, nil, false, ""},
		{"a few misses", steady().cell(20*sec, catalog, misses(15)), hitRatio, Inconclusive, new(100.0 / 115), false, excused},
		{"a few misses before the loss", steady().cell(5*sec, catalog, misses(15)), hitRatio, Fail, nil, false, ""},
		{"many misses", steady().cell(20*sec, catalog, misses(30)), hitRatio, Fail, new(100.0 / 130), false, "100 of 130"},
		{"a few slow", steady().cell(20*sec, catalog, took(15, sec)), p90, Inconclusive, nil, false, excused},
		{"many slow", steady().cell(20*sec, catalog, took(30, sec)), p90, Fail, new(1.0), false, ""},
	})
}
