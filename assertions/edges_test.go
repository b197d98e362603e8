package assertions

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

func TestEachDoubtStandsAlone(t *testing.T) {
	early := Assertion{Metric: "hit_ratio", Min: limit("50%"), To: new(5 * sec)}
	late := Assertion{Metric: "hit_ratio", Min: limit("50%"), From: 5 * sec}
	ended := func(end results.End) run { return healthy().with(func(r *results.Recording) { r.End = &end }) }
	// Both are due before 5s, and happen after it.
	lateStep := healthy().step("kill", 5200*ms, 6*sec, 0).with(func(r *results.Recording) { r.Steps[0].Lag = 400 * ms })
	lateWrite := func(lag time.Duration) run {
		return healthy().with(func(r *results.Recording) {
			r.Writes = []results.Write{{Due: 4900 * ms, Sent: 4900*ms + lag, Lag: lag}}
		})
	}
	flattered := func(workload string) Assertion {
		return Assertion{Metric: "degraded_ratio", Max: limit("5%"), Workload: workload}
	}
	check(t, []expectation{
		{"stopped during the closing reads", ended(results.End{At: 10 * sec, Stopped: "interrupted"}), early, Inconclusive, nil, false, "stopped early"},
		{"ended early without a reason", ended(results.End{At: 9 * sec}), early, Inconclusive, nil, false, "stopped early"},
		{"a late step was due in the scope", lateStep, early, Inconclusive, nil, false, "400ms late"},
		{"a late step began in the scope", lateStep, late, Inconclusive, nil, false, "400ms late"},
		{"a late write was due in the scope", lateWrite(251 * ms), early, Inconclusive, nil, false, "251ms late"},
		{"a late write was sent in the scope", lateWrite(251 * ms), late, Inconclusive, nil, false, "251ms late"},
		{"250ms late for a write", lateWrite(250 * ms), early, Pass, nil, false, ""},
		{"a small workload was held back", healthy().cell(0, bot, hits(9), dropped(1)), flattered("bot"), Inconclusive, nil, false, "held back"},
		{"another workload was held back", healthy().cell(0, bot, dropped(500)), flattered("catalog"), Inconclusive, nil, false, "held back"},
	})
	if j := Judge(once(hits(984), dropped(8), lost(8)).Recording, nil); j.Verdict != Inconclusive {
		t.Errorf("drops and losses of 0.8%% each: %+v", j)
	}
}

func TestEdgesOfAScope(t *testing.T) {
	killed := func(r *results.Recording) { r.End = nil }
	troubled := func(change func(*results.Step)) run {
		return healthy().step("kill", 2*sec, 3*sec, 0).cell(5*sec, catalog, refused(1)).with(func(r *results.Recording) { change(&r.Steps[0]) })
	}
	unrecovered := troubled(func(s *results.Step) { s.Recovered, s.RecoveredAt = false, 0 })
	inForce := troubled(func(s *results.Step) { *s = results.Step{Name: s.Name, Began: s.Began, Confirmed: true} })
	sentLate := newRun(10*sec).step("wipe", 5*sec, 5*sec, 0).cell(4500*ms, catalog, hits(500), replies(500, sec, 700*ms, results.Counts{HitField: 500}))
	beforeFlush, midTick := percentile(99, "100ms"), oneSecond
	beforeFlush.To, midTick.From = new(5*sec), 10050*ms
	except := noErrors(func(a *Assertion) { a.Except = []string{"lag"} })
	check(t, []expectation{
		{"to inside a tick", healthy().cell(5*sec, catalog, refused(1)), noErrors(func(a *Assertion) { a.To = new(5050 * ms) }), Inconclusive, nil, false, "too coarse"},
		{"a write needs no whole tick", old(15*sec).wrote("new", 10080*ms).saw("new", 16*sec, 29*sec), midTick, Fail, new(4.92), false, ""},
		{"a step without recovery lasts to the end", unrecovered, noErrors(func(a *Assertion) { a.Except = []string{"kill"} }), Inconclusive, new(0.0), false, "recovery"},
		{"nothing comes after a step in force", inForce, noErrors(func(a *Assertion) { a.After = "kill" }), Inconclusive, nothing, false, "no samples"},
		{"a killed run's last write", old(29*sec).wrote("new", 10*sec).with(killed), oneSecond, Fail, nil, true, ""},
		{"a killed run's last tick", newRun(10*sec).cell(0, catalog, hits(9)).cell(5*sec, catalog, refused(1)).with(killed), noErrors(func(*Assertion) {}), Fail, nil, false, ""},
		{"one step inside another", healthy().step("long", 2*sec, 8*sec, 0).step("short", 3*sec, 4*sec, 0).cell(6*sec, catalog, refused(1)), noErrors(func(a *Assertion) { a.During = []string{"long", "short"} }), Fail, nil, false, ""},
		{"a killed run's last samples", newRun(10*sec).queries(5, 50, 8, 9).with(killed), Assertion{Metric: "db_qps", Max: limit("10/s"), Every: sec}, Fail, nil, false, ""},
		{"sent late into a fault in the scope", sentLate, Assertion{Metric: "hit_ratio", Min: limit("90%")}, Fail, new(0.5), false, ""},
		{"slow only in a fault outside it", sentLate, beforeFlush, Inconclusive, nil, false, "generator"},
		{"service time at the bound", once(replies(100, 100*ms, 50*ms, results.Counts{})), percentile(100, "100ms"), Inconclusive, nil, false, "generator"},
		{"errors just after a fault, by unsure clocks", healthy().step("lag", 3*sec, 6*sec, 0).cell(6*sec, catalog, refused(5)).crew(10 * ms), except, Inconclusive, nil, false, "workers' clocks"},
	})
}

