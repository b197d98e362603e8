package report

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

var update = flag.Bool("update", false, "rewrite the golden files")

func wantGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("%s differs; if that is meant, run go test -update. Got:\n%s", path, got)
	}
}

func span(from, to time.Duration) *results.Span { return &results.Span{From: from, To: to} }

// histogram holds n durations: 2% of them slow, the rest usual.
func histogram(n int64, usual, slow time.Duration) results.Histogram {
	var d results.Distribution
	d.Record(usual, n-n/50)
	d.Record(slow, n/50)
	return d.Histogram()
}

func held(a assertions.Assertion, limit string, observed float64, when *results.Span) assertions.Result {
	var l assertions.Limit
	if err := l.UnmarshalText([]byte(limit)); err != nil {
		panic(err)
	}
	if a.Metric == "hit_ratio" {
		a.Min = &l
	} else {
		a.Max = &l
	}
	return assertions.Result{Assertion: a, Verdict: assertions.Pass, Unit: l.Unit, Observed: &observed, When: when, Reason: "the bound held"}
}

// passing is a made-up flash sale with eight bounds and three faults.
func passing() Run {
	rec := &results.Recording{
		Plan: results.Plan{
			Profile: "flash-sale", Target: "the reference shop (embedded)", Command: []string{"cachedrill", "run", "flash-sale"},
			Seed: 42, Scale: 1, Started: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Duration: 40 * second, Tick: second,
			Workloads: []results.Workload{{Name: "catalog", Type: "zipf", Span: *span(0, 40*second)}},
			Steps: []results.PlannedStep{
				{Name: "lag", Type: "replica-lag", Span: *span(8*second, 14*second)},
				{Name: "shard-b", Type: "kill-shard", Span: *span(18*second, 22*second)},
				{Name: "wipe", Type: "flush", Span: *span(34*second, 34*second)},
			},
		},
		Steps: []results.Step{
			{
				Name: "lag", Began: 8 * second, Confirmed: true, ConfirmedAt: 8210 * ms, Undone: true, UndoneAt: 14 * second,
				Recovered: true, RecoveredAt: 14030 * ms, Asked: "200ms of lag", Measured: "203ms of lag",
			},
			{
				Name: "shard-b", Began: 18 * second, Confirmed: true, ConfirmedAt: 18004 * ms, Undone: true, UndoneAt: 22 * second,
				Recovered: true, RecoveredAt: 24100 * ms, Asked: "shard 1 down for 4s", Measured: "down for 6.1s",
			},
			{
				Name: "wipe", Began: 34 * second, Confirmed: true, ConfirmedAt: 34012 * ms, Undone: true, UndoneAt: 34012 * ms,
				Recovered: true, RecoveredAt: 34012 * ms, Asked: "4 shards emptied", Measured: "9,812 keys removed",
			},
		},
		Writes: []results.Write{{Key: "k7", Outcome: results.Acknowledged}},
		Usage:  []results.Usage{{At: 20 * second, CPU: 5 * second, Memory: 48e6}, {At: 40 * second, CPU: 10 * second, Memory: 41e6}},
		End:    &results.End{At: 40 * second, ClosingReads: 1, Restored: 1, Restore: &results.Restore{}},
	}
	for at := time.Duration(0); at < 40*second; at += second {
		rec.Cells = append(rec.Cells, results.Cell{
			At: at, Counts: results.Counts{Due: 6000, Sent: 6000, Hits: 5900},
			Latency: histogram(6000, 1400*time.Microsecond, 23*ms), Service: histogram(6000, 1300*time.Microsecond, 22*ms),
			Lag: histogram(6000, 60*time.Microsecond, 900*time.Microsecond),
		})
	}
	type bound = assertions.Assertion
	return Run{Recording: rec, Dir: "cachedrill-runs/flash-sale-20260301-120000", Judgement: assertions.Judgement{
		Verdict: assertions.Pass,
		Results: []assertions.Result{
			held(bound{Metric: "stale_window"}, "1s", 0.004, span(10*second, 10004*ms)),
			held(bound{Metric: "db_demand", Every: second}, "1000/s", 781, span(34*second, 35*second)),
			held(bound{Metric: "error_ratio"}, "0.1%", 0, span(0, 40*second)),
			held(bound{Metric: "hit_ratio", Workload: "catalog", Every: second, To: new(8 * second)}, "95%", 0.981, span(3*second, 4*second)),
			held(bound{Metric: "degraded_ratio", To: new(8 * second)}, "1%", 0.0002, span(0, 8*second)),
			held(bound{Metric: "hit_ratio", Workload: "catalog", After: "shard-b", Within: 8 * second}, "85%", 0.912, span(30*second, 31*second)),
			held(bound{Metric: "latency", Percentile: 99, Except: []string{"shard-b"}}, "100ms", 0.023, span(0, 40*second)),
			held(bound{Metric: "db_qps", Every: second}, "1000/s", 775, span(34*second, 35*second)),
		},
	}}
}

