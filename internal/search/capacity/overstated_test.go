package capacity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
)

func TestACalibratedModelPassesOnlyBeyondItsError(t *testing.T) {
	for _, c := range []struct {
		name             string
		calibrated       bool
		doubt            string
		limit, max, need float64
		worstCase        float64
		want             assertions.Verdict
		says             string
	}{
		{"ample headroom", true, "", 2, 8, 1, 1.8, pass, "Real limit 1.3"},
		{"as high as the worst model that was measured", true, "", 1.35, 8, 1, 0, unknown, "--max 1 --need 1"},
		{"the same, of a shop that stands for no real system", false, "", 1.35, 8, 1, 0, pass, "to spare"},
		{"the same, with nothing needed", true, "", 1.35, 8, 0, 0, pass, "Real limit 0.9 to"},
		{"a greater need", true, "", 3, 8, 2.5, 0, unknown, "--max 2.5 --need 2.5"},
		{"a worst case below the need", true, "", 2, 8, 1, 0.9, unknown, "Real limit 0.9 to"},
		{"a low --max", true, "", 9, 1.2, 1, 0, unknown, "raise --max to 1.5"},
		{"a misfit with ample headroom", true, "it does not fit", 4, 8, 1, 0, unknown, "search the real system"},
		{"too little", true, "", 0.8, 8, 1, 0, fail, "NOT MET"},
	} {
		r := &Report{Settings: Settings{Start: 1, Max: c.max, Growth: 2, Precision: 0.01, Need: c.need}, Simulated: true, Calibrated: c.calibrated, Doubt: c.doubt}
		r.AddVariant(Variant{PlannedPeak: 100})
		v := &r.Variants[0]
		for step, _, more := r.Settings.next(nil); more; step, _, more = r.Settings.next(v.Trials) {
			r.Add(0, Trial{Scale: step.Scale, Verdict: map[bool]assertions.Verdict{true: pass, false: fail}[step.Scale <= c.limit]})
		}
		if c.worstCase > 0 {
			v.Calibration = []Case{{Basis: simulated, Scale: c.worstCase}}
			r.conclude(v)
		}
		words := fmt.Sprint(r.facts(*v))
		if v.Verdict != c.want || !strings.Contains(words, c.says) || strings.Contains(words, "Next") != (c.want == unknown) {
			t.Errorf("%s: %s, with %s", c.name, v.Verdict, words)
		}
	}
}

func TestCopiesOfALogShowNoHeadroom(t *testing.T) {
	for need, want := range map[float64]assertions.Verdict{1: pass, 2: unknown} {
		r := &Report{Settings: Settings{Start: 4, Max: 4, Growth: 2, Precision: 0.05, Need: need}, Copies: true}
		r.AddVariant(Variant{PlannedPeak: 100})
		r.Add(0, Trial{Scale: 4, Verdict: pass})
		words := fmt.Sprint(r.facts(r.Variants[0]))
		if r.Verdict != want || *r.Range != [2]float64{1, 4} || strings.Contains(words, "to spare") {
			t.Errorf("needing %v: %s, with %s", need, r.Verdict, words)
		}
	}
}

func TestALossWithinTheErrorDoesNotCarryThePlan(t *testing.T) {
	for scale, want := range map[float64]string{0.8: "NO", 1.2: "not shown", 1.6: "yes"} {
		got := Case{Basis: simulated, Scale: scale, FailsAt: new(scale + 0.05)}.carriesPlan(ModelError)
		if got != want {
			t.Errorf("at %v: %s", scale, got)
		}
	}
}
