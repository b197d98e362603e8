package capacity

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/internal/resource"
)

// Plan is what a simulated search says beyond the limit itself.
type Plan struct {
	// Range runs from the lowest limit to the highest, over Seeds, Calibration and a calibrated model's error.
	Range *[2]float64 `json:"range,omitempty"`
	Seeds []Case      `json:"seeds,omitempty"`
	// Calibration has the worst and the best case of what calibration left unknown.
	Calibration []Case `json:"calibration,omitempty"`
	Losses      []Case `json:"losses,omitempty"`
	// Recovery has the highest scale at which the system comes back by itself.
	Recovery *Case `json:"recovery,omitempty"`
	// Fixes has the one that buys most first.
	Fixes []Case `json:"fixes,omitempty"`

	firstSeedLimit float64
}

// Basis says what a case's figure rests on.
type Basis string

const (
	// simulated: the case's search ran to its end.
	simulated Basis = "simulated"
	// partial: its trials only show that the limit lies between Scale and FailsAt.
	partial Basis = "partial"
	// arithmetic: it had no trial, and Scale is Predicted.
	arithmetic Basis = "arithmetic"
	notTried   Basis = "not_tried"
)

// Case is the limit under one change to the profile.
type Case struct {
	Name string `json:"name"`
	// Set has the change, as overrides.
	Set   []string `json:"set,omitempty"`
	Basis Basis    `json:"basis"`
	// Scale is the highest that passed, or 0 if none did, and FailsAt the lowest that failed.
	Scale    float64  `json:"scale"`
	PeakRate float64  `json:"peak_rate"`
	FailsAt  *float64 `json:"fails_at"`
	// Predicted is the limit by arithmetic, if that knows one.
	Predicted float64 `json:"predicted,omitempty"`
	// Gain is a fix's limit over the same seed's limit without it, less 1. It is 0 if the fix failed just above that limit.
	Gain       *float64           `json:"gain,omitempty"`
	Resource   *resource.Resource `json:"resource"`
	GivesFirst string             `json:"gives_first,omitempty"`
	Trials     int                `json:"trials"`
	// Shortened is set if the passes were shorter than the profile.
	Shortened bool `json:"shortened,omitempty"`
	// Note says what the figure means, or why there is none.
	Note string `json:"note,omitempty"`

	// under is the gain that a fix was shown not to reach.
	under float64
}

// span is from the answer's scale to the failure above it, between which its limit lies.
func (a Answer) span() *[2]float64 { return &[2]float64{a.Scale, *cmp.Or(a.FailsAt, &a.Scale)} }

// span is where the case's limit lies. Arithmetic fills in the side that no trial showed.
func (c Case) span() [2]float64 {
	low, high := c.Scale, *cmp.Or(c.FailsAt, new(max(c.Scale, c.Predicted)))
	if c.Basis == simulated && c.FailsAt == nil {
		high = low
	}
	if c.Basis == partial && low == 0 {
		low = min(cmp.Or(c.Predicted, high), high)
	}
	return [2]float64{low, high}
}

// widen stretches a range over the cases that have a figure.
func widen(whole [2]float64, cases []Case) [2]float64 {
	for _, c := range cases {
		if c.Basis != notTried {
			whole = [2]float64{min(whole[0], c.span()[0]), max(whole[1], c.span()[1])}
		}
	}
	return whole
}

// rankFixes puts what buys most first, then what is not known, and last what buys nothing.
func rankFixes(fixes []Case) {
	worth := func(c Case) float64 {
		switch {
		case c.Gain == nil && c.Scale > 0: // nothing passed without it
			return c.Scale
		case c.Gain == nil:
			return 0
		case *c.Gain <= 0:
			return -1
		}
		return *c.Gain
	}
	slices.SortStableFunc(fixes, func(a, b Case) int { return cmp.Compare(worth(b), worth(a)) })
}
