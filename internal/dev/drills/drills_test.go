//go:build !race

package drills_test

import (
	"bytes"
	"flag"
	"slices"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/results"
)

var seeds = flag.Uint64("seeds", 3, "how many seeds to try each drill with")

// drill is what a built-in profile promises.
type drill struct {
	name string
	// fails is the metric of its first assertion, which --naive must break.
	fails string
	// causes are those that may be named for that; "" stands for none.
	causes []string
	// cures are other defences, each as overrides on top of --naive. Each must pass.
	cures [][]string
	// placebos are overrides, likewise, that are often tried and do not help. Each must still fail.
	placebos [][]string
}

var drills = []drill{
	{name: "flash-sale", fails: "stale_window", causes: []string{"refill-race"}},
	// Where invalidations come from.
	{name: "lost-invalidation", fails: "stale_window", causes: []string{"never-invalidated"}, cures: [][]string{
		{"shop.defences=[replica-stream]"}, {"shop.defences=[key-per-version]"}, {"shop.design=full-copy"},
	}, placebos: [][]string{{"shop.defences=[versioned-fill]"}, {"shop.defences=[leases]"}}},
	{name: "bulk-import", fails: "stale_window", causes: []string{"invalidator-lag"}, placebos: [][]string{
		{"shop.defences=[change-stream, versioned-fill]"}, {"shop.defences=[]", "shop.design=full-copy"},
	}},
	{name: "failover-stale", fails: "stale_window", causes: []string{"failover"}, cures: [][]string{
		{"shop.defences=[rewind]", "shop.design=full-copy"},
	}, placebos: [][]string{
		{"shop.defences=[change-stream, versioned-fill]"}, {"shop.defences=[]", "shop.design=full-copy"},
		{"shop.defences=[change-stream, rewind]", "shop.rewind.window=1s"},
	}},
	// Races between fills and writes.
	{name: "refill-race", fails: "stale_window", causes: []string{"refill-race"}, cures: [][]string{
		{"shop.defences=[replica-stream]"}, {"shop.defences=[overwrite]"}, {"shop.defences=[fill-from-primary]"}, {"shop.defences=[double-delete]"},
	}, placebos: [][]string{
		{"shop.defences=[leases]"}, {"shop.defences=[single-flight]"}, {"shop.defences=[fill-if-absent]"},
		{"shop.defences=[delete-before-commit]"}, {"shop.defences=[change-stream]"},
		{"shop.defences=[double-delete]", "shop.double_delete.after=100ms"},
	}},
	{name: "slow-reader", fails: "stale_window", causes: []string{"refill-race"}, cures: [][]string{
		{"shop.defences=[leases]"}, {"shop.defences=[overwrite]"}, {"shop.defences=[versioned-fill]"},
	}, placebos: [][]string{
		{"shop.defences=[fill-from-primary]"}, {"shop.defences=[delete-before-commit]"}, {"shop.defences=[double-delete]"}, {"shop.defences=[replica-stream]"},
	}},
	{name: "crossed-writers", fails: "stale_window", causes: []string{"crossed-writes"}, cures: [][]string{
		{"shop.defences=[overwrite, versioned-fill]"}, {"shop.design=cache-aside"},
	}, placebos: [][]string{{"shop.defences=[overwrite]"}, {"shop.defences=[leases]"}}},
	// Herds.
	{name: "stampede", fails: "db_demand", causes: []string{"herd"}, cures: [][]string{
		{"shop.defences=[leases]"}, {"shop.defences=[stale-while-revalidate]"}, {"shop.defences=[refresh-ahead]"}, {"shop.defences=[xfetch]"},
	}},
	{name: "avalanche", fails: "db_demand", causes: []string{"many-keys"}},
	{name: "cold-start", fails: "hit_ratio", causes: []string{"cold-cache"}, cures: [][]string{{"shop.cache.replicas=1"}}},
	// Absent keys.
	{name: "penetration", fails: "db_demand", causes: []string{"absent-ids"}, cures: [][]string{{"shop.defences=[bloom-filter]"}}},
	{name: "enumeration", fails: "db_demand", causes: []string{"absent-ids"}, cures: [][]string{{"shop.defences=[rate-limit]"}}},
	{name: "false-absent", fails: "false_absent", causes: []string{"false-absent"}, cures: [][]string{
		{"shop.errors_as_absent=false", "shop.bloom_filter.update_lag=0s"},
	}},
	// Requests that should stop early.
	{name: "malformed-ids", fails: "db_demand", causes: []string{"absent-ids"}, cures: [][]string{{"shop.defences=[rate-limit]"}}},
	{name: "slow-cache", fails: "latency", causes: []string{"slow-cache"}},
	{name: "login-writes", fails: "login_writes", causes: []string{""}},
	// Writes that the writer misses, or that are lost.
	{name: "read-your-writes", fails: "missed_own_writes", causes: []string{"own-write"},
		cures:    [][]string{{"shop.defences=[versioned-fill]"}, {"shop.design=write-through", "shop.defences=[versioned-fill]"}},
		placebos: [][]string{{"shop.defences=[leases]"}, {"shop.defences=[double-delete]"}},
	},
	{name: "write-behind-loss", fails: "lost_writes", causes: []string{"lost-write"},
		cures:    [][]string{{"shop.design=cache-aside"}},
		placebos: [][]string{{"shop.defences=[versioned-fill]"}},
	},
	// Shards and memory.
	{name: "hot-key", fails: "shard_share", causes: []string{"hot-shard"}, cures: [][]string{
		{"shop.defences=[versioned-fill, key-splitting]"},
		{"shop.defences=[versioned-fill, replica-reads]", "shop.cache.replicas=2"},
	}},
	{name: "nightly-scan", fails: "hit_ratio", causes: []string{"scan"}, cures: [][]string{{"shop.cache.policy=allkeys-lfu"}}},
	{name: "undersized", fails: "hit_ratio", causes: []string{"small-cache"}},
	{name: "shard-loss", fails: "db_demand", causes: []string{"sustained-overload"}},
	// Copies that the product's own invalidation does not settle.
	{name: "query-cache", fails: "stale_window", causes: []string{"never-invalidated"},
		cures:    [][]string{{"shop.listings.ttl=1s"}},
		placebos: [][]string{{"shop.defences=[versioned-fill, change-stream]"}, {"shop.ttl=1s"}}},
	{name: "second-region", fails: "stale_window", causes: []string{"refill-race"},
		cures:    [][]string{{"shop.defences=[versioned-fill]"}, {"shop.defences=[key-per-version]", "shop.key_per_version.pointer_ttl=500ms"}},
		placebos: [][]string{{"shop.defences=[change-stream]"}, {"shop.defences=[leases]"}}},
	// The edge.
	{name: "edge-key", fails: "origin_fetches", causes: []string{"split-key"}, cures: [][]string{{"shop.edge.key.query=false"}}, placebos: [][]string{
		{"shop.edge.collapse=true"}, {"shop.edge.min_ttl=60s"}, {"shop.edge.key.query=false", "shop.edge.collapse=false"},
	}},
	{name: "edge-stale", fails: "stale_window", causes: []string{"stale-edge"}, cures: [][]string{
		{"shop.edge.purge=true", `shop.pages.cache_control="max-age=1, s-maxage=60"`},
		{"shop.edge.versioned_urls=true", `shop.pages.cache_control="max-age=3600"`},
	}, placebos: [][]string{
		{`shop.pages.cache_control="max-age=1, s-maxage=60"`},
		{"shop.edge.purge=true", `shop.pages.cache_control="max-age=60"`},
		{"shop.edge.versioned_urls=true", `shop.pages.link_cache_control="max-age=60"`},
		{`shop.pages.cache_control="max-age=5, s-maxage=5, stale-if-error=300"`},
	}},
	{name: "poisoning", fails: "leaks", causes: []string{"wrong-persona"}, cures: [][]string{
		{"shop.pages.cache_control=private", "shop.pages.error_cache_control=private"},
		{"shop.pages.cache_control=private", "shop.edge.error_ttl=0s"},
	}, placebos: [][]string{
		{"shop.pages.cache_control=private", "shop.pages.error_cache_control=private", "shop.edge.min_ttl=1s"},
		{"shop.pages.cache_control=private"},
		// Each of the four leaks by itself.
		{"shop.edge.key={headers: [Accept-Language, X-Forwarded-Host, X-Theme]}"},
		{"shop.edge.key={cookies: [user], headers: [X-Forwarded-Host, X-Theme]}"},
		{"shop.edge.key={cookies: [user], headers: [Accept-Language, X-Theme]}"},
		{"shop.edge.key={cookies: [user], headers: [Accept-Language, X-Forwarded-Host]}"},
	}},
}

