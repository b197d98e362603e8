package assertions

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/results"
)

// strictRun has 100 quick hits in each tick.
func strictRun(duration time.Duration) run {
	r := newRun(duration).cell(0, catalog, hits(100))
	r.Plan.Strict = true
	for at := r.Plan.Tick; at < duration; at += r.Plan.Tick {
		r.Cells = append(r.Cells, r.Cells[0])
		r.Cells[len(r.Cells)-1].At = at
	}
	return r
}

// instead replaces the requests of the ticks in a span.
func (r run) instead(from, to time.Duration, batches ...batch) run {
	r.Cells = slices.DeleteFunc(r.Cells, func(c results.Cell) bool { return from <= c.At && c.At < to })
	for at := from; at < to; at += r.Plan.Tick {
		r.cell(at, catalog, batches...)
	}
	return r
}

func (r run) notStrict() run { return r.with(func(rec *results.Recording) { rec.Plan.Strict = false }) }

// bunch is n requests that were sent 80ms late and together. Some failed, and the rest were hits.
func bunch(n, failed int64) batch {
	return replies(n, ms, 80*ms, results.Counts{
		Unexpected: failed, Hits: n - failed, HitField: n - failed, Bunched: results.Bunched{Due: n, Errors: failed, Hits: n - failed},
	})
}

func TestBunchedLoadCannotFailTheTarget(t *testing.T) {
	errors, hitRatio := Assertion{Metric: "error_ratio", Max: limit("1%")}, Assertion{Metric: "hit_ratio", Min: limit("99%")}
	p99 := Assertion{Metric: "latency", Percentile: 99, Max: limit("100ms")}
	burst := func() run { return strictRun(10*sec).instead(4*sec, 5*sec, bunch(100, 50)) }
	queue := func(from time.Duration) run {
		return strictRun(10*sec).instead(sec, sec+100*ms, delayed(100, 400*ms)).instead(from, from+sec, took(100, 300*ms))
	}
	bunchedTimeouts := untimed(results.Counts{Due: 100, Sent: 100, Timeouts: 100, Bunched: results.Bunched{Due: 100, Errors: 100}})
	check(t, []expectation{
		{name: "errors in a bunch", run: burst(), Assertion: errors, verdict: Inconclusive, says: "bunched up 1,000 requests"},
		{name: "misses in a bunch", run: burst(), Assertion: hitRatio, verdict: Inconclusive, says: "bunched up"},
		{name: "a bunch that did no harm", run: strictRun(10*sec).instead(4*sec, 5*sec, bunch(100, 0)), Assertion: errors, verdict: Pass},
		{name: "errors beside a bunch", run: burst().instead(8*sec, 9*sec, refused(100)), Assertion: errors, verdict: Fail},
		{name: "errors all along, though most load was bunched", run: strictRun(10*sec).instead(0, 10*sec, bunch(80, 4), hits(19), refused(1)), Assertion: errors, verdict: Fail},
		{name: "timeouts in a bunch", run: strictRun(10*sec).instead(4*sec, 5*sec, bunchedTimeouts), Assertion: p99, verdict: Inconclusive, atLeast: true},
		{name: "the queue that lag left", run: queue(1100 * ms), Assertion: p99, verdict: Inconclusive, says: "generator's own lag"},
		{name: "a queue long after the lag", run: queue(7 * sec), Assertion: p99, verdict: Fail},
		{name: "the queue in an older recording", run: queue(1100 * ms).notStrict(), Assertion: p99, verdict: Fail},
	})
}

func TestUpToOnePercentMayBeDiscardedAsLate(t *testing.T) {
	slowest := Assertion{Metric: "latency", Percentile: 100, Max: limit("100ms"), Every: sec}
	noErrors, queries := Assertion{Metric: "error_ratio", Max: limit("0%")}, Assertion{Metric: "db_qps", Max: limit("110/s"), Every: sec}
	late := func(length time.Duration, b batch) run { return strictRun(100*sec).instead(40*sec, 40*sec+length, b) }
	behind := untimed(results.Counts{Due: 100, Lost: 100, Causes: map[string]int64{results.CauseBehind: 100}})
	writes := func(lateOnes int) run {
		r := strictRun(100 * sec)
		for i := range 200 {
			r.Writes = append(r.Writes, results.Write{Key: "k1", Workload: reprice, Due: time.Duration(i) * 500 * ms})
		}
		for i := range lateOnes {
			r.Writes[i].Lag = 300 * ms
		}
		return r
	}
	lateStep := func(r run, lag time.Duration) run {
		return r.step("lag", 50*sec, 60*sec, 0).with(func(rec *results.Recording) { rec.Steps[0].Lag = lag })
	}
	aloneLate := results.Write{Key: "k2", Workload: restock, Due: sec, Lag: 300 * ms}
	check(t, []expectation{
		{name: "one interval in a hundred", run: late(sec, delayed(100, 300*ms)), Assertion: slowest, verdict: Pass, says: "without 1s of its"},
		{name: "a tick more", run: late(1100*ms, delayed(100, 300*ms)), Assertion: slowest, verdict: Inconclusive},
		{name: "an older recording", run: late(sec, delayed(100, 300*ms)).notStrict(), Assertion: slowest, verdict: Inconclusive},
		{name: "slow whatever the lag", run: late(100*ms, replies(100, 900*ms, 300*ms, results.Counts{})), Assertion: slowest, verdict: Fail},
		{name: "lost by being late", run: late(sec, behind), Assertion: noErrors, verdict: Pass},
		{name: "lost in another way", run: late(sec, lost(100)), Assertion: noErrors, verdict: Inconclusive},
		{name: "one interval of a signal", run: late(100*ms, delayed(100, 90*ms)).queries(100, 100, 0, 0).failSamples("db_qps", 40200*ms, 40300*ms), Assertion: queries, verdict: Pass},
		{name: "a gap while on time", run: strictRun(100*sec).queries(100, 100, 0, 0).failSamples("db_qps", 40200*ms, 40300*ms), Assertion: queries, verdict: Inconclusive},
		{name: "two writes in 200", run: writes(2), Assertion: noErrors, verdict: Pass},
		{name: "three writes in 200", run: writes(3), Assertion: noErrors, verdict: Inconclusive, says: "late for a write"},
		{name: "a write in an older recording", run: writes(1).notStrict(), Assertion: noErrors, verdict: Inconclusive},
		{name: "a workload's only write", run: writes(0).with(func(rec *results.Recording) { rec.Writes = append(rec.Writes, aloneLate) }), Assertion: noErrors, verdict: Inconclusive},
		{name: "a step a little late", run: lateStep(writes(0), 600*ms), Assertion: noErrors, verdict: Pass},
		{name: "a step that too many writes missed", run: lateStep(writes(2), 600*ms), Assertion: noErrors, verdict: Inconclusive},
		{name: "a step very late", run: lateStep(strictRun(100*sec), 2*sec), Assertion: noErrors, verdict: Inconclusive, says: "late for chaos step"},
	})
}

