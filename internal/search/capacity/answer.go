package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/resource"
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
	// Resource is what ran out first, or nil if that is not known. Part says which shard or replica.
	Resource *resource.Resource  `json:"resource"`
	Part     string              `json:"part,omitempty"`
	Evidence []resource.Evidence `json:"evidence,omitempty"`
	// Evicting is set if it ran out because a full cache evicted entries.
	Evicting bool `json:"evicting,omitempty"`
	// Plan is the rest of a simulated answer.
	Plan

	// searched is the verdict of the trials alone, before any allowance for a model's error.
	searched assertions.Verdict
	// broken has all the bounds that broke at FailsAt, GivesFirst first.
	broken []report.TrialBound
	// usedUp is set if Resource was seen to run out, and was not only named by a bound.
	usedUp bool
	// passed is the first trial that passed at Scale.
	passed Trial
}

func (s Settings) answer(trials []Trial) Answer {
	levels := levelsOf(trials)
	p := s.position(levels)
	passed := firstAt(trials, p.best, assertions.Pass)
	a := Answer{Scale: p.best.scale, PeakRate: passed.PeakRate, Warnings: []string{}, passed: passed}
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
	a.searched = a.Verdict
	if p.failed.exists() {
		a.nameBroken(firstAt(trials, p.failed, assertions.Fail))
		a.nameResource(trials, p.failed.scale)
	}
	if a.Outcome == atMax && s.Max < s.Need {
		a.Warnings = append(a.Warnings, fmt.Sprintf("--max is below 1, so the profile's own load was not tried; raise it, or give --need %s", scaleText(s.Max)))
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
	case outcome == none, p.failed.exists() && p.failed.scale <= s.Need:
		return assertions.Fail
	case outcome == unfinished, p.best.scale < s.Need, outcome == inconclusive && s.Need == 0:
		return assertions.Inconclusive
	}
	return assertions.Pass
}

func (a *Answer) nameBroken(failed Trial) {
	a.broken = a.brokenIn(failed)
	a.FailsAt, a.GivesFirst = &failed.Scale, failed.Reason
	if len(a.broken) > 0 {
		a.GivesFirst = a.broken[0].Bound
	}
}

// brokenIn lists the bounds that a trial broke. An overload breaks many at once; the one that gave first
// is the one that had least margin left at the highest pass, or failing that the one furthest past its limit.
func (a Answer) brokenIn(failed Trial) []report.TrialBound {
	used := map[string]float64{}
	for _, b := range a.passed.Bounds {
		used[b.Bound] = usedShare(b)
	}
	broken := failed.with(assertions.Fail)
	slices.SortStableFunc(broken, func(x, y report.TrialBound) int {
		return cmp.Or(cmp.Compare(used[y.Bound], used[x.Bound]), cmp.Compare(usedShare(y), usedShare(x)))
	})
	return broken
}

// nameResource passes over a failure below failsAt, which the search has set aside.
func (a *Answer) nameResource(trials []Trial, failsAt float64) {
	var decided []resource.Trial
	for _, t := range trials {
		if t.Verdict == assertions.Pass || t.Verdict == assertions.Fail && t.Scale >= failsAt {
			decided = append(decided, resource.Trial{Scale: t.Scale, Failed: t.Verdict == assertions.Fail, Summary: t.Resources})
		}
	}
	finding := resource.Name(decided)
	a.Part, a.Evidence, a.Evicting = finding.Part, finding.Evidence, finding.Memory
	switch {
	case finding.Resource != resource.Unknown:
		a.Resource, a.usedUp = &finding.Resource, true
	case len(a.broken) > 0 && (a.broken[0].Metric == metric.DBDemand.Name || a.broken[0].Metric == metric.DBQPS.Name):
		a.Resource = new(resource.Database) // such a bound is the user's own word on what the database bears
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
