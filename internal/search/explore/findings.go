package explore

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// abortMetric stands for the metric of a finding that an abort rule made.
const abortMetric = "abort"

// breach is a bound that one trial broke.
type breach struct {
	// result indexes the judgement's results, and bound all of the user's bounds. Both are -1 for an abort rule.
	result, bound int
	metric        string
	cause         diagnose.Kind
}

func severityOf(name string) Severity {
	switch name {
	case metric.Leaks.Name, metric.LostWrites.Name, metric.FalseAbsent.Name:
		return WrongData
	case metric.ErrorRatio.Name, abortMetric:
		return Outage
	case metric.StaleWindow.Name, metric.MissedOwnWrites.Name:
		return StaleData
	}
	return Degraded
}

func (b breach) severity() Severity {
	if b.cause == diagnose.WrongKey || b.cause == diagnose.WrongValue {
		return WrongData
	}
	return severityOf(b.metric)
}

// ofLoad reports whether the bound is on how well requests were served, rather than on what the replies said.
func (b breach) ofLoad() bool {
	return severityOf(b.metric) == Outage || severityOf(b.metric) == Degraded
}

// akin reports whether one event may break both bounds. An overload breaks many at once.
func (b breach) akin(other breach) bool {
	return b.metric == other.metric || b.ofLoad() && other.ofLoad()
}

// vaguerThan reports whether the cause may be the other's, seen with less evidence.
func (b breach) vaguerThan(other breach) bool {
	return b.cause == "" || b.cause == diagnose.NeverInvalidated && (other.cause == diagnose.NoInvalidation || other.cause == diagnose.LostInFault)
}

// breachesIn lists the bounds that the system broke: those with a cause first, and then the most severe.
// It leaves out what the trial itself brought about: measuring reads cold keys on purpose, and only in the
// ordinary traffic is a cold start the user's own.
func (o *outcome) breachesIn(phase Phase) (all []breach) {
	for i, result := range o.Judgement.Results {
		b := breach{result: i, bound: o.bounds[i], metric: result.Assertion.Metric}
		coldStart := false
		if i < len(o.Causes) && o.Causes[i] != nil {
			b.cause, coldStart = o.Causes[i].Kind, o.Causes[i].Summary.Claim == diagnose.ColdAtStart
		}
		if result.Verdict == assertions.Fail && (!coldStart || phase == Baseline) && (phase != Measuring || !b.ofLoad()) {
			all = append(all, b)
		}
	}
	if o.Judgement.Aborted != "" && !slices.ContainsFunc(all, breach.ofLoad) {
		all = append(all, breach{result: -1, bound: -1, metric: abortMetric})
	}
	slices.SortStableFunc(all, func(a, b breach) int {
		return cmp.Or(cmp.Compare(min(len(b.cause), 1), min(len(a.cause), 1)), cmp.Compare(a.severity(), b.severity()))
	})
	return all
}

// finding is a Finding, and how far its shrinking has come.
type finding struct {
	Finding
	breach
	// broke has every bound that its trial broke.
	broke []breach
	// everBroke has the bounds that were put down to this failure.
	everBroke []int
	// needs has the kinds of step in its schedule, beyond the ordinary traffic.
	needs []string
	// into is the finding that this one was merged into.
	into *finding
	// harmful is set if it tripped an abort rule on a real system. It is then never run again.
	harmful bool
	shrinking
}

func (f *finding) standing() *finding {
	for f.into != nil {
		f = f.into
	}
	return f
}

