package assertions

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/results"
)

func value(text string) results.Value {
	if text == "" {
		return results.Value{Absent: true}
	}
	return results.Value{Text: text}
}

func version(n int64) results.Version { return results.Version{Number: n, Known: true} }

// wrote adds a write to k7 that is acknowledged at a given time, 10ms after it is sent.
func (r run) wrote(text string, ended time.Duration, changes ...func(*results.Write)) run {
	w := results.Write{
		Number: len(r.Writes), Key: "k7", Workload: reprice, Value: value(text),
		Due: ended - 10*ms, Sent: ended - 10*ms, Ended: ended, Outcome: results.Acknowledged,
	}
	for _, change := range changes {
		change(&w)
	}
	r.Writes = append(r.Writes, w)
	return r
}

// saw adds the reads of k7 that returned one value.
func (r run) saw(text string, firstEnd, lastSent time.Duration, changes ...func(*results.Sighting)) run {
	s := results.Sighting{Key: "k7", Route: "product", Value: value(text), FirstEnd: firstEnd, LastSent: lastSent, Count: 10}
	for _, change := range changes {
		change(&s)
	}
	r.Sightings = append(r.Sightings, s)
	return r
}

// old starts a run in which the original value is last read at a given time.
func old(lastSent time.Duration, changes ...func(*results.Sighting)) run {
	return newRun(30*sec).saw("old", -sec, lastSent, changes...)
}

func replaced(at time.Duration) func(*results.Sighting) {
	return func(s *results.Sighting) { s.Replaced = at }
}

func readAs(n int64) func(*results.Sighting) {
	return func(s *results.Sighting) { s.Version = version(n) }
}

func writtenAs(n int64) func(*results.Write) {
	return func(w *results.Write) { w.Version = version(n) }
}

func sentAt(at time.Duration) func(*results.Write) {
	return func(w *results.Write) { w.Due, w.Sent = at, at }
}

func onAdmin(s *results.Sighting) { s.Route = "admin" }
func byRestock(w *results.Write)  { w.Workload = restock }
func uncertain(w *results.Write)  { w.Outcome, w.Cause = results.Uncertain, "timeout" }
func forbidden(w *results.Write)  { w.Outcome, w.Cause = results.Refused, "status 403" }
func toK8(w *results.Write)       { w.Key = "k8" }

var oneSecond = Assertion{Metric: "stale_window", Max: limit("1s")}

// healsAfter is a run whose write at 10s is stale for a given time.
func healsAfter(d time.Duration) run {
	return old(10*sec+d, replaced(10*sec+d+5*ms)).wrote("new", 10*sec).saw("new", 10*sec+d+5*ms, 29*sec)
}

func TestStaleAges(t *testing.T) {
	check(t, []expectation{
		{"never stale", healsAfter(-5 * ms), oneSecond, Pass, new(0.0), false, "no read was stale"},
		{"a tie is fresh", healsAfter(0), Assertion{Metric: "stale_window", Max: limit("0s")}, Pass, new(0.0), false, "no read was stale"},
		{"the bound itself passes", healsAfter(sec), oneSecond, Pass, new(1.0), false, "then healed"},
		{"over the bound", healsAfter(1500 * ms), oneSecond, Fail, new(1.5), false, `"k7" on "product" was stale for 1.5s`},
		{"fresh and then stale again", old(17*sec).wrote("new", 10*sec).saw("new", 10010*ms, 29*sec), oneSecond, Fail, new(7.0), false, "first fresh read at 10.01s"},
		{"known from a read before the acknowledgement", old(10*sec).wrote("new", 10*sec, sentAt(8*sec)).saw("new", 8500*ms, 29*sec), oneSecond, Fail, new(1.5), false, ""},
		{"not known from the send", old(10*sec).wrote("new", 10*sec, sentAt(8*sec)).saw("new", 11*sec, 29*sec), oneSecond, Pass, new(0.0), false, ""},
		{"from the earliest newer write", old(12500*ms).wrote("a", 10*sec).wrote("b", 12*sec).saw("b", 13*sec, 29*sec), oneSecond, Fail, new(2.5), false, ""},
		{"an earlier write goes stale", healsAfter(0).wrote("newer", 27*sec).saw("newer", 29*sec, 29500*ms), oneSecond, Fail, new(2.0), false, `"new" was still read`},
		{"every value from before the write is old", healsAfter(0).saw("older", 3*sec, 14*sec), oneSecond, Fail, new(4.0), false, ""},
		{"also if another route saw it", healsAfter(0).saw("truth", -sec, -sec, onAdmin).saw("truth", 11*sec, 14*sec), oneSecond, Fail, new(4.0), false, ""},
		{"a create", newRun(30*sec).saw("", -sec, 13*sec).wrote("new", 10*sec).saw("new", 14*sec, 29*sec), oneSecond, Fail, new(3.0), false, "absent was still read"},
		{"a delete, repeated", old(10200*ms).wrote("", 10*sec).wrote("", 20*sec).saw("", 11*sec, 29*sec), oneSecond, Pass, new(0.2), false, ""},
		{"absent twice cannot be dated", newRun(30*sec).saw("", -sec, 29*sec).wrote("a", 10*sec).wrote("", 20*sec).saw("a", 15*sec, 19*sec), oneSecond, Inconclusive, nil, false, "more than once"},
	})
}

