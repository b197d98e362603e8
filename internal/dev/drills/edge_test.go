//go:build !race

package drills_test

import (
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

func TestSweepEdgeLifetimesAddUp(t *testing.T) {
	slow.Skip(t)
	for cacheControl, want := range map[string]float64{"max-age=0, s-maxage=5": 4.5, "private, max-age=5": 5, "max-age=5, s-maxage=5": 9.5} {
		_, j := simulate(t, "edge-stale", profile.Options{Set: []string{`shop.pages.cache_control="` + cacheControl + `"`}})
		if got := j.Results[0].Observed; got == nil || *got < want-1 || *got > want+0.1 {
			t.Errorf("%s: want stale for nearly %vs: %s", cacheControl, want, j.Results[0].Reason)
		}
	}
}

func TestSweepOnlyStaleIfErrorHidesAFailingOrigin(t *testing.T) {
	slow.Skip(t)
	for _, set := range []string{"shop.edge.stale_if_error=false", `shop.pages.cache_control="max-age=1, s-maxage=1, stale-if-error=1"`} {
		recording, j := simulate(t, "edge-stale", profile.Options{Set: []string{set}})
		if cause := diagnose.Explain(recording, j)[1]; cause == nil || cause.Kind != diagnose.OriginDown {
			t.Errorf("%s: the origin's errors were put down to %+v", set, cause)
		}
		if stale, outage := j.Results[0], j.Results[1]; stale.Verdict != assertions.Pass || outage.Verdict != assertions.Fail {
			t.Errorf("%s: %s; %s", set, stale.Reason, outage.Reason)
		}
	}
}

func TestSweepAVaryingQueryAloneIsNoSplitKey(t *testing.T) {
	slow.Skip(t)
	for _, set := range [][]string{
		{"shop.edge.collapse=false"},
		{"shop.pages.cache_control=no-store"},
		{"shop.pages.cache_control=no-store", "workloads.regulars.read=product"},
	} {
		recording, j := simulate(t, "edge-key", profile.Options{Set: set})
		if cause := diagnose.Explain(recording, j)[0]; j.Results[0].Verdict != assertions.Fail || cause != nil && cause.Kind == diagnose.SplitKey {
			t.Errorf("%v: %s, because of %+v", set, j.Results[0].Verdict, cause)
		}
	}
}
