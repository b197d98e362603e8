package capacity

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/assertions"
)

const (
	pass    = assertions.Pass
	fail    = assertions.Fail
	unknown = assertions.Inconclusive
)

type target func(Step) assertions.Verdict

func limitAt(limit float64) target {
	return func(s Step) assertions.Verdict {
		if s.Scale > limit {
			return fail
		}
		return pass
	}
}

// chance is a draw that depends only on the seed and the step.
func chance(seed uint64, s Step) float64 {
	return rand.New(rand.NewPCG(seed+uint64(s.Variant*100+s.Repeat)*0x9e3779b97f4a7c15, math.Float64bits(s.Scale))).Float64()
}

func erratic(seed uint64) target {
	return func(s Step) assertions.Verdict {
		return []assertions.Verdict{pass, pass, pass, fail, unknown}[int(5*chance(seed, s))]
	}
}

func searchWith(t rapid.TB, settings Settings, variants, workers int, verdict target) *Report {
	r := &Report{Settings: settings}
	for range variants {
		r.AddVariant(Variant{Predicted: settings.Guess})
	}
	var running, unaccounted atomic.Int64
	err := Search{
		Variants: r.Searches(), Workers: workers,
		RunTrial: func(ctx context.Context, s Step) (*Trial, error) {
			defer running.Add(-1)
			unaccounted.Add(1)
			if running.Add(1) > int64(workers) || s.Scale > settings.Max {
				t.Errorf("%+v is past --max, or one trial too many at once", s)
			}
			runtime.Gosched()
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			return &Trial{Scale: s.Scale, Verdict: verdict(s), Dir: s.Dir()}, nil
		},
		Keep: func(variant int, trial Trial) error {
			unaccounted.Add(-1)
			r.Add(variant, trial)
			return nil
		},
		Discard: func(s Step) {
			unaccounted.Add(-1)
			if workers == 1 {
				t.Errorf("a lone worker tried %+v in vain", s)
			}
		},
	}.Run(context.Background())
	if err != nil || unaccounted.Load() != 0 {
		t.Fatalf("error %v, and %d trials neither kept nor discarded", err, unaccounted.Load())
	}
	return r
}

func search(t rapid.TB, settings Settings, verdict target) Variant {
	return searchWith(t, settings, 1, 1, verdict).Variants[0]
}

func drawSettings(t *rapid.T) Settings {
	start := rapid.Float64Range(0.001, 50).Draw(t, "start")
	return Settings{
		Start: start, Max: start * rapid.Float64Range(1, 100).Draw(t, "range"),
		Growth: rapid.SampledFrom([]float64{1.5, 2}).Draw(t, "growth"), Precision: rapid.Float64Range(0.01, 0.5).Draw(t, "precision"),
		Guess:   start * rapid.SampledFrom([]float64{0, 0, 0.01, 0.3, 1, 1.7, 40, 1000}).Draw(t, "guess"),
		Repeats: rapid.IntRange(1, 3).Draw(t, "repeats"), Noisy: rapid.Bool().Draw(t, "noisy"),
	}
}

func drawLimit(t *rapid.T, s Settings) float64 {
	return rapid.Float64Range(s.Start/maxDescent, s.Max*0.999).Draw(t, "limit")
}

var plain = Settings{Start: 1, Max: 10, Growth: 1.5, Precision: 0.05, Repeats: 2}

func TestFindsASharpLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSettings(t)
		limit := drawLimit(t, s)
		v := search(t, s, limitAt(limit))
		if v.Outcome != found || !v.Confirmed || v.AtLeast || v.Verdict != pass || v.Scale > limit || v.Scale*(1+s.Precision)*1.000001 < limit {
			t.Fatalf("%+v", v)
		}
	})
}

func TestAGoodGuessIsBracketedAtOnce(t *testing.T) {
	for _, limit := range []float64{0.2, 0.97, 3, 7.77} {
		guided := plain
		guided.Guess = limit
		near, blind := search(t, guided, limitAt(limit)), search(t, plain, limitAt(limit))
		// The planned load, the guess, a failure just above it, and three repeats.
		if len(near.Trials) > 6 || len(blind.Trials) <= len(near.Trials) || near.Outcome != found || near.Scale < limit/1.05 {
			t.Errorf("at %v, %d trials without a guess, and with one %+v", limit, len(blind.Trials), near)
		}
	}
}

func TestNeedIsDecidedExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSettings(t)
		limit := drawLimit(t, s)
		s.Need = min(s.Max, limit*rapid.Float64Range(0.9, 1.1).Draw(t, "need"))
		if v := search(t, s, limitAt(limit)); v.Verdict != limitAt(limit)(Step{Scale: s.Need}) {
			t.Fatalf("%+v", v)
		}
	})
}

func TestNoisyLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, seed := drawSettings(t), rapid.Uint64().Draw(t, "seed")
		s.Max, s.Precision = max(s.Max, 2*s.Start), max(s.Precision, 0.03)
		low := rapid.Float64Range(s.Start/8, s.Max/1.3).Draw(t, "low")
		v := search(t, s, func(step Step) assertions.Verdict { return limitAt(low * (1 + 0.2*chance(seed, step)))(step) })
		if v.Outcome != found || v.Scale > low*1.2 || v.Scale*(1+s.Precision)*1.000001 < low {
			t.Fatalf("%+v", v)
		}
	})
}

// Whatever the target does, the search is gentle and claims no more than it saw.
func TestErraticTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSettings(t)
		s.Guess = 0 // as against a real target
		v := search(t, s, erratic(rapid.Uint64().Draw(t, "seed")))
		allowed, failuresBelow := s.Start, 0
		for _, trial := range v.Trials {
			if trial.Scale > allowed*1.000001 {
				t.Fatalf("%v overshoots: %+v", trial.Scale, v)
			}
			if trial.Verdict == pass {
				allowed = max(allowed, trial.Scale*s.Growth)
			}
			if trial.Verdict == fail && trial.Scale <= v.Scale {
				failuresBelow++
			}
		}
		if failuresBelow > 1 || failuresBelow == 1 && (!s.Noisy || len(v.Warnings) == 0) {
			t.Fatalf("a failure was ignored: %+v", v)
		}
		levels := levelsOf(v.Trials)
		if at := levels[v.Scale]; v.Verdict == pass && (at.passes <= s.Repeats || at.failures > 0) {
			t.Fatalf("the answer was not confirmed: %+v", v)
		}
		if v.Outcome == found && (levels[*v.FailsAt].failures == 0 || *v.FailsAt > v.Scale*(1+s.Precision)*1.000001) {
			t.Fatalf("no failure marks the limit: %+v", v)
		}
	})
}

func TestGeneratorsLimitIsNotTheTargets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSettings(t)
		limit := drawLimit(t, s)
		v := search(t, s, func(step Step) assertions.Verdict {
			if step.Scale > limit {
				return unknown
			}
			return pass
		})
		if v.Outcome != inconclusive || !v.AtLeast || v.Verdict != unknown || v.FailsAt != nil || v.Scale > limit || v.Scale*(1+s.Precision)*1.000001 < limit {
			t.Fatalf("%+v", v)
		}
	})
}

func TestSameResultOnAnyNumberOfCores(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, variants, verdict := drawSettings(t), rapid.IntRange(1, 3).Draw(t, "variants"), erratic(rapid.Uint64().Draw(t, "seed"))
		alone, together := searchWith(t, s, variants, 1, verdict), searchWith(t, s, variants, rapid.IntRange(2, 6).Draw(t, "workers"), verdict)
		if !reflect.DeepEqual(alone, together) {
			t.Fatalf("%+v\n%+v", alone, together)
		}
	})
}

