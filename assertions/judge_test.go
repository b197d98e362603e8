package assertions

import (
	"slices"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func healthy() run { return newRun(10*sec).each(0, 10*sec, catalog, hits(1000)) }

func noErrors(change func(*Assertion)) Assertion {
	a := Assertion{Metric: "error_ratio", Max: limit("0%")}
	change(&a)
	return a
}

func TestScopes(t *testing.T) {
	r := newRun(60*sec).step("kill", 20*sec, 25*sec, 1230*ms).step("lag", 24*sec, 30*sec, 0).step("wipe", 50*sec, 50*sec, 0)
	r.Steps[0].Began, r.Steps[0].UndoneAt = 20*sec+3*ms, 25*sec+2*ms
	r.Plan.Workloads[bot].Span = span(10*sec, 15*sec)
	for _, c := range []struct {
		Assertion
		want []results.Span
	}{
		{Assertion{}, scope{span(0, 60*sec)}},
		{Assertion{From: 5 * sec, To: new(90 * sec)}, scope{span(5*sec, 60*sec)}},
		{Assertion{During: []string{"kill"}}, scope{span(20*sec, 26300*ms)}},
		{Assertion{Except: []string{"kill"}}, scope{span(0, 20*sec), span(26300*ms, 60*sec)}},
		{Assertion{During: []string{"lag", "bot", "kill"}, From: 12 * sec}, scope{span(12*sec, 15*sec), span(20*sec, 30*sec)}},
		{Assertion{During: []string{"lag"}, Except: []string{"kill"}}, scope{span(26300*ms, 30*sec)}},
		{Assertion{After: "kill", Within: 15 * sec, To: new(45 * sec)}, scope{span(40100*ms, 45*sec)}},
		{Assertion{After: "wipe", Within: 2 * sec}, scope{span(52*sec, 60*sec)}},
		{Assertion{After: "bot"}, scope{span(15*sec, 60*sec)}},
	} {
		c.Metric, c.Max = "error_ratio", limit("0%")
		if got := Judge(r.Recording, []Assertion{c.Assertion}).Results[0]; !slices.Equal(got.Scope, c.want) {
			t.Errorf("%s: scope %v, want %v (%s)", c.Assertion, got.Scope, c.want, got.Reason)
		}
	}
}

func TestIntervalsStartWithEachPieceAndTheLastTakesTheRemainder(t *testing.T) {
	got := slices.Concat(slices.Collect(scope{span(0, 2500*ms), span(3300*ms, 5300*ms), span(6*sec, 6200*ms)}.intervals(sec))...)
	want := scope{span(0, sec), span(sec, 2500*ms), span(3300*ms, 4300*ms), span(4300*ms, 5300*ms), span(6*sec, 6200*ms)}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestIntervals(t *testing.T) {
	each := noErrors(func(a *Assertion) { a.Every, a.Workload = sec, "catalog" })
	recovery := Assertion{Metric: "hit_ratio", Min: limit("90%"), After: "kill", Within: 3 * sec}
	killed := func() run { return healthy().step("kill", sec, 2*sec, 0) }
	half := func() run { return newRun(10*sec).each(0, 5*sec, catalog, hits(10)) }
	check(t, []expectation{
		{"to is not in the scope", healthy().cell(5*sec, catalog, refused(1)), noErrors(func(a *Assertion) { a.To = new(5 * sec) }), Pass, nil, false, ""},
		{"from is", healthy().cell(5*sec, catalog, refused(1)), noErrors(func(a *Assertion) { a.From = 5 * sec }), Fail, nil, false, ""},
		{"recovered in time", killed().cell(4900*ms, catalog, misses(900)), recovery, Pass, nil, false, "all 5 intervals"},
		{"recovered late", killed().cell(5*sec, catalog, misses(200)), recovery, Fail, nil, false, "from 5s to 6s"},
		{"relapsed", killed().cell(9*sec, catalog, misses(200)), recovery, Fail, nil, false, "from 9s to 10s"},
		{"an interval without a request", half(), each, Inconclusive, new(0.0), false, "no samples"},
		{"unless none was planned", half().with(func(r *results.Recording) { r.Plan.Workloads[catalog].Span.To = 5 * sec }), each, Pass, nil, false, "all 5"},
		{"a breach outranks it", half().cell(0, catalog, refused(1)), each, Fail, nil, false, ""},
		{"intervals finer than the ticks", healthy(), noErrors(func(a *Assertion) { a.Every = 250 * ms }), Inconclusive, nothing, false, "too coarse"},
		{"an edge inside a tick", healthy().cell(0, catalog, refused(1)), noErrors(func(a *Assertion) { a.From = 50 * ms }), Inconclusive, nil, false, "too coarse"},
		{"recovery used up the scope", healthy().step("kill", 0, 9*sec, 2*sec), noErrors(func(a *Assertion) { a.Except = []string{"kill"} }), Inconclusive, nothing, false, "no samples"},
	})
}

func TestWhatKeepsAnUnbrokenBoundFromPassing(t *testing.T) {
	early := Assertion{Metric: "hit_ratio", Min: limit("50%"), To: new(5 * sec)}
	step := func(at results.Span, change func(*results.Step)) run {
		return healthy().step("kill", at.From, at.To, 0).with(func(r *results.Recording) { change(&r.Steps[0]) })
	}
	inside, outside := span(sec, 2*sec), span(7*sec, 8*sec)
	write := func(w results.Write) run {
		return healthy().with(func(r *results.Recording) { r.Writes = append(r.Writes, w) })
	}
	stop := func(r *results.Recording) { r.End = &results.End{At: 9500 * ms, Stopped: "interrupted"} }
	kill := func(r *results.Recording) { r.End = nil }
	check(t, []expectation{
		{"nothing", step(inside, func(*results.Step) {}), early, Pass, nil, false, ""},
		{"an unconfirmed step, anywhere", step(outside, func(s *results.Step) { s.Confirmed = false }), early, Inconclusive, new(1.0), false, "not confirmed"},
		{"a step that was not undone", step(outside, func(s *results.Step) { s.Undone = false }), early, Inconclusive, nil, false, "not undone"},
		{"no recovery", step(outside, func(s *results.Step) { s.Recovered = false }), early, Inconclusive, nil, false, "recovery"},
		{"a step that never began", step(outside, func(s *results.Step) { s.Name = "other" }), early, Inconclusive, nil, false, "never began"},
		{"an interrupted run", healthy().with(stop), early, Inconclusive, nil, false, "stopped early"},
		{"can still fail", healthy().cell(0, catalog, misses(9000)).with(stop), early, Fail, nil, false, ""},
		{"a killed run", healthy().with(kill), early, Inconclusive, new(1.0), false, "no end"},
		{"can fail too", healthy().cell(0, catalog, misses(9000)).with(kill), early, Fail, nil, false, ""},
		{"a run that never reached the scope", once(hits(1)).with(kill), noErrors(func(a *Assertion) { a.From = sec }), Inconclusive, nothing, false, "no samples: the run stopped"},
		{"1% lost", healthy().cell(0, catalog, hits(4900), lost(100)), early, Pass, nil, false, ""},
		{"over 1% lost", healthy().cell(0, catalog, hits(4899), lost(101)), early, Inconclusive, nil, false, "lost 101"},
		{"over 1% late", healthy().cell(0, catalog, delayed(60, 2*sec)), early, Inconclusive, nil, false, "sent 60 over a second late"},
		{"another workload was lost", healthy().cell(0, bot, lost(500)), early, Inconclusive, nil, false, "lost 500"},
		{"a small workload was lost", healthy().cell(0, bot, hits(9), lost(1)), Assertion{Metric: "hit_ratio", Min: limit("50%"), Workload: "bot"}, Inconclusive, nil, false, "lost 1 of 10"},
		{"losses outside the scope", healthy().cell(6*sec, catalog, lost(5000)), early, Pass, nil, false, "outside the assertions' scopes"},
		{"250ms late for a step", step(inside, func(s *results.Step) { s.Lag = 250 * ms }), early, Pass, nil, false, ""},
		{"later for a step", step(inside, func(s *results.Step) { s.Lag = 251 * ms }), early, Inconclusive, nil, false, "251ms late"},
		{"late for a step outside the scope", step(outside, func(s *results.Step) { s.Lag = sec }), early, Pass, nil, false, ""},
		{"late for a write", write(results.Write{Key: "k7", Due: sec, Sent: 1300 * ms, Lag: 300 * ms}), early, Inconclusive, nil, false, `late for a write to "k7"`},
		{"late for a write outside the scope", write(results.Write{Due: 6 * sec, Sent: 7 * sec, Lag: sec}), early, Pass, nil, false, ""},
	})
}

func TestTheWorstVerdictIsTheRuns(t *testing.T) {
	pass := noErrors(func(*Assertion) {})
	fail := Assertion{Metric: "hit_ratio", Max: limit("1%")}
	unfit := Assertion{Metric: "db_demand", Max: limit("1/s")}
	for _, c := range []struct {
		list []Assertion
		want Verdict
	}{
		{[]Assertion{pass, pass}, Pass},
		{[]Assertion{unfit, pass}, Inconclusive},
		{[]Assertion{pass, fail, unfit}, Fail},
		{[]Assertion{unfit, fail, pass}, Fail},
	} {
		j := Judge(healthy().Recording, c.list)
		inOrder := slices.EqualFunc(j.Results, c.list, func(r Result, a Assertion) bool { return r.Assertion.Metric == a.Metric })
		if j.Verdict != c.want || !inOrder {
			t.Errorf("%v: got %+v, want %s", c.list, j, c.want)
		}
	}
}

func TestWithoutAssertionsTheLoadMustBeDelivered(t *testing.T) {
	for name, c := range map[string]struct {
		run
		doubt string
	}{
		"delivered":        {healthy(), ""},
		"with some errors": {once(hits(1), refused(9)), ""},
		"dropped":          {once(hits(100), dropped(900)), "1,000 planned, 100 sent, 900 dropped"},
		"lost":             {once(hits(98), lost(2)), "generator lost 2"},
		"nothing answered": {once(refused(100)), "no request got an expected reply"},
		"nothing was due":  {newRun(sec), "no request was due"},
		"no recording":     {run{}, "no end"},
	} {
		j, want := Judge(c.Recording, nil), Inconclusive
		if c.doubt == "" {
			want = Pass
		}
		if j.Verdict != want || !strings.Contains(strings.Join(j.Doubts, "\n"), c.doubt) || !strings.Contains(j.Notes[0], "checked nothing else") {
			t.Errorf("%s: got %+v, want %s and %q", name, j, want, c.doubt)
		}
	}
}

func TestARecordingWithoutTicksIsInconclusive(t *testing.T) {
	r := healthy().with(func(r *results.Recording) { r.Plan.Tick = 0 })
	if j := Judge(r.Recording, []Assertion{noErrors(func(*Assertion) {})}); j.Verdict != Inconclusive {
		t.Errorf("got %+v", j)
	}
}

func TestRepliesWithoutTheirValueMayBeErrors(t *testing.T) {
	pages := newRun(10*sec).cell(sec, catalog, hits(88), refused(2), replies(10, ms, 0, results.Counts{NoValue: 10}))
	most := func(share string) Assertion { return Assertion{Metric: "error_ratio", Max: limit(share)} }
	check(t, []expectation{
		{"enough to break the bound", pages, most("11%"), Inconclusive, new(0.02), false, "10 reads had no value"},
		{"too few to break it", pages, most("12%"), Pass, new(0.02), false, "10 of the replies had an expected status but not"},
		{"broken without them", pages, most("1%"), Fail, new(0.02), false, ""},
		{"losses are named first", once(hits(999), lost(1)), most("0%"), Inconclusive, new(0.0), false, "generator lost could have broken it"},
	})
}
