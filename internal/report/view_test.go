package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/results"
)

func TestAStoppedRunSaysWhyOnceAndClaimsNoWholeShare(t *testing.T) {
	rec := &results.Recording{
		Plan: results.Plan{
			Duration: 40 * second, Tick: second, Workers: 2, Reads: []results.ReadRoute{{Name: "product"}},
			Workloads: []results.Workload{{Name: "catalog", Route: "product", Span: results.Span{To: 40 * second}}},
		},
		Cells:   []results.Cell{{Counts: results.Counts{Due: 100, Sent: 100}}},
		Workers: []results.Worker{{Finished: true}, {Index: 1, Finished: true}},
		End:     &results.End{At: 20 * second, Stopped: "interrupted"},
	}
	most := &assertions.Limit{Value: 0.01, Unit: assertions.Ratio}
	run := Run{Recording: rec, Judgement: assertions.Judge(rec, []assertions.Assertion{
		{Metric: "error_ratio", Max: most}, {Metric: "error_ratio", Max: most, From: 30 * second},
	})}
	for _, text := range []string{render(t, terminal(Style{}), run), render(t, (*View).Markdown, run), fmt.Sprint(run.Judgement.Doubts, NewView(run).Bounds[0].Why(), NewView(run).Bounds[1].Why(), NewView(run).Totals())} {
		if strings.Count(text, "stopped early") != 1 || !strings.Contains(text, "2 of 2 ran until the stop at 20s") {
			t.Errorf("got\n%s", text)
		}
	}
}

func TestAKilledRunsWritesAreNotUndoneUntilAJournalSaysSo(t *testing.T) {
	run := Run{Recording: &results.Recording{Writes: []results.Write{{Key: "k7", Outcome: results.Acknowledged}}}}
	if !NewView(run).NotUndone() {
		t.Error("undone without a journal")
	}
	run.AfterKill = (&AfterKill{Restored: 1})
	if NewView(run).NotUndone() {
		t.Error("not undone although the journal has nothing left")
	}
}

func TestWorkersAreShown(t *testing.T) {
	run := passing()
	rec := run.Recording
	rec.Plan.Workers = 3
	rec.Workers = []results.Worker{{Finished: true}, {Index: 1, Name: "pod-1", Finished: true, Offset: time.Minute, Uncertainty: 2 * time.Millisecond, Sent: 7, Bytes: 3e6}}
	rec.Usage = []results.Usage{
		{At: 10 * time.Second, CPU: 2 * time.Second, Memory: 50e6},
		{Worker: 1, At: 5 * time.Second, CPU: time.Second, Memory: 80e6},
		{Worker: 1, At: 10 * time.Second, CPU: 5 * time.Second, Memory: 60e6},
	}
	const want = "2 of 3 did their share, clocks known to ±2ms, 3 MB sent to the leader, at most 50% of a core and 80 MB each"
	load := NewView(run).Totals()
	if !slices.Contains(load, facts.Fact{Subject: "Workers", Text: want}) || !slices.Contains(load, facts.Fact{Subject: "Generator", Text: "70% of a core, 130 MB at peak"}) {
		t.Errorf("the page has %q", load)
	}
	for _, text := range []string{render(t, terminal(Style{}), run), render(t, (*View).Markdown, run)} {
		for fact := range strings.SplitSeq(want, ", ") {
			if !strings.Contains(text, fact) {
				t.Errorf("no %q in\n%s", fact, text)
			}
		}
	}
	var s struct{ Workers []workerSummary }
	if err := json.Unmarshal([]byte(render(t, (*View).Summary, run)), &s); err != nil || len(s.Workers) != 3 {
		t.Fatal(s, err)
	}
	if w := s.Workers[1]; w.Offset != 60 || w.Uncertainty != 0.002 || *w.CPUCores != 0.5 || *w.PeakMemory != 80e6 || w.Sent != 7 || w.Bytes != 3e6 {
		t.Errorf("%+v", w)
	}
	if w := s.Workers[2]; w.Finished || w.Problem == "" || w.CPUCores != nil {
		t.Errorf("%+v", w)
	}
}

func TestPlannedHasTheShareOfALostWorker(t *testing.T) {
	const tick = time.Second
	rec := &results.Recording{
		Plan: results.Plan{Duration: 10 * tick, Tick: tick, Workers: 3, Workloads: []results.Workload{
			{Name: "reads"}, {Name: "writes", Writes: true}, {Name: "loop", ClosedLoop: true},
		}},
		Workers: []results.Worker{{Finished: true}, {Index: 1, Finished: true}, {Index: 2, Problem: "it went silent", Reached: 4500 * time.Millisecond}},
		End:     &results.End{At: 10 * tick},
	}
	for i, due := range []int64{30, 30, 30, 30, 25, 20, 20, 20, 20, 20} {
		for workload := range rec.Plan.Workloads {
			rec.Cells = append(rec.Cells, results.Cell{At: time.Duration(i) * tick, Workload: workload, Counts: results.Counts{Due: due, Sent: due}})
		}
	}
	var s summary
	if err := json.Unmarshal([]byte(render(t, (*View).Summary, Run{Recording: rec})), &s); err != nil {
		t.Fatal(err)
	}
	if l := s.Load; l.Planned != 300+2*245 || l.Sent != 3*245 || l.Dropped != 55 || l.Lost != 55 || l.Causes[absentCause] != 55 {
		t.Errorf("%+v", l)
	}
	if planned := each(s.Workloads, func(w workloadSummary) int64 { return w.Planned }); !slices.Equal(planned, []int64{300, 245, 245}) {
		t.Errorf("the workloads planned %v", planned)
	}
	rec.End = nil
	if NewView(Run{Recording: rec}).load.Lost > 0 {
		t.Error("a recording that breaks off does not say who was absent")
	}
}
