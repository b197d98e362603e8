package capacity

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Trial is one run of a search. Times are seconds, ratios run from 0 to 1, rates are per second.
type Trial struct {
	Purpose  Purpose            `json:"purpose"`
	Scale    float64            `json:"scale"`
	PeakRate float64            `json:"peak_rate"`
	Seed     uint64             `json:"seed"`
	Verdict  assertions.Verdict `json:"verdict"`
	// Aborted is set if an abort rule found the target past its limit.
	Aborted bool `json:"aborted"`
	// Reason says why the trial did not pass.
	Reason string `json:"reason"`
	// Dir is the run's folder, from the search's own and with forward slashes. The plan's trials have none.
	Dir    string              `json:"dir"`
	Bounds []report.TrialBound `json:"assertions"`
	// P50 and P99 are the latency of all the trial's requests, or nil if the request at that rank got no reply.
	P50       *float64         `json:"p50"`
	P99       *float64         `json:"p99"`
	Resources resource.Summary `json:"resources"`
	// CutShort is set if a simulated trial was stopped once it could no longer pass.
	CutShort bool `json:"cut_short,omitempty"`
	// Shortened, unless 0, is how long the trial lasted in place of the profile's duration.
	Shortened float64 `json:"shortened,omitempty"`
	// Lengthened is set if it was made again in full, because a short pass had used a resource up.
	Lengthened bool `json:"lengthened,omitempty"`
	// Work is what a simulated trial took of the budget.
	Work float64 `json:"work,omitempty"`
}

// NewTrial sums up a judged run.
func NewTrial(step Step, peakRate float64, rec *results.Recording, judgement assertions.Judgement) *Trial {
	t := &Trial{Scale: step.Scale, PeakRate: peakRate, Seed: rec.Plan.Seed, Verdict: judgement.Verdict, Dir: step.Dir()}
	t.P50, t.P99, t.Resources = latencyOf(rec, 50), latencyOf(rec, 99), resource.Summarize(rec)
	for _, r := range judgement.Results {
		t.Bounds = append(t.Bounds, report.TrialBound{
			Metric: r.Assertion.Metric, Bound: r.Assertion.String(), Verdict: r.Verdict, Observed: r.Observed, AtLeast: r.AtLeast,
			Min: valueOf(r.Assertion.Min), Max: valueOf(r.Assertion.Max), Unit: r.Unit, Reason: r.Reason,
		})
	}
	// A doubt about the model is one about the search's answer. It must not keep the search from finding that.
	doubts := slices.DeleteFunc(slices.Clone(judgement.Doubts), func(doubt string) bool { return doubt == rec.Plan.Doubt })
	if t.Verdict == assertions.Inconclusive && rec.Plan.Doubt != "" && len(doubts)+len(t.with(assertions.Inconclusive)) == 0 {
		t.Verdict = assertions.Pass
	}
	switch alike := t.with(t.Verdict); {
	case targetAborted(rec):
		t.Verdict, t.Aborted, t.Reason = assertions.Fail, true, rec.End.Stopped
	case t.Verdict == assertions.Pass:
	case t.Verdict == assertions.Inconclusive && len(doubts) > 0:
		t.Reason = doubts[0]
	case len(alike) > 0:
		t.Reason = alike[0].Bound + ": " + alike[0].Reason
	}
	return t
}

func latencyOf(rec *results.Recording, percentile float64) *float64 {
	seconds := metric.Latency.Select(rec.Plan, metric.Filter{}).Latency(rec.CellList(), percentile)
	if math.IsNaN(seconds) || math.IsInf(seconds, 0) {
		return nil
	}
	return &seconds
}

// busiest is the use of the resource that the trial came closest to using up.
func (t Trial) busiest() (most resource.Use) {
	for _, use := range t.Resources.Uses {
		if use.Peak > most.Peak {
			most = use
		}
	}
	return most
}

// targetAborted reports whether an abort rule stopped the run for what the target did.
// A generator that fell behind sends in bursts, which is no evidence of the target's limit.
func targetAborted(rec *results.Recording) bool {
	return rec.End != nil && rec.End.PastLimit && !metric.GeneratorFellBehind(metric.Total(rec.CellList()))
}

func valueOf(limit *assertions.Limit) *float64 {
	if limit == nil {
		return nil
	}
	return &limit.Value
}

func (t Trial) with(verdict assertions.Verdict) []report.TrialBound {
	return slices.DeleteFunc(slices.Clone(t.Bounds), func(b report.TrialBound) bool { return b.Verdict != verdict })
}

const maxProbeDuration = 3 * time.Second

func isScalable(w workloads.Workload) bool { return !w.Writes() && !w.ClosedLoop() }

// SendsCopies reports whether a scale above 1 repeats the reads of a log, in place of drawing more.
func SendsCopies(p *profile.Profile) bool {
	return slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool {
		return w.Type == workloads.Replay && isScalable(w) && w.Rate == 0 && len(w.Stages) == 0
	})
}

// Check refuses a profile that has no capacity to find.
func Check(p *profile.Profile) error {
	var problems problem.List
	if len(p.Assertions) == 0 {
		problems.Addf("assertions", "without a bound no scale can fail; add one, such as {metric: latency, percentile: 99, max: 200ms}")
	}
	if !slices.ContainsFunc(p.Workloads, isScalable) {
		problems.Addf("workloads", "a scale changes neither closed loops nor writes, and there is nothing else; give a read workload a rate, such as 500/s")
	}
	return p.Locate(problems.Err())
}

// Probe returns a few seconds of a profile's first reads, steadily and without faults or writes.
func Probe(p *profile.Profile) *profile.Profile {
	probe := *p
	probe.Seed, probe.Duration = ^p.Seed, min(p.Duration, maxProbeDuration)
	probe.WarmUp, probe.Chaos, probe.Assertions, probe.Workloads = nil, nil, nil, nil
	reads := slices.DeleteFunc(slices.Clone(p.Workloads), func(w workloads.Workload) bool { return !isScalable(w) })
	first := slices.MinFunc(reads, func(a, b workloads.Workload) int { return cmp.Compare(a.At, b.At) }).At
	for _, w := range reads {
		if w.At == first {
			for _, stage := range w.Stages {
				w.Rate = cmp.Or(w.Rate, stage.Rate)
			}
			w.At, w.For, w.Stages = 0, 0, nil
			probe.Workloads = append(probe.Workloads, w)
		}
	}
	return &probe
}

// usedShare is how much of its allowance a bound used: 0.5 for 100ms under a max of 200ms, and 1 at the limit.
func usedShare(b report.TrialBound) (share float64) {
	if b.Observed == nil {
		return 0
	}
	if b.Max != nil && *b.Max > 0 {
		share = *b.Observed / *b.Max
	}
	switch {
	case b.Min == nil:
	case b.Unit == assertions.Ratio && *b.Min < 1:
		share = max(share, (1-*b.Observed)/(1-*b.Min))
	case *b.Observed > 0:
		share = max(share, *b.Min / *b.Observed)
	}
	return share
}
