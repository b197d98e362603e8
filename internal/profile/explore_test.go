package profile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/workloads"
)

// loadAmong loads p.yaml from a new folder with the given files.
func loadAmong(t *testing.T, files map[string]string, options Options) *Profile {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	return mustLoad(t, filepath.Join(dir, "p.yaml"), options)
}

type fataler interface{ Fatalf(string, ...any) }

// asFinding returns a schedule's profile, its text, and what that loads as from a folder below the profile's.
func asFinding(t fataler, p *Profile, s Schedule) (trial *Profile, text string, again *Profile) {
	trial, err := p.WithSchedule(s)
	if err != nil {
		t.Fatalf("%v", err)
	}
	dir := filepath.Join(p.document.Dir(), "out", "findings")
	written, err := trial.Standalone("Why.\n\nAnd how.\rduration: 1s", dir)
	if err == nil {
		again, err = Parse(filepath.Join(dir, "1.yaml"), written, Options{})
	}
	if err != nil {
		t.Fatalf("%v in\n%s", err, written)
	}
	if !reflect.DeepEqual(trial.Plan(), again.Plan()) || !reflect.DeepEqual(trial.Assertions, again.Assertions) {
		t.Fatalf("the text plans\n%+v, and the trial\n%+v:\n%s", again.Plan(), trial.Plan(), written)
	}
	return trial, string(written), again
}

func TestMistakesInExplore(t *testing.T) {
	const cache = "cache: {url: 'redis://localhost'}\n"
	for block, want := range map[string]string{
		"faults: [flsh]":                                   `p.yaml:17: explore.faults.0: there is no fault "flsh"; did you mean "flush"?`,
		"faults: [flush, replica-lag]":                     "p.yaml:17: explore.faults.1.type: replica-lag needs both servers",
		"faults: [expire]":                                 "names in the cache are not known",
		"faults: [kill-shard]":                             "needs a way to bring back",
		"faults: [exec]":                                   "explore.faults.0.run: the step has no command",
		"faults: [{type: flush, at: 1s}]":                  "explore.faults.0.at: explore chooses when",
		"faults: [{type: flush, lag: 1s}]":                 "type flush has no such key",
		"faults: [{type: flush, observe: true, for: 1s}]":  "explore.faults.0.observe: ",
		"faults: [{type: flush, name: change}]":            "explore.faults.change.name: another workload or step",
		"faults: [{name: a}]":                              "explore.faults.a.type: the key is missing",
		"faults: [" + strings.Repeat("flush, ", 101) + "]": "there are over 100",
		"max_rate: max":                                    "p.yaml:17: explore.max_rate: max is out of range",
		"max_rate: 0/s":                                    "explore.max_rate: 0/s is out of range",
		"faults: [flush, flush, Pause-Shard, limit-memory, {type: kill-shard, restarts_itself: true}]": "<nil>",
		"": "<nil>",
	} {
		_, err := Parse("p.yaml", []byte(valid+cache+"explore:\n  "+block), Options{})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60s: got %v, want %s", block, err, want)
		}
	}
}

func TestOnlyExploringNeedsTheFaultsPermissions(t *testing.T) {
	p := loadAmong(t, map[string]string{"p.yaml": valid + `explore:
  faults:
    - {type: network, latency: 50ms, toxiproxy: "http://proxy.example:8474", proxy: db, through: "redis://localhost:1"}
    - {type: exec, run: [tool, --password, hunter2hunter2], check: [tool]}
`}, Options{})
	hosts, _ := p.Hosts()
	if len(hosts) != 1 || len(p.Commands()) != 0 {
		t.Errorf("a run would need %v and %v", hosts, p.Commands())
	}
	hosts, _ = p.Exploring().Hosts()
	commands := slices.Sorted(maps.Keys(p.Exploring().Commands()))
	if !slices.Contains(hosts, Host{"proxy.example", "explore.faults.0.toxiproxy"}) || fmt.Sprint(commands) != "[explore.faults.1.check explore.faults.1.run]" {
		t.Errorf("exploring would need %v and %v", hosts, commands)
	}
	saved, _ := p.Resolved()
	if strings.Contains(string(saved)+p.Secrets().Redact("hunter2hunter2"), "hunter2") {
		t.Errorf("the password shows in\n%s", saved)
	}
}

