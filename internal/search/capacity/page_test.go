package capacity

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
)

func TestAFailedTrialsRowNamesTheBoundThatGivesFirst(t *testing.T) {
	trial := func(scale float64, verdict assertions.Verdict, errors, demand float64) Trial {
		return Trial{Scale: scale, Verdict: verdict, Bounds: []report.TrialBound{
			{Bound: "errors", Verdict: verdict, Observed: &errors, Max: new(0.01)},
			{Bound: "demand", Verdict: verdict, Observed: &demand, Max: new(100.0)},
		}}
	}
	// Errors are the further past their limit, but demand had less room left.
	trials := []Trial{trial(1, pass, 0, 95), trial(1.02, fail, 0.9, 105)}
	v := Variant{Answer: plain.answer(trials)}
	row := v.onPage(trials)[1].Detail
	if v.GivesFirst != "demand" || !strings.HasPrefix(row, "demand") {
		t.Errorf("the answer names %q, and the row %q", v.GivesFirst, row)
	}
}
