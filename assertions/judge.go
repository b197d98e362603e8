package assertions

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// rules are a metric's own part of validating and judging. Scopes, intervals and
// the reasons to doubt a pass are common to all metrics.
type rules struct {
	// validate may be nil.
	validate func(Assertion, results.Plan, *problem.List)
	// judge reports its findings to the evaluation.
	judge func(*trial)
}

// specialRules has the metrics whose evidence takes more than their arithmetic. A plain ratio or rate needs no row.
var specialRules = map[*metric.Metric]rules{
	metric.Latency:         {validateLatency, judgeLatency},
	metric.ErrorRatio:      {nil, judgeErrorRatio},
	metric.HitRatio:        {validateHitRatio, judgeHitRatio},
	metric.DegradedRatio:   {validateDegradedRatio, judgeDegradedRatio},
	metric.FalseAbsent:     {validateFalseAbsent, judgeFalseAbsent},
	metric.Leaks:           {validateLeaks, judgeLeaks},
	metric.StaleWindow:     {validateStaleWindow, judgeStaleWindow},
	metric.LostWrites:      {validateLostWrites, judgeLostWrites},
	metric.MissedOwnWrites: {validateMissedOwnWrites, judgeMissedOwnWrites},
}

func rulesFor(m *metric.Metric) rules {
	if m.Source == metric.Samples {
		return rules{validateSignal, judgeSignal}
	}
	if special, ok := specialRules[m]; ok {
		return special
	}
	return rules{nil, judgeOrdinary}
}

// Judge gives the verdict on a run. An assertion that does not fit the
// recording is inconclusive. A run that stopped early is judged as far as it
// went: it can fail, but not pass.
func Judge(rec *results.Recording, list []Assertion) Judgement {
	if rec == nil {
		rec = &results.Recording{}
	}
	j := Judgement{Verdict: Pass, Doubts: runDoubts(rec), Notes: slices.Clone(rec.Warnings)}
	padded := withAbsentLoad(rec)
	for _, a := range list {
		result, notes := judgeOne(rec, padded, a, j.Doubts)
		j.Results = append(j.Results, result)
		if result.Verdict.outranks(j.Verdict) {
			j.Verdict = result.Verdict
		}
		for _, note := range notes {
			if !slices.Contains(j.Notes, note) {
				j.Notes = append(j.Notes, note)
			}
		}
	}

	if note := unboundedLeaks(rec, list); note != "" {
		j.Notes = append(j.Notes, note)
	}
	whole := scope{{To: rec.Plan.Duration}}
	if n := whole.total(rec).NoValue; n > 0 {
		j.Notes = append(j.Notes, units.Count(n)+" of the replies had an expected status but not the route's value; if those are error pages, the figures miss them")
	}
	if len(list) == 0 {
		j.Notes = append(j.Notes, "the profile has no assertions: the run checked that its load was delivered, and checked nothing else")
		if doubt := undelivered(rec, whole); doubt != "" {
			j.Doubts = append(j.Doubts, "the load was not delivered: "+doubt)
		}
	} else if doubt := generatorDoubt(rec, whole, whole.total(rec)); doubt != "" && j.Verdict == Pass {
		j.Notes = append(j.Notes, "outside the assertions' scopes, "+doubt)
	}
	if len(j.Doubts) > 0 && j.Verdict == Pass {
		j.Verdict = Inconclusive
	}
	return j
}

func judgeOne(rec, padded *results.Recording, a Assertion, runDoubts []string) (Result, []string) {
	unjudged := Result{Assertion: a, Verdict: Inconclusive, Unit: a.unit()}
	if problems := problem.All(a.Validate(rec.Plan)); len(problems) > 0 {
		unjudged.Reason = "it does not fit this run: " + problems[0].Message
		return unjudged, nil
	}
	if rec.Plan.Tick <= 0 {
		unjudged.Reason = "the recording does not say how wide its cells are"
		return unjudged, nil
	}

	m, _ := metric.Resolve(rec.Plan, a.Metric, a.filter()) // Validate has found it
	// Samples and writes have times of their own, and need no whole ticks.
	grain := rec.Plan.Tick
	if m.Source != metric.Requests {
		grain = 1
	}
	t := &trial{
		Assertion: a,
		def:       m,
		tally:     map[Verdict]int{},
		rec:       rec,
		unsure:    rec.ClockUncertainty(),
		chosen:    m.Select(rec.Plan, a.filter()),
		scope:     a.scopeIn(measuredTimeline(rec), loadEnd(rec), grain),
	}
	if len(t.scope) > 0 {
		t.allowForAbsence(padded)
		rulesFor(m).judge(t)
	}
	result := t.result()
	switch {
	case result.Verdict == Fail:
	case len(t.scope) == 0 && len(runDoubts) > 0:
		result.Reason, result.RunInDoubt = "no samples: "+runDoubts[0], true
	case result.Verdict == Pass:
		if doubts := append(slices.Clone(runDoubts), t.scopeDoubts()...); len(doubts) > 0 {
			result.Verdict, result.Reason = Inconclusive, "the bound was not broken, but "+doubts[0]
			result.RunInDoubt = len(runDoubts) > 0
		}
	}
	return result, t.notes
}

// loadEnd is when the load stopped, or the last sign of it if the process was killed.
func loadEnd(rec *results.Recording) time.Duration {
	end := metric.LoadEnd(rec)
	if rec.End == nil {
		for _, samples := range rec.Samples {
			if n := len(samples); n > 0 {
				end = max(end, samples[n-1].At)
			}
		}
		for _, w := range rec.Writes {
			end = max(end, w.Due+1)
		}
	}
	return min(end, rec.Plan.Duration)
}
