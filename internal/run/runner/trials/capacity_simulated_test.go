//go:build !race

package trials

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

// From 1s to 2s, a tenth of the reads go to a database that cannot answer most of them in time.
const briefOverload = `{duration: 8s, keys: {count: 100},
	shop: {ttl: none, warm: all, timeout: 100ms, retries: 0, database: {connections: 1}},
	workloads: [{name: reads, type: zipf, rate: 2000/s}, {name: burst, type: enumeration, rate: 240/s, at: 1s, for: 1s}],
	assertions: [%s]}`

func TestSweepATrialStopsOnlyOnceItCannotPass(t *testing.T) {
	for bound, want := range map[string]assertions.Verdict{
		"{metric: error_ratio, max: 0.1%}":                        assertions.Fail,
		"{metric: error_ratio, max: 3%, every: 1s}":               assertions.Fail,
		"{metric: latency, percentile: 99.5, max: 50ms}":          assertions.Fail,
		"{metric: latency, percentile: 97, max: 50ms, every: 1s}": assertions.Fail,
		"{metric: db_demand, max: 100/s, every: 1s}":              assertions.Fail,
		// These are broken after two seconds, and hold over all eight.
		"{metric: error_ratio, max: 2%}":               assertions.Pass,
		"{metric: latency, percentile: 98, max: 50ms}": assertions.Pass,
		// This one leaves the overload out.
		"{metric: error_ratio, max: 0.1%, from: 3s}": assertions.Pass,
	} {
		p, err := profile.Parse("p.yaml", fmt.Appendf(nil, briefOverload, bound), profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		judged, _, err := simulateRun(t.Context(), runner.Job{Profile: p, Quiet: true}, true)
		if err != nil {
			t.Fatal(err)
		}
		end := judged.Recording.End
		if judged.Judgement.Verdict != want || isCutShort(judged.Recording) != (want == assertions.Fail) || want == assertions.Fail && end.At > 6*time.Second {
			t.Errorf("%s: %s, and ended as %+v", bound, judged.Judgement.Verdict, end)
		}
	}
}
