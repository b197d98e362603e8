// Package capacity finds the largest scale at which a profile passes.
//
// The search is a pure function from the trials so far to the next one, so it
// knows nothing of load, clocks or files.
package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/assertions"
)

const (
	// maxTrials ends a search whose target never behaves the same way twice.
	maxTrials = 60
	// maxDescent is how far below its start a search looks for a pass.
	maxDescent = 16
	// maxInconclusive is how often a scale may be inconclusive before it is given up.
	maxInconclusive = 2
	// A failure is tried until it has been seen twice, in at most three trials.
	failuresToConfirm, trialsToConfirm = 2, 3
)

// Settings steer a search.
type Settings struct {
	// Start is the first scale, and Max one that no trial exceeds.
	Start float64 `json:"start"`
	Max   float64 `json:"max"`
	// Growth is the most that a trial exceeds the highest pass by, as a factor.
	Growth float64 `json:"growth"`
	// Precision is the widest gap between the answer and a failure, as a share of the answer.
	Precision float64 `json:"precision"`
	// Repeats is how many more times the answer must pass.
	Repeats int `json:"repeats"`
	// Need, unless 0, is the scale that has to pass.
	Need float64 `json:"need,omitempty"`
	// Noisy lets one failure well below the limit be set aside, if its scale then
	// passes twice. A real system has hiccups; a model's failure is always its own.
	Noisy bool `json:"-"`
	// ShortTrial, unless 0, is the number of requests to which a trial of a steady profile is shortened, if it has over twice as many.
	ShortTrial float64 `json:"-"`
	// Guess, unless 0, is where arithmetic puts the limit. The search tries it early, and leaves it in steps that start small.
	Guess float64 `json:"-"`

	// once has each scale tried a single time, and floor replaces the lowest scale that is worth a trial.
	once  bool
	floor float64
	// allowance, unless 0, is the most work that all the trials may take, each as cost foresees it.
	allowance float64
	cost      cost
}

// Guided returns the settings for a system that arithmetic says runs out at a scale, or 0 if it cannot say.
func (s Settings) Guided(limit float64) Settings {
	// A queue grows long just before its resource runs out, so the bounds break a little earlier.
	const margin = 0.98
	s.Guess = min(roundDown(limit*margin), s.Max)
	return s
}

// Purpose says why a trial was made.
type Purpose string

const (
	climb   Purpose = "climb"
	descend Purpose = "descend"
	narrow  Purpose = "narrow"
	retry   Purpose = "retry"
	confirm Purpose = "confirm"
	guess   Purpose = "predict"
)

// Step names a trial. Its result may depend on nothing else.
type Step struct {
	// Variant is an index into the search's variants.
	Variant int
	Scale   float64
	// Repeat counts the variant's earlier trials at this scale.
	Repeat int
	// Whole marks the trial in full of an answer that rests on short ones.
	Whole bool
}

// level is what the trials at one scale came to. The zero value stands for no such scale.
type level struct {
	scale                          float64
	passes, failures, inconclusive int
	aborted, lengthened            bool
	// use is that of the busiest resource in the first pass.
	use float64
}

func (l level) exists() bool { return l.scale > 0 }
func (l level) trials() int  { return l.passes + l.failures + l.inconclusive }

// failureConfirmed takes one abort as enough, since repeating it would hurt the target again. So is
// a failure that a short trial had already announced, by using a resource up.
func (l level) failureConfirmed() bool {
	return l.aborted || l.lengthened || l.failures >= failuresToConfirm
}

func levelsOf(trials []Trial) map[float64]level {
	levels := map[float64]level{}
	for _, t := range trials {
		l := levels[t.Scale]
		l.scale, l.aborted = t.Scale, l.aborted || t.Aborted
		switch t.Verdict {
		case assertions.Pass:
			l.passes, l.use = l.passes+1, cmp.Or(l.use, t.busiest().Peak)
		case assertions.Fail:
			l.failures, l.lengthened = l.failures+1, l.lengthened || t.Lengthened
		default:
			l.inconclusive++
		}
		levels[t.Scale] = l
	}
	return levels
}

// position is where a search stands. A pass above a failure is ignored: a system that
// fails at scale 2 cannot be trusted at 3, since real load passes 2 on its way there.
type position struct {
	// best is the highest pass below failed, which is the lowest failure.
	best, failed level
	// undecided is the lowest scale between them, at which evidence was missing.
	undecided level
	// fluke is a failure that was set aside.
	fluke level
}

// ceiling is the lowest scale above best that did not pass.
func (p position) ceiling() level { return cmp.Or(p.undecided, p.failed) }

func (s Settings) position(levels map[float64]level) position {
	p := locate(levels, s.Noisy)
	if p.fluke.exists() && p.fluke == p.best && s.converged(p) {
		return locate(levels, false) // so near the limit, a failure is no fluke
	}
	return p
}

