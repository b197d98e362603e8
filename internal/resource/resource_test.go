package resource

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

func TestTheBusiestShardCountsAndARestartDoesNot(t *testing.T) {
	rec := &results.Recording{}
	for second := range 11 {
		// Shard b is full from 2s to 5s, and starts again from nothing at 8s.
		busy := float64(min(max(second-2, 0), 3))
		if second >= 8 {
			busy = 0
		}
		rec.Readings = append(rec.Readings, results.Readings{At: time.Duration(second) * time.Second, Caches: []results.CacheReading{
			{Name: "a", Threads: 1, Busy: 0.1 * float64(second)}, {Name: "b", Threads: 1, Busy: busy},
		}})
	}
	uses, series := Summarize(rec).Uses, NewMeters(rec).Series()
	if len(uses) != 1 {
		t.Fatalf("got %+v, want only the cache, since no other size is known", uses)
	}
	if u := uses[0]; u.Part != "b" || u.Peak != 1 || math.Abs(u.Mean-3.0/9) > 1e-9 || series[u.Resource].Len() != 10 || series[u.Resource].Item(2) != (Point{3 * time.Second, 1}) {
		t.Errorf("got %+v", u)
	}
}

// atEase is a real system's trial: a pool of ten that is a fifth busy, and an idle cache.
func atEase(scale float64) Trial {
	best := Waits{Hit: 0.002, Miss: 0.02}
	return Trial{Scale: scale, Summary: Summary{Best: best, Worst: Period{Reads: 500, Missed: 0.2, Waits: best, Activity: Activity{
		Shares: map[Resource]Share{Database: {"primary", 0.2}, Cache: {"cache:6379", 0.05}},
		Pool:   10, Queries: 100 * scale, Running: 2 * scale, CacheCores: 0.05, CacheBytes: 1e6, CacheMisses: 100 * scale,
	}}}}
}

func TestWhatARealSystemShows(t *testing.T) {
	type change func(*Trial)
	slowHits := func(t *Trial) { t.Worst.Hit, t.Worst.Miss = 0.5, 0.52 }
	slowMisses := func(t *Trial) { t.Worst.Miss = 0.5 }
	use := func(r Resource, used float64) change {
		return func(t *Trial) { t.Worst.Shares[r] = Share{t.Worst.Shares[r].Part, used} }
	}
	unread := func(r Resource) change { return func(t *Trial) { delete(t.Worst.Shares, r) } }
	flat := func(t *Trial) { t.Worst.Queries, t.Worst.Running = 105, 2.1 }
	slowQueries := func(t *Trial) { t.Worst.Running = 12 }
	proxied := func(t *Trial) { t.Proxied = true }
	for _, test := range []struct {
		name    string
		changes []change
		want    Resource
		says    string
	}{
		{"nothing is slow", nil, Unknown, "20% busy"},
		{"a pinned pool", []change{slowMisses, use(Database, 1)}, Database, "10 connections"},
		{"a pinned pool that ties up the workers", []change{slowHits, use(Database, 0.9)}, Database, ""},
		{"a busy pool that holds nobody up", []change{use(Database, 0.85)}, Unknown, ""},
		{"queries that stop rising", []change{slowMisses, flat, use(Database, 0.5)}, Database, "stopped rising"},
		{"misses that wait for something else", []change{slowMisses, flat}, Unknown, ""},
		{"queries that slow each other", []change{slowMisses, slowQueries}, Database, "queries took 80ms"},
		{"evictions", []change{slowMisses, use(Database, 1), func(t *Trial) { t.Worst.Evictions = 140 }}, Database, "memory is what to buy"},
		{"a cache's processor", []change{slowHits, use(Cache, 0.98)}, Cache, "cache:6379"},
		{"slow hits on busy servers", []change{slowHits, use(Servers, 0.95)}, Servers, "hits took 500ms"},
		{"busy servers that hold nobody up", []change{use(Servers, 0.95)}, Unknown, ""},
		{"slow hits on servers that wait", []change{slowHits, use(Servers, 0.2)}, Unknown, "a slow link, a connection pooler"},
		{"slow hits", []change{slowHits}, Unknown, "is ruled out; the cache's processors had room, and are ruled out; not ruled out"},
		{"slow hits and a half-full pool", []change{slowHits, use(Database, 0.7)}, Unknown, "at best; the cache's processors had room"},
		{"slow hits and slow queries", []change{slowHits, slowQueries}, Unknown, "at best; the cache's processors had room"},
		{"slow hits and no database to ask", []change{slowHits, unread(Database)}, Unknown, "database.primary"},
		{"slow hits and no cache to ask", []change{slowHits, unread(Cache)}, Unknown, "cache.url"},
		{"slow hits and one full thread", []change{slowHits, func(t *Trial) { t.Worst.CacheCores = 1 }}, Unknown, "is ruled out; not ruled out"},
		{"slow hits and many bytes", []change{slowHits, func(t *Trial) { t.Worst.CacheBytes = 120e6 }}, Unknown, "120MB/s"},
		{"slow hits in a fault", []change{slowHits, func(t *Trial) { t.Faulted = true }}, Unknown, ""},
		{"slow misses behind a proxy", []change{slowMisses, flat, proxied, use(Database, 0.4)}, Unknown, "is ruled out"},
		{"the same with no database to ask", []change{slowMisses, flat, proxied, unread(Database)}, Unknown, ""},
	} {
		failed := atEase(1.5)
		failed.Failed = true
		for _, change := range test.changes {
			change(&failed)
		}
		got := Name([]Trial{failed, atEase(1)})
		var words string
		for _, e := range got.Evidence {
			words += e.String() + "; "
		}
		_, err := json.Marshal(got)
		if got.Resource != test.want || !strings.Contains(words, test.says) || err != nil {
			t.Errorf("%s: got %q, since %s (%v)", test.name, got.Resource, words, err)
		}
	}
}

func TestOnlyATrialNearTheLimitIsAsked(t *testing.T) {
	for scale, want := range map[float64]Resource{2: Cache, 4: Unknown} {
		barely, higher := atEase(1.1), atEase(scale)
		barely.Failed, higher.Failed, higher.Worst.Shares[Cache] = true, true, Share{Used: 1}
		if got := Name([]Trial{atEase(1), higher, barely}); got.Resource != want {
			t.Errorf("with a trial at %v: got %+v", scale, got)
		}
	}
}
