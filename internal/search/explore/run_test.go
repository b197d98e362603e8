package explore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const loopProfile = `duration: 10s
target:
  url: http://127.0.0.1:1
  reads:
    page: {path: "/page/${id}", value: {json: price}}
    stored: {path: "/stored/${id}", value: {json: price}}
  writes:
    price: {method: PUT, path: "/stored/${id}", body: '{"price": ${value}}', seen_by: [page], restore_from: stored}
cache: {url: "redis://127.0.0.1:1", disposable: true}
keys: {count: 100, format: "k${n}"}
workloads:
  - {name: visitors, type: zipf, read: page, rate: 50/s}
  - {name: editor, type: write, top: 8}
explore: {faults: [flush, {type: pause-shard, shard: 0}], max_rate: 1000/s}
assertions:
  - {metric: latency, percentile: 99, max: 1s}
  - {metric: stale_window, max: 1s}
  - {metric: error_ratio, max: 1%}
`

// flaw is a planted bug. used says how much of the metric's bound a schedule uses: over 1 breaks it.
type flaw struct {
	metric string
	cause  diagnose.Kind
	used   func(p *profile.Profile) float64
}

// flawedSystem judges a profile by its flaws, and sends nothing.
type flawedSystem struct {
	flaws []flaw
	// then may change a trial or its error.
	then func(p *profile.Profile, t *Trial) (*Trial, error)
	got  []*profile.Profile
}

func (s *flawedSystem) Try(_ context.Context, p *profile.Profile) (*Trial, error) {
	s.got = append(s.got, p)
	t := &Trial{Recording: &results.Recording{}, Judgement: assertions.Judgement{Verdict: assertions.Pass}, Took: p.Duration + time.Second}
	for _, a := range p.Assertions {
		r := assertions.Result{Assertion: a, Verdict: assertions.Pass, Observed: new(0.0)}
		var cause *diagnose.Cause
		for _, f := range s.flaws {
			used := f.used(p)
			if f.metric != a.Metric || used*a.Max.Value <= *r.Observed {
				continue
			}
			r.Observed = new(used * a.Max.Value)
			if used > 1 {
				r.Verdict, t.Judgement.Verdict, cause = assertions.Fail, assertions.Fail, nil
			}
			if used > 1 && f.cause != "" {
				cause = &diagnose.Cause{Kind: f.cause}
			}
		}
		t.Judgement.Results, t.Causes = append(t.Judgement.Results, r), append(t.Causes, cause)
	}
	if s.then != nil {
		return s.then(p, t)
	}
	return t, nil
}

func usesFault(p *profile.Profile, kind string) bool {
	return slices.ContainsFunc(p.Chaos, func(s fault.Step) bool { return s.Type == kind })
}

func writesKey(p *profile.Profile, key string) bool {
	return slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return slices.Contains(w.WrittenIDs(p.Catalog(), p.Seed), key) })
}

func hottestRate(p *profile.Profile) (rate float64) {
	for _, w := range p.Workloads {
		if w.Type == workloads.HotKey {
			rate = max(rate, float64(w.Rate))
		}
	}
	return rate
}

func breaksIf(metric string, cause diagnose.Kind, when func(*profile.Profile) bool) flaw {
	return flaw{metric, cause, func(p *profile.Profile) float64 {
		if when(p) {
			return 3
		}
		return 0
	}}
}

var (
	pauseFails = breaksIf("error_ratio", diagnose.DeadShard, func(p *profile.Profile) bool { return usesFault(p, "pause-shard") })
	pauseLoses = breaksIf("stale_window", diagnose.LostInFault, func(p *profile.Profile) bool { return usesFault(p, "pause-shard") && writesKey(p, "k3") })
)

type loop struct {
	*explorer
	aims []Aim
}

