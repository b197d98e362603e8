package results

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const milli = time.Millisecond

// team is a leader, with followers whose lines wait until they are delivered.
type team struct {
	t     rapid.TB
	all   []*Recorder
	files []*bytes.Buffer
}

func newTeam(t rapid.TB, workers int) *team {
	plan := Plan{
		Duration: time.Minute, Tick: time.Second, Workers: workers, Reads: []ReadRoute{{Name: "page"}},
		Workloads: []Workload{{Name: "reads"}, {Name: "writes", Writes: true}}, Rules: []Rule{{Persona: "ann", Kind: Private}},
	}
	m := &team{t: t}
	for i := range workers {
		m.files = append(m.files, &bytes.Buffer{})
		m.all = append(m.all, NewRecorder(m.files[i], plan, strings.NewReplacer("hunter2", "[secret]").Replace))
		m.all[0].Worker(Worker{Index: i})
	}
	return m
}

func (m *team) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *team) flush(worker int, at time.Duration) Recent {
	recent, err := m.all[worker].Flush(at)
	m.must(err)
	return recent
}

func (m *team) deliver(worker int) {
	m.must(m.all[0].Absorb(worker, m.files[worker].Next(m.files[worker].Len())))
}

func (m *team) finish(followers ...int) *Recording {
	for _, worker := range followers {
		m.must(m.all[worker].Finish(time.Minute, End{At: time.Minute}))
		m.deliver(worker)
	}
	m.must(m.all[0].Finish(time.Minute, End{At: time.Minute}))
	recording, err := Read(bytes.NewReader(m.files[0].Bytes()))
	m.must(err)
	return recording
}

func TestPackedHistogramsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts [2]Distribution
		var whole Distribution
		for _, d := range rapid.SliceOf(rapid.Int64Range(0, int64(time.Second))).Draw(t, "durations") {
			parts[rapid.IntRange(0, 1).Draw(t, "part")].Record(time.Duration(d), 200)
			whole.Record(time.Duration(d), 200)
		}
		if got := parts[0].Histogram().plus(parts[1].Histogram()); !reflect.DeepEqual(got, whole.Histogram()) {
			t.Fatalf("got %v, want %v", got, whole.Histogram())
		}
	})
}

func TestWorkersRecordsAreSummed(t *testing.T) {
	m := newTeam(t, 3)
	for i, r := range m.all {
		r.Warn("the token hunter2 is short")
		r.Usage(Usage{At: time.Second, CPU: milli, Memory: 900})
		r.Usage(Usage{At: 2 * time.Second, CPU: time.Duration(i) * time.Second, Memory: 100})
		for range 10 * (i + 1) {
			r.Request(&Outcome{Key: []byte("hot")})
		}
		r.Request(&Outcome{Key: fmt.Append(nil, "k", i), Due: time.Duration(5-i) * milli, Search: &Search{Viewer: "bob", Broken: RuleSet{1}}})
	}
	got := m.finish(2, 1)
	if want := []string{"the token [secret] is short"}; !slices.Equal(got.Warnings, want) {
		t.Errorf("warnings %q", got.Warnings)
	}
	if want := []Leak{{Viewer: "bob", Owner: "ann", Count: 3, First: 3 * milli, Last: 5 * milli, Key: "k2"}}; !slices.Equal(got.Leaks, want) {
		t.Errorf("leaks %+v", got.Leaks)
	}
	if len(got.HotKeys) != 2 || got.HotKeys[0].Reads[0] != (KeyCount{"hot", 10}) || got.HotKeys[1].Reads[0] != (KeyCount{"hot", 50}) {
		t.Errorf("hot keys %+v", got.HotKeys)
	}
	if !slices.Contains(got.Usage, Usage{At: 2 * time.Second, CPU: 2 * time.Second, Memory: 900, Worker: 2}) {
		t.Errorf("usage %+v", got.Usage)
	}
	for i, w := range got.Crew() {
		if w.Sent != int64(10*i+11) || !w.Finished || w.Problem != "" || (w.Bytes > 0) != (i > 0) {
			t.Errorf("%+v", w)
		}
	}
}

