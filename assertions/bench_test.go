package assertions

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// minuteOf records a minute in ticks of 100ms, in which each workload sends 100 requests a second.
func minuteOf(b *testing.B, workloads int) []byte {
	b.Helper()
	plan := results.Plan{
		Duration: time.Minute, Tick: 100 * ms, Strict: true, Reads: []results.ReadRoute{{Name: "page", Value: true, Hit: true}},
		Signals: []results.Signal{{Name: "db_qps", Kind: results.Counter}},
	}
	for i := range workloads {
		plan.Workloads = append(plan.Workloads, results.Workload{Name: fmt.Sprint("w", i), Route: "page", Span: span(0, plan.Duration)})
	}
	var file bytes.Buffer
	recorder, random := results.NewRecorder(&file, plan, func(text string) string { return text }), rand.New(rand.NewPCG(1, 2))
	var queries float64
	for at := time.Duration(0); at <= plan.Duration; at += 10 * ms {
		if at%(250*ms) == 0 {
			recorder.Sample(results.Sample{Signal: "db_qps", At: at, Value: queries})
		}
		for i := 0; i < workloads && at < plan.Duration; i++ {
			sent, hit := at+time.Duration(random.IntN(200))*time.Microsecond, random.IntN(20) > 0
			recorder.Request(&results.Outcome{
				Workload: i, Due: at, Sent: sent, Ended: sent + time.Duration(random.ExpFloat64()*float64(2*ms)), Marks: results.Marks{Hit: hit, HitField: true},
			})
			if !hit {
				queries++
			}
		}
	}
	if err := recorder.Finish(plan.Duration, results.End{At: plan.Duration}); err != nil {
		b.Fatal(err)
	}
	return file.Bytes()
}

// manyBounds all hold, and no two are alike. Half of those on requests are about one workload, and half about all.
func manyBounds(count, workloads int) []Assertion {
	list := make([]Assertion, count)
	for i := range list {
		a := []Assertion{
			{Metric: "latency", Percentile: 99, Max: &Limit{Value: 1, Unit: Seconds}},
			{Metric: "error_ratio", Max: &Limit{Value: 0.01, Unit: Ratio}},
			{Metric: "hit_ratio", Min: &Limit{Value: 0.5, Unit: Ratio}},
			{Metric: "latency", Percentile: 50, Max: &Limit{Value: 1, Unit: Seconds}},
			{Metric: "db_qps", Max: &Limit{Value: 1e6, Unit: PerSecond}},
		}[i%5]
		if i%2 == 0 && a.Metric != "db_qps" {
			a.Workload = fmt.Sprint("w", i%workloads)
		}
		if i%3 > 0 {
			a.Every = sec
		}
		a.From = time.Duration(i%7) * sec
		list[i] = a
	}
	return list
}

// The target is under 3s for 200 of each, and a time that grows no faster than their product.
func BenchmarkJudge(b *testing.B) {
	for _, workloads := range []int{50, 200} {
		file := minuteOf(b, workloads)
		for _, count := range []int{50, 200} {
			b.Run(fmt.Sprintf("%d-assertions-%d-workloads", count, workloads), func(b *testing.B) {
				rec, err := results.Stream(bytes.NewReader(file))
				if err != nil {
					b.Fatal(err)
				}
				list := manyBounds(count, workloads)
				for b.Loop() {
					for _, result := range Judge(rec, list).Results {
						if result.Verdict != Pass {
							b.Fatalf("%s: %s", result.Assertion, result.Reason)
						}
					}
				}
			})
		}
	}
}
