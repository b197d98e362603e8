package compare

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// drill is a second of 1,000 reads, with a bound on latency.
type drill struct {
	service, lag, bound time.Duration
	hits                int64
	noHitField, killed  bool
}

func (d drill) run() report.Run {
	all := func(each time.Duration) results.Histogram {
		var s results.Distribution
		s.Record(each, 1000)
		return s.Histogram()
	}
	cell := results.Cell{Counts: results.Counts{Due: 1000, Sent: 1000, Hits: d.hits, HitField: 1000}, Latency: all(d.service + d.lag), Service: all(d.service), Lag: all(d.lag)}
	if d.noHitField {
		cell.HitField = 0
	}
	rec := &results.Recording{Cells: []results.Cell{cell}, Plan: results.Plan{
		Duration: time.Second, Tick: time.Second, Reads: []results.ReadRoute{{Name: "item", Hit: true}},
		Workloads: []results.Workload{{Name: "reads", Route: "item", Span: results.Span{To: time.Second}}},
	}}
	if !d.killed {
		rec.End = &results.End{At: time.Second}
	}
	var bounds []assertions.Assertion
	if d.bound > 0 {
		bounds = append(bounds, assertions.Assertion{Metric: "latency", Percentile: 99, Max: &assertions.Limit{Value: d.bound.Seconds(), Unit: assertions.Seconds}})
	}
	return report.Run{Recording: rec, Judgement: assertions.Judge(rec, bounds)}
}

func TestTheMargin(t *testing.T) {
	const ms, pass, fail, unknown = time.Millisecond, assertions.Pass, assertions.Fail, assertions.Inconclusive
	for name, c := range map[string]struct {
		before, after drill
		want          assertions.Verdict
	}{
		"within":            {drill{service: 100 * ms}, drill{service: 105 * ms}, pass},
		"beyond":            {drill{service: 100 * ms}, drill{service: 115 * ms}, fail},
		"under the floor":   {drill{service: ms / 5}, drill{service: 3 * ms / 10}, pass},
		"bound now broken":  {drill{service: 100 * ms, bound: 102 * ms}, drill{service: 105 * ms, bound: 102 * ms}, fail},
		"bound mended":      {drill{service: 200 * ms, bound: 102 * ms}, drill{service: 50 * ms, bound: 102 * ms}, pass},
		"limit changed":     {drill{service: ms, bound: 10 * ms}, drill{service: ms, bound: 20 * ms}, pass},
		"bound removed":     {drill{service: ms, bound: 10 * ms}, drill{service: ms}, unknown},
		"five times misses": {drill{service: ms, hits: 990}, drill{service: ms, hits: 950}, fail},
		"a few more misses": {drill{service: ms, hits: 990}, drill{service: ms, hits: 985}, pass},
		"figure missing":    {drill{service: ms, hits: 990}, drill{service: ms, noHitField: true}, unknown},
		"killed":            {drill{service: ms}, drill{service: ms, killed: true}, unknown},
		"killed baseline":   {drill{service: ms, killed: true}, drill{service: ms}, unknown},
		"spared baseline":   {drill{service: ms, killed: true}, drill{service: 100 * ms}, unknown},
		"generator's lag":   {drill{service: ms}, drill{service: ms, lag: 100 * ms}, unknown},
	} {
		before, after := c.before.run(), c.after.run()
		if got := Compare(before, after, Margin{Stated: true, Share: 0.1}); got.Verdict() != c.want {
			t.Errorf("%s: %s, want %s: %+v %+v", name, got.Verdict(), c.want, got.Bounds, got.Figures)
		}
		if got := Compare(before, after, Margin{}).Verdict(); got != pass {
			t.Errorf("%s: %s without a margin", name, got)
		}
	}
}

func TestAnEasierTestRulesOutNoRegression(t *testing.T) {
	for label, harden := range map[string]func(*results.Recording){
		"requests planned": func(r *results.Recording) { r.Cells = append(r.Cells, r.Cells[0]) },
		"chaos steps":      func(r *results.Recording) { r.Plan.Steps = []results.PlannedStep{{Name: "crash"}} },
		"kind of run":      func(r *results.Recording) { r.Plan.Simulated = false },
	} {
		before, after := drill{service: time.Millisecond}.run(), drill{service: time.Millisecond}.run()
		before.Recording.Plan.Simulated, after.Recording.Plan.Simulated = true, true
		harden(before.Recording)
		got := Compare(before, after, Margin{Stated: true, Share: 0.1})
		if last := got.Figures[len(got.Figures)-1]; got.Verdict() != assertions.Inconclusive || last.Label != label {
			t.Errorf("%s: %s with %+v", label, got.Verdict(), got.Figures)
		}
	}
}

func TestNotesSayHowTheRunsDiffer(t *testing.T) {
	before, after := drill{}.run(), drill{}.run()
	if notes := Compare(before, after, Margin{}).Notes; len(notes) > 0 {
		t.Errorf("like runs: %q", notes)
	}
	after.Recording.Plan.Seed, after.Recording.Plan.Simulated, after.Recording.Cells[0].Due = 7, true, 2000
	notes := Compare(before, after, Margin{}).Notes
	for _, want := range []string{"seed: 0 before, 7 after", "real before, simulated after", "1,000 requests before, 2,000 after"} {
		if !slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, want) }) {
			t.Errorf("no %q in %q", want, notes)
		}
	}
}
