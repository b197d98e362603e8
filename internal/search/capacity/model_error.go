package capacity

import (
	"fmt"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// modelError is the factor by which a calibrated model's limit may be above the real one. The worst
// that was measured is 1.35, but of only three services: see docs/project/testing.md.
const modelError = 1.5

// margin is how many times a load the answer must be, to show that the real system carries that load.
func (r *Report) margin() float64 {
	if r.Calibrated {
		return modelError
	}
	return 1
}

// conclude gives a model's variant its range and its verdict. A calibrated model stands
// for a real system, so it meets the need only if the whole range does.
func (r *Report) conclude(v *Variant) {
	v.Range, v.Verdict = new(widen(widen(*v.span(), v.Seeds), v.Calibration)), v.searched
	if !r.Calibrated {
		return
	}
	v.Range[0] = min(v.Range[0], roundDown(v.Scale/modelError))
	if v.Verdict == assertions.Pass && r.Settings.Need > 0 && (r.Doubt != "" || v.Range[0] < r.Settings.Need) {
		v.Verdict = assertions.Inconclusive
	}
}

// modelFacts says what a calibrated model's answer means for the real system, and how to settle what it leaves open.
func (r *Report) modelFacts(v Variant) []facts.Fact {
	if !r.Calibrated || v.Scale == 0 {
		return nil
	}
	var all facts.Section
	limit := scaleText(v.Range[0]) + " to " + scaleText(v.Range[1])
	if v.AtLeast {
		limit = "at least " + scaleText(v.Range[0])
	}
	if r.Doubt == "" {
		all.Add("Real limit", fmt.Sprintf("%s, since a calibrated model's may be %s too high", limit, wholePercent(modelError-1)))
	}
	need := r.Settings.Need
	switch {
	case v.searched != assertions.Pass || v.Verdict == assertions.Pass:
	case v.Outcome == atMax && r.Doubt == "" && v.Scale < need*modelError:
		all.Add("Next", "raise --max to "+units.Number(need*modelError)+" or more")
	default:
		all.Add("Next", fmt.Sprintf("search the real system, with a profile whose peak is %s: cachedrill capacity PROFILE --max %[2]s --need %[2]s",
			units.Rate(v.PlannedPeak), scaleText(need)))
	}
	return all.Facts
}
