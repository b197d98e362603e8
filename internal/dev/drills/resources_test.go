//go:build !race

package drills_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/results"
)

// asReal takes out of a shop's readings what no real system states.
func asReal(rec *results.Recording) {
	for i := range rec.Readings {
		r := &rec.Readings[i]
		if r.Servers != nil {
			r.Servers.Workers, r.Servers.Busy = 0, 0
		}
		for j := range r.Databases {
			d := &r.Databases[j]
			d.Pool, d.Connections, d.Cores = 0, results.BusyTime{}, results.BusyTime{}
		}
		for j := range r.Caches {
			r.Caches[j].Bandwidth, r.Caches[j].Threads = 0, 1
		}
	}
}

// Each shop has one scarce resource. The arithmetic must say where it runs out, and the readings that it did.
func TestSweepWhatRunsOutIsPredictedAndNamed(t *testing.T) {
	slow.Skip(t)
	const common = `duration: 8s
keys: {count: 2000, format: "k${n}"}
workloads: [{name: r, type: zipf, exponent: 0.8, rate: 500/s}]
assertions: [{metric: latency, percentile: 99, max: 400ms}, {metric: error_ratio, max: 1%}]
`
	const lost = "\nchaos: [{name: x, type: kill-shard, shard_of: k1, at: 1s, for: 7s}]"
	for _, test := range []struct {
		name, shop string
		want       resource.Resource
		// inferred is what the readings of a real system would allow.
		inferred resource.Resource
		memory   bool
		cause    diagnose.Kind
	}{
		{"pool", "{ttl: 2s, database: {connections: 6}}", resource.Database, resource.Database, false, ""},
		{"pool that ties up workers", "{ttl: 2s, servers: 1, workers: 30, database: {connections: 6}}", resource.Database, resource.Database, false, ""},
		{"cores", "{ttl: 2s, database: {replicas: 2, connections: 20, cores: 3}}", resource.Database, resource.Database, false, ""},
		{"memory", "{entries: {product: {size: 1kb}}, cache: {memory: 100kb, policy: exact-lru}, database: {connections: 5}}", resource.Database, resource.Database, true, ""},
		{"entries", "{entries: {product: {query_time: 40ms}, stock: {ttl: 1s, query_time: 10ms}}, database: {connections: 4}}", resource.Database, resource.Database, false, ""},
		{"lost shard", "{database: {connections: 4}}" + lost, resource.Database, resource.Database, false, ""},
		{"lost replica", "{ttl: 2s, database: {replicas: 2, connections: 6}}\nchaos: [{name: x, type: lose-replica, at: 1s, for: 7s}]", resource.Database, resource.Database, false, ""},
		{"operations", "{cache: {shards: 2, max_ops: 300/s}}", resource.Cache, resource.Cache, false, diagnose.SaturatedShard},
		{"operations on replicas", "{cache: {shards: 1, replicas: 1, max_ops: 300/s}, defences: [replica-reads]}", resource.Cache, resource.Cache, false, diagnose.SaturatedShard},
		{"bandwidth", "{entries: {product: {size: 4kb}, photo: {size: 400kb}}, cache: {shards: 2, bandwidth: 100MB/s}}", resource.Network, resource.Unknown, false, diagnose.SaturatedLink},
		{"a slow link", "{servers: 1, entries: {product: {size: 4kb}}, cache: {shards: 1, bandwidth: 2MB/s}, timeout: 5s}", resource.Network, resource.Unknown, false, ""},
		{"workers", "{servers: 1, workers: 10, page_time: 20ms}", resource.Servers, resource.Unknown, false, diagnose.OutOfWorkers},
		{"the servers' cores", "{servers: 1, cores: 4, page_time: 8ms}", resource.Servers, resource.Servers, false, diagnose.OutOfWorkers},
		{"workers that also wait for queries", "{ttl: 2s, servers: 1, workers: 16, page_time: 20ms}", resource.Servers, resource.Unknown, false, diagnose.OutOfWorkers},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "shop.yaml")
			check(t, os.WriteFile(path, []byte(common+"shop: "+test.shop), 0o600))
			p, err := profile.Load(path, profile.Options{})
			check(t, err)
			limit := connect.Limits(p)[0]
			if limit.Resource != test.want {
				t.Fatalf("predicted %+v", limit)
			}
			var exact, inferred []resource.Trial
			for _, share := range []float64{0.6, 1.3} {
				scale := share * limit.Scale
				p, file := record(t, path, profile.Options{Seed: new(uint64(1)), Scale: scale})
				rec, err := results.Read(bytes.NewReader(file))
				check(t, err)
				judgement := assertions.Judge(rec, p.Assertions)
				failed := judgement.Verdict == assertions.Fail
				if failed != (share > 1) {
					t.Errorf("%s at %v times the limit of %v", judgement.Verdict, share, limit.Scale)
				}
				cause := diagnose.Explain(rec, judgement)[0]
				if failed && test.cause != "" && (cause == nil || cause.Kind != test.cause) {
					t.Errorf("the cause is %+v, want %s", cause, test.cause)
				}
				var page bytes.Buffer
				check(t, html.Report(&page, report.NewView(report.Run{Recording: rec, Judgement: judgement})))
				if !bytes.Contains(page.Bytes(), []byte(`"name":"`+string(test.want)+`"`)) {
					t.Errorf("the page has no line for %s", test.want)
				}
				summary := resource.Summarize(rec)
				for _, use := range summary.Uses {
					// Misses rise more slowly than reads, so the database is busier than its share of the scale.
					if use.Resource == test.want && test.want != resource.Database && math.Abs(use.Peak-min(share, 1)) > 0.1 {
						t.Errorf("%+v at %v times the limit", use, share)
					}
				}
				exact = append(exact, resource.Trial{Scale: scale, Failed: failed, Summary: summary})
				asReal(rec)
				cause = diagnose.Explain(rec, judgement)[0]
				if failed && (cause != nil && cause.Kind == diagnose.OutOfWorkers) != (test.inferred == resource.Servers) {
					t.Errorf("as a real system, the cause is %+v", cause)
				}
				inferred = append(inferred, resource.Trial{Scale: scale, Failed: failed, Summary: resource.Summarize(rec)})
			}
			if got := resource.Name(exact); got.Resource != test.want || got.Memory != test.memory {
				t.Errorf("named %+v", got)
			}
			if got := resource.Name(inferred); got.Resource != test.inferred || got.Memory != test.memory {
				t.Errorf("inferred %+v", got)
			}
			// The twin: a bound that breaks while everything has room blames nothing.
			inferred[0].Failed = true
			if got := resource.Name(inferred[:1]); got.Resource != resource.Unknown {
				t.Errorf("inferred %+v below the limit", got)
			}
		})
	}
}