func TestTheFileDoesNotGrowWithTheWorkers(t *testing.T) {
	size := func(workers int) int {
		m := newTeam(t, workers)
		for at := time.Duration(0); at < 10*time.Second; at += time.Second {
			for i := 1; i < workers; i++ {
				m.all[i].Request(&Outcome{Key: []byte("hot"), Due: at, Sent: at, Ended: at + milli})
				m.flush(i, at+time.Second)
				m.deliver(i)
			}
			m.flush(0, at+time.Second)
			if at == 0 {
				m.files[0].Reset() // the roster
			}
		}
		return m.files[0].Len()
	}
	if few, many := size(2), size(20); many > few*5/4 {
		t.Errorf("%d bytes for 2 workers, and %d for 20", few, many)
	}
}

func TestWhatBecameOfAFollower(t *testing.T) {
	m := newTeam(t, 4)
	m.all[0].Worker(Worker{Index: 1, Finished: true})
	m.flush(1, 12*time.Second)
	m.deliver(1)
	m.must(m.all[2].Finish(time.Minute, End{At: 20 * time.Second, Stopped: "the leader went silent"}))
	m.deliver(2)
	m.all[0].Worker(Worker{Index: 3, StartedLate: time.Second})
	got := m.finish(3)
	if got.Workers[1].Finished || got.Workers[2].Problem != "it stopped early: the leader went silent" {
		t.Errorf("%+v", got.Workers)
	}
	if want := []Span{{12 * time.Second, time.Minute}, {20 * time.Second, time.Minute}, {0, time.Second}}; !slices.Equal(got.Absences(), want) {
		t.Errorf("absences %v, want %v", got.Absences(), want)
	}
}

