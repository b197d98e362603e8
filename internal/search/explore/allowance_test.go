package explore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/workloads"
)

const guardedProfile = `duration: 60s
target:
  url: http://127.0.0.1:1
  reads:
    page: {path: "/p/${id}", value: {json: price}}
    list: {path: "/l/${id}", value: {json: price}}
    stored: {path: "/admin/${id}", value: {json: price}}
    order: {method: POST, path: "/order/${id}"}
  writes:
    price: {path: "/p/${id}", body: "${value}", seen_by: [page, list], restore_from: stored, per_persona: false}
    stock: {path: "/s/${id}", body: "${value}", seen_by: [page], restore_from: stored}
personas: {anna: {headers: {X-User: anna}}, ben: {headers: {X-User: ben}}}
keys: {count: 1000, format: "k${n}"}
cache: {url: "redis://127.0.0.1:2", key: "p:${id}"}
database: {primary: "postgres://127.0.0.1:3/a", replica: "postgres://127.0.0.1:4/a"}
warm_up: 1s
workloads:
  - {name: catalog, type: zipf, read: page, rate: 100/s}
  - {name: top, type: write, write: price, top: 3, at: 5s}
  - {name: some, type: write, write: price, sample: 2, at: 5s}
  - {name: hers, type: write, write: price, key: k9, personas: [anna], at: 5s}
chaos:
  - {name: own, type: expire, keys: [k1, k2], at: 9s}
  - {name: theirs, type: failover, observe: true, at: 20s, for: 5s}
explore:
  max_rate: 200/s
  faults:
    - pause-shard
    - {type: flush, shard: each, every: 5s}
    - {type: replica-lag, lag: 2s, for: 10s}
    - {type: limit-memory, memory: 80%}
    - {type: kill-shard, shard: 1, run: [stop], undo: [start]}
assertions:
  - {metric: error_ratio, max: 1%}
`

func guarded(t *testing.T, set ...string) (*Allowance, error) {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(guardedProfile), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	return NewAllowance(p)
}

func TestCheckAllowsOnlyWhatTheProfileDoes(t *testing.T) {
	a, err := guarded(t)
	if err != nil {
		t.Fatal(err)
	}
	const write, hot = "workloads=[{name: w, type: write, write: price, ", "workloads=[{name: catalog, type: hot-key, key: k1, read: page, "
	const second, step = "}, {name: b, type: zipf, read: list, ", "chaos=[{name: s, at: 2s, type: "
	for change, want := range map[string]string{
		"seed=1":                                   "",
		write + "keys: [k1, k3], rate: 100/s}]":    "",
		write + "keys: [k1, k3], rate: 101/s}]":    "peak at 201/s",
		write + "key: k9, personas: [anna]}]":      "",
		write + "key: k1, read_back: list}]":       "",
		write + "key: k4}]":                        `writes "k4"`,
		write + "top: 4}]":                         `writes "k4"`,
		write + "key: k9}]":                        `writes "k9"`,
		write + "key: k9, personas: [anna, ben]}]": "as this writer",
		write + "key: k1, personas: [anna]}]":      "as this writer",
		write + "key: k1, client: admin}]":         "as this writer",
		write + "key: k1, read_back: stored}]":     `route "stored"`,
		"workloads.top.write=stock":                `through the route "stock"`,
		// Another seed or name draws other keys.
		"seed=2":                     "workload some: no write workload",
		"workloads.some.name=others": "workload others: no write workload",

		"workloads.catalog.read=list":                                                                      "",
		"workloads.catalog.read=order":                                                                     `route "order"`,
		"workloads.catalog.read=stored":                                                                    `route "stored"`,
		hot + "rate: 200/s, personas: [ben]}]":                                                             "",
		hot + "rate: 201/s}]":                                                                              "peak at 201/s",
		hot + "rate: max, connections: 1}]":                                                                "closed loop",
		hot + "stages: [{rate: 300/s, over: 1s}, {rate: 1/s, over: 0s}]}]":                                 "peak at 300/s",
		hot + "rate: 150/s, for: 10s" + second + "rate: 150/s, at: 10s}]":                                  "",
		hot + "rate: 150/s, for: 10s" + second + "rate: 150/s, at: 9999ms}]":                               "peak at 300/s",
		hot + "rate: 1/s, stages: [{rate: 200/s, over: 60s}]" + second + "rate: 100/s, at: 1s, for: 20s}]": "",
		hot + "rate: 1/s, stages: [{rate: 200/s, over: 60s}]" + second + "rate: 100/s, at: 1s, for: 40s}]": "peak at 237/s",
		// These take turns in the run, but the warm-up sends both at once.
		hot + "rate: 150/s, for: 1s" + second + "stages: [{rate: 0/s, over: 2s}, {rate: 150/s, over: 1s}]}]": "peak at 300/s",
		write + "top: 3, every: 100ms" + second + "rate: 70/s}]":                                             "",
		write + "top: 3, every: 100ms" + second + "rate: 71/s}]":                                             "peak at 201/s",
		write + "top: 3, every: 10ms}]":                                                                      "peak at 400/s",
		write + "top: 3, rate: 20/s, for: 1s, every: 9s" + second + "rate: 190/s, at: 18s}]":                 "peak at 310/s",

		step + "pause-shard, shard: each, for: 1s, every: 3s}]":        "",
		step + "pause-replication, for: 3s}]":                          "not under explore.faults",
		step + "failover, for: 3s}]":                                   "not under explore.faults",
		step + "failover, observe: true, for: 5s}]":                    "not under explore.faults",
		step + "expire, key: k2}]":                                     "",
		step + "expire, keys: [k2, k3]}]":                              "its keys",
		step + "expire, top: 2}]":                                      "its keys",
		step + "expire, pattern: '*'}]":                                "its keys",
		step + "flush, shard_of: k5}]":                                 "",
		step + "flush}]":                                               "its shard",
		step + "flush, shard: 0, pattern: 'session:*'}]":               "its pattern",
		step + "flush, shard: 0, run: [rm]}]":                          "its run",
		step + "replica-lag, lag: 1s, for: 10s}]":                      "",
		step + "replica-lag, lag: 3s, for: 10s}]":                      "its lag",
		step + "replica-lag, lag: 1s, for: 11s}]":                      "lasts longer",
		step + "replica-lag, lag: 1s}]":                                "lasts longer",
		step + "replica-lag, lag: 1s, for: 5s, blocks_commits: true}]": "its blocks_commits",
		step + "limit-memory, memory: 80%, shard: 0}]":                 "",
		step + "limit-memory, memory: 1%}]":                            "its memory",
		step + "limit-memory, memory: 80%, policy: noeviction}]":       "its policy",
		step + "kill-shard, shard: 1, run: [stop], undo: [start]}]":    "",
		step + "kill-shard, shard: 0, run: [stop], undo: [start]}]":    "its shard",
		step + "kill-shard, shard: 1, run: [stop], undo: [other]}]":    "its undo",
		step + "kill-shard, shard: 1, restarts_itself: true}]":         "its run",
	} {
		other, err := profile.Parse("p.yaml", []byte(guardedProfile), profile.Options{Set: []string{"explore=null", "warm_up=null", "chaos.theirs=null", change}})
		if err != nil {
			t.Errorf("%s: %v", change, err)
			continue
		}
		err = a.Check(other.Schedule())
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", change, err, want)
		}
	}
}