const explorable = `duration: 20s
shop: {}
keys: {count: 100, format: "k${n}"}
warm_up: 2s
workloads:
  - {name: catalog, type: zipf, rate: 100/s}
  - {name: change, type: write, key: k7, at: 1s}
explore:
  faults: [flush, {name: lag, type: replica-lag}]
assertions:
  - {metric: stale_window, max: 1s}
  - {metric: error_ratio, max: 1%, except: [lag]}
  - {metric: hit_ratio, min: 50%, after: flush, within: 2s}
  - {metric: latency, percentile: 99, max: 1s, workload: catalog, from: 8s, to: 15s}
  - {metric: db_qps, max: 90/s, during: [lag]}
abort:
  - {metric: error_ratio, max: 50%, workload: catalog}
`

func TestATrialHasTheBoundsThatItCanJudge(t *testing.T) {
	p := loadAmong(t, map[string]string{"p.yaml": explorable}, Options{})
	if fmt.Sprint(p.AssertionOrigins()) != "[0 1 3]" || len(p.exploreWarnings()) != 2 {
		t.Errorf("a run judges %v, and warns %q", p.AssertionOrigins(), p.exploreWarnings())
	}
	bounds, err := LoadBounds(p.document.Name(), nil, p.Plan())
	if err != nil || !reflect.DeepEqual(bounds.Assertions, p.Assertions) {
		t.Errorf("judging the run again gives %+v, %v", bounds, err)
	}
	lag := func(name string, at time.Duration) fault.Step {
		return fault.Step{Name: name, Type: "replica-lag", Lag: time.Second, At: at, For: new(3 * time.Second)}
	}
	for _, c := range []struct {
		change        func(*Schedule)
		origins, text string
		lacks         string
	}{
		{func(s *Schedule) { s.Duration = 5 * time.Second }, "[0 1]", "warm_up: 2s", "except"},
		{func(s *Schedule) { s.Duration = 10 * time.Second }, "[0 1 3]", "from: 8s}", "to:"},
		{func(s *Schedule) { s.Workloads = s.Workloads[:1] }, "[1 3]", "abort:", "stale_window"},
		{func(s *Schedule) { s.Workloads[0].Name = "other" }, "[0 1]", "other", "warm_up"},
		{func(s *Schedule) { s.Chaos = []fault.Step{{Name: "flush", Type: "flush"}} }, "[0 1 2 3]", "- {name: flush, type: flush}", "explore"},
		{func(s *Schedule) { s.Chaos = []fault.Step{lag("lag", 0), lag("lag-2", 9*time.Second)} }, "[0 1 3 4]", "except: [lag, lag-2]", "recover"},
	} {
		s := p.Schedule()
		c.change(&s)
		trial, text, _ := asFinding(t, p, s)
		if fmt.Sprint(trial.AssertionOrigins()) != c.origins || !strings.Contains(text, c.text) || strings.Contains(text, c.lacks) {
			t.Errorf("got the bounds %v, want %s, with %q and without %q in\n%s", trial.AssertionOrigins(), c.origins, c.text, c.lacks, text)
		}
		whole, _, _ := asFinding(t, trial, p.Schedule())
		if len(whole.Assertions) != 3 {
			t.Errorf("a trial of a trial has only %v", whole.Assertions)
		}
	}
	s := p.Schedule()
	s.Chaos = []fault.Step{lag("lag", 19*time.Second)}
	_, err = p.WithSchedule(s)
	if !strings.Contains(fmt.Sprint(err), "p.yaml:9: chaos.lag.for: the step would end") {
		t.Errorf("got %v", err)
	}
}

