package compare

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// drill is a second of 1,000 reads, with a bound on latency.
type drill struct {
	service, lag, bound time.Duration
	hits                int64
	noHitField, killed  bool
}

func (d drill) run() Run {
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
	return Run{Run: report.Run{Recording: rec, Judgement: assertions.Judge(rec, bounds)}, Profile: profile.Values{"duration": "1s"}}
}

var tenPercent = Question{Margin: Margin{Stated: true, Share: 0.1}}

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
		if got := Compare(before, after, tenPercent); got.Verdict() != c.want {
			t.Errorf("%s: %s, want %s: %+v %+v", name, got.Verdict(), c.want, got.Bounds, got.Figures)
		}
		if got := Compare(before, after, Question{}).Verdict(); got != pass {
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
		got := Compare(before, after, tenPercent)
		if last := got.Figures[len(got.Figures)-1]; got.Verdict() != assertions.Inconclusive || last.Label != label {
			t.Errorf("%s: %s with %+v", label, got.Verdict(), got.Figures)
		}
	}
}

func TestNotesSayHowTheRunsDiffer(t *testing.T) {
	before, after := drill{}.run(), drill{}.run()
	if notes := Compare(before, after, Question{}).Notes; len(notes) > 0 {
		t.Errorf("like runs: %q", notes)
	}
	after.Recording.Plan.Scale, after.Recording.Plan.Simulated, after.Recording.Cells[0].Due = 7, true, 2000
	notes := Compare(before, after, Question{}).Notes
	for _, want := range []string{"scale: 0 before, 7 after", "real before, simulated after", "1,000 requests before, 2,000 after"} {
		if !slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, want) }) {
			t.Errorf("no %q in %q", want, notes)
		}
	}
}

func TestExpectFixed(t *testing.T) {
	const ms, pass, fail, unknown = time.Millisecond, assertions.Pass, assertions.Fail, assertions.Inconclusive
	broken, mended := drill{service: 200 * ms, bound: 100 * ms, hits: 990}, drill{service: 50 * ms, bound: 100 * ms, hits: 900}
	set := func(path string) func(before, after *Run) {
		return func(_, after *Run) { after.Profile[path] = "other" }
	}
	for name, c := range map[string]struct {
		before, after drill
		edit          func(before, after *Run)
		want          assertions.Verdict
	}{
		"mended at a cost":     {broken, mended, nil, pass},
		"still broken":         {broken, broken, nil, fail},
		"loosened":             {broken, drill{service: 200 * ms, bound: time.Second}, nil, fail},
		"loosened, but mended": {broken, drill{service: 50 * ms, bound: time.Second}, nil, pass},
		"removed":              {broken, drill{service: 200 * ms}, nil, fail},
		"a new bound broken":   {broken, drill{service: 50 * ms, bound: 10 * ms}, nil, fail},
		"nothing was broken":   {mended, mended, nil, unknown},
		"swapped":              {mended, broken, nil, fail},
		"killed after":         {broken, drill{service: 50 * ms, bound: 100 * ms, killed: true}, nil, unknown},
		"killed before":        {drill{service: 200 * ms, bound: 100 * ms, killed: true}, mended, nil, pass},
		"generator's lag":      {broken, drill{service: ms, lag: 200 * ms, bound: 100 * ms}, nil, unknown},
		"another system":       {broken, mended, set("shop.defences"), pass},
		"another address":      {broken, mended, set("signals.db_qps.scrape"), pass},
		"another query":        {broken, mended, set("signals.db_qps.counter"), unknown},
		"errors expected":      {broken, mended, set("target.reads.item.expect"), unknown},
		"no more browsers":     {broken, mended, set("target.reads.item.browser.count"), unknown},
		"longer to settle":     {broken, mended, set("target.writes.price.settle"), unknown},
		"fewer extra reads":    {broken, mended, set("rate_budget"), unknown},
		"another workload":     {broken, mended, set("workloads.reads.exponent"), unknown},
		"a gentler fault":      {broken, mended, set("chaos.lag.lag"), unknown},
		"one second":           {broken, mended, func(_, after *Run) { after.Profile["duration"] = "1000ms" }, pass},
		"scaled":               {broken, mended, func(_, after *Run) { after.Recording.Plan.Scale = 0.5 }, unknown},
		"less load":            {broken, mended, func(before, _ *Run) { before.Recording.Cells[0].Due = 2000 }, unknown},
		"no fault":             {broken, mended, func(before, _ *Run) { before.Recording.Plan.Steps = []results.PlannedStep{{Name: "crash"}} }, unknown},
		"only simulated":       {broken, mended, func(_, after *Run) { after.Recording.Plan.Simulated = true }, unknown},
		"aborted":              {broken, mended, func(_, after *Run) { after.Judgement.Aborted = "too many errors" }, fail},
		"a lucky seed": {broken, mended, func(before, after *Run) {
			before.Recording.Plan.Simulated, after.Recording.Plan.Simulated, after.Recording.Plan.Seed = true, true, 2
		}, unknown},
	} {
		before, after := c.before.run(), c.after.run()
		if c.edit != nil {
			c.edit(&before, &after)
		}
		if got := Compare(before, after, Question{ExpectFixed: true}); got.Verdict() != c.want {
			t.Errorf("%s: %s, want %s: %+v %q", name, got.Verdict(), c.want, got.Bounds, got.Doubts)
		}
	}

	got := Compare(broken.run(), mended.run(), Question{ExpectFixed: true, Margin: tenPercent.Margin})
	if costs := got.Costs(); got.Verdict() != fail || len(costs) != 1 || costs[0].Label != "hit ratio" {
		t.Errorf("with a margin: %s at the costs %+v", got.Verdict(), costs)
	}
}

func TestChangeFromAndToALeastValue(t *testing.T) {
	result := func(value float64, atLeast bool) assertions.Result {
		return assertions.Result{Unit: assertions.Seconds, Observed: &value, AtLeast: atLeast}
	}
	for _, c := range []struct {
		before, after assertions.Result
		change        string
		direction     report.Direction
	}{
		{result(6, true), result(0, false), "-100%", report.Better},
		{result(6, true), result(3, false), "-50% or more", report.Better},
		{result(6, true), result(8, false), "", ""},
		{result(4, false), result(6, true), "+50% or more", report.Worse},
		{result(8, false), result(6, true), "", ""},
		{result(6, true), result(8, true), "", ""},
	} {
		if row := figureRow("", c.before, c.after); row.Change != c.change || row.Direction != c.direction {
			t.Errorf("%s to %s: %q, %q", row.Before.Text, row.After.Text, row.Change, row.Direction)
		}
	}
}

func TestBoundsMatchHoweverTheyAreWritten(t *testing.T) {
	before, after := drill{bound: time.Second}.run(), drill{bound: time.Second}.run()
	a, b := &before.Judgement.Results[0].Assertion, &after.Judgement.Results[0].Assertion
	a.During, a.After, a.Every = []string{"x", "y"}, "z", time.Second
	b.During, b.After = []string{"y", "x"}, "z"
	if rows := Compare(before, after, Question{}).Bounds; len(rows) != 1 || rows[0].Label != a.String() {
		t.Errorf("one bound: %+v", rows)
	}
	// These two have the same words.
	a.Workload, b.Read = "read item", "item"
	b.During = a.During
	if rows := Compare(before, after, Question{}).Bounds; len(rows) != 2 {
		t.Errorf("two bounds: %+v", rows)
	}
}
