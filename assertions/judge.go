package assertions

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Verdict is the outcome of an assertion or of a run.
type Verdict string

// The verdicts. Fail outranks Inconclusive, which outranks Pass.
const (
	Pass         Verdict = "pass"
	Inconclusive Verdict = "inconclusive"
	Fail         Verdict = "fail"
)

func (v Verdict) outranks(other Verdict) bool {
	return v != other && (v == Fail || other == Pass)
}

// Judgement is the verdict on a whole run.
type Judgement struct {
	Verdict Verdict
	// Results are in the order of the assertions.
	Results []Result
	// Aborted says how the target broke an abort rule, if that stopped the run. The verdict is then Fail, whatever the Results.
	Aborted string
	// Doubts are the reasons why the run cannot pass, whatever its figures.
	Doubts []string
	// Notes are warnings, the recording's own among them. They change no verdict.
	Notes []string
}

// Result is the verdict on one assertion.
type Result struct {
	Assertion Assertion
	Verdict   Verdict
	Unit      Unit
	// Observed is the worst value in scope, or nil if there was none. It is finite.
	Observed *float64
	// AtLeast is set if the true value may be any amount greater than Observed.
	AtLeast bool
	// When is the time of the worst value.
	When *results.Span
	// Reason is one sentence, without a capital or a full stop.
	Reason string
	// OnlyFigure is set if Reason says no more than that Observed, at When, broke the bound.
	OnlyFigure bool
	// RunInDoubt is set if the bound is undecided only for one of the Judgement's Doubts, which Reason repeats.
	RunInDoubt bool
	// Evidence is at most three short lines with the counts behind Reason.
	Evidence []string
	// Scope is the time that was judged, with chaos steps as they were measured.
	Scope []results.Span
	// Windows has the worst window of each key and route that served a stale
	// read: worst first, and at most twenty. Only stale_window has any.
	Windows []StaleWindow
	// Leaks has the commonest kinds of leak in scope, at most twenty. Only leaks has any.
	Leaks []Leak
	// Missing has up to twenty of the writes that lost_writes or missed_own_writes counted.
	Missing []results.Write
}

// StaleWindow is the time for which a read route returned an outdated value of one key.
type StaleWindow struct {
	Key   string
	Route string
	// Stale was returned although Fresh had been written.
	Stale, Fresh results.Value
	// Written is when the write of Fresh was sent, and Known when it was acknowledged or first seen.
	Written, Known time.Duration
	// FirstFresh is the end of the first read that returned something newer than Stale, or 0 if none did.
	FirstFresh time.Duration
	// LastStale is when the last read that returned Stale was sent.
	LastStale time.Duration
	// Age is LastStale less Known.
	Age time.Duration
	// AtLeast is set if the key never healed, or only when a fault removed the entry.
	AtLeast bool
	// EvictedBy names that fault.
	EvictedBy string
	// ClearedBy names the key whose write came just as a window over the bound ended. AtLeast is set then too.
	ClearedBy string
}

