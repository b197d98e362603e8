package html

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// The run has every source, so a metric that is added to the table fails here until it can be drawn.
func TestEveryMetricHasItsChart(t *testing.T) {
	for _, m := range metric.All {
		for _, unit := range m.Units {
			rec := incident("sale", 15*second).Recording
			rec.Plan.Signals = nil
			if m.Source == metric.Samples {
				rec.Plan.Signals, rec.Samples[m.Name] = []results.Signal{{Name: m.Name, Kind: results.Counter}}, rec.Samples["db_demand"]
			}
			rec.Cells[0].DegradedField, rec.Cells[0].Privacy.Searched = 1, 1
			bound := report.Bound{Finding: 1, Result: assertions.Result{
				Assertion: assertions.Assertion{Metric: m.Name, Percentile: 90, Max: &assertions.Limit{Value: 0.5}},
				Unit:      assertions.Unit(unit), Observed: new(0.0), Scope: []results.Span{{To: 15 * second}},
			}}
			run := judged(rec)
			run.Bounds = []report.Bound{bound}
			charts := chartsOf(run, newGrid(run))
			i := slices.IndexFunc(charts, func(c *chart) bool { return len(c.Limits) == 1 })
			if i < 0 {
				t.Errorf("%s as a %s has no chart", m.Name, unit)
				continue
			}
			c := charts[i]
			drawn := slices.ContainsFunc(c.Lines, func(l line) bool {
				return l.Name != "" && l.Name == c.Limits[0].Line && slices.ContainsFunc(l.Values, isFinite)
			})
			if m.Chart == "" || !strings.HasPrefix(c.Title, m.Chart) || c.Unit != bound.Unit || !drawn {
				t.Errorf("%s as a %s has the chart %+v", m.Name, unit, c)
			}
		}
	}
}

func TestRareTroubleIsDrawnWithoutABoundOnlyIfThereWasAny(t *testing.T) {
	rec := leaky("ben").Recording
	_, leaks := plotIn(t, rendered(t, Report, judged(rec))).find(t, "Leaks", "leaked replies")
	if leaks.Values[3] != 100 || leaks.Values[4] != 0 {
		t.Errorf("leaks are drawn as %v", leaks.Values)
	}
	if strings.Contains(rendered(t, Report, incident("sale", time.Minute)), "<h3>Leaks") {
		t.Error("a run without leaks has a chart of them")
	}
}

func TestChartsOfWritesReachTheVerdictsFigure(t *testing.T) {
	run := incident("sale", time.Minute)
	run.Bounds = append(run.Bounds, report.Bound{Result: assertions.Result{
		Assertion: assertions.Assertion{Metric: "lost_writes"}, Observed: new(3.0), When: &results.Span{From: 2 * second, To: 5 * second},
		Missing: []results.Write{{Ended: 4 * second}, {Ended: 2 * second}},
	}})
	p := plotIn(t, rendered(t, Report, run))
	_, lost := p.find(t, "Lost writes", "lost so far")
	if !slices.Equal(lost.Values[:7], values{0, 0, 1, 1, 2, 3, 3}) {
		t.Errorf("lost writes are drawn as %v", lost.Values)
	}
	_, age := p.find(t, "Stale data", "age of the stale value")
	if !slices.Equal(age.Values[9:19], values{0, 1, 2, 3, 4, 5, 6, 7, 8, 0}) {
		t.Errorf("staleness is drawn as %v", age.Values)
	}
}

