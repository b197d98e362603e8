//go:build !race

package drills_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		for out, times := range map[*bytes.Buffer]int{&terminal: 1, &markdown: 1, &junit: 2, &page: 2} {
			if strings.Count(out.String(), "Defences:") != times {
				t.Errorf("want the cause %d times in:\n%s", times, out)
			}
		}
		if strings.Count(summary.String(), `"kind": "`+string(want)+`"`) != 2 {
			t.Errorf("summary.json lacks %s under each bound", want)
		}
	}
}
