// Package capacity finds the largest scale at which a profile passes.
//
// The search is a pure function from the trials so far to the next one, so it
// knows nothing of load, clocks or files.
package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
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
}

// Purpose says why a trial was made.
type Purpose string

const (
	climb   Purpose = "climb"
	descend Purpose = "descend"
	narrow  Purpose = "narrow"
	retry   Purpose = "retry"
	confirm Purpose = "confirm"
)

// Step names a trial. Its result may depend on nothing else.
type Step struct {
	// Variant is an index into the search's variants.
	Variant int
	Scale   float64
	// Repeat counts the variant's earlier trials at this scale.
	Repeat int
}

// level is what the trials at one scale came to. The zero value stands for no such scale.
type level struct {
	scale                          float64
	passes, failures, inconclusive int
	aborted                        bool
}

func (l level) exists() bool { return l.scale > 0 }
func (l level) trials() int  { return l.passes + l.failures + l.inconclusive }

// failureConfirmed takes one abort as enough, since repeating it would hurt the target again.
func (l level) failureConfirmed() bool { return l.aborted || l.failures >= failuresToConfirm }

func levelsOf(trials []Trial) map[float64]level {
	levels := map[float64]level{}
	for _, t := range trials {
		l := levels[t.Scale]
		l.scale, l.aborted = t.Scale, l.aborted || t.Aborted
		switch t.Verdict {
		case assertions.Pass:
			l.passes++
		case assertions.Fail:
			l.failures++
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
	return step, purpose, step.Scale > 0 && len(trials) < maxTrials
}

// choose returns 0 if nothing is left to try.
func (s Settings) choose(levels map[float64]level) (float64, Purpose) {
	p := s.position(levels)
	best, ceiling := p.best.scale, p.ceiling().scale
	edge := min(roundDown(best*(1+s.Precision)), s.Max)
	switch {
	case len(levels) == 0:
		return s.Start, climb
	case p.undecided.exists() && p.undecided.inconclusive < maxInconclusive:
		return p.undecided.scale, retry
	case !p.best.exists() && ceiling > s.Start/maxDescent:
		return max(roundDown(ceiling/2), s.Start/maxDescent), descend
	case !p.best.exists():
		return 0, ""
	case ceiling == 0 && best < s.Max:
		return min(roundDown(best*s.Growth), s.Max), climb
	case !s.converged(p):
		return min(between(best, ceiling), roundDown(best*s.Growth)), narrow
	case best < s.Need && s.Need < ceiling:
		return s.Need, narrow
	case p.undecided.exists() && !s.near(p.best, p.failed) && edge > ceiling && !levels[edge].exists():
		// Evidence is often missing right at a limit, and plain just past it.
		return edge, narrow
	case p.best.passes <= s.Repeats:
		return best, confirm
	case s.near(p.best, p.failed) && !p.failed.failureConfirmed() && p.failed.trials() < trialsToConfirm:
		return p.failed.scale, confirm
	}
	return 0, ""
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
	unit := math.Pow(10, math.Floor(math.Log10(x))-2)
	short, _ := strconv.ParseFloat(strconv.FormatFloat(math.Floor(x/unit+1e-9)*unit, 'g', 3, 64), 64) // it was just written
	return short
}

// Outcome says what kind of answer a search reached.
type Outcome string

const (
	// found: the scale passes, and one within the precision above it fails.
	found Outcome = "found"
	// atMax: the highest scale allowed passes.
	atMax Outcome = "at_max"
	// inconclusive: evidence was missing just above the scale.
	inconclusive Outcome = "inconclusive"
	// none: even the lowest scale that was tried fails.
	none Outcome = "none"
	// unfinished: the search is under way, or was stopped.
	unfinished Outcome = "unfinished"
)

// Answer is what one variant's trials show.
type Answer struct {
	// Scale is the largest that passed below every failure, or 0 if none did.
	Scale    float64            `json:"scale"`
	PeakRate float64            `json:"peak_rate"`
	Outcome  Outcome            `json:"outcome"`
	Verdict  assertions.Verdict `json:"verdict"`
	// AtLeast is set if the target's limit may be any amount higher.
	AtLeast bool `json:"at_least"`
	// Confirmed is set if the pass was repeated, and so was the failure above it, if there is one.
	Confirmed bool `json:"confirmed"`
	// FailsAt is the lowest scale that failed.
	FailsAt *float64 `json:"fails_at"`
	// GivesFirst is the bound that broke there, or the abort rule that stopped the trial.
	GivesFirst string   `json:"gives_first"`
	Reason     string   `json:"reason"`
	Warnings   []string `json:"warnings"`

	// broken has all the bounds that broke at FailsAt, GivesFirst first.
	broken []report.TrialBound
}

func (s Settings) answer(trials []Trial) Answer {
	levels := levelsOf(trials)
	p := s.position(levels)
	passed := firstAt(trials, p.best, assertions.Pass)
	a := Answer{Scale: p.best.scale, PeakRate: passed.PeakRate, Warnings: []string{}}
	switch more, _ := s.choose(levels); {
	case more > 0 && len(trials) >= maxTrials:
		a.Outcome, a.Reason = unfinished, fmt.Sprintf("%d trials did not agree on a limit", maxTrials)
	case more > 0:
		a.Outcome, a.Reason = unfinished, "the search did not finish"
	case s.near(p.best, p.failed):
		a.Outcome, a.Confirmed = found, p.failed.failureConfirmed()
		a.Reason = fmt.Sprintf("scale %s passed %s, and %s failed %s", scaleText(a.Scale), outOf(p.best.passes, p.best), scaleText(p.failed.scale), outOf(p.failed.failures, p.failed))
	case p.undecided.exists():
		a.Outcome = inconclusive
		a.Reason = fmt.Sprintf("scale %s was inconclusive, which says nothing of the target's limit: %s", scaleText(p.undecided.scale), firstAt(trials, p.undecided, assertions.Inconclusive).Reason)
	case p.best.exists():
		a.Outcome, a.Confirmed = atMax, true
		a.Reason = fmt.Sprintf("the --max of %s passed %s; raise it to find the limit", scaleText(a.Scale), outOf(p.best.passes, p.best))
	default:
		a.Outcome = none
		a.Reason = fmt.Sprintf("every scale tried failed, down to %s; a bound that load does not affect, or a hit ratio that needs more load, fails like this", scaleText(p.failed.scale))
	}
	a.AtLeast, a.Verdict = a.Outcome != found && a.Outcome != none, s.verdict(a.Outcome, p)
	if p.failed.exists() {
		a.nameBroken(firstAt(trials, p.failed, assertions.Fail), passed)
	}
	if p.fluke.exists() {
		a.Warnings = append(a.Warnings, fmt.Sprintf("scale %s failed once and then passed twice, so that failure was set aside", scaleText(p.fluke.scale)))
	}
	if a.Outcome == found && !a.Confirmed {
		a.Warnings = append(a.Warnings, "the failure did not repeat, so chance plays a part at this scale and the limit may be higher")
	}
	return a
}

func (s Settings) verdict(outcome Outcome, p position) assertions.Verdict {
	switch {
	case outcome == unfinished:
		return assertions.Inconclusive
	case outcome == none, p.failed.exists() && p.failed.scale <= s.Need:
		return assertions.Fail
	case p.best.scale < s.Need, outcome == inconclusive && s.Need == 0:
		return assertions.Inconclusive
	}
	return assertions.Pass
}

// nameBroken names what broke. An overload breaks many bounds at once; the one that
// gave first is the one that had least margin left in the trial that passed.
func (a *Answer) nameBroken(failed, passed Trial) {
	used := map[string]float64{}
	for _, b := range passed.Bounds {
		used[b.Bound] = usedShare(b)
	}
	a.broken = failed.with(assertions.Fail)
	slices.SortStableFunc(a.broken, func(x, y report.TrialBound) int { return cmp.Compare(used[y.Bound], used[x.Bound]) })
	a.FailsAt, a.GivesFirst = &failed.Scale, failed.Reason
	if len(a.broken) > 0 {
		a.GivesFirst = a.broken[0].Bound
	}
}

func firstAt(trials []Trial, l level, verdict assertions.Verdict) Trial {
	for _, t := range trials {
		if t.Scale == l.scale && t.Verdict == verdict {
			return t
		}
	}
	return Trial{}
}

func outOf(n int, l level) string { return fmt.Sprintf("%d of %d", n, l.trials()) }

func scaleText(scale float64) string { return strconv.FormatFloat(scale, 'f', -1, 64) }
