package capacity

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/resource"
)

func TestAFailureThatWasSetAsideNamesNoResource(t *testing.T) {
	outOf := func(r resource.Resource, scale float64) Trial {
		trial := Trial{Scale: scale, Verdict: fail, Resources: resource.Summary{Exact: true}}
		trial.Resources.Worst.Shares = map[resource.Resource]resource.Share{r: {Used: 1}}
		return trial
	}
	noisy := plain
	noisy.Noisy = true
	trials := []Trial{outOf(resource.Cache, 1), {Scale: 1, Verdict: pass}, {Scale: 1, Verdict: pass}, {Scale: 3, Verdict: pass}, outOf(resource.Database, 3.1)}
	for want, s := range map[string]Settings{"database": noisy, "cache": plain} {
		got := s.answer(trials).resourceText()
		if got != want {
			t.Errorf("named %q, want %q", got, want)
		}
	}
}

func TestAFixIsMeasuredAgainstTheSameSeed(t *testing.T) {
	searched := func(about topic, passed, failed float64) *question {
		return &question{
			topic: about, profile: parsed(t, steadyShop), settings: Settings{Start: passed, Max: 10, Growth: 2, Precision: 0.05, once: true},
			trials: []Trial{{Scale: passed, Verdict: pass}, {Scale: failed, Verdict: fail}},
		}
	}
	r := &Report{Variants: []Variant{{Answer: Answer{Scale: 1, FailsAt: new(1.05)}}}}
	r.takeAnswers([]*question{searched(aboutLikelyFix, 1.25, 1.3), searched(aboutLikelyFix, 2.5, 2.6), searched(aboutSeed, 1.25, 1.3)})
	if *r.Fixes[0].Gain != 1 || *r.Fixes[1].Gain != 0 {
		t.Errorf("twice the first seed's limit buys %s, and the same limit %s", r.Fixes[0].gain(), r.Fixes[1].gain())
	}
}

const steadyShop = `{duration: 30s, shop: {}, keys: {count: 10}, workloads: [{name: reads, type: zipf, rate: 100/s}]}`

func parsed(t *testing.T, text string, set ...string) *profile.Profile {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestALossIsJudgedByTheBoundsThatHoldAtThePeak(t *testing.T) {
	const sale = "workloads=[{name: calm, type: zipf, rate: 100/s, for: 12s}, {name: sale, type: zipf, rate: 500/s, at: 12s}]"
	for _, c := range []struct {
		scope, load string
		at, from    time.Duration
		kept        bool
	}{
		{"every: 1s", "seed=1", time.Second, 0, true},
		{"from: 10s", "shop.warm=none", 10 * time.Second, 10 * time.Second, true},
		{"from: 25s", "shop.warm=none", 20 * time.Second, 20 * time.Second, true},
		{"during: [sale]", sale, 12 * time.Second, 0, true},
		{"except: [calm]", sale, 12 * time.Second, 0, true},
		{"during: [calm]", sale, 12 * time.Second, 0, false},
		{"except: [sale]", sale, 12 * time.Second, 0, false},
	} {
		set := []string{c.load, "assertions=[{metric: latency, percentile: 99, max: 50ms, " + c.scope + "}]"}
		lost := parsed(t, steadyShop, append(set, losses(parsed(t, steadyShop, set...), false)[0].set...)...)
		wrongStart := func(a assertions.Assertion) bool { return a.From != c.from }
		if lost.Chaos[0].Planned(lost.Duration).Span.From != c.at || lost.HasAssertionOn("latency") != c.kept || slices.ContainsFunc(lost.Assertions, wrongStart) {
			t.Errorf("with %s, %+v is judged by %v", c.scope, lost.Chaos[0], lost.Assertions)
		}
	}
}

func TestOneFixDoublesWhatADatabaseRunsAtOnce(t *testing.T) {
	for _, cores := range []string{"0", "4", "8", "32"} {
		set := []string{"shop.database={connections: 8, cores: " + cores + "}"}
		p := parsed(t, steadyShop, set...)
		doubles := func(q *question) bool {
			return strings.HasPrefix(q.name, "more ") && parsed(t, steadyShop, append(set, q.set...)...).Shop.Database.Parallel() == 2*p.Shop.Database.Parallel()
		}
		if !slices.ContainsFunc(fixes(p, Answer{}), doubles) {
			t.Errorf("none does with 8 connections and %s cores", cores)
		}
	}
}
