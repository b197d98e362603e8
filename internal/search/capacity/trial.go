package capacity

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// Trial is one run of a search. Times are seconds, ratios run from 0 to 1, rates are per second.
type Trial struct {
	Purpose  Purpose            `json:"purpose"`
	Scale    float64            `json:"scale"`
	PeakRate float64            `json:"peak_rate"`
	Seed     uint64             `json:"seed"`
	Verdict  assertions.Verdict `json:"verdict"`
	// Aborted is set if an abort rule found the target past its limit.
	Aborted bool `json:"aborted"`
	// Reason says why the trial did not pass.
	Reason string `json:"reason"`
	// Dir is the run's folder, from the search's own and with forward slashes.
	Dir    string  `json:"dir"`
	Bounds []Bound `json:"assertions"`
}

// Bound is how one assertion fared in a trial.
type Bound struct {
	Metric   string             `json:"metric"`
	Bound    string             `json:"bound"`
	Verdict  assertions.Verdict `json:"verdict"`
	Observed *float64           `json:"observed"`
	AtLeast  bool               `json:"at_least"`
	Min      *float64           `json:"min"`
	Max      *float64           `json:"max"`
	Unit     assertions.Unit    `json:"unit"`
	Reason   string             `json:"reason"`
}

// NewTrial sums up a judged run.
func NewTrial(step Step, peakRate float64, rec *results.Recording, judgement assertions.Judgement) *Trial {
	t := &Trial{Scale: step.Scale, PeakRate: peakRate, Seed: rec.Plan.Seed, Verdict: judgement.Verdict, Dir: step.Dir()}
	for _, r := range judgement.Results {
		t.Bounds = append(t.Bounds, Bound{
			Metric: r.Assertion.Metric, Bound: r.Assertion.String(), Verdict: r.Verdict, Observed: r.Observed, AtLeast: r.AtLeast,
			Min: valueOf(r.Assertion.Min), Max: valueOf(r.Assertion.Max), Unit: r.Unit, Reason: r.Reason,
		})
	}
	switch alike := t.with(t.Verdict); {
	case targetAborted(rec):
		t.Verdict, t.Aborted, t.Reason = assertions.Fail, true, rec.End.Stopped
	case t.Verdict == assertions.Pass:
	case t.Verdict == assertions.Inconclusive && len(judgement.Doubts) > 0:
		t.Reason = judgement.Doubts[0]
	case len(alike) > 0:
		t.Reason = alike[0].Bound + ": " + alike[0].Reason
	}
	return t
}

// targetAborted reports whether an abort rule stopped the run for what the target did.
// A generator that fell behind sends in bursts, which is no evidence of the target's limit.
func targetAborted(rec *results.Recording) bool {
	if rec.End == nil || !rec.End.PastLimit {
		return false
	}
	var all results.Counts
	for _, cell := range rec.Cells {
		all.Add(cell.Counts)
	}
	return (all.Lost+all.Late)*100 <= all.Due
}

func valueOf(limit *assertions.Limit) *float64 {
	if limit == nil {
		return nil
	}
	return &limit.Value
}

func (t Trial) with(verdict assertions.Verdict) []Bound {
	return slices.DeleteFunc(slices.Clone(t.Bounds), func(b Bound) bool { return b.Verdict != verdict })
}

// used is the share of its room that a bound has taken up: 1 at the limit.
func (b Bound) used() (share float64) {
	if b.Observed == nil {
		return 0
	}
	if b.Max != nil && *b.Max > 0 {
		share = *b.Observed / *b.Max
	}
	switch {
	case b.Min == nil:
	case b.Unit == assertions.Ratio && *b.Min < 1:
		share = max(share, (1-*b.Observed)/(1-*b.Min))
	case *b.Observed > 0:
		share = max(share, *b.Min / *b.Observed)
	}
	return share
}

// telling is the bound that says most about a trial: of those with its verdict, the nearest to its limit or furthest past it.
func (t Trial) telling() (Bound, bool) {
	alike := t.with(t.Verdict)
	if len(alike) == 0 {
		return Bound{}, false
	}
	return slices.MaxFunc(alike, func(x, y Bound) int { return cmp.Compare(x.used(), y.used()) }), true
}

func (b Bound) figure() string {
	switch {
	case b.Observed == nil:
		return "no figure"
	case b.AtLeast:
		return "at least " + b.Unit.Format(*b.Observed)
	}
	return b.Unit.Format(*b.Observed)
}