func TestAStaleWriteHasALaneForEachCopy(t *testing.T) {
	old, fresh, known := results.Value{Text: "1"}, results.Value{Text: "2"}, 10030*time.Millisecond
	rec := incident("sale", time.Minute).Recording
	rec.Plan.Reads = []results.ReadRoute{{Name: "edge", Value: true}, {Name: "origin", Value: true}, {Name: "unrelated"}}
	rec.Plan.Writes = []results.WriteRoute{{Name: "price", SeenBy: []string{"edge", "origin"}}}
	rec.Plan.Workloads = append(rec.Plan.Workloads, results.Workload{Name: "edit", Route: "price", Writes: true})
	rec.Plan.Steps[0].Evicts = true
	rec.Writes = []results.Write{
		{Number: 1, Key: "k", Workload: 1, Value: fresh, Original: &old, Due: 10 * second, Sent: 10 * second, Ended: known, Outcome: results.Acknowledged},
	}
	rec.Sightings = []results.Sighting{
		{Key: "k", Route: "edge", Value: old, FirstEnd: -1, LastSent: 19 * second, Replaced: 20 * second, Count: 9},
		{Key: "k", Route: "edge", Value: fresh, FirstEnd: 11 * second, LastSent: 50 * second, Count: 9},
		{Key: "k", Route: "origin", Value: old, FirstEnd: -1, LastSent: 9900 * time.Millisecond, Count: 9},
		{Key: "k", Route: "origin", Value: fresh, FirstEnd: 10100 * time.Millisecond, LastSent: 50 * second, Count: 9},
	}
	rec.Rounds = []results.Round{{Key: "k", Route: "edge", Sent: 11 * second, Answers: []results.Answer{
		{Variant: "plain", Value: fresh, Count: 4}, {Variant: "gzip", Value: old, Count: 3}, {Variant: "gzip", Value: fresh, Count: 1},
	}}}
	rec.Looks = []results.Look{{Key: "k", Route: "edge", At: 11 * second, Stale: old, Primary: results.Layer{Holds: results.HoldsNew}}}
	bound := assertions.Assertion{Metric: "stale_window", Max: &assertions.Limit{Value: 1, Unit: assertions.Seconds}}
	writes := staleWritesOf(judged(rec, bound, bound))
	if len(writes) != 1 || !writes[0].Over {
		t.Fatalf("want one write, over its bound: %+v", writes)
	}
	var got []string
	for _, l := range writes[0].Lanes {
		text := l.Name + ": " + l.Text + " |"
		for _, b := range l.Bars {
			text += " " + string(b.Kind)
		}
		for _, m := range l.Marks {
			text += " " + string(m.Kind)
		}
		got = append(got, text)
	}
	want := []string{
		`Write: "2" at 10.03s; its bound of 1s ends at 11.03s | write`,
		`Route edge: "1" until 19s; first fresh read at 11s | before old new`,
		`↳ plain: old in 0 of 4 reads | new`,
		`↳ gzip: old in 3 of 4 reads | old new`,
		`Route origin: first fresh read at 10.1s | before new`,
		`Primary: at 11s the primary has the new value; old in 0 of 1 probe | new`,
		`Fault sale: 19–22s | recovery fault`,
		`Cure: on "edge" it healed only when chaos step "sale" removed entries | new`,
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the lanes are\n%s", strings.Join(got, "\n"))
	}
	write, stale, fault := writes[0].Lanes[0].Marks[0], writes[0].Lanes[1].Bars[1], writes[0].Lanes[6].Bars[1]
	if stale.X != write.X || math.Abs(float64(stale.X+stale.Width-fault.X)) > 1e-9 {
		t.Errorf("the stale bar %+v does not run from the write %+v to the fault %+v", stale, write, fault)
	}
}

func TestTheLeakTableAddsUp(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*results.Recording)
		want   []string
	}{
		"each reply in one row": {func(*results.Recording) {}, []string{"55", "40", "5", "100"}},
		"kinds that were lost":  {func(rec *results.Recording) { rec.Leaks = rec.Leaks[:2] }, []string{"55", "40", "5", "100"}},
		"an older recording":    {func(rec *results.Recording) { rec.Leaks[1].Shared = 0 }, []string{"70", "55", "5", "-30", "100"}},
	} {
		run := leaky("ben")
		c.change(run.Recording)
		page := rendered(t, Report, run)
		var counts []string
		for _, cell := range regexp.MustCompile(`class="number">(-?\d+)<`).FindAllStringSubmatch(page, -1) {
			counts = append(counts, cell[1])
		}
		if !slices.Equal(counts, c.want) || *run.Bounds[0].Observed != 100 {
			t.Errorf("%s: the counts are %v", name, counts)
		}
		if !strings.Contains(page, "&#34;USD&#34; at json: currency") || !strings.Contains(page, `"Expected">&#34;EUR&#34;`) {
			t.Errorf("%s: the page lacks what was seen and expected", name)
		}
	}
}

func TestASketchKeepsOneBadSecondOfAnHour(t *testing.T) {
	p := plotIn(t, rendered(t, Report, incident("sale", time.Hour)))
	database, _ := p.find(t, "Database", "demand (db_demand)")
	// The axis ends a tenth above the spike.
	d := p.Sketch(database).Paths[0].D
	if !strings.Contains(d, "V987 91 ") || len(d) > 5000 {
		t.Errorf("the path has %d bytes, and begins %.200s", len(d), d)
	}
}
