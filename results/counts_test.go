package results

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestEveryFateAndMarkIsCountedInEachFlush(t *testing.T) {
	rule := RuleSet{1}
	recording, _ := recorded(t, func(r *Recorder) {
		for range 2 {
			for _, o := range []Outcome{
				{Fate: Dropped}, {Fate: Lost, Cause: "no ports"}, {Fate: TimedOut, Cause: "timeout", Ended: time.Hour},
				{Fate: Failed, Cause: "reset"}, {Fate: Unexpected, Marks: Marks{Hit: true, HitField: true}, FalseAbsent: true},
				{Marks: Marks{Hit: true, HitField: true}, Found: true, Created: true},
				{Marks: Marks{Hit: true, HitField: true, Degraded: true, DegradedField: true}},
				{Marks: Marks{NoValue: true}, Gone: true, Search: &Search{Unreadable: true, Confirmed: rule}},
				{Sent: time.Second, Ended: time.Second},
				{Sent: time.Second + 1, Ended: 5 * time.Second, Stalled: 3 * time.Second},
				{Due: time.Second, Sent: time.Second, Ended: time.Second},
			} {
				r.Request(&o)
			}
			_, _ = r.Flush(5 * time.Second)
		}
	})
	want := Counts{
		Due: 20, Sent: 16, Dropped: 2, Lost: 2, Late: 2, Timeouts: 2, Failed: 2, Unexpected: 2, Causes: map[string]int64{"no ports": 2, "reset": 2},
		Hits: 2, Degraded: 2, HitField: 4, DegradedField: 2, NoValue: 2, Found: 2, FalseAbsent: 2, Gone: 2, Created: 2,
		Privacy: Privacy{Searched: 2, Unreadable: 2, Confirmed: rule},
	}
	if len(recording.Cells) != 2 || !reflect.DeepEqual(recording.Cells[0].Counts, want) {
		t.Fatalf("got %+v\nwant a first cell of %+v", recording.Cells, want)
	}
	cell := recording.Cells[0]
	for name, c := range map[string]struct {
		Histogram
		count   int64
		longest time.Duration
	}{"latency": {cell.Latency, 14, 5 * time.Second}, "service": {cell.Service, 14, time.Second - 1}, "lag": {cell.Lag, 16, time.Second + 1}} {
		var all Distribution
		all.Add(c.Histogram)
		if all.Count() != c.count || all.Max() != c.longest {
			t.Errorf("%s has %d up to %v, want %d up to %v", name, all.Count(), all.Max(), c.count, c.longest)
		}
	}
}

func TestRecordsAreReadInOrderAndInTheirLatestState(t *testing.T) {
	step, write := Step{Name: "kill", Confirmed: true}, Write{Outcome: Acknowledged}
	got, _ := recorded(t, func(r *Recorder) {
		r.Step(Step{Name: "kill"})
		r.Write(Write{Outcome: Uncertain})
		for _, at := range []time.Duration{time.Second, 0} {
			r.Request(&Outcome{Due: at, Sent: at, Ended: at})
			r.Sample(Sample{Signal: "n", At: at})
			_, _ = r.Flush(time.Second)
		}
		r.Step(step)
		r.Write(write)
		r.Audit(Audit{Key: "k7", Elsewhere: []Readout{{Hit: true}}})
	})
	if !slices.Equal(got.Steps, []Step{step}) || !slices.Equal(got.Writes, []Write{write}) || got.Cells[0].At != 0 || got.Samples["n"][0].At != 0 {
		t.Errorf("got %+v", got)
	}
	if !reflect.DeepEqual(got.Audits, []Audit{{Key: "k7", Elsewhere: []Readout{{Hit: true}}}}) {
		t.Errorf("audits %+v", got.Audits)
	}
}

func TestValuesDifferByVersionAndByAbsence(t *testing.T) {
	got, _ := recorded(t, func(r *Recorder) {
		watch := r.Watch("k7", "product")
		for _, o := range []Observation{{}, {Absent: true}, {Version: Version{Number: 1, Known: true}}} {
			watch.Observe(o)
		}
	})
	if len(got.Sightings) != 3 {
		t.Errorf("got %+v", got.Sightings)
	}
}

func TestALeakInAnEarlierReplyIsKept(t *testing.T) {
	rule := RuleSet{1}
	last := Search{Done: true, Status: 200, Broken: RuleSet{2}}
	last.Include(Search{Done: true, Unreadable: true, Broken: rule, Confirmed: rule, Tested: rule})
	if want := (Search{Done: true, Status: 200, Unreadable: true, Broken: RuleSet{3}, Confirmed: rule, Tested: rule}); last != want {
		t.Errorf("got %+v", last)
	}
}

func TestOverCountsOnlyWhatIsSurelyLonger(t *testing.T) {
	var all Distribution
	all.Record(100*time.Microsecond, 1)
	all.Record(101*time.Microsecond, 2)
	if got := all.Histogram().Over(100 * time.Microsecond); got != 2 {
		t.Errorf("got %d", got)
	}
}