func TestFalseAbsentCountsOnlyKeysKnownToExist(t *testing.T) {
	most := Assertion{Metric: "false_absent", Max: limit("5%")}
	reads := func(c results.Counts) batch { return replies(100, ms, 0, c) }
	creates := func(r *results.Recording) {
		r.Plan.Workloads[bot].Type, r.Plan.Workloads[reprice].Absent = "hot-key", true
	}
	check(t, []expectation{
		{"the bound itself passes", once(reads(results.Counts{Found: 95, FalseAbsent: 5})), most, Pass, new(0.05), false, ""},
		{"deleted keys do not dilute it", once(reads(results.Counts{Gone: 50, Found: 45, FalseAbsent: 5})), most, Fail, new(0.1), false, ""},
		{"nor do keys yet to be created", newRun(10*sec).cell(0, bot, reads(results.Counts{Created: 10, Found: 8, FalseAbsent: 2})).with(creates), most, Fail, new(0.2), false, ""},
		{"every key was deleted", once(reads(results.Counts{Gone: 100})), most, Inconclusive, nothing, false, "no samples"},
		{"replies without the value", once(reads(results.Counts{Found: 97, FalseAbsent: 3, NoValue: 3})), most, Inconclusive, new(0.03), false, "no value"},
		{"nothing was found", once(refused(100)), most, Inconclusive, nil, false, "no read found"},
	})
}

func TestLeaksNeedEvidenceInEveryInterval(t *testing.T) {
	rule := results.RuleSet{1}
	searched := func(p results.Privacy) batch { return replies(100, ms, 0, results.Counts{Privacy: p}) }
	good := results.Privacy{Searched: 100, Chances: 50, Confirmed: rule, Tested: rule}
	unconfirmed := results.Privacy{Searched: 100, Chances: 50, Tested: rule}
	personal := func(kind results.RuleKind, first, second batch) run {
		r := newRun(2*sec).cell(0, catalog, first).cell(sec, catalog, second)
		r.Plan.Rules, r.Plan.Workloads[catalog].Personas = []results.Rule{{Persona: "anna", Kind: kind}}, []string{"anna", "ben"}
		return r
	}
	none := Assertion{Metric: "leaks", Max: limit("0"), Every: sec, Workload: "catalog"}
	both := results.Privacy{Searched: 100, Chances: 50, Confirmed: results.RuleSet{3}, Tested: results.RuleSet{3}}
	twoRules := personal(results.Private, searched(both), searched(good))
	twoRules.Plan.Rules = append(twoRules.Plan.Rules, results.Rule{Persona: "anna", Kind: results.Private, Index: 1})
	leaky := good
	leaky.Leaks = 2
	check(t, []expectation{
		{"tested throughout", personal(results.Private, searched(good), searched(good)), none, Pass, new(0.0), false, ""},
		{"a rule was tested only outside the scope", twoRules, Assertion{Metric: "leaks", Max: limit("0"), From: sec}, Inconclusive, nil, false, "never put to the test"},
		{"timeouts do not dilute a share", personal(results.Private, searched(leaky), timeouts(100)), Assertion{Metric: "leaks", Max: limit("1.5%")}, Fail, new(0.02), false, ""},
		{"no chance to leak", personal(results.Private, searched(good), searched(results.Privacy{Searched: 100})), none, Inconclusive, nil, false, "someone else had been shown"},
		{"no reply", personal(results.Private, searched(good), timeouts(100)), none, Inconclusive, nil, false, "no reply came"},
		{"the owner never saw the text", personal(results.Private, searched(unconfirmed), searched(unconfirmed)), none, Inconclusive, nil, false, "never saw its own text"},
		{"the field never came", personal(results.MustSee, searched(unconfirmed), searched(unconfirmed)), none, Inconclusive, nil, false, "had anything at"},
	})
}
