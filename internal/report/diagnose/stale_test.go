package diagnose_test

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

func moment(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}

// served are reads of one key on the route "a", one every 50 ms from "from" up to "to", or just one.
type served struct {
	value    string
	from, to float64
	// how is "hit", "miss" or empty.
	how   string
	route string
	took  float64
}

// A plot is twelve seconds in which "old" is overwritten with "new" at 2s. The bound on the route "a" is 1s.
type plot struct {
	name  string
	reads []served
	// a is the route's hints. "b" is another route, and "c" one behind that if b is given in front of it.
	a, b   results.ReadRoute
	writes []results.Write
	// fault lasts from 1s to 7s, unless it begins at faultAt.
	fault        string
	faultAt, lag float64
	// backlog is the signal invalidator_lag, if it is not 0.
	backlog, ttl float64
	looks        []results.Look
	// stored is what the store held after the run, if it was read.
	stored string
	want   diagnose.Kind
	says   string
}

func oldHits(from, to float64) served { return served{value: "old", from: from, to: to, how: "hit"} }
func newHits(from, to float64) served { return served{value: "new", from: from, to: to, how: "hit"} }
func missAt(value string, at float64) served {
	return served{value: value, from: at, how: "miss"}
}

func onRoute(route string, reads ...served) []served {
	for i := range reads {
		reads[i].route = route
	}
	return reads
}

// entryAt is a look that finds the old value in an entry that ends at expiry. Before the run it has no route.
func entryAt(at, expiry float64) results.Look {
	look := results.Look{Route: "a", At: moment(at), Cache: results.Layer{Holds: results.HoldsOld, TTL: moment(expiry - at)}}
	if at < 0 {
		look.Route = ""
	}
	return look
}

// respelt gives a probe the old value as another route shows it.
func respelt(look results.Look) results.Look {
	look.Stale = results.Value{Text: "o.ld"}
	return look
}

// pickled makes the entries ones that cannot be read.
func pickled(looks ...results.Look) []results.Look {
	for i := range looks {
		looks[i].Cache.Holds = results.HoldsOther
	}
	return looks
}