func TestALateSecondMakesNoDipAndCountsOnce(t *testing.T) {
	m := newTeam(t, 2)
	var seen []string
	for second := 1; second <= 10; second++ {
		now := time.Duration(second) * time.Second
		m.all[0].Request(&Outcome{})
		for range second {
			m.all[1].Request(&Outcome{Fate: Failed})
		}
		// Its second comes before the leader's flush, or after it, and none does after the seventh.
		m.flush(1, now)
		if slices.Contains([]int{1, 3, 4, 7}, second) {
			m.deliver(1)
		}
		recent := m.flush(0, now)
		if c := recent.ByWorkload[0]; recent.Waiting {
			seen = append(seen, "-")
		} else {
			seen = append(seen, fmt.Sprintf("%d+%d/%s", c.Sent-c.Failed, c.Failed, recent.Span.To-recent.Span.From))
		}
	}
	if got, want := strings.Join(seen, " "), "1+1/1s - 1+2/1s 1+3/1s 1+4/1s - 1+5/1s 1+6/1s 1+7/1s 1+0/1s"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOneWorkersReadReplacesAnothers(t *testing.T) {
	type read struct {
		worker      int
		value       string
		sent, ended time.Duration
	}
	for name, c := range map[string]struct {
		reads             []read
		replaced, resumed time.Duration
	}{
		"healed elsewhere":                  {[]read{{1, "old", 10, 11}, {2, "new", 20, 21}, {1, "new", 30, 31}}, 21, 0},
		"not by a read that was under way":  {[]read{{2, "new", 9, 12}, {1, "old", 10, 11}, {1, "new", 30, 31}}, 31, 0},
		"not before the last stale read":    {[]read{{2, "old", 1, 2}, {2, "new", 5, 6}, {1, "old", 10, 11}}, 0, 5},
		"came back where it was never gone": {[]read{{2, "new", 5, 6}, {1, "old", 7, 8}, {1, "old", 10, 11}}, 0, 7},
	} {
		for _, order := range [][]int{{1, 2}, {2, 1}} {
			m := newTeam(t, 3)
			watches := []*Watch{nil, m.all[1].Watch("k", "page"), m.all[2].Watch("k", "page")}
			for _, r := range c.reads {
				watches[r.worker].Observe(Observation{Text: []byte(r.value), Sent: r.sent, Ended: r.ended})
			}
			all := m.finish(order...).Sightings
			old := all[slices.IndexFunc(all, func(s Sighting) bool { return s.Value.Text == "old" })]
			if old.Replaced != c.replaced || old.Resumed != c.resumed || old.LeaderLastSent != 0 {
				t.Errorf("%s, in the order %v: %+v", name, order, old)
			}
		}
	}
}

func TestAbsorbTakesOnlyWhatAFollowerMaySend(t *testing.T) {
	for _, line := range []string{
		`nonsense`, `{}`, `null`, `{"write":{"number":1}}`, `{"step":{"name":"x"}}`, `{"sample":{}}`, `{"audit":{}}`, `{"look":{}}`,
		`{"worker":{"index":2}}`, `{"warning":"x","step":{}}`, `{"plan":{}}`, `{"end":{}}`, `{"end":{},"crc32":1}`,
		`{"cell":{"workload":1}}`, `{"cell":{"workload":-1}}`, `{"cell":{"at":5}}`, `{"cell":{"at":-1000000000}}`,
		`{"cell":{"due":-1,"sent":-1}}`, `{"cell":{"due":1}}`, `{"cell":{"due":1,"sent":1,"hits":2}}`,
		`{"cell":{"due":1,"sent":1,"latency":{"buckets":"/w=="}}}`, `{"cell":{"latency":{"buckets":"AQE="}}}`,
		`{"sighting":{"route":"other"}}`, `{"sighting":{"route":"page","count":-1}}`, `{"leak":{"rule":1}}`,
		`{"hot_keys":{"reads":[{"count":-1}]}}`, `{"flushed":9000000000000000000}`, strings.Repeat(" ", maxFollowerLine+1),
	} {
		m := newTeam(t, 2)
		m.flush(1, 0)
		m.deliver(1)
		if m.all[0].Absorb(1, []byte(line+"\n")) == nil || m.all[0].Absorb(1, []byte(`{"cell":{"due":1,"sent":1}}`+"\n")) == nil {
			t.Errorf("%.60s was taken, or the line after it", line)
		}
		if got := m.finish(); len(got.Cells) > 0 || !strings.Contains(got.Workers[1].Problem, "refused") {
			t.Errorf("after %.60s: %+v", line, got)
		}
	}
	m := newTeam(t, 2)
	for _, worker := range []int{-1, 0, 2} {
		if m.all[0].Absorb(worker, nil) == nil {
			t.Errorf("worker %d was taken for a follower", worker)
		}
	}
	if m.all[0].Absorb(1, []byte(`{"plan":{"format":1,"workers":2,"tick":5}}`+"\n")) == nil {
		t.Error("another run's plan was taken")
	}
}

func TestADamagedStreamNeverFinishes(t *testing.T) {
	source := newTeam(t, 2)
	source.all[1].Request(&Outcome{Key: []byte("k"), Ended: milli, Search: &Search{Broken: RuleSet{1}}})
	source.all[1].Watch("k", "page").Observe(Observation{Sent: 1, Ended: 2})
	source.must(source.all[1].Finish(time.Second, End{At: time.Minute}))
	whole := source.files[1].Bytes()
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(whole)-20).Draw(t, "from")
		to := min(from+rapid.IntRange(0, 200).Draw(t, "length"), len(whole)-20)
		damaged := slices.Concat(whole[:from], []byte(rapid.StringMatching(`[-0-9"{}]{0,3}`).Draw(t, "instead")), whole[to:])
		m := newTeam(t, 2)
		_ = m.all[0].Absorb(1, damaged) // the recording must tell either way
		if w := m.finish().Workers[1]; w.Finished != bytes.Equal(damaged, whole) {
			t.Fatalf("%+v after\n%s", w, damaged)
		}
	})
}