func TestAScheduleSurvivesItsText(t *testing.T) {
	p := loadAmong(t, map[string]string{"p.yaml": explorable}, Options{Set: []string{"explore.max_rate=50000/s"}})
	rapid.Check(t, func(t *rapid.T) {
		span := func(least, most time.Duration) time.Duration {
			return time.Duration(rapid.Int64Range(int64(least), int64(most)).Draw(t, "time"))
		}
		rate := func() workloads.Rate { return workloads.Rate(rapid.Float64Range(0.001, 5000).Draw(t, "rate")) }
		text := rapid.OneOf(rapid.StringMatching(`[!-~]([ -~]{0,10}[!-~])?`), rapid.SampledFrom([]string{"null", "true", "007", "~", "${env:HOME}", "${var:x}", "a: b"}))
		var memory fault.Memory
		_ = memory.UnmarshalText([]byte(rapid.SampledFrom([]string{"7%", "33.3%", "1025b", "1.5mb", "2gb"}).Draw(t, "memory")))
		s := Schedule{Duration: span(time.Minute, time.Hour), Seed: rapid.Uint64().Draw(t, "seed"), Workloads: []workloads.Workload{
			{Name: "catalog", Type: workloads.Zipf, Read: "product", Rate: rate(), Exponent: rapid.Float64Range(0, 2).Draw(t, "exponent"), Client: text.Draw(t, "client"),
				Stages: []workloads.Stage{{Rate: rate(), Over: span(time.Second, time.Minute)}, {}}},
			{Name: "404", Type: workloads.HotKey, Read: "page", Exponent: 1, Rate: rate(), At: span(0, time.Second), Keys: []string{"007", "no"}, Absent: true,
				Query: map[string][]string{"utm": {"", "${random}"}}},
			{Name: "change", Type: workloads.Write, Write: "price", Exponent: 1, Sample: 3, Every: span(time.Second, 5*time.Second), Times: rapid.IntRange(0, 5).Draw(t, "times")},
		}, Chaos: []fault.Step{
			{Name: "squeeze", Type: "limit-memory", Memory: memory, At: span(time.Second, 9*time.Second), For: new(span(time.Second, 5*time.Second)), Every: 10 * time.Second,
				Shard: new(rapid.SampledFrom([]fault.Shard{0, 2, fault.Busiest, fault.Each}).Draw(t, "shard")), Recover: span(1, time.Minute)},
		}}
		for i := range s.Workloads {
			s.Workloads[i].Speed, s.Workloads[i].Arrivals = 1, rapid.SampledFrom([]workloads.Arrivals{workloads.Poisson, workloads.Even}).Draw(t, "arrivals")
		}
		trial, written, again := asFinding(t, p, s)
		if !reflect.DeepEqual(trial.Schedule(), s) || !reflect.DeepEqual(again.Schedule(), s) {
			t.Fatalf("%+v\nbecame\n%+v\nand\n%+v\nby\n%s", s, trial.Schedule(), again.Schedule(), written)
		}
	})
}

func TestEveryBuiltInDrillSurvivesItsText(t *testing.T) {
	for _, name := range builtin.Names() {
		p := mustLoad(t, name, Options{Naive: true, Scale: 2})
		trial, text, again := asFinding(t, p, p.Schedule())
		same := reflect.DeepEqual(again.Shop, p.Shop) && reflect.DeepEqual(again.Personas, p.Personas) && reflect.DeepEqual(again.Assertions, p.Assertions)
		if !same || again.PeakRate() != p.PeakRate() || !reflect.DeepEqual(again.Connections, trial.Connections) || strings.Contains(text, "naive:") {
			t.Errorf("%s became\n%s", name, text)
		}
	}
}