// newLoop has aims of its own, so that these tests do not change with the real ones.
func newLoop(ctx context.Context, t *testing.T, seed uint64, system System, options Options) loop {
	t.Helper()
	p, err := profile.Parse("loop.yaml", []byte(loopProfile), profile.Options{Seed: &seed})
	if err != nil {
		t.Fatal(err)
	}
	allowance, err := NewAllowance(p)
	if err != nil {
		t.Fatal(err)
	}
	write := allowance.Writes[0]
	write.At = 6 * time.Second
	burst := workloads.Workload{Name: "crowd", Type: workloads.HotKey, Read: "page", Key: "k1", Rate: 100, At: 5 * time.Second, For: 4 * time.Second}
	flush := allowance.Place(allowance.Faults[0], "k1", 5*time.Second, 0)
	pause := allowance.Place(allowance.Faults[1], "k1", 5*time.Second, 4*time.Second)
	aim := func(name string, cause diagnose.Kind, steps []fault.Step, more ...workloads.Workload) Aim {
		s := profile.Schedule{Duration: 20 * time.Second, Seed: seed, Workloads: slices.Concat(allowance.Traffic, more), Chaos: steps}
		return Aim{Name: name, Causes: []diagnose.Kind{cause}, Schedules: []profile.Schedule{s, s}}
	}
	return loop{newExplorer(ctx, allowance, system, options), []Aim{
		aim("write", diagnose.NeverInvalidated, nil, write),
		aim("burst", diagnose.Herd, nil, burst),
		aim("flush", diagnose.ColdCache, []fault.Step{flush}),
		aim("write in pause", diagnose.LostInFault, []fault.Step{pause}, write, burst),
		aim("pause", diagnose.DeadShard, []fault.Step{pause}),
	}}
}

func (l loop) run() (*Report, error) {
	l.explore(l.aims, []NotTried{{Name: "failover", Reason: "it is not allowed", Key: "explore.faults"}})
	return l.report(), l.err
}

func trialsOf(n int) Options {
	return Options{Budget: time.Duration(n) * SimulatedTrial, Simulated: true}
}

func mustLoop(t *testing.T, seed uint64, options Options, system *flawedSystem) *Report {
	t.Helper()
	l := newLoop(t.Context(), t, seed, system, options)
	r, err := l.run()
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range system.got {
		if err := l.allowance.Check(p.Schedule()); err != nil {
			t.Errorf("a trial was not allowed: %v", err)
		}
	}
	if r.Spent > options.Budget || len(r.Trials) != len(system.got) {
		t.Errorf("spent %s of %s, and listed %d of %d trials", r.Spent, options.Budget, len(r.Trials), len(system.got))
	}
	return r
}

func causesFound(r *Report) (causes []diagnose.Kind) {
	for _, f := range r.Findings {
		causes = append(causes, f.Cause)
	}
	return causes
}

func triedAs(r *Report, name string) Tried {
	i := slices.IndexFunc(r.Tried, func(tried Tried) bool { return tried.Name == name })
	if i < 0 {
		return Tried{}
	}
	return r.Tried[i]
}

func TestSweepOnlyWhatWasAllTriedAndHeldPasses(t *testing.T) {
	t.Parallel()
	onFlush := func(change func(*Trial) (*Trial, error)) func(*profile.Profile, *Trial) (*Trial, error) {
		return func(p *profile.Profile, t *Trial) (*Trial, error) {
			if usesFault(p, "flush") {
				return change(t)
			}
			return t, nil
		}
	}
	for _, test := range []struct {
		name   string
		trials int
		then   func(*profile.Profile, *Trial) (*Trial, error)
		want   assertions.Verdict
		says   string
	}{
		{"sound", 20, nil, assertions.Pass, "failover it is not allowed explore.faults"},
		{"no budget for an aim", 3, nil, assertions.Inconclusive, "flush no budget was left for it --budget"},
		{"no budget for a schedule", 7, nil, assertions.Inconclusive, "1 of its 2 schedules held"},
		{"refused", 20, onFlush(func(*Trial) (*Trial, error) { return nil, RefusedError{errors.New("no grant")} }), assertions.Inconclusive, "flush it was refused: no grant"},
		{"in doubt", 20, onFlush(func(t *Trial) (*Trial, error) {
			t.Judgement.Verdict, t.Judgement.Doubts = assertions.Inconclusive, []string{"it was not confirmed"}
			return t, nil
		}), assertions.Inconclusive, "it was not confirmed"},
		{"cold start", 20, onFlush(func(t *Trial) (*Trial, error) {
			t.Judgement.Verdict, t.Judgement.Results[0].Verdict = assertions.Fail, assertions.Fail
			t.Causes[0] = &diagnose.Cause{Kind: diagnose.ColdCache, Summary: diagnose.Finding{Claim: diagnose.ColdAtStart}}
			return t, nil
		}), assertions.Inconclusive, "still cold"},
	} {
		r := mustLoop(t, 1, trialsOf(test.trials), &flawedSystem{then: test.then})
		if words := fmt.Sprint(r.Tried, r.NotTried); r.Verdict != test.want || !strings.Contains(words, test.says) {
			t.Errorf("%s: %s with %s; want %s with %q", test.name, r.Verdict, words, test.want, test.says)
		}
	}
}

