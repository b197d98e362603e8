//go:build !race

package trials

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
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

// searchWithShortTrials shortens any trial of over 4,000 requests. It also reports whether the plan was allowed short trials.
func searchWithShortTrials(t *testing.T, text string, budget float64) (_ capacity.Variant, shortPlan bool) {
	dir := t.TempDir()
	s := Search{
		Source: filepath.Join(dir, "p.yaml"), Options: profile.Options{Secrets: &secrets.Registry{}}, Budget: budget,
		Settings: capacity.Settings{Start: 1, Max: 32, Growth: 2, Precision: 0.1, Repeats: 1, Need: 1, ShortTrial: 2000},
	}
	err := cmp.Or(os.WriteFile(s.Source, []byte(text), 0o644), s.Load(connect.Simulable))
	if err != nil {
		t.Fatal(err)
	}
	folder, err := capacity.CreateFolder(filepath.Join(dir, "out"), "p", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	found, err := s.Run(t.Context(), &runner.Runner{Simulated: true, Watch: runner.Watch{Say: func(string) {}}}, folder, nil)
	if err != nil {
		t.Fatal(err)
	}
	v := found.Variants[0]
	isShort := func(trial capacity.Trial) bool { return trial.Shortened > 0 }
	passedWhole := func(trial capacity.Trial) bool {
		return trial.Scale == v.Scale && trial.Verdict == assertions.Pass && !isShort(trial)
	}
	if !slices.ContainsFunc(v.Trials, isShort) || !slices.ContainsFunc(v.Trials, passedWhole) {
		t.Errorf("want short trials, and a whole one that passed at the answer: %+v", v)
	}
	return v, found.Settings.ShortTrial+s.Settings.ShortTrial > 0
}

func TestSweepShortTrialsFindASteadyLimit(t *testing.T) {
	v, shortPlan := searchWithShortTrials(t, `{duration: 30s, keys: {count: 50}, shop: {ttl: none, cache: {shards: 1, max_ops: 400/s}},
		workloads: [{name: reads, type: zipf, rate: 50/s, arrivals: even}], assertions: [{metric: latency, percentile: 99, max: 500ms}]}`, 60_000)
	isShort := func(c capacity.Case) bool { return c.Shortened && c.Trials > 0 }
	if v.PeakRate < 370 || v.PeakRate > 415 || !shortPlan || !slices.ContainsFunc(v.Losses, isShort) {
		t.Errorf("%+v", v)
	}
}

// The one key expires once in the run, and its readers then all query the database. No short trial lasts until then.
func TestSweepAWholeTrialCorrectsShortOnes(t *testing.T) {
	v, shortPlan := searchWithShortTrials(t, `{duration: 20s, keys: {count: 1},
		shop: {ttl: 19s, cache: {shards: 1, max_ops: 400/s}, database: {connections: 1, query_time: 50ms}},
		workloads: [{name: reads, type: zipf, rate: 50/s, arrivals: even}], assertions: [{metric: latency, percentile: 100, max: 400ms}]}`, 0)
	misled := slices.ContainsFunc(v.Trials, func(trial capacity.Trial) bool { return trial.Verdict == assertions.Pass && trial.PeakRate > 300 })
	if !misled || v.PeakRate > 200 || shortPlan {
		t.Errorf("%+v", v)
	}
}
