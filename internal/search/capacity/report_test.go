package capacity

import (
	"bytes"
	"encoding/csv"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

func TestVariants(t *testing.T) {
	got, err := Variants([]string{"a=[], [x, y]", `b={k: "1,]", j: 2},'it''s, so',${env:B}`})
	want := [][]string{
		{"a=[]", `b={k: "1,]", j: 2}`}, {"a=[]", "b='it''s, so'"}, {"a=[]", "b=${env:B}"},
		{"a=[x, y]", `b={k: "1,]", j: 2}`}, {"a=[x, y]", "b='it''s, so'"}, {"a=[x, y]", "b=${env:B}"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q, %v", got, err)
	}
	for flags, message := range map[string]string{
		"a": "missing", "=1": "missing", "a=1,,2": "missing", "a=[1,2": "partner", "a=1],[2": "partner", `a="x\`: "partner",
		"a=1 a=2": "path is given twice", "a=1,000,000": "value is given twice", "a=1,2,3,4,5 b=1,2,3,4 c=1,2,3,4": "over 64",
	} {
		if _, err := Variants(strings.Fields(flags)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: %v", flags, err)
		}
	}
}

func TestCSVHoldsNoFormula(t *testing.T) {
	r := &Report{Settings: plain}
	r.AddVariant(Variant{Set: []string{"=a=1"}})
	r.Add(0, Trial{Scale: 1, Verdict: pass, Bounds: []report.TrialBound{{Metric: "@sum", Bound: " +1,\"x\"\n", Observed: new(-2.5)}}})
	var text bytes.Buffer
	if err := r.writeCSV(&text); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(&text).ReadAll()
	if err != nil || len(rows) != 2 {
		t.Fatal(rows, err)
	}
	want := map[string]string{"variant": "'=a=1", "metric": "'@sum", "bound": "' +1,\"x\"\n", "observed": "-2.5", "max": ""}
	for i, column := range rows[0] {
		if cell, checked := want[column]; checked && rows[1][i] != cell {
			t.Errorf("%s is %q, want %q", column, rows[1][i], cell)
		}
	}
}

func TestOnlyTheTargetsAbortIsItsLimit(t *testing.T) {
	const tooSlow = "aborted: latency was 3s, past the abort limit of 2s for 1s"
	for _, c := range []struct {
		stopped string
		past    bool
		late    int64
		want    assertions.Verdict
	}{
		{tooSlow, true, 0, fail},
		{tooSlow + ", during the warm-up", true, 0, fail},
		{tooSlow, true, 20, unknown},
		{"aborted: db_qps could not be read for 5s: refused", false, 0, unknown},
		{"interrupted", false, 0, unknown},
	} {
		rec := &results.Recording{End: &results.End{Stopped: c.stopped, PastLimit: c.past}, Cells: []results.Cell{{Counts: results.Counts{Due: 100, Sent: 100, Late: c.late}}}}
		trial := NewTrial(Step{Scale: 1}, 100, rec, assertions.Judge(rec, nil))
		if trial.Verdict != c.want || trial.Aborted != (c.want == fail) || !strings.Contains(trial.Reason, c.stopped) {
			t.Errorf("%+v: %+v", c, trial)
		}
	}
}

func TestTheBoundWithLeastRoomGivesFirst(t *testing.T) {
	trial := func(scale float64, verdict assertions.Verdict, latency, hits float64) Trial {
		return Trial{Scale: scale, Verdict: verdict, Bounds: []report.TrialBound{
			{Bound: "latency", Verdict: verdict, Observed: &latency, Max: new(1.0)},
			{Bound: "hits", Verdict: verdict, Observed: &hits, Min: new(0.9), Unit: assertions.Ratio},
		}}
	}
	for hits, want := range map[float64]string{0.91: "hits", 0.99: "latency"} {
		if a := plain.answer([]Trial{trial(1, pass, 0.5, hits), trial(1.02, fail, 9, 0.8)}); a.GivesFirst != want {
			t.Errorf("with %v hits: %+v", hits, a)
		}
	}
}

func TestSearchesOfOneSecondGetAFolderEach(t *testing.T) {
	t.Chdir(t.TempDir())
	first, err := CreateFolder("", "sale", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	if second, err := CreateFolder("", "sale", time.Time{}); err != nil || second == first {
		t.Error(first, second, err)
	}
}

func TestABoundOnTheDatabaseNamesIt(t *testing.T) {
	for name, want := range map[string]string{"db_demand": "database, by the profile's bound on it", "latency": ""} {
		failed := Trial{Scale: 1, Verdict: fail, Bounds: []report.TrialBound{{Metric: name, Verdict: fail}}}
		got := plain.answer([]Trial{failed}).resourceText()
		if got != want {
			t.Errorf("%s names %q", name, got)
		}
	}
}
