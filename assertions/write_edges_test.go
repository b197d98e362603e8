package assertions

import (
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestEdgesOfAStaleWindow(t *testing.T) {
	early := oneSecond
	early.To = new(20 * sec)
	backToBack := func() run {
		return old(0).wrote("a", 10*sec).wrote("b", 10100*ms, sentAt(10*sec)).saw("b", 11*sec, 29*sec)
	}
	unrecovered := func(r *results.Recording) { r.Steps[0].Recovered, r.Steps[0].RecoveredAt = false, 0 }
	audited := func(r *results.Recording) { r.Plan.Writes[0].StoredIn = "admin" }
	check(t, []expectation{
		{"sent as the other was acknowledged is newer", backToBack().saw("a", 10*sec, 13*sec), oneSecond, Fail, new(2.9), false, ""},
		{"and no overlap", backToBack(), oneSecond, Pass, nil, false, ""},
		{"a route that is not in seen_by dates no write", old(10*sec).wrote("new", 10*sec, sentAt(8*sec)).saw("new", 11*sec, 29*sec).saw("new", 8500*ms, 29*sec, onAdmin), oneSecond, Pass, new(0.0), false, ""},
		{"a write outside the scope needs no read", healsAfter(0).wrote("newer", 29500*ms), early, Pass, nil, false, ""},
		{"the original's version is old", old(0, readAs(4)).wrote("new", 10*sec).saw("new", 11*sec, 29*sec).saw("twin", 11*sec, 13*sec, readAs(4)), oneSecond, Fail, new(3.0), false, ""},
		{"a version must compare with every write", old(0).wrote("a", 10*sec, writtenAs(7)).wrote("b", 12*sec).saw("b", 13*sec, 20*sec).saw("theirs", 20*sec, 29*sec, readAs(8)), oneSecond, Inconclusive, nil, false, "foreign"},
		{"a fault without recovery goes on evicting", healsAfter(800*ms).step("kill", 10500*ms, 12*sec, 0).with(unrecovered), oneSecond, Inconclusive, nil, true, "healed only when"},
		{"a write that waited belongs where it was due", old(15*sec).wrote("new", 20200*ms, func(w *results.Write) { w.Due = 19900 * ms }).saw("new", 21*sec, 29*sec), early, Pass, new(0.0), false, "1 known write"},
		{"a value that came back", old(0).wrote("", 10*sec).wrote("a", 15*sec).wrote("", 20*sec).saw("", 11*sec, 29*sec).saw("a", 16*sec, 19*sec), oneSecond, Inconclusive, nil, false, "more than once"},
		{"a later value near the bound, by unsure clocks", old(9*sec).wrote("a", 10*sec).saw("a", 10100*ms, 21*sec).wrote("b", 20*sec).saw("b", 21100*ms, 29*sec).crew(50 * ms), oneSecond, Inconclusive, nil, false, "clocks are unsure"},
		{"outliving a flush within the clocks' error", healsAfter(530*ms).step("wipe", 10500*ms, 10500*ms, 0).crew(50 * ms), oneSecond, Inconclusive, nil, true, "healed only when"},
		{"healing within the clocks' error", old(10500*ms).wrote("new", 10*sec).saw("new", 10510*ms, 10580*ms).crew(50 * ms), oneSecond, Inconclusive, nil, true, "not seen to heal"},
		{"perhaps not seen before the write", healsAfter(0).saw("alien", 9970*ms, 9965*ms).crew(50 * ms), oneSecond, Inconclusive, nil, false, "foreign"},
		{"another's value may have replaced a failed write", healsAfter(0).wrote("newer", 15*sec, uncertain).with(audited).stored(shows("alien", 0)), oneSecond, Inconclusive, nil, false, "may have landed"},
		{"so may an earlier failed write", old(9*sec).wrote("a", 10*sec, uncertain).saw("a", 10100*ms, 29*sec).wrote("b", 15*sec, uncertain).with(audited).stored(shows("a", 0)), oneSecond, Inconclusive, nil, false, "may have landed"},
	})
}

func TestEdgesOfOverlappingWrites(t *testing.T) {
	repriced := oneSecond
	repriced.Workload = "reprice"
	race := func(changes ...func(*results.Write)) run {
		return old(0).wrote("a", 10*sec, sentAt(9*sec)).wrote("b", 10100*ms, append(changes, sentAt(9500*ms))...)
	}
	// "a" is sent first, and lands last.
	overtaken := func() run {
		return old(0).wrote("a", 12*sec, sentAt(9*sec), writtenAs(3)).wrote("b", 9600*ms, writtenAs(2))
	}
	check(t, []expectation{
		{"a write has the least version that it was read with", race().saw("a", 11*sec, 29*sec, readAs(2)).saw("a", 12*sec, 12*sec, readAs(9)).saw("b", 11*sec, 11*sec, readAs(3)), oneSecond, Fail, new(18.9), true, ""},
		{"the rival is outside the scope", race(byRestock).saw("a", 11*sec, 29*sec), repriced, Inconclusive, nil, false, "no version says"},
		{"the rival is not the last to be sent", overtaken().wrote("c", 10*sec).saw("a", 13*sec, 29*sec), oneSecond, Inconclusive, nil, false, "no version says"},
		{"the bound runs from the last to be known", overtaken().saw("a", 12100*ms, 12500*ms), oneSecond, Inconclusive, nil, false, "not observed after 13s"},
	})
}

func TestEdgesOfCountedWrites(t *testing.T) {
	backToBack := func() run { return checked().wrote("a", 10*sec).wrote("b", 11*sec, sentAt(10*sec)) }
	unsureOfTwo := checked().wrote("a", 10*sec, readBack(shows("a", 0))).wrote("b", 15*sec, readBack(shows("alien", 0))).wrote("c", 20*sec, readBack(results.Readout{Problem: "timeout"}))
	check(t, []expectation{
		{"sent before the other was acknowledged may not replace it", checked().wrote("a", 10*sec, sentAt(9*sec)).wrote("b", 11*sec, sentAt(9500*ms)).stored(shows("b", 0)), noneLost, Inconclusive, nil, false, "which is newer"},
		{"unplaced and unread writes add up", unsureOfTwo, Assertion{Metric: "missed_own_writes", Max: limit("1")}, Inconclusive, nil, false, "and 1 more"},
		{"sent as the other was acknowledged replaces it", backToBack().stored(shows("b", 0)), noneLost, Pass, new(0.0), false, ""},
		{"and is not replaced by it", backToBack().stored(shows("a", 0)), noneLost, Fail, new(1.0), false, ""},
		{"another value of the same version", checked().wrote("a", 10*sec, writtenAs(8)).stored(shows("alien", 8)), noneLost, Inconclusive, nothing, false, "which is newer"},
		{"workload selects writes", checked().wrote("a", 10*sec).stored(shows("old", 0)), Assertion{Metric: "lost_writes", Max: limit("0"), Workload: "restock"}, Inconclusive, nothing, false, "no samples"},
		{"a write yet to be sent explains nothing", checked().wrote("a", 10*sec, readBack(shows("b", 0))).wrote("b", 20*sec, readBack(shows("b", 0))), noneMissed, Inconclusive, nil, false, "which is newer"},
	})
}
