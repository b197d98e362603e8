//go:build !race

package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/results"
)

const usualSeeds = 200

var (
	seeds     = flag.Uint64("seeds", usualSeeds, "how many random runs to set beside the oracle")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first of them")
)

// mix counts what the random runs had in them.
type mix map[string]int

func (m mix) note(what string, happened bool) {
	if happened {
		m[what]++
	}
}

func TestSweepVerdictsAgreeWithAnOracle(t *testing.T) {
	slow.Skip(t)
	seen, failures := mix{}, 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		run, err := d.run()
		if err == nil {
			err = run.check(d, seen)
		}
		if errors.Is(err, errPreflight) {
			continue
		}
		seen["runs"]++
		if err != nil {
			t.Errorf("repeat with -first-seed %d -seeds 1: %v\n%s", seed, err, run)
			failures++
			if failures == 5 {
				t.FailNow()
			}
		}
	}
	t.Log(seen)
	if *seeds >= usualSeeds {
		seen.demand(t, int(*seeds))
	}
}

// demand keeps the test from passing for want of hard cases.
func (m mix) demand(t *testing.T, drawn int) {
	least := map[string]int{"runs": drawn * 8 / 10, "stale reads": drawn / 4, "windows set beside the truth": drawn, "confirmed faults": drawn / 2}
	for _, metric := range metrics {
		least[metric+" pass"], least[metric+" fail"], least[metric+" inconclusive"] = drawn/6, drawn/6, drawn/200
	}
	for _, design := range shop.Designs() {
		least[design+" design"] = drawn / 20
	}
	for _, fault := range faults {
		kind, _, _ := strings.Cut(fault, ",")
		least[kind] = drawn / 200
	}
	for _, what := range []string{"drops", "timeouts", "degraded answers", "final reads", "waiting writes", "overlapping writes", "writes known from a read", "absent values", "runs without versions"} {
		least[what] = drawn / 50
	}
	for what, count := range least {
		if m[what] < count {
			t.Errorf("%s: only %d, want at least %d", what, m[what], count)
		}
	}
}

func (m mix) survey(r randomRun, recording *results.Recording, c *chronicle, keys map[string]*keyLog) {
	m[r.profile.Shop.Design+" design"]++
	m.note("runs without versions", r.readsLackVersionsToo)
	for _, step := range recording.Steps {
		planned := slices.IndexFunc(recording.Plan.Steps, func(s results.PlannedStep) bool { return s.Name == step.Name })
		m.note("confirmed faults", step.Confirmed)
		m.note(recording.Plan.Steps[planned].Type, step.Confirmed)
	}
	for what, is := range map[string]func(*exchange) bool{
		"drops":            func(e *exchange) bool { return e.dropped },
		"timeouts":         func(e *exchange) bool { return e.timedOut },
		"degraded answers": func(e *exchange) bool { return e.degraded },
		"final reads":      func(e *exchange) bool { return e.workload == "" && e.sent > 0 && e.route == "product" },
		"waiting writes":   func(e *exchange) bool { return !e.dropped && e.sent > e.due },
		"absent values":    func(e *exchange) bool { return c.shown(e) == absent },
	} {
		m.note(what, slices.ContainsFunc(c.exchanges, is))
	}
	var overlapping, early bool
	for _, k := range keys {
		for i, w := range k.writes {
			overlapping, early = overlapping || i > 0 && w.sent < k.writes[i-1].ended, early || w.known < w.ended
		}
	}
	m.note("overlapping writes", overlapping)
	m.note("writes known from a read", early)
	m.note("stale reads", c.staleness(claim{}, keys).greatest > 0)
}

func (a claim) assertion() assertions.Assertion {
	out := assertions.Assertion{
		Metric: a.metric, Percentile: float64(a.perMille) / 10, Every: a.every, Workload: a.workload, Read: a.read,
		From: a.from, During: strings.Fields(a.during), Except: strings.Fields(a.except), After: a.after, Within: a.within,
		Max: &assertions.Limit{Value: float64(a.bound) / 1e6, Unit: assertions.Ratio},
	}
	if !strings.HasSuffix(a.metric, "_ratio") {
		out.Max = &assertions.Limit{Value: time.Duration(a.bound).Seconds(), Unit: assertions.Seconds}
	}
	if a.isMin {
		out.Min, out.Max = out.Max, nil
	}
	if a.to != 0 {
		out.To = &a.to
	}
	return out
}

