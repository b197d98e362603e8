package results

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestLeaksMergeAcrossFlushesAndStayBounded(t *testing.T) {
	plan := Plan{Duration: time.Minute, Tick: time.Second, Workloads: []Workload{{Name: "visitors"}}, Rules: make([]Rule, MostRules)}
	for i := range plan.Rules {
		plan.Rules[i] = Rule{Persona: "anna", Kind: Private, Index: i}
	}
	var file bytes.Buffer
	recorder := NewRecorder(&file, plan, strings.NewReplacer("hidden", "*").Replace)
	leak := func(due time.Duration, key string, rule int, hit bool) {
		search := &Search{Done: true, Viewer: "ben", Status: 200, Hit: hit, HitField: true}
		search.Broken.Set(rule, true)
		search.Tested = search.Broken
		recorder.Request(&Outcome{Key: []byte(key), Due: due, Sent: due, Ended: due, Search: search})
	}
	leak(5, "later", 255, true)
	if _, err := recorder.Flush(6); err != nil {
		t.Fatal(err)
	}
	leak(9, "last", 255, true)
	leak(2, "k-hidden", 255, false)
	for rule := range 255 {
		leak(3, "k", rule, true)
	}
	if err := recorder.Finish(10, End{}); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(file.String(), "hidden") {
		t.Error("a key was not redacted")
	}
	rec, err := Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	want := Leak{Rule: 255, Viewer: "ben", Owner: "anna", Count: 3, Hits: 2, Misses: 1, First: 2, Last: 9, Key: "k-*", Status: 200}
	if len(rec.Leaks) != maxLeaks || rec.Leaks[0] != want {
		t.Errorf("%d kinds of leak, the first %+v", len(rec.Leaks), rec.Leaks[0])
	}
	all := ^uint64(0)
	if got := rec.Cells[0].Privacy; got != (Privacy{Searched: 258, Leaks: 258, Chances: 258, Tested: RuleSet{all, all, all, all}}) {
		t.Errorf("the cell has %+v", got)
	}
}

func TestAReplyThatBreaksTwoRulesBelongsToOneLeak(t *testing.T) {
	plan := Plan{Duration: time.Minute, Tick: time.Second, Workloads: []Workload{{Name: "visitors"}}, Rules: []Rule{
		{Persona: "ben", Kind: MustSee, Quote: "EUR"}, {Persona: "cleo", Kind: Private},
		{Persona: "ben", Kind: MustSee, Quote: "guest"}, {Persona: "ben", Kind: MustSee},
	}}
	var file bytes.Buffer
	recorder := NewRecorder(&file, plan, strings.NewReplacer("hidden", "*").Replace)
	for _, broken := range []RuleSet{{0b1111}, {0b0001}} {
		wrong := &WrongValues{0: "USD", 2: "a hidden name", 3: "unquoted"}
		recorder.Request(&Outcome{Key: []byte("k"), Search: &Search{Done: true, Viewer: "ben", Broken: broken, Wrong: wrong}})
	}
	err := recorder.Finish(10, End{})
	if err != nil {
		t.Fatal(err)
	}
	rec, err := Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	for _, leak := range rec.Leaks {
		own, seen := []int64{1, 1, 0, 0}[leak.Rule], []string{"USD", "", "", ""}[leak.Rule]
		if leak.Count-leak.Shared != own || leak.Seen != seen {
			t.Errorf("%+v: want %d replies of its own, and %q seen", leak, own, seen)
		}
	}
	if len(rec.Leaks) != 4 {
		t.Errorf("%d kinds of leak", len(rec.Leaks))
	}
}