func TestStaleValuesThatNeverHeal(t *testing.T) {
	wiped := func(last, flush time.Duration) run {
		return old(last, replaced(flush+10*ms)).wrote("new", 10*sec).saw("new", flush+10*ms, 29*sec).step("wipe", flush, flush, 5*ms)
	}
	check(t, []expectation{
		{"stale for ever", old(29*sec).wrote("new", 10*sec), oneSecond, Fail, new(19.0), true, "not seen to heal"},
		{"fresh once, then stale for ever", old(29*sec).wrote("new", 10*sec).saw("new", 10010*ms, 10020*ms), oneSecond, Fail, new(19.0), true, ""},
		{"at least, under the bound", old(10500*ms).wrote("new", 10*sec), oneSecond, Inconclusive, new(0.5), true, "at least 500ms"},
		{"replaced by another old value", old(10200*ms, replaced(10300*ms)).saw("older", 0, 10500*ms).wrote("new", 10*sec), oneSecond, Inconclusive, new(0.5), true, ""},
		{"healed by a flush", wiped(10499*ms, 10500*ms), oneSecond, Inconclusive, new(0.499), true, `chaos step "wipe"`},
		{"healed by a flush, over the bound", wiped(16990*ms, 17*sec), oneSecond, Fail, new(6.99), true, `chaos step "wipe"`},
		{"served into a fault's span", healsAfter(800*ms).step("kill", 10500*ms, 12*sec, 0), oneSecond, Inconclusive, nil, true, `"kill"`},
		{"healed before the flush", healsAfter(200*ms).step("wipe", 11*sec, 11*sec, 0), oneSecond, Pass, new(0.2), false, ""},
		{"outlived the flush", healsAfter(800*ms).step("wipe", 10500*ms, 10500*ms, 5*ms), oneSecond, Pass, new(0.8), false, ""},
		{"a flush before the write", healsAfter(200*ms).step("wipe", 9*sec, 12*sec, 0), oneSecond, Pass, nil, false, ""},
		{"a fault that removes nothing", healsAfter(800*ms).step("lag", 10500*ms, 12*sec, 0), oneSecond, Pass, nil, false, ""},
		{"unread until a flush", wiped(-sec, 10500*ms), oneSecond, Pass, new(0.0), false, "would hide a stuck entry"},
		{"writes closer than the bound", old(0).wrote("a", 10*sec).wrote("b", 10500*ms).saw("b", 11*sec, 29*sec), oneSecond, Pass, nil, false, "500ms apart"},
	})
}

