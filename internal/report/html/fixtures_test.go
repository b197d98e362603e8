package html

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/results"
)

const (
	second  = time.Second
	hostile = `</script><img src="http://127.0.0.1:1/x" onerror="window.pwned=1"><script>window.pwned=1</script>'"{{.}}<!--` + "\u202e"
)

func took(n int64, d time.Duration) results.Histogram {
	var all results.Distribution
	all.Record(d, n)
	return all.Histogram()
}

// incident has the given name wherever text comes from outside. A cell and a sample
// come each second, but at 20s all is bad, at 30s nothing replies, and 40s to 43s is not sampled.
func incident(name string, length time.Duration) *report.View {
	rec := &results.Recording{
		Plan: results.Plan{
			Profile: name, Target: name, Command: []string{"cachedrill", "run", name, "--set", "a=b c"}, Simulated: true, Duration: length, Tick: second,
			Workloads: []results.Workload{{Name: name, Route: "product", Span: results.Span{To: length}}},
			Reads:     []results.ReadRoute{{Name: "product", Hit: true}},
			Signals:   []results.Signal{{Name: "db_demand", Kind: results.Counter}, {Name: name, Kind: results.Gauge}},
			Steps:     []results.PlannedStep{{Name: name, Type: "flush", Span: results.Span{From: 19 * second, To: 22 * second}}},
		},
		Steps:    []results.Step{{Name: name, Began: 19 * second, Confirmed: true, Undone: true, UndoneAt: 22 * second, Recovered: true, RecoveredAt: 24 * second, Asked: name}},
		HotKeys:  []results.HotKeys{{Reads: []results.KeyCount{{Key: "k1", Count: 7}, {Key: name, Count: 5}}}, {Reads: []results.KeyCount{{Key: name, Count: 5}}}},
		Samples:  map[string][]results.Sample{},
		Warnings: []string{name},
		End:      &results.End{At: length, Unrestored: []results.Unrestored{{Key: name}}},
	}
	quick, queries := took(1000, time.Millisecond), 0.0
	for at := time.Duration(0); at <= length; at += second {
		if at <= 40*second || at >= 43*second {
			rec.Samples["db_demand"] = append(rec.Samples["db_demand"], results.Sample{At: at, Value: queries})
			rec.Samples[name] = append(rec.Samples[name], results.Sample{At: at, Value: 3})
		}
		cell := results.Cell{At: at, Counts: results.Counts{Due: 1000, Sent: 1000, Hits: 987, HitField: 1000}, Latency: quick, Service: quick}
		queries += 13
		switch at {
		case 20 * second:
			slow := took(1000, second/2)
			cell.Hits, cell.Latency, cell.Service, queries = 100, slow, slow, queries+887
		case 30 * second:
			cell = results.Cell{At: at, Counts: results.Counts{Due: 1000, Sent: 1000, Timeouts: 1000, Causes: map[string]int64{name: 1}}}
		}
		if at < length {
			rec.Cells = append(rec.Cells, cell)
		}
	}
	judgement := assertions.Judge(rec, []assertions.Assertion{
		{Metric: "db_demand", Max: &assertions.Limit{Value: 500, Unit: assertions.PerSecond}, Every: second, To: new(35 * second)},
		{Metric: "hit_ratio", Workload: name, Min: &assertions.Limit{Value: 0.9, Unit: assertions.Ratio}, Every: second, To: new(25 * second)},
		{Metric: name, Max: &assertions.Limit{Value: 5, Unit: assertions.Number}, To: new(35 * second)},
	})
	judgement.Results = append(judgement.Results, assertions.Result{
		Assertion: assertions.Assertion{Metric: "stale_window", Max: &assertions.Limit{Value: 1, Unit: assertions.Seconds}},
		Verdict:   assertions.Fail, Reason: name, Evidence: []string{name},
		Unit: assertions.Seconds, Observed: new(8.0), When: &results.Span{From: 10 * second, To: 18 * second}, Scope: []results.Span{{To: length}},
		Windows: []assertions.StaleWindow{{
			Key: name, Route: "product", Stale: results.Value{Text: name}, EvictedBy: name, AtLeast: true,
			Written: 10 * second, Known: 10 * second, FirstFresh: 12 * second, LastStale: 18 * second, Age: 8 * second,
		}},
	})
	return report.NewView(report.Run{Recording: rec, Judgement: judgement})
}