// record simulates a profile, and returns it with the bytes of its recording.
func record(t *testing.T, name string, options profile.Options) (*profile.Profile, []byte) {
	t.Helper()
	p, err := profile.Load(name, options)
	check(t, err)
	var file bytes.Buffer
	check(t, runner.Simulate(t.Context(), p, &file, runner.Watch{}))
	return p, file.Bytes()
}

func simulate(t *testing.T, name string, options profile.Options) (*results.Recording, assertions.Judgement) {
	t.Helper()
	p, file := record(t, name, options)
	recording, err := results.Read(bytes.NewReader(file))
	check(t, err)
	return recording, assertions.Judge(recording, p.Assertions)
}

func mustPass(t *testing.T, name string, options profile.Options) {
	t.Helper()
	if _, j := simulate(t, name, options); j.Verdict != assertions.Pass {
		t.Errorf("seed %d with %v: %s %v", *options.Seed, options.Set, j.Verdict, j.Doubts)
		for _, r := range j.Results {
			t.Logf("%s: %s: %s", r.Verdict, r.Assertion, r.Reason)
		}
	}
}

func TestSweepDrills(t *testing.T) {
	slow.Skip(t)
	for _, d := range drills {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			for seed := range *seeds {
				mustPass(t, d.name, profile.Options{Seed: &seed})
				for _, cure := range d.cures {
					mustPass(t, d.name, profile.Options{Seed: &seed, Naive: true, Set: cure})
				}
				d.mustFail(t, seed)
				for _, placebo := range d.placebos {
					_, j := simulate(t, d.name, profile.Options{Seed: &seed, Naive: true, Set: placebo})
					if first := j.Results[0]; first.Verdict != assertions.Fail {
						t.Errorf("seed %d with %v: %s is %s: %s", seed, placebo, first.Assertion, first.Verdict, first.Reason)
					}
				}
			}
		})
	}
}

