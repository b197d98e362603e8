package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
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
	for _, text := range []string{render(t, terminal(Style{}), run), render(t, Markdown, run), fmt.Sprint(run.Judgement.Doubts, NewView(run).Bounds[0].Why(), NewView(run).Bounds[1].Why(), NewView(run).Totals())} {
		if strings.Count(text, "stopped early") != 1 || !strings.Contains(text, "2 of 2 ran until the stop at 20s") {
			t.Errorf("got\n%s", text)
		}
	}
}