func locate(levels map[float64]level, forgive bool) (p position) {
	for _, scale := range slices.Sorted(maps.Keys(levels)) {
		switch l := levels[scale]; {
		case forgive && l.failures == 1 && !l.aborted && l.passes >= 2:
			p.best, p.undecided, p.fluke, forgive = l, level{}, l, false
		case l.failures > 0:
			p.failed = l
			return p
		case l.passes > 0 && l.inconclusive < maxInconclusive:
			p.best, p.undecided = l, level{}
		case !p.undecided.exists():
			p.undecided = l
		}
	}
	return p
}

func (s Settings) near(low, high level) bool {
	const rounding = 1 + 1e-9
	return high.exists() && high.scale <= low.scale*(1+s.Precision)*rounding
}

func (s Settings) converged(p position) bool {
	return p.best.scale >= s.Max || s.near(p.best, p.ceiling())
}

// next returns the trial that follows these, or false if the search is over.
func (s Settings) next(trials []Trial) (step Step, purpose Purpose, more bool) {
	levels := levelsOf(trials)
	step.Scale, purpose = s.choose(levels)
	step.Repeat = levels[step.Scale].trials()
	affordable := s.allowance == 0 || workOf(trials)+s.cost.at(step.Scale) <= s.allowance
	return step, purpose, step.Scale > 0 && len(trials) < maxTrials && affordable
}

// choose returns 0 if nothing is left to try.
func (s Settings) choose(levels map[float64]level) (float64, Purpose) {
	p := s.position(levels)
	best, ceiling := p.best.scale, p.ceiling().scale
	edge := min(roundDown(best*(1+s.Precision)), s.Max)
	floor := cmp.Or(s.floor, s.Start/maxDescent)
	// A scale that both passed and failed is at the limit, which is better than any arithmetic.
	s.Guess = cmp.Or(lowestMixed(levels, p.failed), s.Guess)
	switch {
	case len(levels) == 0:
		return s.Start, climb
	case p.undecided.exists() && p.undecided.inconclusive < maxInconclusive:
		return p.undecided.scale, retry
	case s.Guess >= floor && s.Guess > best && (ceiling == 0 || s.Guess < ceiling) && !s.converged(p):
		return s.Guess, guess
	case !p.best.exists() && ceiling > floor:
		return max(roundDown(ceiling/2), s.stepDown(ceiling), floor), descend
	case !p.best.exists():
		return 0, ""
	case ceiling == 0 && best < s.Max:
		return min(s.stepUp(p.best), s.Max), climb
	case !s.converged(p):
		return max(min(between(best, ceiling), s.stepUp(p.best)), s.stepDown(ceiling)), narrow
	case best < s.Need && s.Need < ceiling:
		return s.Need, narrow
	case p.undecided.exists() && !s.near(p.best, p.failed) && edge > ceiling && !levels[edge].exists():
		// Evidence is often missing right at a limit, and plain just past it.
		return edge, narrow
	case s.once:
	case p.best.passes <= s.Repeats:
		return best, confirm
	case s.near(p.best, p.failed) && !p.failed.failureConfirmed() && p.failed.trials() < trialsToConfirm:
		return p.failed.scale, confirm
	}
	return 0, ""
}

// lowestMixed is the lowest scale, from a failure up, that has a pass as well. It is 0 if none has.
func lowestMixed(levels map[float64]level, failed level) float64 {
	for _, scale := range slices.Sorted(maps.Keys(levels)) {
		if failed.exists() && scale >= failed.scale && levels[scale].passes > 0 && levels[scale].failures > 0 {
			return scale
		}
	}
	return 0
}

// stride is the factor by which to move on from a scale that is a factor of away from the guess. With a
// precision of 5% the strides are 1.05, 1.16 and 1.55: a good guess costs two trials, and a bad one few more.
func (s Settings) stride(away float64) float64 { return away * away * (1 + s.Precision) }

// stepUp is the highest scale to try after a pass.
func (s Settings) stepUp(passed level) float64 {
	factor := s.Growth
	if s.Guess > 0 && passed.scale >= s.Guess {
		factor = s.stride(passed.scale / s.Guess)
		if passed.use > 0 {
			factor = max(factor, 0.95/passed.use) // with that much left over, the guess was too low
		}
	}
	return roundDown(passed.scale * min(factor, s.Growth))
}

// stepDown is the lowest scale to try after a failure at or below the guess, and otherwise 0.
func (s Settings) stepDown(failed float64) float64 {
	if failed > s.Guess {
		return 0
	}
	exact := failed / s.stride(s.Guess/failed)
	short := roundDown(exact + lastDigit(exact)*0.999)
	if short < failed {
		return short
	}
	return exact
}

// between is the geometric mean, in three digits if they can tell it from both ends.
func between(low, high float64) float64 {
	middle := math.Sqrt(low * high)
	if short := roundDown(middle); short > low {
		return short
	}
	return middle
}

// roundDown keeps three digits, so that a scale can be typed again.
func roundDown(x float64) float64 {
	if x <= 0 {
		return 0
	}
	unit := lastDigit(x)
	short, _ := strconv.ParseFloat(strconv.FormatFloat(math.Floor(x/unit+1e-9)*unit, 'g', 3, 64), 64) // it was just written
	return short
}

func lastDigit(x float64) float64 { return math.Pow(10, math.Floor(math.Log10(x))-2) }