func (d drill) mustFail(t *testing.T, seed uint64) {
	t.Helper()
	recording, j := simulate(t, d.name, profile.Options{Seed: &seed, Naive: true})
	if first := j.Results[0]; first.Assertion.Metric != d.fails || first.Verdict != assertions.Fail {
		t.Errorf("seed %d, naive: %s is %s: %s", seed, first.Assertion, first.Verdict, first.Reason)
	}
	var named diagnose.Cause
	if cause := diagnose.Explain(recording, j)[0]; cause != nil {
		named = *cause
	}
	if !slices.Contains(d.causes, string(named.Kind)) {
		t.Errorf("seed %d, naive: the cause is %q, want one of %q: %+v", seed, named.Kind, d.causes, named)
	}
}

func TestSweepEveryBuiltinIsAShortDrill(t *testing.T) {
	slow.Skip(t)
	for _, name := range builtin.Names() {
		p, err := profile.Load(name, profile.Options{})
		switch {
		case err != nil:
			t.Error(err)
		case !slices.ContainsFunc(drills, func(d drill) bool { return d.name == name }):
			t.Errorf("%s has no row in the table", name)
		case name != "flash-sale" && (p.Duration.Seconds() > 25 || p.PeakRate() > 2000):
			t.Errorf("%s lasts %v at up to %v/s", name, p.Duration, p.PeakRate())
		}
	}
}

// Slow queries stand for a slow machine: the refills after the write then take longer.
func TestSweepTheNaiveFlashSaleIsStaleHoweverSlowItsRefills(t *testing.T) {
	slow.Skip(t)
	for _, queryTime := range []string{"40ms", "200ms"} {
		_, j := simulate(t, "flash-sale", profile.Options{Naive: true, Set: []string{"shop.database.query_time=" + queryTime}})
		if stale := j.Results[0]; stale.Verdict != assertions.Fail {
			t.Errorf("with queries of %s, %s is %s: %s", queryTime, stale.Assertion, stale.Verdict, stale.Reason)
		}
	}
}