func TestSweepFindingsAreShrunkMergedAndOrdered(t *testing.T) {
	t.Parallel()
	herd := flaw{"latency", diagnose.Herd, func(p *profile.Profile) float64 { return hottestRate(p) / 15 }}
	for seed := range uint64(2) {
		r := mustLoop(t, seed, trialsOf(90), &flawedSystem{flaws: []flaw{herd, pauseLoses, pauseFails}})
		if got := causesFound(r); !slices.Equal(got, []diagnose.Kind{diagnose.DeadShard, diagnose.LostInFault, diagnose.Herd}) || r.Verdict != assertions.Fail {
			t.Fatalf("seed %d: %s with %v", seed, r.Verdict, got)
		}
		for _, f := range r.Findings {
			if !f.Shrunk || f.Reproduced != wantedTries || f.Tries != wantedTries || f.Schedule.Duration > 10*time.Second {
				t.Errorf("seed %d, %s: shrunk %t to %s, and failed %d of %d", seed, f.Cause, f.Shrunk, f.Schedule.Duration, f.Reproduced, f.Tries)
			}
		}
		if s := r.Findings[1].Schedule; len(s.Chaos) != 1 || len(s.Workloads) != 1 || s.Workloads[0].Key != "k3" {
			t.Errorf("seed %d: the lost write needs a pause and a write of k3, and has %+v", seed, s)
		}
		// Half of that rate would be on the edge of the bound.
		if s := r.Findings[2].Schedule; len(stepNames(s)) != 1 || s.Workloads[0].Rate != 25 {
			t.Errorf("seed %d: the herd needs one burst at 25/s, and has %+v", seed, s)
		}
		if tried := triedAs(r, "pause"); !slices.Equal(tried.Findings, []int{r.Findings[0].ID}) || tried.Trials != 1 {
			t.Errorf("seed %d: a known failure was tried as %+v", seed, tried)
		}
	}
}

// Whatever steps a failure needs, and however seldom it shows, those are what is left, and the saved seed fails.
func TestSweepShrinkingLeavesJustWhatIsNeeded(t *testing.T) {
	t.Parallel()
	const cases = 10
	least := 0
	for seed := range uint64(cases) {
		random := rand.New(rand.NewPCG(seed, 1))
		var needed []string
		for _, i := range random.Perm(8)[:1+random.IntN(3)] {
			needed = append(needed, fmt.Sprint("step", i))
		}
		flaky := seed%2 == 1
		bug := breaksIf("latency", diagnose.Herd, func(p *profile.Profile) bool {
			return containsAll(stepNames(p.Schedule()), needed) && (!flaky || p.Seed == seed || rand.New(rand.NewPCG(p.Seed, 2)).IntN(2) == 0)
		})
		l := newLoop(t.Context(), t, seed, &flawedSystem{flaws: []flaw{bug}}, trialsOf(250))
		s := profile.Schedule{Duration: 8 * time.Second, Seed: seed, Workloads: slices.Clone(l.allowance.Traffic)}
		for i := range 8 {
			s.Workloads = append(s.Workloads, workloads.Workload{Name: fmt.Sprint("step", i), Type: workloads.HotKey, Read: "page", Key: "k1", Rate: 3, At: time.Second})
		}
		l.plan([]Aim{{Name: "all", Causes: []diagnose.Kind{diagnose.Herd}, Schedules: []profile.Schedule{s}}}, nil)
		l.runAims()
		l.refine(l.Budget)
		f := l.report().Findings[0]
		if bug.used(f.Profile) <= 1 || f.Tries != wantedTries || !flaky && f.Reproduced != f.Tries {
			t.Errorf("seed %d: the saved schedule failed %d of %d, and uses %v of the bound", seed, f.Reproduced, f.Tries, bug.used(f.Profile))
		}
		switch left := stepNames(f.Schedule); {
		case len(left) == len(needed):
			least++
		case !flaky:
			t.Errorf("seed %d: %v are left, and %v needed", seed, left, needed)
		}
	}
	if least < cases*8/10 {
		t.Errorf("only %d of %d were shrunk all the way", least, cases)
	}
}