func TestSweepASurgeIsBlamedOnWhatItFilled(t *testing.T) {
	slow.Skip(t)
	const common = `duration: 9s
keys: {count: 2000, format: "k${n}"}
assertions: [{metric: latency, percentile: 99, max: 200ms, every: 1s}, {metric: error_ratio, max: 1%}]
workloads: [{name: r, type: zipf, exponent: 0.6, rate: 200/s}`
	const surge = ", {name: s, type: hot-key, key: k9, at: 3s, rate: 600/s}]\n"
	for rest, want := range map[string]diagnose.Kind{
		surge + "shop: {warm: all, servers: 2, workers: 4, page_time: 20ms}":                                                 diagnose.OutOfWorkers,
		surge + "shop: {warm: all, entries: {product: {size: 20kb}}, cache: {bandwidth: 6MB/s}, database: {connections: 2}}": diagnose.SaturatedLink,
		// Here the workers are all busy too, but only because so many reads miss.
		"]\nshop: {warm: all, servers: 1, workers: 4, database: {query_time: 60ms}}\nchaos: [{name: x, type: flush, at: 3s}]": diagnose.ColdCache,
		"]\nshop: {ttl: 60s, warm: {top: 2000, age: 57s}, servers: 1, workers: 4, database: {query_time: 60ms}}":              diagnose.ManyKeys,
	} {
		causes := explainText(t, common+rest, 1)
		for _, cause := range causes {
			if cause.Kind != want {
				t.Errorf("%s: got %+v, want %s", rest, cause, want)
			}
		}
		if len(causes) != 2 {
			t.Errorf("%s: %d bounds were broken", rest, len(causes))
		}
	}
}
