//go:build !race

package services

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// Each service has one bug, and is drilled with and without a hit header. Its twin without the bug must pass.
func TestEachBugGetsItsCause(t *testing.T) {
	const ms = time.Millisecond
	purged, kept := Layer{TTL: long, Invalidated: true}, Layer{TTL: long}
	late := func(delay time.Duration) Layer { return Layer{TTL: long, Invalidated: true, Delay: delay} }
	for _, test := range []struct {
		design Design
		drill  Drill
		want   diagnose.Kind
		// The verdict says this, and never that.
		says, never string
		needsHeader bool
	}{
		{design: Design{Bug: OneServerMisses, Servers: 2, Balancer: StickyRoundRobin, Local: purged}, want: diagnose.StaleServer, says: "connections got the old value"},
		{design: Design{Bug: OneServerMisses, Servers: 4, Local: purged}, want: diagnose.StaleServer, says: "8 of 32"},
		{design: Design{Bug: KeepsGzipCopy, Gzip: true, Edge: purged}, want: diagnose.StaleVariant, says: "the copy for Accept-Encoding: gzip"},
		{design: Design{Bug: KeepsPlainCopy, Gzip: true, Edge: purged}, want: diagnose.StaleVariant, never: "the copy for Accept-Encoding: gzip"},
		{design: Design{Bug: InvalidatesNothing, Shared: kept}, drill: Drill{writes: "top: 3"}, want: diagnose.NoInvalidation, says: "none of 3 writes", never: "did reach"},
		{design: Design{Bug: InvalidatesNothing, Shared: kept}, drill: Drill{Pause: true, writesAgain: true}, want: diagnose.NoInvalidation},
		{design: Design{Bug: LosesInPause, Shared: purged}, drill: Drill{Pause: true, writesAgain: true}, want: diagnose.LostInFault, says: `step "hang"`, never: "inside each server"},
		{design: Design{Bug: LosesInPause, Shared: purged, PurgeWaits: true}, drill: Drill{Pause: true}, want: diagnose.LostInFault, says: "the write waited"},
		{design: Design{Bug: LosesInPause, Shared: purged}, drill: Drill{Pause: true}, want: diagnose.NeverInvalidated, says: "a write outside that step"},
		{design: Design{Bug: EdgePurgedFirst, Edge: purged, Shared: late(400 * ms)}, drill: Drill{ShowsOrigin: true}, want: diagnose.StaleRefill, never: "purge the edge", needsHeader: true},
		{design: Design{Bug: EdgeNotPurged, Edge: kept, Shared: purged}, drill: Drill{ShowsOrigin: true}, want: diagnose.StaleEdge, says: "purge the edge"},
		{design: Design{Bug: KeepsOldFill, Shared: purged, Lag: 400 * ms}, want: diagnose.RefillRace},
		{design: Design{Bug: ServesReplica, Shared: purged, Lag: 3 * time.Second}, want: diagnose.ReplicaLag},
		{design: Design{Bug: InvalidatesLate, Shared: late(2 * time.Second)}, drill: Drill{writes: "top: 6, for: 3s"}, want: diagnose.InvalidatorLag, needsHeader: true},
		{design: Design{Bug: GarblesValue, Shared: purged, Versions: true}, want: diagnose.WrongValue},
		{design: Design{Bug: SharesEntry, Shared: purged}, drill: Drill{checksID: true}, want: diagnose.WrongKey},
		{design: Design{Bug: LetsHerdThrough, Shared: purged}, drill: Drill{Load: true, writes: "key: k20"}, want: diagnose.Herd, says: `"k3"`},
		{design: Design{Bug: HoldsTooFew, Shared: purged, Capacity: 30}, drill: Drill{Load: true, writes: "key: k20", countsEvictions: true}, want: diagnose.SmallCache},
		{design: Design{Bug: LacksKeys, Shared: purged, Lacks: 7}, drill: Drill{Load: true, writes: "key: k20"}, want: diagnose.MissingKeys},
	} {
		t.Run(string(test.design.Bug), func(t *testing.T) {
			t.Parallel()
			d, drill := test.design, test.drill
			d.Servers, d.QueryTime, d.ServeTime, d.HopTime, d.Noise = max(d.Servers, 1), 10*ms, ms, ms, 0.1
			drill.Bound, drill.readRate, drill.writes = time.Second, 100, cmp.Or(drill.writes, "key: k1")
			if drill.Load {
				d.HotExpires, d.HotQueryTime = 4900*ms, 600*ms
			}
			for _, d.HitHeader = range []bool{true, test.needsHeader} {
				view := mustView(t, d, drill)
				var text bytes.Buffer
				if err := view.Markdown(&text); err != nil {
					t.Fatal(err)
				}
				words := strings.ReplaceAll(text.String(), `\`, "")
				if view.Judgement.Verdict != assertions.Fail || !strings.Contains(words, test.says) || test.never != "" && strings.Contains(words, test.never) {
					t.Errorf("want a failure with %q and without %q:\n%s", test.says, test.never, words)
				}
				for _, b := range view.Bounds {
					if b.Verdict == assertions.Fail && (b.Cause == nil || b.Cause.Kind != test.want) {
						t.Errorf("hit header %t: want %s under %s:\n%s", d.HitHeader, test.want, b.Name, words)
					}
				}
			}

			d.Bug, d.Lag, d.Capacity, d.Lacks = NoBug, min(d.Lag, 100*ms), 0, 0
			for _, layer := range []*Layer{&d.Edge, &d.Local, &d.Shared} {
				layer.Invalidated, layer.Delay = true, 0
			}
			if twin := mustView(t, d, drill); twin.Judgement.Verdict != assertions.Pass {
				t.Errorf("the healthy twin is %s", twin.Judgement.Verdict)
			}
		})
	}
}

func mustView(t *testing.T, d Design, drill Drill) *report.View {
	t.Helper()
	run, _, err := drillService(1, rand.New(rand.NewPCG(1, 0)), d, drill)
	if err != nil {
		t.Fatal(err)
	}
	return report.NewView(run)
}