func TestAPassRestsOnNoMoreThanOnePercentDiscarded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, spoilt := strictRun(20*sec), 0
		for _, tick := range rapid.SliceOfNDistinct(rapid.IntRange(0, 199), 0, 6, rapid.ID).Draw(t, "ticks") {
			at, failed := time.Duration(tick)*100*ms, rapid.Int64Range(0, 2).Draw(t, "failed")
			r.instead(at, at+100*ms, bunch(100, failed))
			spoilt += int(min(failed, 1))
		}
		got := verdictOf(r, Assertion{Metric: "error_ratio", Max: limit("0%")})
		if got == Fail || got == Pass && spoilt > 2 || got != Pass && spoilt == 0 {
			t.Fatalf("%s with errors in %d bunched ticks of 200", got, spoilt)
		}
	})
}

func TestRepliesWithoutContentAreNoQuickAnswers(t *testing.T) {
	median := Assertion{Metric: "latency", Percentile: 50, Max: limit("100ms")}
	empty := func(n int64) batch { return replies(n, ms, 0, results.Counts{NoValue: n}) }
	all := func(batches ...batch) run { return strictRun(sec).instead(0, sec, batches...) }
	check(t, []expectation{
		{name: "mostly empty", run: all(empty(60), hits(40)), Assertion: median, verdict: Inconclusive, says: "600 reads had no value"},
		{name: "a few empty", run: all(empty(10), hits(90)), Assertion: median, verdict: Pass},
		{name: "an older recording", run: all(empty(60), hits(40)).notStrict(), Assertion: median, verdict: Pass},
		{name: "quick errors and slow answers", run: all(refused(60), took(40, sec)), Assertion: median, verdict: Inconclusive},
		{name: "quick errors and quick answers", run: all(refused(60), hits(40)), Assertion: median, verdict: Pass},
	})
}

func TestADegradedFlagThatNeverCameIsNoEvidence(t *testing.T) {
	bound := Assertion{Metric: "degraded_ratio", Max: limit("1%")}
	optional := Assertion{Metric: "degraded_ratio", Max: limit("1%"), FlagOptional: true}
	check(t, []expectation{
		{name: "never", run: strictRun(sec), Assertion: bound, verdict: Inconclusive, observed: nothing, says: "flag_optional"},
		{name: "false", run: strictRun(sec).instead(0, sec, replies(100, ms, 0, results.Counts{DegradedField: 100})), Assertion: bound, verdict: Pass},
		{name: "once", run: strictRun(sec).instead(0, 100*ms, hits(99), degraded(1)), Assertion: bound, verdict: Pass},
		{name: "optional", run: strictRun(sec), Assertion: optional, verdict: Pass},
		{name: "an older recording", run: strictRun(sec).notStrict(), Assertion: bound, verdict: Pass},
	})
}

func TestATrippedAbortRuleIsABrokenBound(t *testing.T) {
	for name, c := range map[string]struct {
		run
		pastLimit bool
		want      Verdict
	}{
		"past its limit":       {strictRun(sec), true, Fail},
		"an unreadable signal": {strictRun(sec), false, Inconclusive},
		"an older recording":   {strictRun(sec).notStrict(), true, Inconclusive},
	} {
		c.End.Stopped, c.End.PastLimit = "aborted: too slow", c.pastLimit
		if j := Judge(c.Recording, nil); j.Verdict != c.want || (j.Aborted == c.End.Stopped) != (c.want == Fail) {
			t.Errorf("%s: %+v", name, j)
		}
	}
}