func (p plot) record(t *testing.T) *results.Recording {
	t.Helper()
	p.a.Name, p.a.Value, p.b.Name, p.b.Value = "a", true, "b", true
	plan := results.Plan{
		Duration: moment(12), Tick: time.Second, CacheTTL: moment(p.ttl),
		Workloads: []results.Workload{{Name: "edit", Type: "write", Route: "put", Writes: true, Span: results.Span{To: moment(12)}}},
		Reads:     []results.ReadRoute{p.a, p.b, {Name: "c", Value: true}},
		Writes:    []results.WriteRoute{{Name: "put", SeenBy: []string{"a", "b", "c"}}},
		Steps:     []results.PlannedStep{{Name: "step", Type: p.fault, Lag: moment(p.lag)}},
	}
	var file bytes.Buffer
	r := results.NewRecorder(&file, plan, func(text string) string { return text })
	if p.fault != "" {
		r.Step(results.Step{Name: "step", Began: moment(cmp.Or(p.faultAt, 1)), Confirmed: true, Undone: true, UndoneAt: moment(7), Recovered: true, RecoveredAt: moment(7)})
	}
	for i, w := range append(p.writes, results.Write{Value: results.Value{Text: "new"}, Sent: moment(1.99), Ended: moment(2)}) {
		w.Number, w.Key, w.Due, w.Outcome = i+1, "k", w.Sent, results.Acknowledged
		w.Version = results.Version{Number: int64(w.Sent), Known: true}
		r.Write(w)
	}
	for at := 0.0; at <= 12 && p.backlog != 0; at++ {
		r.Sample(results.Sample{Signal: "invalidator_lag", At: moment(at), Value: p.backlog})
	}
	if p.stored != "" {
		r.Audit(results.Audit{Key: "k", Route: "c", Stored: results.Readout{Sent: moment(12), Ended: moment(12), Value: results.Value{Text: p.stored}}})
	}
	for _, look := range p.looks {
		look.Key, look.Stale.Text = "k", cmp.Or(look.Stale.Text, "old")
		r.Look(look)
	}
	for _, route := range []string{"a", "b", "c"} {
		all := []results.Observation{{Text: []byte("old"), Sent: -1, Ended: -1}}
		for _, s := range p.reads {
			for at := moment(s.from); cmp.Or(s.route, "a") == route && (at == moment(s.from) || at < moment(s.to)); at += 50 * time.Millisecond {
				all = append(all, results.Observation{Text: []byte(s.value), Sent: at, Ended: at + moment(cmp.Or(s.took, 0.005)), Hit: s.how == "hit", Miss: s.how == "miss"})
			}
		}
		slices.SortStableFunc(all, func(x, y results.Observation) int { return cmp.Compare(x.Ended, y.Ended) })
		watch := r.Watch("k", route)
		for i, o := range all {
			// Sightings have to survive being written out in parts.
			watch.Observe(o)
			if i%7 == 0 {
				r.Flush(0)
			}
		}
	}
	if err := r.Finish(moment(12), results.End{At: moment(12)}); err != nil {
		t.Fatal(err)
	}
	rec, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func stalePlots() []plot {
	stuck, unmarked := []served{oldHits(0, 12)}, []served{{value: "old", to: 12}}
	healedAt6 := []served{oldHits(0, 6), missAt("new", 6), newHits(6.05, 12)}
	refilled := []served{oldHits(0, 2), missAt("old", 2.01), oldHits(2.05, 12)}
	back := []served{oldHits(0, 2), newHits(2.01, 4), oldHits(5, 12)}
	fresh := func(route string) []served { return onRoute(route, oldHits(0, 2), newHits(2.01, 12)) }
	uncached := onRoute("b", served{value: "new", from: 2.01, to: 12})
	passedOn := []served{{value: "old", to: 6, how: "miss"}, {value: "new", from: 6, to: 12, how: "miss"}}
	slowWrite := []results.Write{{Value: results.Value{Text: "mid"}, Sent: moment(1), Ended: moment(3)}}
	front, layer := results.ReadRoute{InFrontOf: "b"}, func(h results.Holding) results.Layer { return results.Layer{Holds: h} }
	return []plot{
		{name: "hits of the old value for good", reads: stuck, want: diagnose.NeverInvalidated},
		{name: "the same during replica lag", reads: stuck, fault: "replica-lag", lag: 0.3, want: diagnose.NeverInvalidated},
		{name: "the same during a failover", reads: stuck, fault: "failover", faultAt: 4, want: diagnose.NeverInvalidated},
		{name: "the same with an idle invalidator", reads: stuck, backlog: 0.1, want: diagnose.NeverInvalidated},
		{name: "no hit field and no look", reads: unmarked},
		{name: "no hit field, and the entry from before the run", reads: unmarked, looks: []results.Look{entryAt(-1, 60), entryAt(3, 60)}, want: diagnose.NeverInvalidated},
		{name: "hits only, but the entry is another", reads: stuck, looks: []results.Look{entryAt(-1, 30), entryAt(3, 62)}},
		{name: "the primary never got the write", reads: stuck, looks: []results.Look{{Route: "a", At: moment(3), Primary: layer(results.HoldsOld)}}},
		{name: "the store is old after the run", reads: stuck, stored: "old"},
		{name: "the store is new after the run", reads: stuck, stored: "new", want: diagnose.NeverInvalidated},
		{name: "writes crossed in the store", writes: slowWrite, reads: []served{newHits(2.01, 3), {value: "mid", from: 3, to: 12, how: "hit"}}, stored: "mid"},
		{name: "a fresh closing read among browsers", a: results.ReadRoute{Browser: true}, reads: []served{oldHits(0, 12), missAt("new", 3.02)}, want: diagnose.StaleEdge, says: "in browsers"},
		{name: "a listing is not the entry that was looked at", a: results.ReadRoute{InFrontOf: "database"}, reads: healedAt6, looks: []results.Look{entryAt(3, 6)}},
		{name: "servers that take turns", reads: []served{oldHits(0, 12), newHits(2.02, 12)}, want: diagnose.NeverInvalidated, says: "some of"},

		{name: "a miss of the old value, then hits", reads: refilled, want: diagnose.RefillRace},
		{name: "the same outlasts the lag", reads: refilled, fault: "replica-lag", lag: 0.3, want: diagnose.RefillRace, says: "replica was behind"},
		{name: "the same at a proxy", a: results.ReadRoute{Proxy: true}, reads: refilled, want: diagnose.RefillRace},
		{name: "the same beside a slow invalidator", reads: refilled, backlog: 9, want: diagnose.RefillRace},
		{name: "a proxy's copy expires just before the write", a: results.ReadRoute{Proxy: true}, reads: []served{oldHits(0, 1.7), {value: "old", from: 1.7, how: "miss", took: 0.295}, oldHits(2, 12)}},
		{name: "a slow reader", reads: append([]served{{value: "old", from: 1.5, how: "miss", took: 3.4}}, back...), want: diagnose.RefillRace, says: "slow"},
		{name: "fresh and then stale, with no hit field", reads: []served{{value: "new", from: 2.01, to: 2.3}, {value: "old", from: 2.3, to: 12}}, want: diagnose.RefillRace},
		{name: "somebody else's read refilled it", reads: stuck, ttl: 60, looks: []results.Look{entryAt(3, 62.05)}, want: diagnose.RefillRace, says: "stored at 2.05s"},
		{name: "every read renews the TTL", reads: stuck, ttl: 60, looks: []results.Look{entryAt(3, 63), entryAt(4, 64)}, want: diagnose.NeverInvalidated},

		{name: "misses are stale until the replica catches up", reads: passedOn, fault: "replica-lag", lag: 4, want: diagnose.ReplicaLag},
		{name: "the entry goes when the replica catches up", reads: healedAt6, fault: "replica-lag", lag: 4, want: diagnose.ReplicaLag},
		{name: "a look finds the replica behind", reads: passedOn, looks: []results.Look{{Route: "a", At: moment(3), Replica: layer(results.HoldsOld)}}, want: diagnose.ReplicaLag},
		{name: "stale misses far beyond the lag", reads: passedOn, fault: "replica-lag", lag: 0.3},
		{name: "stale misses from who knows where", reads: passedOn},

		{name: "it heals as the entry expires", reads: healedAt6, looks: []results.Look{entryAt(3, 6)}, want: diagnose.TTL},
		{name: "it heals one stated TTL after the write", reads: healedAt6, ttl: 4, want: diagnose.TTL},
		{name: "misses come at a steady interval", reads: append([]served{missAt("old", 1.01), missAt("new", 11.01)}, healedAt6...), want: diagnose.TTL},
		{name: "it heals, and nothing says why", reads: healedAt6},

		{name: "the invalidator is as far behind", reads: healedAt6, backlog: 4, want: diagnose.InvalidatorLag},
		{name: "the entry goes long before its TTL", reads: healedAt6, looks: []results.Look{entryAt(3, 60)}, want: diagnose.InvalidatorLag},
		{name: "it is refreshed shortly before its TTL", reads: healedAt6, looks: []results.Look{entryAt(3, 7)}},
		{name: "it is refreshed in the background", reads: []served{oldHits(0, 6), newHits(6, 12)}, looks: []results.Look{entryAt(3, 60)}},
		{name: "the next write removes it", reads: []served{oldHits(0, 6), {value: "next", from: 6.02, to: 12, how: "hit"}}, looks: []results.Look{entryAt(3, 60)},
			writes: []results.Write{{Value: results.Value{Text: "next"}, Sent: moment(6), Ended: moment(6.01)}}, want: diagnose.NeverInvalidated},

		{name: "back after a failover", reads: back, fault: "failover", faultAt: 4, want: diagnose.Failover},
		{name: "back long after the write, and before the failover", reads: back, fault: "failover", faultAt: 6},
		{name: "back through a miss after a failover", reads: append([]served{missAt("old", 4.9)}, back...), fault: "failover", faultAt: 4, want: diagnose.RefillRace},

		{name: "a node that was away at the write comes back", reads: []served{oldHits(0, 1), newHits(2.01, 7), oldHits(7, 12)}, fault: "exec", want: diagnose.NeverInvalidated, says: `step "step"`},
		{name: "a pickled entry is filled again during lag", reads: unmarked, fault: "replica-lag", lag: 1, looks: pickled(entryAt(-1, 30), entryAt(3, 32.1)), want: diagnose.RefillRace},
		{name: "a pickled entry is filled again, and preflight read another spelling", reads: unmarked, fault: "replica-lag", lag: 1, looks: pickled(respelt(entryAt(-1, 30)), entryAt(3, 32.1)), want: diagnose.RefillRace},
		{name: "a pickled entry stays", reads: unmarked, fault: "replica-lag", lag: 1, looks: pickled(entryAt(-1, 30), entryAt(3, 30)), want: diagnose.NeverInvalidated},

		{name: "the slower write wins", writes: slowWrite, reads: []served{newHits(2.01, 3), {value: "mid", from: 3, to: 12, how: "hit"}}, want: diagnose.CrossedWrites},
		{name: "writes overlap, and neither invalidates", writes: slowWrite, reads: stuck, want: diagnose.NoInvalidation},
		{name: "writes overlap, and a miss refills the older", writes: slowWrite, reads: []served{missAt("mid", 2.1), {value: "mid", from: 2.2, to: 12, how: "hit"}}, want: diagnose.RefillRace},

		{name: "the origin is fresh", a: front, reads: append(fresh("b"), healedAt6...), want: diagnose.StaleEdge},
		{name: "the same without a hint", reads: append(fresh("b"), healedAt6...), want: diagnose.StaleEdge},
		{name: "the same for a listing", a: results.ReadRoute{InFrontOf: "database"}, reads: append(fresh("b"), healedAt6...), want: diagnose.NeverInvalidated},
		{name: "only an uncached route is fresh", reads: append(uncached, stuck...), want: diagnose.NeverInvalidated},
		{name: "the same before a proxy", a: results.ReadRoute{Proxy: true}, reads: append(uncached, stuck...), want: diagnose.StaleEdge},
		{name: "another region is fresh", reads: append(fresh("b"), refilled...), want: diagnose.RefillRace},
		{name: "the edge repeats its origin", a: front, reads: append(onRoute("b", slices.Clone(refilled)...), stuck...), want: diagnose.RefillRace, says: `a miss on "b"`},
		{name: "the edge may have refilled its origin", a: front, reads: append(onRoute("b", oldHits(0, 12)), refilled...)},
		{name: "the edge is purged too soon", a: front, reads: append(onRoute("b", oldHits(0, 2.5), newHits(2.5, 12)), refilled...), want: diagnose.StaleRefill},
		{name: "browsers outlast the edge", a: results.ReadRoute{InFrontOf: "b", Browser: true}, b: results.ReadRoute{InFrontOf: "c"},
			reads: slices.Concat(fresh("c"), onRoute("b", slices.Clone(healedAt6)...), stuck), want: diagnose.StaleEdge, says: "lifetimes add up"},
		{name: "browsers repeat the edge", a: results.ReadRoute{InFrontOf: "b", Browser: true}, b: results.ReadRoute{InFrontOf: "c"},
			reads: slices.Concat(fresh("c"), onRoute("b", oldHits(0, 12)), stuck), want: diagnose.StaleEdge, says: `"b" kept its copy after "c"`},
	}
}

func TestCausesOfStaleness(t *testing.T) {
	bound := assertions.Assertion{Metric: "stale_window", Read: "a", Max: &assertions.Limit{Value: 1, Unit: assertions.Seconds}}
	for _, p := range stalePlots() {
		t.Run(p.name, func(t *testing.T) {
			rec := p.record(t)
			judgement := assertions.Judge(rec, []assertions.Assertion{bound})
			if result := judgement.Results[0]; result.Verdict != assertions.Fail {
				t.Fatalf("the bound is not broken: %s", result.Reason)
			}
			got := cmp.Or(explain(rec, judgement), &report.Cause{})
			text := got.Summary + "\n" + strings.Join(got.Evidence, "\n")
			if got.Kind != p.want || !strings.Contains(text, p.says) || p.want != "" && (len(got.Evidence) == 0 || len(got.Defences) == 0) {
				t.Errorf("got %q, want %q with %q: %s", got.Kind, p.want, p.says, text)
			}
		})
	}
}
