package capacity

import (
	"fmt"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// ModelError is the factor by which a calibrated model's limit may be above the real one. The worst
// that was measured is 1.35, but of only three services: see docs/project/testing.md.
const ModelError = 1.5

// margin is how many times a load the answer must be, to show that the real system carries that load.
func (r *Report) margin() float64 {
	if r.Calibrated {
		return ModelError
	}
	return 1
}

// conclude gives a variant its range and its verdict. Where the trials may overstate the limit, the need is met only below the doubt.
func (r *Report) conclude(v *Variant) {
	v.Verdict = v.searched
	if !r.Simulated && !r.Calibrated && !r.Copies {
		return
	}
	v.Range = new(widen(widen(*v.span(), v.Seeds), v.Calibration))
	shown := v.Scale
	if r.Calibrated {
		shown = min(v.Range[0], roundDown(v.Scale/ModelError))
	}
	if r.Copies {
		shown = min(shown, 1)
	}
	v.Range[0] = min(v.Range[0], shown)
	if v.Verdict == assertions.Pass && r.Settings.Need > 0 && (r.Doubt != "" || shown < r.Settings.Need) {
		v.Verdict = assertions.Inconclusive
	}
}

func (r *Report) restsOnCopies(a Answer) bool { return r.Copies && a.Scale > 1 }

// copiesFacts stands in for the headroom, when that was found with copies of a log's reads.
func (v Variant) copiesFacts() []facts.Fact {
	return []facts.Fact{
		{Subject: "Headroom", Text: "not known beyond the log's own load: a higher scale sends copies of the same reads, which hit where more visitors would miss"},
		{Subject: "With copies", Text: v.Reason},
		{Subject: "Next", Text: "search the profile that cachedrill fit writes from this log, which scales without copies"},
	}
}

// modelFacts says what a calibrated model's answer means for the real system, and how to settle what it leaves open.
func (r *Report) modelFacts(v Variant) []facts.Fact {
	if !r.Calibrated || v.Scale == 0 || r.restsOnCopies(v.Answer) {
		return nil
	}
	var all facts.Section
	limit := scaleText(v.Range[0]) + " to " + scaleText(v.Range[1])
	if v.AtLeast {
		limit = "at least " + scaleText(v.Range[0])
	}
	if r.Doubt == "" {
		all.Add("Real limit", fmt.Sprintf("%s, since a calibrated model's may be %s too high", limit, wholePercent(ModelError-1)))
	}
	need := r.Settings.Need
	switch {
	case v.searched != assertions.Pass || v.Verdict == assertions.Pass:
	case v.Outcome == atMax && r.Doubt == "" && v.Scale < need*ModelError:
		all.Add("Next", "raise --max to "+units.Number(need*ModelError)+" or more")
	default:
		all.Add("Next", fmt.Sprintf("search the real system, with a profile whose peak is %s: cachedrill capacity PROFILE --max %[2]s --need %[2]s",
			units.Rate(v.PlannedPeak), scaleText(need)))
	}
	return all.Facts
}
