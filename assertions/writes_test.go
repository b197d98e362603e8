package assertions

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

var (
	noneLost   = Assertion{Metric: "lost_writes", Max: limit("0")}
	noneMissed = Assertion{Metric: "missed_own_writes", Max: limit("0")}
)

// checked starts a run whose writes are stored in "admin", and whose prices are read back.
func checked() run {
	return old(29 * sec).with(func(r *results.Recording) {
		r.Plan.Writes[0].StoredIn, r.Plan.Writes[1].StoredIn = "admin", "admin"
		r.Plan.Workloads[reprice].ReadBack = "product"
	})
}

// shows is a read at the end of the run. The key started as "old", and version 0 is none.
func shows(text string, number int64) results.Readout {
	return results.Readout{Sent: 40 * sec, Ended: 40 * sec, Value: value(text), Original: text == "old", Version: results.Version{Number: number, Known: number > 0}}
}

func (r run) stored(readout results.Readout, elsewhere ...results.Readout) run {
	r.Audits = append(r.Audits, results.Audit{Key: "k7", Route: "admin", Stored: readout, Elsewhere: elsewhere})
	return r
}

func readBack(readout results.Readout) func(*results.Write) {
	return func(w *results.Write) {
		readout.Sent, readout.Ended = w.Ended, w.Ended+sec
		w.ReadBack = &readout
	}
}

func TestLostWrites(t *testing.T) {
	one := func() run { return checked().wrote("a", 10*sec, writtenAs(8)) }
	two := func() run { return one().wrote("b", 11*sec, writtenAs(9)) }
	crossed := func(changes ...func(*results.Write)) run {
		return one().wrote("b", 11*sec, append(changes, sentAt(9*sec))...)
	}
	wasAbsent, down := results.Readout{Ended: 40 * sec, Value: value(""), Original: true}, results.Readout{Problem: "status 503"}
	late := func(r *results.Recording) { r.Audits = append(r.Audits, results.Audit{Key: "k8", Late: true}) }
	cached := func(r *results.Recording) { r.Audits[0].Stored.Hit = true }
	secondOnly := Assertion{Metric: "lost_writes", Max: limit("0"), From: 10500 * ms}
	check(t, []expectation{
		{"stored", one().stored(shows("a", 8)), noneLost, Pass, new(0.0), false, "1 stored"},
		{"the original is still there", two().stored(shows("old", 7), shows("old", 7)), noneLost, Fail, new(2.0), false, `"admin" held "old"`},
		{"replaced", two().stored(shows("b", 9)), noneLost, Pass, new(0.0), false, "would hide their loss"},
		{"the later one is lost", two().stored(shows("a", 8)), noneLost, Fail, new(1.0), false, `"b" was acknowledged`},
		{"flushed out of order", two().stored(shows("a", 10)), noneLost, Fail, new(1.0), false, ""},
		{"a scope selects writes", two().stored(shows("old", 7)), secondOnly, Fail, new(1.0), false, ""},
		{"overlapping, and the greater version stays", crossed(writtenAs(7)).stored(shows("a", 8)), noneLost, Pass, new(0.0), false, ""},
		{"overlapping, and the lesser stays", crossed(writtenAs(7)).stored(shows("b", 7)), noneLost, Fail, new(1.0), false, `"a" was acknowledged`},
		{"overlapping without versions", crossed().stored(shows("b", 0)), noneLost, Inconclusive, nil, false, "which is newer"},
		{"a failed write need not be there", one().wrote("b", 11*sec, uncertain).stored(shows("a", 8)), noneLost, Pass, new(0.0), false, ""},
		{"but may replace", one().wrote("b", 11*sec, uncertain).stored(shows("b", 9)), noneLost, Pass, new(0.0), false, ""},
		{"even late", checked().wrote("b", 5*sec, uncertain).wrote("a", 10*sec, writtenAs(8)).stored(shows("b", 9)), noneLost, Pass, new(0.0), false, ""},
		{"unless it is older", checked().wrote("b", 5*sec, uncertain).wrote("a", 10*sec, writtenAs(8)).stored(shows("b", 7)), noneLost, Fail, new(1.0), false, ""},
		{"a refused write replaces nothing", one().wrote("b", 11*sec, forbidden).stored(shows("b", 0)), noneLost, Inconclusive, nothing, false, ""},
		{"another's later write", one().stored(shows("alien", 9)), noneLost, Pass, new(0.0), false, ""},
		{"another's earlier write", one().stored(shows("alien", 7)), noneLost, Fail, new(1.0), false, ""},
		{"the original, with a newer version", one().stored(shows("old", 9)), noneLost, Inconclusive, nothing, false, ""},
		{"a lost create", one().stored(wasAbsent), noneLost, Fail, new(1.0), false, "held absent"},
		{"created and deleted", one().wrote("", 11*sec).stored(wasAbsent), noneLost, Pass, new(0.0), false, ""},
		{"a lost delete", one().wrote("", 11*sec).stored(shows("a", 8)), noneLost, Fail, new(1.0), false, "absent was acknowledged"},
		{"deleted, and not created again", checked().wrote("", 5*sec).wrote("a", 10*sec).stored(shows("", 0)), noneLost, Fail, new(1.0), false, ""},
		{"waiting in the cache", two().stored(shows("old", 7), shows("b", 9)), noneLost, Inconclusive, nothing, false, "raise settle"},
		{"or in one that is down", one().stored(shows("old", 7), down), noneLost, Inconclusive, nothing, false, "status 503"},
		{"or behind others", one().stored(shows("old", 7)).with(late), noneLost, Inconclusive, nothing, false, "still arriving"},
		{"the store is down", one().stored(down), noneLost, Inconclusive, nothing, false, "could not be read"},
		{"a hit proves nothing", one().stored(shows("a", 8)).with(cached), noneLost, Inconclusive, nothing, false, "came from a cache"},
		{"never checked", one(), noneLost, Inconclusive, nothing, false, "was not read"},
		{"nothing acknowledged", checked().wrote("a", 10*sec, uncertain).stored(shows("old", 7)), noneLost, Inconclusive, nothing, false, "no samples"},
	})
}