func TestSweepShrinkingKeepsTheCause(t *testing.T) {
	t.Parallel()
	anyWrite := flaw{"stale_window", diagnose.RefillRace, func(p *profile.Profile) float64 { return map[bool]float64{true: 2}[writesKey(p, "k3")] }}
	r := mustLoop(t, 1, trialsOf(60), &flawedSystem{flaws: []flaw{anyWrite, pauseLoses}})
	if len(r.Findings) != 2 || len(r.Findings[0].Schedule.Chaos) != 0 || len(r.Findings[1].Schedule.Chaos) != 1 {
		t.Errorf("want one without a fault and one with: %+v", r.Findings)
	}
}

func TestSweepFailuresWithoutACauseAreToldApartByWhatTheyNeed(t *testing.T) {
	t.Parallel()
	r := mustLoop(t, 1, trialsOf(80), &flawedSystem{flaws: []flaw{
		breaksIf("error_ratio", "", func(p *profile.Profile) bool { return usesFault(p, "pause-shard") || usesFault(p, "flush") }),
	}})
	var got []string
	for _, f := range r.Findings {
		got = append(got, f.Schedule.Chaos[0].Type)
	}
	if !slices.Equal(got, []string{"flush", "pause-shard"}) {
		t.Errorf("found %v", got)
	}
}

func TestSweepABoundThatOrdinaryTrafficBreaksHidesNothing(t *testing.T) {
	t.Parallel()
	always := breaksIf("latency", "", func(*profile.Profile) bool { return true })
	r := mustLoop(t, 1, trialsOf(60), &flawedSystem{flaws: []flaw{always, pauseFails, pauseLoses}})
	if got := causesFound(r); !slices.Equal(got, []diagnose.Kind{diagnose.DeadShard, diagnose.LostInFault, ""}) || r.Findings[2].Aim != baselineName {
		t.Fatalf("found %v", got)
	}
	if tried := triedAs(r, "flush"); tried.Verdict != assertions.Inconclusive || !strings.Contains(tried.Reason, "ordinary traffic") {
		t.Errorf("an aim that only broke the same bound is %+v", tried)
	}
}

func TestSweepTheSearchClimbsToWhatNoAimReaches(t *testing.T) {
	t.Parallel()
	pair := flaw{"latency", diagnose.SustainedOverload, func(p *profile.Profile) float64 {
		used := hottestRate(p) / 3000
		for _, kind := range []string{"flush", "pause-shard"} {
			if usesFault(p, kind) {
				used += 0.42
			}
		}
		return used
	}}
	for seed := range uint64(3) {
		r := mustLoop(t, seed, trialsOf(80), &flawedSystem{flaws: []flaw{pair}})
		if len(r.Findings) != 1 || r.Findings[0].Aim != searchName {
			t.Errorf("seed %d: found %v", seed, causesFound(r))
		}
	}
}

func TestSweepOneSeedGivesOneExploration(t *testing.T) {
	t.Parallel()
	schedules := func(seed uint64) (all []profile.Schedule) {
		system := &flawedSystem{flaws: []flaw{pauseLoses}}
		mustLoop(t, seed, trialsOf(50), system)
		for _, p := range system.got {
			s := p.Schedule()
			s.Seed = 0
			all = append(all, s)
		}
		return all
	}
	if first := schedules(1); !reflect.DeepEqual(first, schedules(1)) || reflect.DeepEqual(first, schedules(2)) {
		t.Error("the trials do not follow from the seed")
	}
}

func TestSweepAFindingOutlivesAnyEnd(t *testing.T) {
	t.Parallel()
	lost := errors.New("a key was not put back")
	for _, want := range []error{lost, context.Canceled, nil} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		failed, after := false, 0
		system := &flawedSystem{flaws: []flaw{pauseLoses}, then: func(_ *profile.Profile, t *Trial) (*Trial, error) {
			if failed {
				after++
				return nil, ErrBudget
			}
			failed = t.Judgement.Verdict == assertions.Fail
			switch {
			case failed && errors.Is(want, context.Canceled):
				cancel()
			case failed:
				return t, want
			}
			return t, nil
		}}
		var saved *Report
		r, err := newLoop(ctx, t, 1, system, Options{Budget: time.Hour, Save: func(r *Report) error { saved = r; return nil }}).run()
		if !errors.Is(err, want) || want != nil && after > 0 || r.Verdict != assertions.Fail || len(saved.Findings) != 1 || r.Findings[0].Shrunk {
			t.Errorf("after %v: %v, %d more trials, and %s with %d findings saved", want, err, after, r.Verdict, len(saved.Findings))
		}
	}
}

