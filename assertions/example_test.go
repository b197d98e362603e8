package assertions_test

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

func ExampleJudge() {
	recording := &results.Recording{
		Plan: results.Plan{
			Duration: time.Second, Tick: time.Second,
			Workloads: []results.Workload{{Name: "catalog", Route: "product", Span: results.Span{To: time.Second}}},
			Reads:     []results.ReadRoute{{Name: "product", Hit: true}},
		},
		Cells: []results.Cell{{Counts: results.Counts{Due: 1000, Sent: 1000, Failed: 20}}},
		End:   &results.End{At: time.Second},
	}
	judgement := assertions.Judge(recording, []assertions.Assertion{
		{Metric: "error_ratio", Max: &assertions.Limit{Value: 0.01, Unit: assertions.Ratio}},
		// No reply said whether it was a hit, so this bound is neither kept nor broken.
		{Metric: "hit_ratio", Min: &assertions.Limit{Value: 0.9, Unit: assertions.Ratio}},
	})
	for _, result := range judgement.Results {
		fmt.Printf("%s: %s\n", result.Assertion, result.Verdict)
	}
	fmt.Println("run:", judgement.Verdict)
	// Output:
	// error_ratio ≤ 1%: fail
	// hit_ratio ≥ 90%: inconclusive
	// run: fail
}