func TestWhatAProfileAllowsByDefault(t *testing.T) {
	a, err := guarded(t, "explore=null", "chaos=null", "workloads.top.top=500")
	if err != nil || a.MaxRate != 100 || len(a.Faults) != 0 || fmt.Sprint(a.Reads) != "[page list]" {
		t.Fatalf("got %+v, %v", a, err)
	}
	err = a.Check(a.Profile.Schedule())
	if !strings.Contains(fmt.Sprint(err), "max_rate is 100/s") {
		t.Errorf("500 writes at once, on top of the profile's peak: %v", err)
	}
	var possible []string
	for _, lacking := range a.Lacking {
		if lacking.Possible {
			possible = append(possible, lacking.Type)
		}
	}
	if len(a.Lacking) != len(fault.Types()) || fmt.Sprint(possible) != "[pause-shard expire limit-memory flush replica-lag pause-replication]" {
		t.Errorf("got %+v", a.Lacking)
	}
	a, err = guarded(t, "explore=null", "chaos=null", "cache.sentinel={primary: main}")
	if err != nil || !slices.ContainsFunc(a.Lacking, func(l LackingFault) bool { return l.Type == "failover" && l.Possible }) {
		t.Errorf("under Sentinel: got %+v, %v", a, err)
	}
	a, err = guarded(t, "explore.max_rate=40/s")
	if err != nil || a.Traffic[0].Rate != 40 {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestAReadThatFollowsALinkCountsTwice(t *testing.T) {
	for set, want := range map[string]string{"explore.max_rate=120/s": "60 of 120", "explore.max_rate=null": "100 of 200"} {
		a, err := guarded(t, "target.reads.page.follow={json: link}", set)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(float64(a.Traffic[0].Rate), " of ", a.MaxRate)
		if got != want {
			t.Errorf("%s: the traffic is %s", set, got)
		}
	}
}

func TestProfilesThatCannotBeExplored(t *testing.T) {
	for change, want := range map[string]string{
		"assertions=null": "without a bound",
		"workloads.catalog={name: catalog, type: zipf, read: page, rate: max, connections: 2}": "workloads.catalog.rate: explore keeps every trial under a rate",
		"workloads.catalog=null": "needs ordinary traffic",
	} {
		_, err := guarded(t, "warm_up=null", change)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", change, err)
		}
	}
}

func TestEveryPlacedFaultIsValidAndAllowed(t *testing.T) {
	onShop := slices.DeleteFunc(fault.Types(), func(name string) bool { return name == "exec" || name == "network" || name == "set" })
	shop, err := profile.Load("refill-race", profile.Options{Set: []string{"explore={faults: [" + strings.Join(onShop, ", ") + "]}"}})
	if err != nil {
		t.Fatal(err)
	}
	own, _ := guarded(t)
	for _, p := range []*profile.Profile{shop, own.Profile} {
		a, err := NewAllowance(p)
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range a.Everything() {
			_, err := p.WithSchedule(s)
			if err != nil || a.Check(s) != nil {
				t.Errorf("%+v: %v, %v", s.Chaos, err, a.Check(s))
			}
		}
	}
}

// The oracle counts the requests that the streams really give, and knows nothing of peaks.
func TestAFittedScheduleSendsNoMoreThanMaxRate(t *testing.T) {
	a, _ := guarded(t)
	rapid.Check(t, func(t *rapid.T) {
		tenths := func(most int) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(t, "tenths")) * time.Second / 10
		}
		rate := func() workloads.Rate { return workloads.Rate(rapid.IntRange(1, 400).Draw(t, "rate")) }
		s := profile.Schedule{Duration: 6 * time.Second}
		for _, name := range []string{"catalog", "a", "b"} {
			s.Workloads = append(s.Workloads, workloads.Workload{
				Name: name, Type: workloads.HotKey, Key: "k1", Read: "page", Arrivals: workloads.Even, At: tenths(50), For: tenths(30), Rate: rate(),
				Stages: []workloads.Stage{{Rate: rate(), Over: time.Second/10 + tenths(20)}},
			})
		}
		fitted := a.Fit(s)
		err := a.Check(fitted)
		if err != nil {
			t.Fatal(err)
		}
		var perSecond [6]int
		for _, w := range fitted.Workloads {
			var request workloads.Request
			for stream := w.Stream(workloads.Options{Catalog: a.Profile.Catalog(), Duration: s.Duration}); stream.Next(&request); {
				perSecond[request.Due/time.Second]++
			}
		}
		if slices.Max(perSecond[:]) > 200+len(s.Workloads) {
			t.Fatalf("sent %v", perSecond)
		}
	})
}