func TestSweepAShortRealBudgetStillReproduces(t *testing.T) {
	t.Parallel()
	r := mustLoop(t, 1, Options{Budget: 7 * time.Minute}, &flawedSystem{flaws: []flaw{pauseLoses}})
	if f := r.Findings[0]; f.Tries == 0 || f.Reproduced != f.Tries || len(stepNames(f.Schedule)) > 3 {
		t.Errorf("%v failed %d of %d", stepNames(f.Schedule), f.Reproduced, f.Tries)
	}
}

func TestSweepWhatTripsAnAbortRuleIsNotDoneAgainToARealSystem(t *testing.T) {
	t.Parallel()
	for _, simulated := range []bool{false, true} {
		aborts := 0
		r := mustLoop(t, 1, Options{Budget: map[bool]time.Duration{false: 20 * time.Minute, true: 2 * time.Minute}[simulated], Simulated: simulated},
			&flawedSystem{then: func(p *profile.Profile, t *Trial) (*Trial, error) {
				if usesFault(p, "pause-shard") {
					aborts++
					t.Judgement.Verdict, t.Judgement.Aborted = assertions.Fail, "too many errors"
				}
				return t, nil
			}})
		if f := r.Findings[0]; len(r.Findings) != 1 || f.Metric != abortMetric || f.Result != -1 || f.Shrunk != simulated || !simulated && aborts > 2 {
			t.Errorf("simulated %t: %d aborts, and %+v", simulated, aborts, r.Findings)
		}
	}
}

func TestNearnessRisesBeforeABoundBreaks(t *testing.T) {
	t.Parallel()
	stale := assertions.Assertion{Max: &assertions.Limit{Value: 2, Unit: assertions.Seconds}}
	count := assertions.Assertion{Max: &assertions.Limit{Unit: assertions.Number}}
	hits := assertions.Assertion{Min: &assertions.Limit{Value: 0.9, Unit: assertions.Ratio}}
	near := func(a assertions.Assertion, observed float64, windows int, writes ...results.Write) float64 {
		r := assertions.Result{Assertion: a, Observed: &observed, Windows: make([]assertions.StaleWindow, windows)}
		return nearness(r, strainOf(&results.Recording{Writes: writes}))
	}
	quick, held := results.Write{Ended: time.Millisecond}, results.Write{Ended: time.Second}
	for name, rising := range map[string][]float64{
		"stale":     {near(stale, 0, 0), near(stale, 0, 1), near(stale, 0, 3), near(stale, 1, 3), near(stale, 2, 3)},
		"count":     {near(count, 0, 0, quick), near(count, 0, 0, quick, held), near(count, 0, 0, quick, held, results.Write{Cause: "timeout"})},
		"hit ratio": {near(hits, 1, 0), near(hits, 0.97, 0), near(hits, 0.91, 0)},
	} {
		if !slices.IsSorted(rising) || len(slices.Compact(slices.Clone(rising))) < len(rising) || rising[0] != 0 || slices.Max(rising) > 1 {
			t.Errorf("%s: %v", name, rising)
		}
	}
}

func TestSweepOneCauseIsOneFindingWithItsSimplestSchedule(t *testing.T) {
	t.Parallel()
	crowded := func(p *profile.Profile) bool { return hottestRate(p) > 0 }
	slow, failing := breaksIf("latency", diagnose.Herd, crowded), breaksIf("error_ratio", diagnose.Herd, crowded)
	r := mustLoop(t, 1, trialsOf(12), &flawedSystem{flaws: []flaw{slow, failing}})
	if f := r.Findings[0]; len(r.Findings) != 1 || f.Metric != "error_ratio" || len(f.AlsoBroke) != 1 || f.AlsoBroke[0].Metric != "latency" {
		t.Errorf("two bounds of one cause gave %+v", r.Findings)
	}

	// Errors that take a fault are another failure, and must not stand in for the herd that takes none.
	failing = breaksIf("error_ratio", diagnose.Herd, func(p *profile.Profile) bool { return usesFault(p, "pause-shard") })
	r = mustLoop(t, 1, trialsOf(20), &flawedSystem{flaws: []flaw{slow, failing}})
	if len(r.Findings) != 2 || r.Findings[1].Metric != "latency" || len(r.Findings[1].Schedule.Chaos) > 0 {
		t.Errorf("a herd, and errors under a fault, gave %+v", r.Findings)
	}
}