func search(name string) Search {
	s := Search{Title: name, Headline: name, Stopped: name, Verdict: assertions.Pass, Command: []string{name}}
	for n, variant := range []string{name, "other"} {
		v := Variant{Name: variant, Facts: []facts.Fact{{Subject: name, Text: name}}}
		v.Tables = []Table{{Title: "Fixes", Note: name, Rows: [][]string{{"Fix", "Buys"}, {name, name}}}}
		for repeat, scale := range []float64{1, 2 + float64(n), 1} {
			v.Trials = append(v.Trials, Trial{Scale: scale, Verdict: assertions.Pass, Detail: name, Report: "trials/1/report.html", P99: new(scale / 10), P50: new(scale / 100),
				Uses: []resource.Use{{Resource: resource.Database, Peak: scale / 4}}, Bounds: []report.TrialBound{
					{Bound: name, Unit: assertions.PerSecond, Observed: new(scale*100 - float64(repeat)), Max: new(250.0)},
				}})
		}
		s.Variants = append(s.Variants, v)
	}
	return s
}

func exploration(name string) *report.Exploration {
	return &report.Exploration{
		Verdict: assertions.Fail, Profile: name, Command: []string{name}, Stopped: name, NotUndone: name, Measurements: []facts.Fact{{Subject: name, Text: name}},
		Findings: []report.Finding{{
			ID: 2, Severity: "stale data", Profile: "findings/2.yaml", Report: "trials/007/report.html", Reproduced: 4, Tries: 5,
			Bound: name, Reason: name, Command: name, Steps: []string{name}, FoundBy: []string{name}, Explanation: &report.Cause{Summary: name, Defences: []string{"tombstones"}},
		}},
		Aims:     []report.Aim{{Name: name, Verdict: assertions.Fail, Findings: []int{2}}, {Name: name, Verdict: assertions.Pass, Trials: 3}},
		NotTried: []report.NotTried{{Name: name, Reason: name, Key: "explore.faults"}},
		Trials:   []report.ExploreTrial{{Number: 1, Aim: name, Reason: name}},
	}
}

func comparison(name string) report.Comparison {
	rows := []report.ComparisonRow{{Label: name, Change: name, Kept: assertions.Fail, After: report.Reading{Text: name, Verdict: assertions.Fail}}}
	return report.Comparison{Before: incident(name, 50*second), After: incident(name, time.Minute), Margin: new(0.1), Bounds: rows, Figures: rows, Notes: []string{name}}
}

func rendered[T any](t *testing.T, write func(io.Writer, T) error, subject T) string {
	t.Helper()
	var text bytes.Buffer
	if err := write(&text, subject); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// plotIn reads a page's data back. A gap reads as 0.
func plotIn(t *testing.T, page string) (p plot) {
	t.Helper()
	if err := json.Unmarshal([]byte(regexp.MustCompile(`id="plot">(.*)</script>`).FindStringSubmatch(page)[1]), &p); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p plot) find(t *testing.T, title, name string) (*chart, line) {
	t.Helper()
	for _, c := range p.Charts {
		for _, l := range c.Lines {
			if c.Title == title && l.Name == name {
				return c, l
			}
		}
	}
	t.Fatalf("there is no line %q on a chart %q", name, title)
	return nil, line{}
}

// interrupted was stopped while its fault was in force.
func interrupted(name string) *report.View {
	rec := incident(name, 21*second).Recording
	rec.Plan.Duration, rec.End.Stopped = time.Minute, "interrupted"
	rec.Steps[0].Undone, rec.Steps[0].Recovered = false, false
	return judged(rec, assertions.Assertion{Metric: "db_demand", Max: &assertions.Limit{Value: 500, Unit: assertions.PerSecond}, Every: second})
}

func judged(rec *results.Recording, bounds ...assertions.Assertion) *report.View {
	return report.NewView(report.Run{Recording: rec, Judgement: assertions.Judge(rec, bounds)})
}

// leaky has 100 leaked replies, of which 30 broke two rules.
func leaky(name string) *report.View {
	rec := incident(name, 15*second).Recording
	rec.Steps, rec.Plan.Steps = nil, nil
	rec.Plan.Workloads[0].Personas = []string{"anna", name}
	rec.Plan.Rules = []results.Rule{
		{Persona: "anna", Kind: results.Private}, {Persona: name, Kind: results.MustSee, Field: "json: currency", Quote: "EUR"},
	}
	rec.Cells[3].Privacy = results.Privacy{Searched: 1000, Leaks: 100}
	rec.Leaks = []results.Leak{
		{Rule: 0, Viewer: name, Owner: "anna", Count: 55, First: 3 * second, Last: 3900 * time.Millisecond, Key: name},
		{Rule: 1, Viewer: name, Count: 70, Shared: 30, First: 3 * second, Last: 3 * second, Key: "k1", Seen: "USD"},
		{Rule: results.AnotherKey, Count: 5, First: 3 * second, Last: 3 * second, Key: "k1", Stray: results.Stray{Of: name}},
	}
	return judged(rec, assertions.Assertion{Metric: "leaks", Max: &assertions.Limit{Unit: assertions.Number}})
}
