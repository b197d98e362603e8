//go:build !race

package drills_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/report/html"
)

func TestSweepCausesIgnoreNamesAndNeedNoSignals(t *testing.T) {
	slow.Skip(t)
	const common = `version: 1
name: stampede
duration: 6s
keys: {count: 500, format: "k${n}"}
workloads: [{name: bot, type: zipf, exponent: 0.5, rate: 300/s}]
assertions: [{metric: hit_ratio, min: 90%, every: 1s}, {metric: hit_ratio, min: 80%, every: 1s}]
`
	for rest, want := range map[string]diagnose.Kind{
		"shop: {ttl: 60s, warm: {top: 500, age: 57s}}":                                               diagnose.ManyKeys,
		"shop: {warm: none}":                                                                         diagnose.ColdCache,
		"shop: {warm: all}\nchaos: [{name: kill-shard, type: flush, at: 3s}]":                        diagnose.ColdCache,
		"shop: {warm: all}\nchaos: [{name: flush, type: kill-shard, shard_of: k7, at: 2s, for: 3s}]": diagnose.DeadShard,
	} {
		path := filepath.Join(t.TempDir(), "scan.yaml")
		if err := os.WriteFile(path, []byte(common+rest), 0o600); err != nil {
			t.Fatal(err)
		}
		recording, j := simulate(t, path, profile.Options{Seed: new(uint64(1))})
		recording.Samples, recording.Plan.Signals = nil, nil
		if cause := diagnose.Explain(recording, j)[0]; cause == nil || cause.Kind != want {
			t.Errorf("%s: got %+v, want %s", rest, cause, want)
		}

		var terminal, markdown, junit, summary, page bytes.Buffer
		view := report.NewView(report.Run{Recording: recording, Judgement: j})
		for _, err := range []error{
			view.Terminal(&terminal, report.Style{}), view.Markdown(&markdown), view.JUnit(&junit), view.Summary(&summary),
			html.Report(&page, view),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		for out, times := range map[*bytes.Buffer]int{&terminal: 1, &markdown: 1, &junit: 2} {
			if strings.Count(out.String(), "Likely cause:") != times {
				t.Errorf("want the cause %d times in:\n%s", times, out)
			}
		}
		if !strings.Contains(page.String(), "Likely cause:") {
			t.Errorf("the page lacks the cause of %s", rest)
		}
		if strings.Count(summary.String(), `"kind": "`+string(want)+`"`) != 3 {
			t.Errorf("summary.json lacks %s in its finding, or under each bound", want)
		}
	}
}

// explainText simulates a profile, and returns the causes of its broken bounds.
func explainText(t *testing.T, text string, seed uint64) (causes []*report.Cause) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "load.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	recording, j := simulate(t, path, profile.Options{Seed: &seed})
	for _, b := range report.NewView(report.Run{Recording: recording, Judgement: j}).Bounds {
		if b.Verdict == assertions.Fail {
			causes = append(causes, cmp.Or(b.Cause, &report.Cause{}))
		}
	}
	return causes
}

func TestSweepOneEventGetsOneCauseUnderEveryBound(t *testing.T) {
	slow.Skip(t)
	const bounds = `
assertions:
  - {metric: latency, percentile: 99, max: 80ms, every: 1s}
  - {metric: error_ratio, max: 1%}
  - {metric: hit_ratio, min: 96%, every: 1s}
  - {metric: hit_ratio, min: 99%}
  - {metric: db_demand, max: 8/s, every: 1s, from: 1s}
`
	const onePage = "duration: 10s\nkeys: {count: 1, format: \"k${n}\"}\nworkloads: [{name: r, type: hot-key, key: k1, rate: 200/s}]\n"
	const shard = `duration: 8s
keys: {count: 5000, format: "k${n}"}
workloads:
  - {name: readers, type: zipf, exponent: 0.6, rate: 500/s}
  - {name: surge, type: hot-key, key: k100, at: 3s, rate: 600/s}
`
	const ramp = `duration: 12s
keys: {count: 5000, format: "k${n}"}
workloads: [{name: r, type: zipf, rate: 100/s}, {name: s, type: zipf, at: 4s, stages: [{rate: 900/s, over: 8s}]}]
assertions: [{metric: latency, percentile: 99, max: 250ms, every: 1s}, {metric: error_ratio, max: 1%}, {metric: db_demand, max: 150/s, every: 1s}]
`
	for _, test := range []struct {
		name, profile string
		seeds         uint64
		want          diagnose.Kind
		never         string
	}{
		{"one page expires", onePage + "shop: {ttl: 3900ms, warm: all, database: {query_time: 120ms, connections: 50}}" + bounds, 20, diagnose.Herd, ""},
		{"one page expires every second", onePage + "shop: {ttl: 900ms, warm: all, database: {query_time: 100ms, connections: 50}}" + bounds, 5, diagnose.Herd, ""},
		{"its readers time out", onePage + "shop: {ttl: 4s, warm: all, defences: [jitter], database: {query_time: 900ms, connections: 2}}" + bounds, 5, diagnose.Herd, ""},
		{"a shard past its limit", shard + "shop: {warm: all, defences: [jitter, replica-reads], cache: {shards: 6, replicas: 1, max_ops: 200/s}, database: {connections: 2, query_time: 40ms}}" + bounds,
			2, diagnose.SaturatedShard, "cache replicas"},
		{"a surge that goes on", ramp + "shop: {warm: {top: 300}, database: {connections: 4, query_time: 40ms}}", 3, diagnose.RisingLoad, "trigger over"},
	} {
		for seed := range test.seeds {
			causes := explainText(t, test.profile, seed)
			if len(causes) < 2 {
				t.Errorf("%s, seed %d: %d bounds were broken", test.name, seed, len(causes))
			}
			for i, cause := range causes {
				if cause.Kind != test.want || test.never != "" && strings.Contains(fmt.Sprint(cause), test.never) {
					t.Errorf("%s, seed %d, broken bound %d: want %s without %q, got %v", test.name, seed, i, test.want, test.never, cause)
				}
			}
		}
	}
}

func TestSweepNoDefenceThatIsOnIsAdvised(t *testing.T) {
	slow.Skip(t)
	const common = `duration: 6s
keys: {count: 500, format: "k${n}"}
workloads: [{name: r, type: zipf, exponent: 0.5, rate: 300/s}]
chaos: [{name: expiry, type: expire, top: 500, at: 3s}]
assertions: [{metric: hit_ratio, min: 90%, every: 1s}]
`
	for defences, advised := range map[string]bool{"[]": true, "[jitter]": false} {
		cause := explainText(t, common+"shop: {warm: all, defences: "+defences+"}", 1)[0]
		if cause.Kind != diagnose.ManyKeys || slices.Contains(cause.Defences, "add jitter to TTLs") != advised {
			t.Errorf("with %s: %v", defences, cause)
		}
	}
}
