//go:build !race

package drills_test

import (
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
)

func TestSweepUndersizedWithNothingToEvict(t *testing.T) {
	slow.Skip(t)
	_, j := simulate(t, "undersized", profile.Options{Set: []string{"shop.ttl=none"}})
	for _, r := range j.Results {
		if metric := r.Assertion.Metric; (metric == "hit_ratio" || metric == "cache_refused_writes") && r.Verdict != assertions.Fail {
			t.Errorf("%s is %s: %s", r.Assertion, r.Verdict, r.Reason)
		}
	}
}