func TestALagFitsTheDatabase(t *testing.T) {
	for scheme, want := range map[string]string{"postgres": "300ms for 1s", "mysql": "1s for 4s"} {
		a, _ := guarded(t, fmt.Sprintf("database={primary: '%s://u@127.0.0.1:3/a', replica: '%[1]s://u@127.0.0.1:4/a'}", scheme))
		step := a.Place(fault.Step{Name: "lag", Type: "replica-lag", Lag: 300 * time.Millisecond}, "k1", 0, time.Second)
		got := fmt.Sprintf("%s for %s", step.Lag, *step.For)
		if got != want {
			t.Errorf("%s: got %s, want %s", scheme, got, want)
		}
	}
}

func TestCheckHoldsAReplayToWhatIsKnownOfItsLog(t *testing.T) {
	var log strings.Builder
	for second := range 30 {
		fmt.Fprintf(&log, "192.0.2.1 - - [01/Mar/2025:10:00:%02d +0000] \"GET /products/k%d HTTP/1.1\" 200 1 \"-\" \"-\"\n", second, second)
	}
	dir := t.TempDir()
	err := os.WriteFile(filepath.Join(dir, "access.log"), []byte(log.String()), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	p, err := profile.Parse(filepath.Join(dir, "p.yaml"), []byte(`duration: 10s
shop: {}
workloads: [{name: log, type: replay, log: access.log}, {name: w, type: write, top: 1}]
explore: {max_rate: 4/s}
assertions: [{metric: error_ratio, max: 1%}]
`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	a, err := NewAllowance(p)
	if err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*profile.Schedule){
		"<nil>":                func(s *profile.Schedule) { s.Duration /= 2 },
		"further into its log": func(s *profile.Schedule) { s.Duration *= 2 },
		"at that speed":        func(s *profile.Schedule) { s.Workloads[0].Speed = 2 },
		"would be other keys":  func(s *profile.Schedule) { s.Seed++ },
		"workloads peak":       func(s *profile.Schedule) { s.Workloads = slices.Repeat(s.Workloads[:1], 5) },
	} {
		s := p.Schedule()
		change(&s)
		got := fmt.Sprint(a.Check(s))
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