func failing() Run {
	run := passing()
	run.Recording.Plan.Naive, run.Judgement.Verdict = true, assertions.Fail
	for i := 18; i < 22; i++ {
		cell := &run.Recording.Cells[i]
		cell.Sent, cell.Dropped, cell.Timeouts, cell.Unexpected, cell.Hits = 5900, 100, 900, 50, 4000
		cell.Causes = map[string]int64{"status 503": 50}
		cell.Latency, cell.Service, cell.Lag = histogram(5000, 2*ms, 990*ms), histogram(5000, 2*ms, 989*ms), histogram(5900, 60*time.Microsecond, ms)
	}
	stale, demand := &run.Judgement.Results[0], &run.Judgement.Results[1]
	stale.Verdict, stale.Observed, stale.AtLeast, stale.When = assertions.Fail, new(7.99), true, span(10010*ms, 18*second)
	stale.Reason = `"k7" still returned "4900" 7.99s after "3900" was written`
	stale.Evidence = []string{"it healed only when shard-b removed the entry"}
	stale.Windows = []assertions.StaleWindow{{
		Key: "k7", Route: "product", Stale: results.Value{Text: "4900"}, Fresh: results.Value{Text: "3900"},
		Known: 10010 * ms, LastStale: 18 * second, Age: 7990 * ms, AtLeast: true, EvictedBy: "shard-b",
	}}
	demand.Verdict, demand.Observed, demand.When = assertions.Fail, new(5480.0), span(19*second, 20*second)
	demand.Reason, demand.Evidence = "db_demand reached 5,480/s", []string{"11 of 40 intervals broke the bound"}
	return run
}

// troubled was interrupted, and has something wrong in every part.
func troubled() Run {
	run := passing()
	rec := run.Recording
	rec.Plan.Scale, rec.Plan.Workloads[0].ClosedLoop = 0.5, true
	rec.Cells = rec.Cells[:20]
	rec.Cells[3].Due, rec.Cells[3].Lost, rec.Cells[3].Late = 6300, 300, 12
	rec.Cells[3].Causes = map[string]int64{"out of local ports": 300}
	rec.Steps = []results.Step{
		{Name: "lag", Began: 8 * second, Undone: true, UndoneAt: 14 * second, Asked: "200ms of lag", Measured: "1ms of lag", Problem: "the replica kept up"},
		{
			Name: "shard-b", Began: 18 * second, Confirmed: true, ConfirmedAt: 18004 * ms, Asked: "shard 1 down for 4s",
			Problem: "its port is in use", ByHand: "cd /srv/shard-1\nvalkey-server valkey.conf",
		},
	}
	rec.End = &results.End{At: 20 * second, Stopped: "interrupted", Restored: 2, Restore: &results.Restore{
		ChangedByOthers: []string{"k3"}, StillServed: []string{"edge"}, Unproven: 1, Reads: 6,
		Repaired: []results.Damage{{Key: "k4", Route: "price", Fields: []string{"stock", "title"}}},
	}, Unrestored: []results.Unrestored{
		{Key: "k7", Route: "price", Original: results.Value{Text: "4900"}, Problem: "status 503"},
		{Key: "k8", Route: "price", Original: results.Value{Absent: true}, Problem: "timeout"},
	}}
	j := &run.Judgement
	j.Verdict, j.Results = assertions.Inconclusive, []assertions.Result{j.Results[2], j.Results[5]}
	j.Doubts, j.Notes = []string{"the run stopped at 20s"}, []string{"the replica could not be looked at"}
	j.Results[0].Verdict, j.Results[0].Reason, j.Results[0].When = assertions.Inconclusive, j.Doubts[0], span(0, 20*second)
	j.Results[0].RunInDoubt = true
	j.Results[1].Verdict, j.Results[1].Reason, j.Results[1].Observed, j.Results[1].When = assertions.Inconclusive, "no samples", nil, nil
	return run
}

func simulatedWithoutBounds() Run {
	run := passing()
	rec := run.Recording
	rec.Plan.Simulated, rec.Plan.Steps, rec.Steps, rec.Writes, rec.Usage = true, nil, nil, nil, nil
	rec.End = &results.End{At: 40 * second}
	run.Judgement.Results = nil
	return run
}

// killedAtOnce has nothing but a plan.
func killedAtOnce() Run {
	return Run{Recording: &results.Recording{Plan: passing().Recording.Plan}, Judgement: assertions.Judgement{Verdict: assertions.Inconclusive}}
}

// hostile has the given text wherever text comes from outside.
func hostile(text string) Run {
	run := troubled()
	rec, result := run.Recording, &run.Judgement.Results[1]
	rec.Plan.Profile, rec.Plan.Target, rec.Plan.Workloads[0].Name, rec.End.Stopped, run.Dir = text, text, text, text, text
	rec.Plan.Steps[1].Name, rec.Plan.Steps[1].Type = text, text
	rec.Steps[1] = results.Step{Name: text, Asked: text, Measured: text, Problem: text, ByHand: text}
	rec.Cells[0].Causes = map[string]int64{text: 1}
	rec.End.Unrestored[0] = results.Unrestored{Key: text, Route: text, Original: results.Value{Text: text}, Problem: text}
	result.Assertion.Metric, result.Reason, result.Evidence = text, text, []string{text}
	run.Judgement.Doubts, run.Judgement.Notes = []string{"so " + text}, []string{text}
	return run
}