// standing lists the findings that were not merged into others, the most severe first.
func (e *explorer) standing() []*finding {
	list := slices.DeleteFunc(slices.Clone(e.findings), func(f *finding) bool { return f.into != nil })
	slices.SortStableFunc(list, func(a, b *finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return list
}

// show makes a trial the one that shows the finding.
func (e *explorer) show(f *finding, o *outcome, b breach) {
	f.breach, f.needs, f.harmful = b, e.ingredients(o.schedule), o.Judgement.Aborted != "" && !e.Simulated
	f.Severity, f.Metric, f.Cause = b.severity(), b.metric, b.cause
	f.Schedule, f.Profile, f.Trial, f.Result = o.schedule, o.profile, o.Trial, b.result
	f.broke, f.Reproduced, f.Tries = o.breachesIn(Baseline), 0, 0
}

// explains reports whether a breach, in a schedule with the given kinds of step, is this failure again. It is if the cause
// is the same, unless it took another fault to break another bound. Without a cause to tell them apart, it is if the schedule has all that this failure needs: an error under
// a flush and a pause is the one that is known of the pause alone, but one under a flush alone is new.
func (f *finding) explains(b breach, has []string) bool {
	if b.cause != "" && b.cause == f.cause {
		return slices.ContainsFunc(f.broke, func(own breach) bool { return own.metric == b.metric }) || containsAll(f.needs, faultsAmong(has))
	}
	// A fault that breaks a bound on load by itself does so whatever else is added, and whatever cause that suggests.
	if f.cause == "" && f.ofLoad() && b.metric == f.metric && len(faultsAmong(f.needs)) > 0 && len(has) > len(f.needs) {
		return containsAll(has, f.needs)
	}
	// Without its cause, the ordinary traffic's slow replies must not stand for errors that only a fault brings.
	akin := b.metric == f.metric || b.akin(f.breach) && len(f.needs) > 0 && b.severity() >= f.Severity
	return akin && b.vaguerThan(f.breach) && containsAll(has, f.needs)
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(s string) bool { return !slices.Contains(list, s) })
}

// record keeps each of a trial's breaches, as a new finding or as a known one, and returns those findings.
func (e *explorer) record(aim string, o *outcome, breaches []breach) (found []*finding) {
	has := e.ingredients(o.schedule)
	for _, b := range breaches {
		// A bound without a cause is put down to the failure that broke its kin in the same trial.
		kin := slices.IndexFunc(found, func(f *finding) bool { return f.Trial == o.Trial && f.akin(b) })
		if b.cause == "" && kin >= 0 {
			found[kin].everBroke = append(found[kin].everBroke, b.bound)
			continue
		}
		known := e.standing()
		i := slices.IndexFunc(known, func(f *finding) bool { return f.explains(b, has) })
		if i < 0 {
			f := &finding{Finding: Finding{ID: len(e.findings) + 1, Aim: aim}, everBroke: []int{b.bound}}
			e.show(f, o, b)
			e.findings, found = append(e.findings, f), append(found, f)
			continue
		}
		f := known[i]
		f.everBroke = append(f.everBroke, b.bound)
		if f.isBetterShownBy(b, has, o.schedule) {
			earlier := f.Aim
			f.Aim, f.AlsoBy, f.shrinking, f.Shrunk = aim, slices.DeleteFunc(f.AlsoBy, func(name string) bool { return name == aim }), shrinking{}, false
			f.alsoBy(earlier)
			e.show(f, o, b)
		}
		f.alsoBy(aim)
		found = append(found, f)
	}
	e.merge()
	return found
}

// isBetterShownBy reports whether a breach of the same cause needs fewer faults or, before any shrinking, does worse with the same or as much with fewer steps.
func (f *finding) isBetterShownBy(b breach, has []string, s profile.Schedule) bool {
	faults, own := faultsAmong(has), faultsAmong(f.needs)
	if b.cause == "" || b.cause != f.cause || f.Aim == baselineName || !containsAll(own, faults) {
		return false
	}
	if len(faults) < len(own) && b.severity() <= f.Severity {
		return true
	}
	return f.attempts == 0 && cmp.Or(cmp.Compare(b.severity(), f.Severity), cmp.Compare(len(stepNames(s)), len(stepNames(f.Schedule)))) < 0
}

func (f *finding) alsoBy(aims ...string) {
	for _, aim := range aims {
		if aim != f.Aim && f.Aim != baselineName && !slices.Contains(f.AlsoBy, aim) {
			f.AlsoBy = append(f.AlsoBy, aim)
		}
	}
}

// merge joins findings that have turned out to be one, as shrinking shows what each needs. The earlier one stays, if either could.
func (e *explorer) merge() {
	for _, f := range slices.Backward(e.findings) {
		for _, other := range e.findings {
			// The ordinary traffic's own failure is never put down to an aim's.
			if f == other || f.into != nil || other.into != nil || f.Aim == baselineName {
				continue
			}
			// Nor is a failure that needs few faults put down to one that needs more.
			if other.explains(f.breach, f.needs) && len(faultsAmong(other.needs)) <= len(faultsAmong(f.needs)) {
				f.into, other.everBroke = other, append(other.everBroke, f.everBroke...)
				other.alsoBy(f.Aim)
				other.alsoBy(f.AlsoBy...)
			}
		}
	}
}