func TestStaleEvidence(t *testing.T) {
	overflow := func(s *results.Sighting) { s.Overflow = true }
	noValue := replies(40, ms, 0, results.Counts{NoValue: 40})
	check(t, []expectation{
		{"a key that nobody reads", old(-sec).wrote("new", 10*sec), oneSecond, Inconclusive, nothing, false, "not observed after 11s"},
		{"read only within the bound", old(0).wrote("new", 10*sec).saw("new", 10100*ms, 11*sec), oneSecond, Inconclusive, new(0.0), false, "not observed"},
		{"a closing read is enough", old(0).wrote("new", 10*sec).saw("new", 11002*ms, 11001*ms), oneSecond, Pass, new(0.0), false, "closing reads"},
		{"the last write needs one too", healsAfter(0).wrote("newer", 29500*ms), oneSecond, Inconclusive, nil, false, "30.5s"},
		{"and every key", healsAfter(0).wrote("x", 12*sec, toK8), oneSecond, Inconclusive, nil, false, `"k8"`},
		{"and every route", old(0).wrote("new", 10*sec, byRestock).saw("new", 11*sec, 29*sec), oneSecond, Inconclusive, nil, false, `on "admin"`},
		{"a wrong path", newRun(30*sec).wrote("new", 10*sec).cell(0, catalog, noValue), oneSecond, Inconclusive, nothing, false, `40 reads had no value`},
		{"no write", old(29 * sec), oneSecond, Inconclusive, nothing, false, "no samples"},
		{"only a refused write", old(29*sec).wrote("new", 10*sec, forbidden), oneSecond, Inconclusive, nothing, false, `refused: "status 403"`},
		{"a refused write makes nothing stale", healsAfter(0).wrote("newer", 15*sec, forbidden), oneSecond, Pass, nil, false, "status 403"},
		{"seen although refused", healsAfter(0).wrote("newer", 15*sec, forbidden).saw("newer", 16*sec, 17*sec), oneSecond, Inconclusive, nil, false, "although that write was refused"},
		{"an uncertain write that is never seen", old(29*sec).wrote("new", 10*sec, uncertain), oneSecond, Inconclusive, nothing, false, "never seen"},
		{"is known once seen", old(15500*ms).wrote("new", 10*sec, uncertain).saw("new", 15*sec, 29*sec), oneSecond, Pass, new(0.5), false, ""},
		{"on any route", old(29*sec).wrote("new", 10*sec, uncertain, byRestock).saw("new", 15*sec, 29*sec, onAdmin), oneSecond, Fail, new(14.0), true, ""},
		{"a foreign value", healsAfter(0).saw("\x1b[2J", 20*sec, 21*sec), oneSecond, Inconclusive, nil, false, `foreign value "\x1b[2J"`},
		{"too many values", healsAfter(0).saw("", -sec, 21*sec, overflow), oneSecond, Inconclusive, new(0.0), false, "foreign values"},
		{"a foreign value excuses nothing", healsAfter(2*sec).saw("alien", 20*sec, 21*sec), oneSecond, Fail, nil, false, ""},
	})
}

func TestStaleVersions(t *testing.T) {
	// "b" is sent second and acknowledged second, but may have landed first.
	race := func(a, b func(*results.Write)) run {
		return old(0).wrote("a", 10*sec, sentAt(9*sec), a).wrote("b", 10100*ms, sentAt(9500*ms), b)
	}
	plain := func(*results.Write) {}
	versioned := func() run { return old(0, readAs(4)).wrote("new", 10*sec, writtenAs(7)).saw("new", 10100*ms, 20*sec) }
	check(t, []expectation{
		{"the later send lost", race(writtenAs(3), writtenAs(2)).saw("a", 11*sec, 29*sec), oneSecond, Pass, new(0.0), false, ""},
		{"the later send won", race(writtenAs(2), writtenAs(3)).saw("a", 11*sec, 29*sec), oneSecond, Fail, new(18.9), true, ""},
		{"versions from the reads", race(plain, plain).saw("a", 11*sec, 29*sec, readAs(3)).saw("b", 11*sec, 13*sec, readAs(2)), oneSecond, Fail, new(3.0), false, ""},
		{"overlap without versions", race(plain, plain).saw("a", 11*sec, 29*sec), oneSecond, Inconclusive, nil, false, "overlapped"},
		{"overlap with equal versions", race(writtenAs(2), writtenAs(2)).saw("a", 11*sec, 29*sec), oneSecond, Inconclusive, nil, false, "overlapped"},
		{"versions that start again", old(0).wrote("a", 10*sec, writtenAs(9)).wrote("b", 20*sec, writtenAs(1)).saw("b", 21*sec, 29*sec), oneSecond, Pass, new(0.0), false, ""},
		{"another's later value", versioned().saw("theirs", 20*sec, 29*sec, readAs(8)), oneSecond, Pass, new(0.0), false, ""},
		{"another's earlier value", versioned().saw("theirs", 11*sec, 13*sec, readAs(6)), oneSecond, Fail, new(3.0), false, ""},
		{"a value older than the original", old(0, readAs(4)).wrote("new", 10*sec).saw("new", 11*sec, 29*sec).saw("ancient", 11*sec, 13*sec, readAs(2)), oneSecond, Fail, new(3.0), false, ""},
		{"a version that nothing compares with", healsAfter(0).saw("theirs", 20*sec, 29*sec, readAs(8)), oneSecond, Inconclusive, nil, false, "foreign"},
	})
}

