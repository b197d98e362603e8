package assertions

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

// The workloads of newRun.
const (
	catalog = iota
	bot
	reprice
	search
	restock
)

// run builds a recording by hand.
type run struct{ *results.Recording }

func span(from, to time.Duration) results.Span { return results.Span{From: from, To: to} }

func newRun(duration time.Duration) run {
	whole := span(0, duration)
	return run{&results.Recording{
		Plan: results.Plan{
			Duration: duration,
			Tick:     100 * ms,
			Workloads: []results.Workload{
				{Name: "catalog", Route: "product", Span: whole},
				{Name: "bot", Route: "product", Absent: true, Span: whole},
				{Name: "reprice", Route: "price", Writes: true, Span: whole},
				{Name: "search", Route: "listing", Span: whole},
				{Name: "restock", Route: "stock", Writes: true, Span: whole},
			},
			Reads: []results.ReadRoute{
				{Name: "product", Value: true, Hit: true, Degraded: true},
				{Name: "listing"},
				{Name: "admin", Value: true},
			},
			Writes: []results.WriteRoute{{Name: "price", SeenBy: []string{"product"}}, {Name: "stock", SeenBy: []string{"admin", "product"}}},
		},
		Samples: map[string][]results.Sample{},
		End:     &results.End{At: duration},
	}}
}

// batch is a number of requests with one fate.
type batch func(c *results.Counts, timed func(service, lag time.Duration, n int64))

func replies(n int64, service, lag time.Duration, more results.Counts) batch {
	return func(c *results.Counts, timed func(time.Duration, time.Duration, int64)) {
		more.Due, more.Sent = n, n
		c.Add(more)
		timed(service, lag, n)
	}
}

func untimed(more results.Counts) batch {
	return func(c *results.Counts, _ func(time.Duration, time.Duration, int64)) { c.Add(more) }
}

func took(n int64, d time.Duration) batch { return replies(n, d, 0, results.Counts{}) }
func hits(n int64) batch                  { return replies(n, ms, 0, results.Counts{Hits: n, HitField: n}) }
func misses(n int64) batch                { return replies(n, ms, 0, results.Counts{HitField: n}) }
func timeouts(n int64) batch              { return untimed(results.Counts{Due: n, Sent: n, Timeouts: n}) }
func dropped(n int64) batch               { return untimed(results.Counts{Due: n, Dropped: n}) }
func lost(n int64) batch                  { return untimed(results.Counts{Due: n, Lost: n}) }

func degraded(n int64) batch {
	return replies(n, ms, 0, results.Counts{Degraded: n, DegradedField: n})
}

func refused(n int64) batch {
	return replies(n, ms/10, 0, results.Counts{Failed: n, Causes: map[string]int64{"connection refused": n}})
}

func delayed(n int64, lag time.Duration) batch {
	if lag > sec {
		return replies(n, ms, lag, results.Counts{Late: n})
	}
	return replies(n, ms, lag, results.Counts{})
}

// cell adds the requests of one tick.
func (r run) cell(at time.Duration, workload int, batches ...batch) run {
	c := results.Cell{At: at, Workload: workload}
	var latencies, services, lags results.Distribution
	for _, b := range batches {
		b(&c.Counts, func(service, lag time.Duration, n int64) {
			if n > 0 {
				latencies.Record(service+lag, n)
				services.Record(service, n)
				lags.Record(lag, n)
			}
		})
	}
	c.Latency, c.Service, c.Lag = latencies.Histogram(), services.Histogram(), lags.Histogram()
	r.Cells = append(r.Cells, c)
	slices.SortStableFunc(r.Cells, func(a, b results.Cell) int { return cmp.Compare(a.At, b.At) })
	return r
}

// each adds the same requests at every second in a span.
func (r run) each(from, to time.Duration, workload int, batches ...batch) run {
	for at := from; at < to; at += sec {
		r.cell(at, workload, batches...)
	}
	return r
}

