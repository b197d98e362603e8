package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/assertions"
)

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
	broken []Bound
}

func (s Settings) answer(trials []Trial) Answer {
	levels := levelsOf(trials)
	p := s.survey(levels)
	passed := firstAt(trials, p.best, assertions.Pass)
	a := Answer{Scale: p.best.scale, PeakRate: passed.PeakRate, Warnings: []string{}}
	switch more, _ := s.choose(levels); {
	case more > 0 && len(trials) >= mostTrials:
		a.Outcome, a.Reason = unfinished, fmt.Sprintf("%d trials did not agree on a limit", mostTrials)
	case more > 0:
		a.Outcome, a.Reason = unfinished, "the search did not finish"
	case s.near(p.best, p.failed):
		a.Outcome, a.Confirmed = found, p.failed.failsForSure()
		a.Reason = fmt.Sprintf("scale %s passed %s, and %s failed %s", scaleText(a.Scale), outOf(p.best.passes, p.best), scaleText(p.failed.scale), outOf(p.failed.failures, p.failed))
	case p.blind.exists():
		a.Outcome = inconclusive
		a.Reason = fmt.Sprintf("scale %s was inconclusive, which says nothing of the target's limit: %s", scaleText(p.blind.scale), firstAt(trials, p.blind, assertions.Inconclusive).Reason)
	case p.best.exists():
		a.Outcome, a.Confirmed = atMax, true
		a.Reason = fmt.Sprintf("the --max of %s passed %s; raise it to find the limit", scaleText(a.Scale), outOf(p.best.passes, p.best))
	default:
		a.Outcome = none
		a.Reason = fmt.Sprintf("every scale tried failed, down to %s; a bound that load does not affect, or a hit ratio that needs more load, fails like this", scaleText(p.failed.scale))
	}
	a.AtLeast, a.Verdict = a.Outcome != found && a.Outcome != none, s.verdict(a.Outcome, p)
	if p.failed.exists() {
		a.blame(firstAt(trials, p.failed, assertions.Fail), passed)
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

// blame names what broke. An overload breaks many bounds at once; the one that
// gave first is the one that had least room left in the trial that passed.
func (a *Answer) blame(failed, passed Trial) {
	used := map[string]float64{}
	for _, b := range passed.Bounds {
		used[b.Bound] = b.used()
	}
	a.broken = failed.with(assertions.Fail)
	slices.SortStableFunc(a.broken, func(x, y Bound) int { return cmp.Compare(used[y.Bound], used[x.Bound]) })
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

func outOf(n int, l level) string { return fmt.Sprintf("%d of %d", n, l.tries()) }

func scaleText(scale float64) string { return strconv.FormatFloat(scale, 'f', -1, 64) }
