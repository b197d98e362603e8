package calibrate

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/results"
)

var seeds = flag.Int("seeds", 1, "calibrate each known shop from this many sets of runs")

const (
	poolBound   = "{ttl: 3s, servers: 1, database: {connections: 6, query_time: {median: 40ms, p99: 110ms}}}"
	workerBound = "{ttl: 5s, servers: 1, workers: 12, page_time: {median: 30ms, p99: 70ms}, network_time: 10ms, database: {connections: 50, query_time: 20ms}}"
	inBurst     = "workloads.catalog.arrivals=bursts"
)

func load(t *testing.T, shop string, options profile.Options) *profile.Profile {
	t.Helper()
	p, err := profile.Parse("known.yaml", []byte(`
duration: 15s
shop: `+shop+`
keys: {count: 2000, format: "k${n}"}
workloads: [{name: catalog, type: zipf, exponent: 0.9, rate: 100/s}]
assertions: [{metric: latency, percentile: 99, max: 1s, read: product}]
`), options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// record saves a simulation as a real run would have been saved, so that no test depends on the machine's speed.
func record(t *testing.T, p *profile.Profile, change func(*results.Plan)) string {
	t.Helper()
	folder, err := saved.Create(t.TempDir(), p.Name, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Recording.Close()
	_, err = (&runner.Runner{Simulated: true}).Record(t.Context(), runner.Job{Profile: p, Admit: func(prepared *preflight.PreparedRun) error {
		prepared.Plan.Traced, prepared.Plan.Simulated = true, false
		if change != nil {
			change(&prepared.Plan)
		}
		return runner.SaveProfile(p, folder)
	}}, folder.Recording, nil)
	if err != nil {
		t.Fatal(err)
	}
	return folder.Path
}

func firstLimit(t *testing.T, p *profile.Profile) predict.Limit {
	t.Helper()
	limits := connect.Limits(p)
	if len(limits) == 0 {
		t.Fatal("the shop has no limit")
	}
	return limits[0]
}

// gentleRuns makes a plain run and one in bursts, at a share of the shop's limit.
func gentleRuns(t *testing.T, shop string, share float64, seed uint64) []*run {
	t.Helper()
	scale := share * firstLimit(t, load(t, shop, profile.Options{})).Scale
	runs, err := openRuns([]string{
		record(t, load(t, shop, profile.Options{Scale: scale, Seed: new(2 * seed)}), nil),
		record(t, load(t, shop, profile.Options{Scale: scale, Seed: new(2*seed + 1), Set: []string{inBurst}}), nil),
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range runs {
		for i := range r.reads {
			r.reads[i].Disturbed = false
		}
	}
	return runs
}

func calibrated(t *testing.T, runs []*run) (result *Result, model *profile.Profile, text string) {
	t.Helper()
	result, err := fromRuns(t.Context(), runs)
	if err != nil {
		t.Fatal(err)
	}
	model, err = profile.Parse("model.yaml", result.Profile, profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = report.Sections(&out, result.Sections(), report.Style{Width: 300})
	if err != nil {
		t.Fatal(err)
	}
	return result, model, out.String()
}

func unlabel(r *run) {
	r.guessed = true
	for i := range r.reads {
		r.reads[i].Hit, r.reads[i].Miss = false, false
	}
}

func TestSweepKnownShopsGiveTheirLimits(t *testing.T) {
	t.Parallel()
	sampleEntries := func(r *run) {
		r.rec.EntryKinds = []results.EntryKind{
			{Shape: "session:*", Sampled: 3000, Longest: time.Hour},
			{Shape: "product:*", Keyed: true, Sampled: 900, Longest: time.Minute, Size: 2048},
			{Shape: "views:*", Keyed: true, Sampled: 500, Longest: 15 * time.Second},
			{Shape: "product:*:stock", Keyed: true, Sampled: 100, Longest: 1950 * time.Millisecond},
		}
	}
	for _, c := range []struct {
		name, shop string
		// counted keeps what the cache and the database said of themselves.
		counted bool
		change  func(*run)
		want    string
	}{
		{"pool", poolBound, false, nil, "ttl: 3"},
		{"workers", workerBound, false, nil, "network_time"},
		{"one worker", "{ttl: 5s, servers: 1, workers: 1, page_time: {median: 2ms, p99: 5ms}, database: {query_time: 4ms}}", false, nil, "workers: 1 "},
		{"cores", "{ttl: 3s, servers: 1, database: {connections: 40, cores: 2, query_time: {median: 12ms, p99: 30ms}}}",
			false, func(r *run) { r.stated["database.connections"] = "40" }, "cores: 2 "},
		{"entries", "{servers: 1, database: {connections: 4}, entries: {product: {ttl: 60s, query_time: 15ms}, stock: {ttl: 2s, query_time: 10ms}, reviews: {ttl: 15s, query_time: 30ms}}}",
			false, sampleEntries, "page-views:"},
		{"workers without a hit field", workerBound, true, unlabel, "workers"},
		{"pages that all hit", "{ttl: none, servers: 1, workers: 4, page_time: {median: 12ms, p99: 25ms}}", true, unlabel, "ttl: none"},
	} {
		for seed := range uint64(*seeds) {
			t.Run(fmt.Sprint(c.name, " ", seed), func(t *testing.T) {
				t.Parallel()
				runs := gentleRuns(t, c.shop, 0.45, seed+1)
				for _, r := range runs {
					if !c.counted {
						readWhole(t, r).Readings = nil
					}
					if c.change != nil {
						c.change(r)
					}
				}
				result, model, text := calibrated(t, runs)
				got, want := firstLimit(t, model), firstLimit(t, load(t, c.shop, profile.Options{}))
				t.Logf("%s at %.3g times the true limit", got.Resource, got.Scale/want.Scale)
				if got.Resource != want.Resource || !near(got.Scale, want.Scale, 1.15) || result.Resource != want.Resource || !near(result.Limit, 100*want.Scale, 1.15) ||
					result.Verdict != assertions.Pass || !strings.Contains(string(result.Profile), c.want) {
					t.Errorf("the model runs out of %s at %.3g, and the shop of %s at %.3g; want %q in it\n%s", got.Resource, got.Scale, want.Resource, want.Scale, c.want, text)
				}
			})
		}
	}
}

func TestSweepRunsThatAreTooGentleSaySo(t *testing.T) {
	t.Parallel()
	const roomy = "{ttl: 100ms, database: {connections: 200, query_time: {median: 20ms, p99: 60ms}}}"
	runs, err := openRuns([]string{record(t, load(t, roomy, profile.Options{}), nil)})
	if err != nil {
		t.Fatal(err)
	}
	readWhole(t, runs[0]).Readings = nil
	result, model, text := calibrated(t, runs)
	if result.Verdict != assertions.Inconclusive || result.Resource != resource.Unknown || !strings.Contains(text, "TOO GENTLE") || !strings.Contains(text, inBurst) {
		t.Errorf("got %v:\n%s", result.Verdict, text)
	}
	got, truth := firstLimit(t, model).Scale, firstLimit(t, load(t, roomy, profile.Options{})).Scale
	if got < 1 || got > truth {
		t.Errorf("the model bears %.3g times the run, which the shop bears %.3g times", got, truth)
	}

	runs[0].stated["database.connections"] = "200"
	_, model, text = calibrated(t, runs)
	if model.Shop.Database.Connections != 200 || !strings.Contains(text, "200, assumed: database.connections in the profile") {
		t.Errorf("the stated pool was not used:\n%s", text)
	}
}

func TestSweepStatedValuesAreChecked(t *testing.T) {
	t.Parallel()
	runs := gentleRuns(t, poolBound, 0.45, 1)
	runs[0].stated = map[string]string{"database.connections": "2", "cache.ttl": "10m", "database.query_time": "5ms"}
	result, _, text := calibrated(t, runs)
	for key := range runs[0].stated {
		if result.Verdict != assertions.Fail || !strings.Contains(text, key+" is ") {
			t.Errorf("a wrong %s got %v:\n%s", key, result.Verdict, text)
		}
	}

	runs[0].stated = map[string]string{"database.connections": "6", "cache.ttl": "3s", "database.query_time": "44ms"}
	result, model, text := calibrated(t, runs)
	if result.Verdict != assertions.Pass || model.Shop.Database.Connections != 6 || model.Shop.TTL.String() != "3s" {
		t.Errorf("the right values got %v:\n%s", result.Verdict, text)
	}
	worst, err := profile.Parse("model.yaml", result.Profile, profile.Options{Set: model.Calibration.Worst()})
	if err != nil || firstLimit(t, worst).Scale >= firstLimit(t, model).Scale {
		t.Errorf("the worst end of the ranges is no worse: %v, %v", model.Calibration.Worst(), err)
	}
}

func TestSweepHitsThatTheGeneratorHeldUpStillCount(t *testing.T) {
	t.Parallel()
	for _, every := range []int{1, 4} {
		runs := gentleRuns(t, poolBound, 0.2, 1)[:1]
		hits, misses := runs[0].counts()
		for i := 0; i < len(runs[0].reads); i += every {
			runs[0].reads[i].Disturbed = runs[0].reads[i].Hit
		}
		result, _, text := calibrated(t, runs)
		if result.model.missShare != misses/(hits+misses) || strings.Contains(text, "stood still") != (every == 1) {
			t.Errorf("with one hit in %d held up, %.3g of the reads are taken for misses:\n%s", every, result.model.missShare, text)
		}
	}
}

func TestSweepASystemThatChangedDoesNotFit(t *testing.T) {
	t.Parallel()
	runs := gentleRuns(t, poolBound, 0.45, 1)
	for i := range runs[0].reads {
		runs[0].reads[i].Took *= 3
	}
	result, model, text := calibrated(t, runs)
	if result.Verdict != assertions.Fail || !strings.Contains(text, "DOES NOT FIT") || !strings.Contains(model.Plan().Doubt, "DOES NOT FIT") {
		t.Errorf("got %v:\n%s", result.Verdict, text)
	}
}

func TestSweepUnusableRunsAreRefused(t *testing.T) {
	t.Parallel()
	short := func(change func(*results.Plan), set ...string) string {
		return record(t, load(t, poolBound, profile.Options{Set: append([]string{"duration=5s"}, set...)}), change)
	}
	edited := func(edit func(string) string) string {
		dir := short(nil)
		path := filepath.Join(dir, saved.RecordingFile)
		text, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, []byte(edit(string(text))), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		return dir
	}
	good := short(nil)
	for want, dir := range map[string]string{
		"is simulated":      short(func(p *results.Plan) { p.Simulated = true }),
		"single reads":      short(func(p *results.Plan) { p.Traced = false }),
		"one system":        short(func(p *results.Plan) { p.Target = "another" }, "seed=2"),
		"another system":    short(nil, "shop.ttl=9s"),
		"the same keys":     short(nil, "keys.count=50"),
		"the same run":      good,
		"not healthy":       short(nil, "shop.database.connections=1", "shop.timeout=200ms"),
		"too few":           short(nil, "workloads.catalog.rate=5/s"),
		"the fault early":   short(nil, "chaos=[{name: early, type: flush, at: 1s}]"),
		"stopped early":     short(nil, "abort=[{metric: hit_ratio, min: 99%}]"),
		"cut short":         edited(func(text string) string { return text[:len(text)/2] }),
		"damaged or edited": edited(func(text string) string { return strings.Replace(text, `"seed":1`, `"seed":2`, 1) }),
		"holds no run":      t.TempDir(),
	} {
		_, err := openRuns([]string{good, dir})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("want %q, got %v", want, err)
		}
	}

	runs, err := openRuns([]string{short(nil, "seed=2", "chaos=[{name: late, type: flush, at: 4s}]"), good})
	if err != nil {
		t.Fatal(err)
	}
	_, model, text := calibrated(t, runs)
	last := runs[0].reads[len(runs[0].reads)-1]
	if last.Sent+last.Took > 4*time.Second || len(model.Chaos) > 0 || !strings.Contains(text, "its first 4s, since the fault late") {
		t.Errorf("the run with a late fault was used up to %s:\n%s", last.Sent, text)
	}
}

func TestAnEventLoopKeepsItsLimitHoweverManyReadsMiss(t *testing.T) {
	m := &model{limits: map[resource.Resource]float64{}, missShare: 0.3, fillsEachMiss: 1, queryTime: 0.04, cacheTime: 0.0002}
	m.timing.hit.mean, m.timing.loop = 0.003, queue{discipline: frontOnly, places: 1, outside: 0.001}
	m.setServers(pool{extra: 0.04})
	for _, ttl := range []string{"1s", "none"} {
		set := []string{strings.Replace(m.shopYAML(), ":\n", "=\n", 1), "shop.ttl=" + ttl, "shop.database.connections=200"}
		got := firstLimit(t, load(t, "{}", profile.Options{Set: set}))
		if got.Resource != resource.Servers || !near(got.Scale, 5, 1.01) {
			t.Errorf("with a lifetime of %s, pages of 2ms run out of %s at %.3g times 100/s", ttl, got.Resource, got.Scale)
		}
	}
}
