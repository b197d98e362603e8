//go:build !race

package drills_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// Each key is read about once a second, so the entries' lifetime of 4s makes 200 ÷ 5 = 40 queries a second.
// Each replica answers 2 ÷ 60ms = 33.
const incidentProfile = `
duration: 30s
shop:
  ttl: 4s
  database: {replicas: 2, connections: 4, cores: 2, query_time: 60ms, overload: {max_queue: 10}}
keys: {count: 200}
workloads: [{name: catalog, type: zipf, exponent: 0, rate: 200/s}]
assertions:
  - {metric: error_ratio, max: 1%, to: 6s}
  - {metric: error_ratio, max: 1%, every: 1s}
  - {metric: error_ratio, max: 1%, from: 24s}
chaos: `

func TestSweepOneStepStartsAnIncidentAndAnotherEndsIt(t *testing.T) {
	slow.Skip(t)
	const start = "{name: start, at: 6s, "
	for _, c := range []struct {
		steps string
		// cause is empty if the shop bears the steps.
		cause diagnose.Kind
		ends  bool
	}{
		{start + "type: set, set: {ttl: 8s}}", "", true},
		{start + "type: set, set: {ttl: 100ms}}", diagnose.ChangedSetting, false},
		{start + "type: set, set: {ttl: 100ms}}, {name: end, at: 14s, type: set, set: {ttl: 60s}}", diagnose.ChangedSetting, true},
		// Entries that were given 12s are still there when the lifetime is cut, so the trouble comes later.
		{"{name: long, type: set, set: {ttl: 12s}}, " + start + "type: set, set: {ttl: 100ms}}", diagnose.ChangedSetting, false},
		{start + "type: set, for: 8s, set: {database.cores: 1, database.replicas: 1}}", diagnose.ChangedSetting, true},
		{start + "type: lose-replica}", diagnose.LostReplica, false},
		{start + "type: lose-replica}, {name: end, at: 14s, type: set, set: {database.replicas: 3}}", diagnose.LostReplica, true},
		{start + "type: set, set: {cache.shards: 12}}", diagnose.ColdCache, true},
		{start + "type: deploy, for: 2s, roll_back: true}", diagnose.ColdCache, true},
	} {
		path := filepath.Join(t.TempDir(), "incident.yaml")
		check(t, os.WriteFile(path, []byte(incidentProfile+"["+c.steps+"]"), 0o600))
		recording, j := simulate(t, path, profile.Options{})
		for _, step := range recording.Steps {
			if !step.Confirmed || !step.Recovered || step.Problem != "" {
				t.Errorf("%s: a step went %+v", c.steps, step)
			}
		}
		for i, holds := range []bool{true, c.cause == "", c.ends} {
			if result := j.Results[i]; result.Verdict != map[bool]assertions.Verdict{true: assertions.Pass, false: assertions.Fail}[holds] {
				t.Errorf("%s: %s is a %s: %s", c.steps, result.Assertion, result.Verdict, result.Reason)
			}
		}
		cause := diagnose.Explain(recording, j)[1]
		if c.cause != "" && (cause == nil || cause.Kind != c.cause || cause.Summary.Fault.Name != "start") {
			t.Errorf("%s: the cause is %+v", c.steps, cause)
		}
	}
}