func TestStaleScopes(t *testing.T) {
	scoped := func(change func(*Assertion)) Assertion {
		a := oneSecond
		change(&a)
		return a
	}
	// The first write is stale for 5s, the second for 200ms.
	twice := func(changes ...func(*results.Write)) run {
		return old(15*sec).wrote("a", 10*sec).saw("a", 15100*ms, 20200*ms).wrote("b", 20*sec, changes...).saw("b", 20300*ms, 29*sec).saw("b", 20*sec, 29*sec, onAdmin)
	}
	check(t, []expectation{
		{"reads are followed past the scope", twice(), scoped(func(a *Assertion) { a.To = new(10 * sec) }), Fail, new(5.0), false, ""},
		{"time selects writes", twice(), scoped(func(a *Assertion) { a.From = 11 * sec }), Pass, new(0.2), false, "1 known write to 1 key"},
		{"so does workload", twice(byRestock), scoped(func(a *Assertion) { a.Workload = "restock" }), Pass, new(0.2), false, ""},
		{"read selects routes", twice(byRestock), scoped(func(a *Assertion) { a.Read = "admin" }), Pass, new(0.0), false, ""},
		{"no write in the scope", twice(), scoped(func(a *Assertion) { a.From = 25 * sec }), Inconclusive, nothing, false, "no samples"},
		{"a route that does not show the write", healsAfter(0).saw("old", -sec, 29*sec, onAdmin), oneSecond, Pass, nil, false, ""},
	})
}

func TestStaleWindowsAreTheWorstFew(t *testing.T) {
	const keys = 3000
	r := newRun(30 * sec)
	for i := range keys {
		key, last := fmt.Sprint("k", i), 10*sec+time.Duration(i*7%keys+1)*ms
		named := func(s *results.Sighting) { s.Key = key }
		r.saw("old", -sec, last, named).saw("new", 10001*ms, 29*sec, named).wrote("new", 10*sec, func(w *results.Write) { w.Key = key })
	}
	got := Judge(r.Recording, []Assertion{oneSecond}).Results[0]
	want := StaleWindow{
		Key: "k857", Route: "product", Stale: value("old"), Fresh: value("new"),
		Written: 9990 * ms, Known: 10 * sec, FirstFresh: 10001 * ms, LastStale: 13 * sec, Age: 3 * sec,
	}
	if len(got.Windows) != maxWindows || got.Windows[0] != want || *got.When != span(10*sec, 13*sec) {
		t.Fatalf("got %+v, want %+v first", got, want)
	}
	if i := slices.IndexFunc(got.Windows, func(w StaleWindow) bool { return w.Age <= 3*sec-maxWindows*ms }); i >= 0 {
		t.Errorf("%+v is not among the worst", got.Windows[i])
	}
}

// A quadratic step would take this past the test's timeout.
func TestStaleWindowOfManyWritesToOneKey(t *testing.T) {
	slow.Skip(t)
	const writes = 200_000
	r := newRun(writes*20*ms+10*sec).saw("old", -sec, 0)
	for i := range int64(writes) {
		at, text := time.Duration(i+1)*20*ms, fmt.Sprint(i)
		r.wrote(text, at, writtenAs(i)).saw(text, at+ms, at+23*ms, readAs(i))
	}
	r.Sightings[writes].LastSent += 2 * sec
	check(t, []expectation{{"each is stale for 3ms", r, oneSecond, Pass, new(0.003), false, "200,000 known writes"}})
}
