package metric

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

var plan = results.Plan{
	Workloads: []results.Workload{
		{Name: "replay", Route: "page"},
		{Name: "replay (no page)", Route: "page", Absent: true, PartOf: "replay"},
		{Name: "bot", Route: "page", Absent: true},
		{Name: "search", Route: "listing"},
		{Name: "edit", Route: "page", Writes: true, ReadBack: "listing"},
	},
	Reads:  []results.ReadRoute{{Name: "page", Hit: true, Value: true}, {Name: "listing"}},
	Writes: []results.WriteRoute{{Name: "page", SeenBy: []string{"page"}}},
}

func TestEveryRowIsComplete(t *testing.T) {
	for _, m := range All {
		if Named(m.Name) != m || len(m.Units) == 0 || (m.Source == Samples) != (m.Selects == nil) || (m.Source == Samples) != (m.NoSignal != "") {
			t.Errorf("%s needs a name of its own, a unit, and either Selects or NoSignal", m.Name)
		}
	}
	for _, m := range Ordinary() {
		if m.Source != Requests || m.Verb == "" || m.Chart == "" || m.Line == "" {
			t.Errorf("%s needs Requests as its source, a Verb, a Chart and a Line", m.Name)
		}
	}
}

func TestWhichWorkloadsCount(t *testing.T) {
	for _, c := range []struct {
		metric *Metric
		filter Filter
		want   []int
	}{
		{ErrorRatio, Filter{}, []int{0, 1, 2, 3, 4}},
		{ErrorRatio, Filter{Read: "page"}, []int{0, 1, 2}},
		// A replay includes its requests that found no page, but those cannot be hits.
		{Latency, Filter{Workload: "replay"}, []int{0, 1}},
		{HitRatio, Filter{Workload: "replay"}, []int{0}},
		{HitRatio, Filter{}, []int{0}},
		{HitRatio, Filter{Workload: "bot"}, []int{2}},
		{DegradedRatio, Filter{}, []int{0, 1, 2, 3}},
		{FalseAbsent, Filter{}, []int{0, 3}},
		{StaleWindow, Filter{Read: "page"}, []int{4}},
		{StaleWindow, Filter{Read: "listing"}, nil},
		{MissedOwnWrites, Filter{Read: "listing"}, []int{4}},
		{DBQPS, Filter{}, nil},
	} {
		var got []int
		for i := range plan.Workloads {
			if c.metric.Select(plan, c.filter).Has(i) {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s with %+v selects %v, want %v", c.metric.Name, c.filter, got, c.want)
		}
	}
}

func TestRatiosRatesAndLatency(t *testing.T) {
	var quick results.Distribution
	quick.Record(time.Millisecond, 90)
	cells := []results.Cell{{Counts: results.Counts{Due: 100, Sent: 95, Timeouts: 5, Dropped: 3, Lost: 2}, Latency: quick.Histogram()}}
	if got := ErrorRatio.Select(plan, Filter{}).Value(CellsOf(cells), time.Second); got != 0.08 {
		t.Errorf("error_ratio is %v", got)
	}
	rate := *ErrorRatio
	rate.Units = []Unit{PerSecond}
	if got := rate.Select(plan, Filter{}).Value(CellsOf(cells), 2*time.Second); got != 4 {
		t.Errorf("errors per second are %v", got)
	}
	if hits := HitRatio.Select(plan, Filter{}); hits.Reported(CellsOf(cells)) || !math.IsNaN(hits.Value(Cells{}, time.Second)) {
		t.Error("hit_ratio has a figure without evidence")
	}
	latency := Latency.Select(plan, Filter{})
	if p90, p91 := latency.Latency(CellsOf(cells), 90), latency.Latency(CellsOf(cells), 91); p90 != 0.001 || !math.IsInf(p91, 1) {
		t.Errorf("p90 is %v and p91 is %v", p90, p91)
	}
}

func TestAShareIsTheBusiestNodesOverTheWholeInterval(t *testing.T) {
	// The nodes took turns, so Value, which follows the busiest of each sample, has it all.
	last := results.Sample{At: time.Second, Value: 200, Of: 200, Parts: map[string]float64{"a": 100, "b": 100}}
	if got := Between(results.Ratio, results.Sample{}, last); got != 0.5 {
		t.Errorf("the share is %v", got)
	}
}

func TestBadReadingsGiveNoFigure(t *testing.T) {
	samples := []results.Sample{{Value: 9}, {Value: math.NaN()}, {Problem: "status 503"}, {At: time.Second, Value: 4}}
	good, failed := Split(&results.Recording{Samples: map[string][]results.Sample{"load": samples}}, "load")
	if good.Len() != 2 || failed.Len() != 2 {
		t.Fatalf("good: %v, failed: %v", good, failed)
	}
	if got := Between(results.Counter, good.Item(0), good.Item(1)); !math.IsNaN(got) {
		t.Errorf("a counter that went backwards has the rate %v", got)
	}
	if _, _, ok := good.Edges(results.Span{From: time.Second, To: 2 * time.Second}); ok {
		t.Error("one sample stands for both edges")
	}
	if got := good.At(time.Second / 5).Value; got != 8 {
		t.Errorf("a fifth of the way from 9 to 4 is %v", got)
	}
}
