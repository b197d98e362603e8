//go:build !race

package engine

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/results"
)

func TestSweepAProfileSetsThePoolsRules(t *testing.T) {
	slow.Skip(t)
	const profile = `
duration: 30s
shop:
  ttl: 10s
  database: {connections: 4, query_time: {median: 15ms, p99: 80ms}}
keys: {count: 1500}
workloads: [{name: catalog, type: zipf, exponent: 0, rate: 800/s}]
chaos: [{name: slow, type: slow-database, query_time: 200ms, at: 2s, for: 6s}]
assertions: [{metric: hit_ratio, min: 70%, from: 25s}]
`
	for rules, want := range map[string]assertions.Verdict{"": assertions.Fail, "queue: lifo": assertions.Pass, "max_queue: 20": assertions.Pass} {
		p := parse(t, profile, fmt.Sprintf("shop.database.overload={%s}", rules))
		var file bytes.Buffer
		if err := simulateInto(p, &file); err != nil {
			t.Fatal(err)
		}
		recording, err := results.Read(&file)
		if err != nil {
			t.Fatal(err)
		}
		if step := recording.Steps[0]; !step.Confirmed || !step.Recovered {
			t.Errorf("with {%s}, the slowdown went %+v", rules, step)
		}
		if got := assertions.Judge(recording, p.Assertions); got.Verdict != want {
			t.Errorf("with {%s}, got %s: %s", rules, got.Verdict, got.Results[0].Reason)
		}
	}
}