func TestAFindingKeepsItsFilesAndReferences(t *testing.T) {
	t.Setenv("API_TOKEN", "tok-31337-abcdef")
	p := loadAmong(t, map[string]string{"ids.csv": "id\nk1\nk2\n", "keys.log": "k1\nk2\nk1\n", "p.yaml": `duration: 10s
target: {url: "http://localhost", headers: {X-Key: "${env:API_TOKEN}"}, reads: {page: {path: "/${id}"}}}
keys: {file: ids.csv}
workloads:
  - {name: log, type: replay, log: keys.log, format: keys, rate: 5/s, client: "${env:API_TOKEN}"}
explore:
  faults: [{type: exec, run: [sh, clear.sh], check: [./cleared]}]
`}, Options{})
	s := p.Schedule()
	s.Chaos = p.AllowedFaults()
	_, text, again := asFinding(t, p, s)
	for _, want := range []string{"# Why.\n#\n# And how. duration: 1s\n", "file: ../../ids.csv", "../../keys.log", "${env:API_TOKEN}", "command_dir: \"../..\"", `"./cleared"`} {
		if !strings.Contains(text, want) || strings.Contains(text, "tok-31337") || again.Dir() != p.Dir() {
			t.Errorf("want %q, no token, and commands in %s, from\n%s", want, p.Dir(), text)
		}
	}
	for _, name := range []string{"ids.csv", "keys.log"} {
		err := os.Remove(filepath.Join(p.Dir(), name))
		if err != nil {
			t.Fatal(err)
		}
	}
	_, err := p.WithSchedule(p.Schedule())
	if err != nil {
		t.Errorf("a file was read again: %v", err)
	}
}

func TestAFindingHasNoTypedCredential(t *testing.T) {
	files := map[string]string{"p.yaml": valid + `cache: {url: "redis://:hunter2@localhost", key: "p:${id}"}
chaos: [{name: wipe, type: flush}]
explore: {faults: [expire, {type: exec, run: [./tool], check: [./tool]}]}
naive: {target.url: "http://127.0.0.1:2"}
`}
	p := loadAmong(t, files, Options{Naive: true})
	for _, chaos := range [][]fault.Step{nil, p.AllowedFaults()[1:]} {
		s := p.Schedule()
		s.Chaos = chaos
		_, text, again := asFinding(t, p, s)
		if strings.Contains(text, "hunter2") || !reflect.DeepEqual(again.Connections, p.Connections) || again.Explore != nil {
			t.Errorf("got\n%s", text)
		}
	}

	t.Setenv("CACHEDRILL_SECRET_1", "other-word")
	p = loadAmong(t, files, Options{Set: []string{"cache.url=redis://:other-word@localhost"}})
	_, text, again := asFinding(t, p, p.Schedule())
	configs, _ := again.CacheConfig()
	if strings.Contains(text, "other-word") || configs[0].URL != "redis://:other-word@localhost" || !strings.Contains(text, "# Set CACHEDRILL_SECRET_1 to the credential that was typed into cache.url.") {
		t.Errorf("got %+v from\n%s", configs, text)
	}
}

func TestABoundThatIsClearOfTheFaultsStaysClear(t *testing.T) {
	p := loadAmong(t, map[string]string{"p.yaml": `duration: 40s
shop: {}
workloads: [{name: catalog, type: zipf, rate: 100/s}]
chaos: [{name: wipe, type: flush, at: 10s}]
assertions:
  - {metric: hit_ratio, min: 90%, to: 5s}
  - {metric: hit_ratio, min: 90%, from: 18s}
  - {metric: hit_ratio, min: 90%, after: wipe}
  - {metric: hit_ratio, min: 90%, from: 5s, to: 15s}
`}, Options{})
	flush := func(name string, at time.Duration) fault.Step {
		return fault.Step{Name: name, Type: "flush", At: at * time.Second}
	}
	for want, chaos := range map[string][]fault.Step{
		"(to 5s) (from 18s) (after wipe) (from 5s, to 15s)":   {flush("wipe", 10)},
		"(to 2s) (from 28s) (after wipe-2) (from 5s, to 15s)": {flush("wipe", 2), flush("wipe-2", 20)},
		"(to 30s, after wipe) (from 5s, to 15s)":              {flush("wipe", 0), flush("other", 30), flush("last", 35)},
	} {
		s := p.Schedule()
		s.Chaos = chaos
		trial, _, _ := asFinding(t, p, s)
		var scopes []string
		for _, a := range trial.Assertions {
			_, scope, _ := strings.Cut(a.String(), "(")
			scopes = append(scopes, "("+scope)
		}
		if strings.Join(scopes, " ") != want {
			t.Errorf("got %s, want %s", scopes, want)
		}
	}
}