// step adds a chaos step that keeps its time and recovers some time after its undo.
func (r run) step(name string, from, to, recovery time.Duration) run {
	r.Plan.Steps = append(r.Plan.Steps, results.PlannedStep{Name: name, Span: span(from, to), Evicts: name != "lag"})
	r.Steps = append(r.Steps, results.Step{
		Name: name, Began: from, Confirmed: true, ConfirmedAt: from,
		Undone: true, UndoneAt: to, Recovered: true, RecoveredAt: to + recovery,
	})
	return r
}

// signal samples a function of time every 250ms.
func (r run) signal(name string, kind results.SignalKind, read func(seconds float64) (value, of float64)) run {
	r.Plan.Signals = append(r.Plan.Signals, results.Signal{Name: name, Kind: kind, Source: "test"})
	for at := time.Duration(0); at <= r.Plan.Duration; at += 250 * ms {
		value, of := read(at.Seconds())
		r.Samples[name] = append(r.Samples[name], results.Sample{Signal: name, At: at, Value: value, Of: of})
	}
	return r
}

// queries adds a db_qps counter that runs at base, and at peak from one second to another.
func (r run) queries(base, peak, from, to float64) run {
	return r.signal("db_qps", results.Counter, func(s float64) (float64, float64) {
		return base*s + (peak-base)*(min(max(s, from), to)-from), 0
	})
}

func (r run) with(change func(*results.Recording)) run {
	change(r.Recording)
	return r
}

// failSamples turns a signal's samples in a span into problems.
func (r run) failSamples(name string, from, to time.Duration) run {
	for i, s := range r.Samples[name] {
		if from <= s.At && s.At < to {
			r.Samples[name][i] = results.Sample{Signal: name, At: s.At, Problem: "status 503"}
		}
	}
	return r
}

func (r run) dropSamples(name string, from, to time.Duration) run {
	r.Samples[name] = slices.DeleteFunc(r.Samples[name], func(s results.Sample) bool { return from <= s.At && s.At < to })
	return r
}

func limit(text string) *Limit {
	var l Limit
	if err := l.UnmarshalText([]byte(text)); err != nil {
		panic(err)
	}
	return &l
}

// expectation is one judged assertion. Observed and says are checked if given.
type expectation struct {
	name string
	run
	Assertion
	verdict  Verdict
	observed *float64
	atLeast  bool
	// says is in the reason, the evidence or the notes.
	says string
}

// nothing stands for an Observed of nil.
var nothing = new(math.NaN())

func check(t *testing.T, all []expectation) {
	t.Helper()
	for _, want := range all {
		t.Run(want.name, func(t *testing.T) {
			if err := want.Validate(want.Plan); err != nil {
				t.Fatal(err)
			}
			j := Judge(want.Recording, []Assertion{want.Assertion})
			got := j.Results[0]
			text := strings.Join(slices.Concat([]string{got.Reason}, got.Evidence, j.Notes), "\n")
			t.Logf("%s: %s", got.Assertion, text)
			if got.Verdict != want.verdict || j.Verdict != want.verdict {
				t.Errorf("verdict %s, of the run %s, want %s", got.Verdict, j.Verdict, want.verdict)
			}
			switch {
			case want.observed == nil:
			case (got.Observed == nil) != (want.observed == nothing):
				t.Errorf("observed %v, want %v", got.Observed, *want.observed)
			case got.Observed != nil && math.Abs(*got.Observed-*want.observed) > 0.01*math.Abs(*want.observed):
				t.Errorf("observed %v, want %v", *got.Observed, *want.observed)
			}
			if got.AtLeast != want.atLeast {
				t.Errorf("at least: %v, want %v", got.AtLeast, want.atLeast)
			}
			if !strings.Contains(text, want.says) || got.Reason == "" || len(got.Evidence) > 3 {
				t.Errorf("want a reason, at most three lines of evidence, and the words %q", want.says)
			}
		})
	}
}