func TestOnlyTheLeadersOwnReadsAreBeyondDoubt(t *testing.T) {
	m := newTeam(t, 2)
	m.all[0].Watch("k", "page").Observe(Observation{Sent: 5, Ended: 6})
	m.flush(0, time.Second)
	m.all[1].Watch("k", "page").Observe(Observation{Sent: 9, Ended: 10})
	if got := m.finish(1).Sightings; len(got) != 1 || got[0].LastSent != 9 || got[0].LeaderLastSent != 5 {
		t.Errorf("got %+v", got)
	}
}

func TestEdgesOfAWorkersShare(t *testing.T) {
	m := newTeam(t, 3)
	m.flush(0, time.Second)
	m.all[0].Worker(Worker{Index: 1, Uncertainty: 9 * milli, StartedLate: 250 * milli})
	m.all[0].Worker(Worker{Index: 2, Uncertainty: 2 * milli})
	m.flush(0, 2*time.Second)
	if killed, err := Read(bytes.NewReader(m.files[0].Bytes())); err != nil || killed.ClockUncertainty() != 9*milli {
		t.Errorf("a leader that is killed now leaves %+v, %v", killed, err)
	}
	m.must(m.all[2].Finish(time.Minute, End{At: time.Minute - milli}))
	m.deliver(2)
	if got, want := m.finish(1).Absences(), []Span{{time.Minute - milli, time.Minute}}; !slices.Equal(got, want) {
		t.Errorf("absences %v, want %v", got, want)
	}
}

func TestASlowRequestCountsInTheTickWhenItWasDue(t *testing.T) {
	got, _ := recorded(t, func(r *Recorder) {
		r.Request(&Outcome{Due: time.Second, Sent: time.Second, Ended: time.Second})
		r.Request(&Outcome{Ended: 2 * time.Second})
	})
	if len(got.Cells) != 2 || got.Cells[0].Latency.Max != 2*time.Second {
		t.Errorf("got %+v", got.Cells)
	}
}

func TestASumKeepsTheLongestDuration(t *testing.T) {
	var all Distribution
	for _, d := range []time.Duration{time.Second, milli} {
		var part Distribution
		part.Record(d, 1)
		all.Add(part.Histogram())
	}
	if got := all.Percentile(100); got != time.Second {
		t.Errorf("got %v", got)
	}
}

func TestARankBetweenTwoRoundsUp(t *testing.T) {
	if got := NearestRank(99, 130); got != 129 {
		t.Errorf("got %d", got)
	}
}

func TestAValueIsReplacedAtTheEarliestKnownTime(t *testing.T) {
	sum := Sighting{Count: 1, LastSent: 3}
	for _, at := range []time.Duration{5, 9, 0} {
		sum.Add(Sighting{Count: 1, LastSent: 3, Replaced: at})
		if sum.Replaced != 5 {
			t.Errorf("after adding %d: got %d", at, sum.Replaced)
		}
	}
}

// A read at the very end of a bound is no observation after it, and must not spare the closing read.
func TestSeenAfterLeavesOutTheMomentItself(t *testing.T) {
	recorded(t, func(r *Recorder) {
		watch := r.Watch("k7", "product")
		watch.Observe(Observation{Sent: 5, Ended: 6})
		if watch.SeenAfter(5) || !watch.SeenAfter(4) {
			t.Error("a read sent at 5 is after 4, and not after 5")
		}
	})
}

func TestEveryCounterIsSummedAndChecked(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Counts]()) {
		if field.Type.Kind() != reflect.Int64 {
			continue
		}
		var cell Cell
		reflect.ValueOf(&cell.Counts).Elem().FieldByIndex(field.Index).SetInt(-1)
		var sum Counts
		sum.Add(cell.Counts)
		if !reflect.DeepEqual(sum, cell.Counts) || cell.plausible() {
			t.Errorf("%s is missing from Counts.Add or Cell.plausible", field.Name)
		}
	}
}

func TestBunchedResentAndEmptyRepliesAreCounted(t *testing.T) {
	recording, _ := recorded(t, func(r *Recorder) {
		for _, o := range []Outcome{
			{Bunched: true, Marks: Marks{Hit: true}}, {Bunched: true, Marks: Marks{Hit: true, NoValue: true}}, {Bunched: true, Marks: Marks{Degraded: true}},
			{Bunched: true, Fate: Dropped}, {Bunched: true, Fate: TimedOut, Resent: true}, {Bunched: true, Fate: Lost}, {Fate: Failed, Resent: true},
		} {
			r.Request(&o)
			_, _ = r.Flush(time.Second)
		}
	})
	if c := recording.Cells[0]; c.Bunched != (Bunched{Due: 5, Errors: 2, Hits: 1, Degraded: 1}) || c.Resent != 2 || c.Hits != 1 {
		t.Errorf("got %+v", c.Counts)
	}
}