func TestMissedOwnWrites(t *testing.T) {
	sees := func(text string, number int64) run {
		return checked().wrote("first", 5*sec, writtenAs(8), readBack(shows("first", 8))).wrote("mine", 10*sec, writtenAs(9), readBack(shows(text, number)))
	}
	fails := readBack(results.Readout{Problem: "timeout"})
	many := checked().wrote("unlucky", sec, fails)
	for i := range 100 {
		text := strings.Repeat("x", i+1)
		many.wrote(text, 2*sec+time.Duration(i)*100*ms, readBack(shows(text, 0)))
	}
	check(t, []expectation{
		{"seen", sees("mine", 9), noneMissed, Pass, new(0.0), false, ""},
		{"the original", sees("old", 0), noneMissed, Fail, new(1.0), false, `returned "old" right after "mine"`},
		{"an earlier write", sees("first", 0), noneMissed, Fail, new(1.0), false, ""},
		{"not found", sees("", 0), noneMissed, Fail, new(1.0), false, ""},
		{"a later write", sees("next", 0).wrote("next", 10500*ms, readBack(shows("next", 0))), noneMissed, Pass, new(0.0), false, ""},
		{"another's, by version", sees("alien", 10), noneMissed, Pass, new(0.0), false, ""},
		{"another's, without", sees("alien", 0), noneMissed, Inconclusive, new(0.0), false, "which is newer"},
		{"a delete", checked().wrote("", 10*sec, readBack(shows("", 0))), noneMissed, Pass, new(0.0), false, ""},
		{"a delete that does not show", checked().wrote("", 10*sec, readBack(shows("old", 0))), noneMissed, Fail, new(1.0), false, ""},
		{"an error shows nothing", sees("mine", 9).wrote("last", 20*sec, fails), noneMissed, Inconclusive, new(0.0), false, "timeout"},
		{"a rare one is let through", many, noneMissed, Pass, new(0.0), false, "timeout"},
		{"within the bound", sees("old", 0), Assertion{Metric: "missed_own_writes", Max: limit("1")}, Pass, new(1.0), false, ""},
	})
}

func TestAFailedWriteThatWasNeverSeenIsMissingEvidence(t *testing.T) {
	timedOut := func() run {
		return healsAfter(0).wrote("newer", 15*sec, uncertain).with(func(r *results.Recording) { r.Plan.Writes[0].StoredIn = "admin" })
	}
	itself := func(r *results.Recording) { r.Plan.Writes[0].StoredIn, r.Audits[0].Route = "product", "product" }
	check(t, []expectation{
		{"unchecked", timedOut(), oneSecond, Inconclusive, nil, false, "may have landed"},
		{"stored", timedOut().stored(shows("newer", 0)), oneSecond, Inconclusive, nil, false, "may have landed"},
		{"not stored", timedOut().stored(shows("new", 0)), oneSecond, Pass, nil, false, "was not stored"},
		{"says the route under test", timedOut().stored(shows("new", 0)).with(itself), oneSecond, Inconclusive, nil, false, ""},
		{"perhaps replaced", timedOut().wrote("last", 29*sec).saw("last", 29*sec, 31*sec).stored(shows("last", 0)), oneSecond, Inconclusive, nil, false, "may have landed"},
	})
}

func TestCountsOfWritesThatCouldNotFailAreRefused(t *testing.T) {
	for says, c := range map[string]struct {
		run
		Assertion
	}{
		"add stored_in":          {old(sec), noneLost},
		"add read_back":          {old(sec), noneMissed},
		"name a write workload":  {checked(), Assertion{Metric: "lost_writes", Max: limit("0"), Workload: "catalog"}},
		"a plain number":         {checked(), Assertion{Metric: "lost_writes", Max: limit("0%")}},
		"one count":              {checked(), Assertion{Metric: "missed_own_writes", Max: limit("0"), Every: sec}},
		"add read_back: listing": {checked(), Assertion{Metric: "missed_own_writes", Max: limit("0"), Read: "listing"}},
	} {
		if err := c.Validate(c.Plan); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
