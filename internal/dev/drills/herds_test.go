//go:build !race

package drills_test

import (
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
)

const deploy = "chaos=[{name: cold, type: deploy, at: 5s}]"

func TestSweepColdStartAfterADeploy(t *testing.T) {
	slow.Skip(t)
	for seed := range *seeds {
		mustPass(t, "cold-start", profile.Options{Seed: &seed, Set: []string{deploy}})
		// The replica holds only the old keys.
		mustStillFail(t, "cold-start", seed, deploy, "shop.cache.replicas=1")
	}
}

func TestSweepTheOtherHerdsDefenceDoesNotHelp(t *testing.T) {
	slow.Skip(t)
	mustStillFail(t, "stampede", 1, "shop.defences=[jitter]")
	mustStillFail(t, "avalanche", 1, "shop.defences=[single-flight]")
}

func TestSweepADeployThatNoReadShowsIsNotConfirmed(t *testing.T) {
	slow.Skip(t)
	_, j := simulate(t, "cold-start", profile.Options{Set: []string{
		deploy, "workloads.catalog.for=2s", "assertions=[{metric: error_ratio, max: 1%}]",
	}})
	if j.Verdict != assertions.Inconclusive {
		t.Errorf("the verdict is %s", j.Verdict)
	}
}

func mustStillFail(t *testing.T, name string, seed uint64, overrides ...string) {
	t.Helper()
	_, j := simulate(t, name, profile.Options{Seed: &seed, Naive: true, Set: overrides})
	if first := j.Results[0]; first.Verdict != assertions.Fail {
		t.Errorf("%s, seed %d, with %v: %s is %s: %s", name, seed, overrides, first.Assertion, first.Verdict, first.Reason)
	}
}