// rules are a metric's own part of validating and judging. Scopes, intervals and
// the reasons to doubt a pass are common to all metrics.
type rules struct {
	// validate may be nil.
	validate func(Assertion, results.Plan, *problem.List)
	// judge reports its findings to the evaluation.
	judge func(*evaluation)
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
// went: it can fail, but not pass. A tripped abort rule is a broken bound.
func Judge(rec *results.Recording, list []Assertion) Judgement {
	if rec == nil {
		rec = &results.Recording{}
	}
	j := Judgement{Verdict: Pass, Doubts: runDoubts(rec), Notes: slices.Clone(rec.Warnings)}
	shared := newJudging(rec, list)
	for _, a := range list {
		result, notes := shared.judgeOne(a, j.Doubts)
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
	all := load{mergedLoad: shared.load}.total(whole)
	if all.NoValue > 0 {
		j.Notes = append(j.Notes, units.Count(all.NoValue)+" of the replies had an expected status but not the route's value; if those are error pages, the figures miss them")
	}
	if all.Resent > 0 {
		j.Notes = append(j.Notes, units.Count(all.Resent)+" of the reads got no byte on a reused connection and were sent once more on a new one; their latency includes both tries")
	}
	if len(list) == 0 {
		j.Notes = append(j.Notes, "the profile has no assertions: the run checked that its load was delivered, and checked nothing else")
		if doubt := cmp.Or(generatorDoubt(rec, whole, all), undelivered(all)); doubt != "" {
			j.Doubts = append(j.Doubts, "the load was not delivered: "+doubt)
		}
	} else if doubt := generatorDoubt(rec, whole, all); doubt != "" && j.Verdict == Pass {
		j.Notes = append(j.Notes, "outside the assertions' scopes, "+doubt)
	}
	j.Doubts = append(j.Doubts, strayDoubts(rec, list)...)
	if rec.Plan.Doubt != "" {
		j.Doubts = append(j.Doubts, rec.Plan.Doubt)
	}
	if rec.Plan.Strict && metric.TargetAborted(rec) {
		j.Verdict, j.Aborted = Fail, cmp.Or(rec.End.Stopped, "aborted")
	}
	if err := rec.CellList().Err(); err != nil {
		return unreadable(list, err)
	}
	if len(j.Doubts) > 0 && j.Verdict == Pass {
		j.Verdict = Inconclusive
	}
	return j
}

// unreadable is the verdict on a streamed recording that lost its file.
func unreadable(list []Assertion, err error) Judgement {
	j := Judgement{Verdict: Inconclusive, Doubts: []string{err.Error() + "; judge the saved run again"}}
	for _, a := range list {
		j.Results = append(j.Results, Result{Assertion: a, Verdict: Inconclusive, Unit: a.unit(), Reason: j.Doubts[0], RunInDoubt: true})
	}
	return j
}

// judging is what the assertions on one recording share.
type judging struct {
	rec *results.Recording
	// withAbsent is nil unless a worker was absent.
	load, withAbsent *mergedLoad
	backlogs         backlogs
	signals          signalSamples
	end              time.Duration
}

func newJudging(rec *results.Recording, list []Assertion) *judging {
	var selections []metric.Selection
	for _, a := range list {
		m, err := metric.Resolve(rec.Plan, a.Metric, a.filter())
		if err == nil {
			selections = append(selections, m.Select(rec.Plan, a.filter()))
		}
	}
	j := &judging{rec: rec, load: mergeLoad(rec, nil, selections), signals: signalSamples{}, end: loadEnd(rec)}
	j.backlogs = newBacklogs(&rec.Plan, j.load.all)
	absences := rec.Absences()
	if len(absences) > 0 {
		j.withAbsent = mergeLoad(rec, absences, selections)
	}
	return j
}

func (j *judging) judgeOne(a Assertion, runDoubts []string) (Result, []string) {
	rec := j.rec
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
	t := &evaluation{
		Assertion:  a,
		def:        m,
		verdicts:   map[Verdict]int{},
		rec:        rec,
		clockError: rec.ClockUncertainty(),
		backlogs:   j.backlogs,
		signals:    j.signals,
		selected:   m.Select(rec.Plan, a.filter()),
		scope:      a.scopeIn(measuredTimeline(rec), j.end, grain),
	}
	t.load = j.load.of(t.selected)
	result := t.judge(j.withAbsent, runDoubts)
	if result.Verdict == Inconclusive && len(runDoubts) == 0 {
		rest := t.withoutLatestTicks()
		if rest != nil && rest.judge(nil, nil).Verdict == Pass {
			t, result = rest, rest.result()
		}
	}
	if result.Verdict == Pass && len(t.discarded) > 0 {
		t.note("%s was judged without %s of its %s, in which the generator was late", a, units.Duration(t.discarded.length()), units.Duration(t.scope.length()))
	}
	return result, t.notes
}

// judge applies the metric's rules, and then the doubts that keep any bound from passing.
func (t *evaluation) judge(withAbsent *mergedLoad, runDoubts []string) Result {
	if len(t.scope) > 0 {
		t.allowForAbsence(withAbsent)
		rulesFor(t.def).judge(t)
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
	return result
}

// loadEnd is when the load stopped, or the last sign of it if the process was killed.
func loadEnd(rec *results.Recording) time.Duration {
	end := metric.LoadEnd(rec)
	if rec.End == nil {
		for _, samples := range rec.SampleLists() {
			if n := samples.Len(); n > 0 {
				end = max(end, samples.Item(n-1).At)
			}
		}
		for _, w := range rec.Writes {
			end = max(end, w.Due+1)
		}
	}
	return min(end, rec.Plan.Duration)
}