// check simulates the run with random claims. It judges each as drawn, and again with
// its bound moved to either side of the oracle's figure.
func (r randomRun) check(d dice, seen mix) error {
	var claims []claim
	plan := r.profile.Plan()
	for _, metric := range slices.Repeat(metrics, 4) {
		if a := d.claim(metric, r.profile); a.assertion().Validate(plan) == nil {
			claims, r.profile.Assertions = append(claims, a), append(r.profile.Assertions, a.assertion())
		}
	}
	recording, c, err := r.simulate(d)
	if err != nil {
		return err
	}
	keys := c.keyLogs()
	seen.survey(r, recording, c, keys)
	sound := len(recording.Steps) == len(r.profile.Chaos) &&
		!slices.ContainsFunc(recording.Steps, func(s results.Step) bool { return !s.Confirmed || !s.Recovered })

	for _, a := range claims {
		var worst figure
		var found bool
		if a.metric == "stale_window" {
			worst, found = figure{int64(c.staleness(a, keys).greatest), 1}, true
		} else {
			worst, found = c.worst(a)
		}
		bounds := []int64{a.bound}
		if found && worst.part != int64(endless) {
			near := worst.part / worst.of
			bounds = append(bounds, near-1, near, near+1, near-near/50, near+near/50)
		}
		for i, bound := range bounds {
			a.bound = bound
			if a.assertion().Validate(plan) != nil {
				continue
			}
			judgement := assertions.Judge(recording, []assertions.Assertion{a.assertion()})
			got := judgement.Results[0]
			seen.note(a.metric+" "+string(got.Verdict), i == 0)
			switch broken := found && worst.beyond(figure{a.bound, 1}, a.isMin); {
			case judgement.Verdict != got.Verdict:
				err = fmt.Errorf("the run's verdict is %s", judgement.Verdict)
			case got.Verdict == assertions.Pass && (broken || !found || !sound):
				err = errors.New("a false pass")
			case got.Verdict == assertions.Fail && !broken:
				err = errors.New("a false failure")
			case a.metric == "stale_window":
				err = c.checkWindows(a, got, keys, seen)
			case found && !c.blind(a):
				err = checkFigure(a, got, worst)
			}
			if err != nil {
				return fmt.Errorf("%w\n%s: %s, %s %q\nthe oracle has %d/%d", err, got.Assertion, got.Verdict, got.Reason, got.Evidence, worst.part, worst.of)
			}
		}
	}
	return nil
}

// checkFigure demands the exact figure and a failure for every breach, but for the 1% to which times are kept.
func checkFigure(a claim, got assertions.Result, worst figure) error {
	want, slack, unit := float64(worst.part)/float64(worst.of), 1e-6, 1e6
	if a.metric == "latency" {
		slack, unit = want/100+1000, 1e9
	}
	switch {
	case worst.beyond(figure{a.bound, 1}, a.isMin) && math.Abs(want-float64(a.bound)) > slack && got.Verdict != assertions.Fail:
		return errors.New("a breach did not fail")
	case got.Observed == nil:
		return errors.New("there is no figure")
	case got.AtLeast != (worst.part == int64(endless)):
		return fmt.Errorf("at_least is %t", got.AtLeast)
	case !got.AtLeast && math.Abs(*got.Observed*unit-want) > slack:
		return fmt.Errorf("the figure is %v", *got.Observed)
	}
	return nil
}

func (c *chronicle) checkWindows(a claim, got assertions.Result, keys map[string]*keyLog, seen mix) error {
	want := c.staleness(a, keys)
	for _, w := range got.Windows {
		at := place{w.Key, w.Route}
		if w.Age > want.ages[at] || w.Age < want.ages[at] && !keys[w.Key].undatable {
			return fmt.Errorf("the reads of %v show %s, not %+v", at, want.ages[at], w)
		}
		truth, exists := c.trueWindow(at, keys[w.Key])
		seen.note("windows set beside the truth", exists)
		if exists && w.Age > truth {
			return fmt.Errorf("%v was truly stale for %s, not %+v", at, truth, w)
		}
	}
	var reported time.Duration
	if got.Observed != nil {
		reported = time.Duration(math.Round(*got.Observed * 1e9))
	}
	switch {
	case reported > want.greatest, reported < want.greatest && !want.undatable:
		return fmt.Errorf("the figure is %s", reported)
	case reported > time.Duration(a.bound) && got.Verdict != assertions.Fail:
		return errors.New("a breach did not fail")
	case want.lacks != "" && got.Verdict == assertions.Pass:
		return fmt.Errorf("a false pass: %s", want.lacks)
	}
	return nil
}
