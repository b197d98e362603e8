package explore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
)

// report says what is known so far. It shares nothing that later trials change.
func (e *explorer) report() *Report {
	r := &Report{Verdict: assertions.Pass, Measured: e.measured, Trials: slices.Clip(e.rows), Spent: e.spent, Budget: e.Budget}
	for _, f := range e.standing() {
		copied := f.Finding
		copied.AlsoBy = slices.Clone(f.AlsoBy)
		for i, a := range e.profile.AllAssertions() {
			if i != f.bound && slices.Contains(f.everBroke, i) {
				copied.AlsoBroke = append(copied.AlsoBroke, a)
			}
		}
		r.Findings = append(r.Findings, copied)
	}

	complete := e.err == nil && len(e.aims) > 0
	for _, a := range e.aims {
		held := e.reportAim(r, a)
		complete = complete && held
	}
	if e.searched.trials > 0 {
		r.Tried = append(r.Tried, e.searchTried())
	}
	for i, a := range e.profile.AllAssertions() {
		if !e.decided[i] {
			complete = false
			r.NotTried = append(r.NotTried, NotTried{Name: "the bound " + a.String(), Reason: "no trial showed it to hold or to break"})
		}
	}
	// What the profile does not allow is named, but does not keep the rest from passing.
	r.NotTried = append(r.NotTried, e.untried...)

	switch {
	case len(r.Findings) > 0:
		r.Verdict = assertions.Fail
	case !complete || len(r.Tried) == 0:
		r.Verdict = assertions.Inconclusive
	}
	return r
}

// reportAim lists the aim as tried or not, and reports whether nothing is left open about it.
func (e *explorer) reportAim(r *Report, a *aimRun) (held bool) {
	unfinished := NotTried{Name: a.Name, Reason: "no budget was left for it", Key: "--budget"}
	if e.err != nil {
		unfinished = NotTried{Name: a.Name, Reason: "the exploration was stopped first"}
	}
	unbounded := errors.Is(a.refusal, errNoBound)
	switch {
	case len(a.Schedules) == 0:
		return true
	case a.trials > 0:
	case a.next < len(a.Schedules):
		r.NotTried = append(r.NotTried, unfinished)
		return false
	case unbounded:
		r.NotTried = append(r.NotTried, NotTried{Name: a.Name, Reason: errNoBound.Error(), Key: "assertions"})
		return true
	default:
		r.NotTried = append(r.NotTried, NotTried{Name: a.Name, Reason: "it was refused: " + a.refusal.Error()})
		return false
	}

	tried := Tried{Name: a.Name, Verdict: assertions.Inconclusive, Trials: a.trials, Findings: a.findingIDs()}
	switch {
	case len(tried.Findings) > 0:
		tried.Verdict = assertions.Fail
	case len(a.undecided) > 0:
		tried.Reason = a.doubt
	case a.refusal != nil && !unbounded:
		tried.Reason = "one of its schedules was refused: " + a.refusal.Error()
	case a.next < len(a.Schedules):
		tried.Reason = fmt.Sprintf("%d of its %d schedules held, and %s", a.held, len(a.Schedules), cmp.Or(e.stoppedWords(), "no budget was left for the rest"))
	case a.blind != "":
		tried.Reason = a.blind
	default:
		tried.Verdict = assertions.Pass
	}
	r.Tried = append(r.Tried, tried)
	return tried.Verdict == assertions.Pass
}

func (e *explorer) stoppedWords() string {
	if e.err == nil {
		return ""
	}
	return "the exploration was stopped before the rest"
}

// searchTried sums up the search. It has no end, so a schedule that it drew badly leaves no failure untried.
func (e *explorer) searchTried() Tried {
	a := &e.searched
	tried := Tried{Name: a.Name, Verdict: assertions.Pass, Trials: a.trials, Findings: a.findingIDs()}
	switch {
	case len(tried.Findings) > 0:
		tried.Verdict = assertions.Fail
	case a.held == 0:
		tried.Verdict, tried.Reason = assertions.Inconclusive, a.doubt
	default:
		tried.Trials = a.held
		if a.held < a.trials {
			tried.Reason = fmt.Sprintf("%d more were inconclusive", a.trials-a.held)
		}
	}
	return tried
}

func (a *aimRun) findingIDs() (ids []int) {
	for _, f := range a.findings {
		ids = append(ids, f.standing().ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