func TestOneVariantUsesEveryWorker(t *testing.T) {
	const workers = 4
	var started atomic.Int64
	all := make(chan struct{})
	err := Search{
		Variants: []Settings{plain}, Workers: workers,
		RunTrial: func(_ context.Context, s Step) (*Trial, error) {
			if started.Add(1) == workers {
				close(all)
			}
			<-all
			return &Trial{Scale: s.Scale, Verdict: limitAt(3)(s)}, nil
		},
		Keep: func(int, Trial) error { return nil }, Discard: func(Step) {},
	}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnswers(t *testing.T) {
	always := func(v assertions.Verdict) target { return func(Step) assertions.Verdict { return v } }
	except := func(limit float64, v assertions.Verdict, when func(Step) bool) target {
		return func(s Step) assertions.Verdict {
			if when(s) {
				return v
			}
			return limitAt(limit)(s)
		}
	}
	noisy, needy := plain, plain
	noisy.Noisy, needy.Need = true, 2
	once := func(s Step) bool { return s.Scale == 1.5 && s.Repeat == 0 }
	for name, c := range map[string]struct {
		settings    Settings
		target      target
		outcome     Outcome
		verdict     assertions.Verdict
		least, most float64
	}{
		"everything passes":           {plain, always(pass), atMax, pass, 10, 10},
		"nothing passes":              {plain, always(fail), none, fail, 0, 0},
		"nothing is known":            {plain, always(unknown), inconclusive, unknown, 0, 0},
		"a valley below the limit":    {plain, except(8, fail, func(s Step) bool { return s.Scale > 2 && s.Scale < 4 }), found, pass, 1.9, 2},
		"a real hiccup":               {noisy, except(4, fail, once), found, pass, 3.8, 4},
		"a model's failure stands":    {plain, except(4, fail, once), found, pass, 1.42, 1.49},
		"one inconclusive trial":      {plain, except(4, unknown, once), found, pass, 3.8, 4},
		"too close to tell":           {plain, except(4, unknown, func(s Step) bool { return s.Scale > 3.95 && s.Scale < 4.05 }), found, pass, 3.8, 3.95},
		"blind well below a failure":  {plain, except(3.3, unknown, func(s Step) bool { return s.Scale > 2.5 && s.Scale < 3.3 }), inconclusive, unknown, 2.38, 2.5},
		"blind above what is needed":  {needy, except(9, unknown, func(s Step) bool { return s.Scale > 3 }), inconclusive, pass, 2.85, 3},
		"blind below what is needed":  {needy, except(9, unknown, func(s Step) bool { return s.Scale > 1.7 }), inconclusive, unknown, 1.6, 1.7},
		"a pass that does not repeat": {plain, except(4, fail, func(s Step) bool { return s.Scale > 3 && s.Repeat > 0 }), found, pass, 2.85, 3},
	} {
		if v := search(t, c.settings, c.target); v.Outcome != c.outcome || v.Verdict != c.verdict || v.Scale < c.least || v.Scale > c.most {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestAbortIsNeverRepeatedOrExceeded(t *testing.T) {
	s := plain
	s.Noisy = true
	var trials []Trial
	for step, _, more := s.next(nil); more; step, _, more = s.next(trials) {
		if slices.ContainsFunc(trials, func(t Trial) bool { return t.Aborted && t.Scale <= step.Scale }) {
			t.Fatalf("%v follows %+v", step.Scale, trials)
		}
		trials = append(trials, Trial{Scale: step.Scale, Verdict: limitAt(3)(step), Aborted: step.Scale > 3, Reason: "aborted: too slow"})
	}
	if a := s.answer(trials); a.Outcome != found || !a.Confirmed || a.GivesFirst != "aborted: too slow" {
		t.Errorf("%+v", a)
	}
}

func TestErrorEndsEveryVariantAndKeepsItsTrial(t *testing.T) {
	left := errors.New("a fault is still in force")
	r := &Report{Settings: plain}
	r.AddVariant(Variant{})
	r.AddVariant(Variant{})
	err := Search{
		Variants: r.Searches(), Workers: 1,
		RunTrial: func(_ context.Context, s Step) (*Trial, error) {
			if s.Scale > 1 {
				return &Trial{Scale: s.Scale, Verdict: unknown}, left
			}
			return &Trial{Scale: s.Scale, Verdict: pass}, nil
		},
		Keep: func(variant int, trial Trial) error { r.Add(variant, trial); return nil },
	}.Run(t.Context())
	if first := r.Variants[0]; !errors.Is(err, left) || len(first.Trials) != 2 || first.Scale != 1 || len(r.Variants[1].Trials) != 0 || r.Verdict != unknown {
		t.Errorf("%v: %+v", err, r)
	}
}
