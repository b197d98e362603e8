package compare

import (
	"math"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Margin is how much worse a figure may get. The zero value only shows, and finds no regression.
type Margin struct {
	Stated bool
	// Share is of the figure before: 0.1 for 10%.
	Share float64
}

// floor is the change that is too small to count, however large a share it is.
func floor(r assertions.Result) float64 {
	switch {
	case r.Assertion.Metric == "stale_window":
		return 0.1
	case r.Unit == assertions.Seconds:
		return 0.002
	case r.Unit == assertions.Ratio && r.Assertion.Min != nil:
		return 0.01
	case r.Unit == assertions.Ratio:
		return 0.001
	case r.Unit == assertions.PerSecond:
		return 5
	}
	return 0
}

// kept says whether a figure stayed within the margin. It turns the figure before into a bound
// and has the run after judged against that, so the rules of evidence are those of any verdict:
// a partial run or a gap in a signal does not pass, and the generator's lag is not the target's regression.
func (p pair) kept(before, after assertions.Result) assertions.Verdict {
	a := before.Assertion
	switch {
	case !p.margin.Stated:
		return assertions.Pass
	case len(p.before.Judgement.Doubts) > 0:
		return assertions.Inconclusive // the figures of half a test are no baseline, for better or worse
	case before.Observed == nil || after.Observed == nil, before.AtLeast && after.AtLeast, before.Unit != after.Unit:
		return assertions.Inconclusive
	case before.AtLeast, a.Min != nil && a.Max != nil:
		return p.wholeAfter() // nothing is worse than endless, and a band has no worse side
	}
	base := math.Abs(*before.Observed)
	if a.Min != nil && before.Unit == assertions.Ratio {
		base = math.Abs(1 - base) // from 99% to 90% is ten times the misses, not a tenth fewer hits
	}
	room := max(p.margin.Share*base, floor(before))
	if a.Min != nil {
		a.Min = &assertions.Limit{Value: *before.Observed - room, Unit: before.Unit}
	} else {
		a.Max = &assertions.Limit{Value: *before.Observed + room, Unit: before.Unit}
	}
	if a.Validate(p.after.Recording.Plan) != nil {
		return p.wholeAfter() // the limit lies beyond what the figure can be
	}
	return judge(p.after, a).Verdict
}

func (p pair) wholeAfter() assertions.Verdict {
	if len(p.after.Judgement.Doubts) > 0 {
		return assertions.Inconclusive
	}
	return assertions.Pass
}

// change words the step from one figure to the other.
func change(before, after assertions.Result) string {
	switch {
	case before.Observed != nil && after.Observed == nil:
		return "missing after"
	case before.Observed == nil || before.AtLeast || after.AtLeast || before.Unit != after.Unit:
		return ""
	}
	from, to := *before.Observed, *after.Observed
	sign, size := "+", math.Abs(to-from)
	if to < from {
		sign = "-"
	}
	switch {
	case before.Unit.Format(from) == before.Unit.Format(to):
		return "same"
	case before.Unit == assertions.Ratio:
		return sign + units.Number(size*100) + " points"
	case from <= 0:
		return sign + before.Unit.Format(size)
	case to >= 3*from:
		return "×" + units.Number(to/from)
	}
	return sign + units.Percent(size/from)
}

func joined(first, second string) string {
	if first == "" {
		return second
	}
	return first + ", " + second
}
