package report

import (
	"encoding/json"
	"io"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report/figures"
	"github.com/cachedrill/cachedrill/results"
)

// Pipelines read these fields, so one may be added but never renamed or given
// another meaning. Times are seconds, ratios run from 0 to 1, rates are per second.
const summaryFormat = 1

type summary struct {
	Format     int                `json:"format"`
	Profile    string             `json:"profile"`
	Verdict    assertions.Verdict `json:"verdict"`
	Target     string             `json:"target"`
	Command    []string           `json:"command"`
	Labels     results.Labels     `json:"labels,omitempty"`
	Seed       uint64             `json:"seed"`
	Scale      float64            `json:"scale"`
	Naive      bool               `json:"naive"`
	Simulated  bool               `json:"simulated"`
	Started    time.Time          `json:"started,omitzero"`
	Duration   float64            `json:"duration"`
	Elapsed    float64            `json:"elapsed"`
	Stopped    string             `json:"stopped,omitempty"`
	Aborted    bool               `json:"aborted,omitempty"`
	LeftBehind bool               `json:"left_behind"`
	Load       loadSummary        `json:"load"`
	Workloads  []workloadSummary  `json:"workloads"`
	Latency    timingSummary      `json:"latency"`
	Service    timingSummary      `json:"service_time"`
	Generator  generatorSummary   `json:"generator"`
	Workers    []workerSummary    `json:"workers,omitempty"`
	Writes     writesSummary      `json:"writes"`
	Restore    restoreSummary     `json:"restore"`
	Chaos      []stepSummary      `json:"chaos"`
	Findings   []findingSummary   `json:"findings"`
	Assertions []resultSummary    `json:"assertions"`
	Figures    []figures.Figure   `json:"figures"`
	Doubts     []string           `json:"doubts"`
	Warnings   []string           `json:"warnings"`

	FailedRequests []failedRequestSummary `json:"failed_requests,omitempty"`
	Incident       []incidentSummary      `json:"incident,omitempty"`
}

type loadSummary struct {
	Planned int64 `json:"planned"`
	Sent    int64 `json:"sent"`
	// Dropped includes Lost, so that Planned is Sent + Dropped.
	Dropped  int64            `json:"dropped"`
	Errors   int64            `json:"errors"`
	Lost     int64            `json:"lost"`
	Late     int64            `json:"late"`
	Timeouts int64            `json:"timeouts"`
	Hits     int64            `json:"hits"`
	Degraded int64            `json:"degraded"`
	Rate     float64          `json:"rate"`
	Causes   map[string]int64 `json:"causes,omitempty"`
}

type workloadSummary struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	ClosedLoop bool   `json:"closed_loop"`
	loadSummary
}

// timingSummary is in seconds. It has null for a percentile that falls on a request without a reply.
type timingSummary struct {
	P50  *float64 `json:"p50"`
	P90  *float64 `json:"p90"`
	P99  *float64 `json:"p99"`
	P999 *float64 `json:"p99_9"`
	Max  *float64 `json:"max"`
}

type generatorSummary struct {
	Lag timingSummary `json:"lag"`
	usageSummary
}

type usageSummary struct {
	CPUSeconds *float64 `json:"cpu_seconds"`
	CPUCores   *float64 `json:"cpu_cores"`
	PeakMemory *uint64  `json:"peak_memory_bytes"`
}

type workerSummary struct {
	Index       int     `json:"index"`
	Name        string  `json:"name"`
	Finished    bool    `json:"finished"`
	Problem     string  `json:"problem,omitempty"`
	StartedLate float64 `json:"started_late"`
	Offset      float64 `json:"clock_offset"`
	Uncertainty float64 `json:"clock_uncertainty"`
	Sent        int64   `json:"sent"`
	Bytes       int64   `json:"bytes_to_leader"`
	usageSummary
}

type writesSummary struct {
	Acknowledged int                 `json:"acknowledged"`
	Refused      int                 `json:"refused"`
	Uncertain    int                 `json:"uncertain"`
	PrimingReads int64               `json:"priming_reads,omitempty"`
	ClosingReads int64               `json:"closing_reads"`
	ReadBacks    int64               `json:"read_backs,omitempty"`
	Restored     int                 `json:"restored"`
	Unrestored   []unrestoredSummary `json:"unrestored"`
}

type unrestoredSummary struct {
	Key   string `json:"key"`
	Route string `json:"route"`
	// Original is null if the key did not exist.
	Original *string `json:"original"`
	Problem  string  `json:"problem"`
}

// restoreSummary counts no key as verified in a run that did not read them back.
type restoreSummary struct {
	Verified        int              `json:"verified"`
	Left            int              `json:"left"`
	ChangedByOthers int              `json:"changed_by_others"`
	StillServed     []string         `json:"still_served"`
	Repaired        []results.Damage `json:"repaired,omitempty"`
}

type stepSummary struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Began     bool   `json:"began"`
	Confirmed bool   `json:"confirmed"`
	// Undone means that nothing is left to undo, which is also so if the step never began.
	Undone       bool     `json:"undone"`
	Recovered    bool     `json:"recovered"`
	BeganAt      *float64 `json:"began_at"`
	ConfirmedAt  *float64 `json:"confirmed_at"`
	EndedEarlyAt *float64 `json:"ended_early_at,omitempty"`
	UndoneAt     *float64 `json:"undone_at"`
	RecoveredAt  *float64 `json:"recovered_at"`
	Asked        string   `json:"asked"`
	Measured     string   `json:"measured"`
	Problem      string   `json:"problem,omitempty"`
	ByHand       string   `json:"by_hand,omitempty"`
}

type resultSummary struct {
	Metric      string             `json:"metric"`
	Bound       string             `json:"bound"`
	Verdict     assertions.Verdict `json:"verdict"`
	Observed    *float64           `json:"observed"`
	AtLeast     bool               `json:"at_least"`
	Unit        assertions.Unit    `json:"unit"`
	When        *spanSummary       `json:"when"`
	Reason      string             `json:"reason"`
	Evidence    []string           `json:"evidence"`
	Cause       *Cause             `json:"cause,omitempty"`
	Unexplained *Unexplained       `json:"unexplained,omitempty"`
	Windows     []windowSummary    `json:"windows,omitempty"`
	Leaks       []leakSummary      `json:"leaks,omitempty"`
}

type spanSummary struct {
	From float64 `json:"from"`
	To   float64 `json:"to"`
}

type windowSummary struct {
	Key       string  `json:"key"`
	Route     string  `json:"route"`
	Stale     *string `json:"stale"`
	Fresh     *string `json:"fresh"`
	Known     float64 `json:"known_at"`
	LastStale float64 `json:"last_stale_at"`
	Age       float64 `json:"age"`
	AtLeast   bool    `json:"at_least"`
	EvictedBy string  `json:"evicted_by,omitempty"`
	ClearedBy string  `json:"cleared_by,omitempty"`
	// Probes say what the layers held meanwhile.
	Probes []probeSummary `json:"looks,omitempty"`
}

type probeSummary struct {
	At      float64       `json:"at"`
	Cache   *layerSummary `json:"cache,omitempty"`
	Primary *layerSummary `json:"primary,omitempty"`
	Replica *layerSummary `json:"replica,omitempty"`
}

type layerSummary struct {
	Holds   results.Holding `json:"holds,omitempty"`
	TTL     float64         `json:"ttl,omitempty"`
	Lasting bool            `json:"no_ttl,omitempty"`
	Problem string          `json:"problem,omitempty"`
}

type leakSummary struct {
	// Viewer is null for requests without a persona, and Owner if it is not known.
	Viewer    *string `json:"viewer"`
	Owner     *string `json:"owner"`
	Route     string  `json:"route"`
	Rule      string  `json:"rule"`
	Count     int64   `json:"count"`
	Hits      int64   `json:"hits"`
	Misses    int64   `json:"misses"`
	InHeaders int64   `json:"in_headers"`
	First     float64 `json:"first_at"`
	Last      float64 `json:"last_at"`
	Key       string  `json:"key"`
	Status    int     `json:"status"`
}

// Summary writes summary.json.
func (v *View) Summary(w io.Writer) error {
	plan, l, writes := v.Recording.Plan, v.load, v.writes.byOutcome
	return WriteJSON(w, summary{
		Format: summaryFormat, Profile: plan.Profile, Verdict: v.Judgement.Verdict,
		Target: plan.Target, Command: neverNull(plan.Command), Labels: plan.Labels, Seed: plan.Seed, Scale: plan.Scale,
		Naive: plan.Naive, Simulated: plan.Simulated, Started: plan.Started,
		Duration: plan.Duration.Seconds(), Elapsed: v.End.At.Seconds(), Stopped: v.End.Stopped, Aborted: v.Judgement.Aborted != "",
		LeftBehind: v.NotUndone(),
		Load:       summarizeLoad(l.Counts, l.rate),
		Workloads: each(l.byWorkload, func(w workloadLoad) workloadSummary {
			return workloadSummary{w.Name, w.Type, w.ClosedLoop, summarizeLoad(w.Counts, w.rate)}
		}),
		Latency:   summarizeTiming(&l.latency),
		Service:   summarizeTiming(&l.service),
		Generator: generatorSummary{summarizeTiming(&l.lag), summarizeUsage(v.usage)},
		Workers:   each(v.workers, summarizeWorker),
		Writes: writesSummary{
			Acknowledged: writes[results.Acknowledged], Refused: writes[results.Refused], Uncertain: writes[results.Uncertain],
			PrimingReads: v.End.PrimingReads, ClosingReads: v.End.ClosingReads, ReadBacks: v.writes.readBacks, Restored: v.End.Restored,
			Unrestored: each(v.End.Unrestored, func(u results.Unrestored) unrestoredSummary {
				return unrestoredSummary{u.Key, u.Route, valueText(u.Original), u.Problem}
			}),
		},
		Restore:    summarizeRestore(v.End),
		Chaos:      each(v.Steps, summarizeStep),
		Findings:   each(v.Findings, v.summarizeFinding),
		Assertions: each(v.Bounds, summarizeBound),
		Figures:    figures.Of(v.Recording, v.Judgement),
		Doubts:     neverNull(v.Judgement.Doubts),
		Warnings:   neverNull(v.Judgement.Notes),

		FailedRequests: each(v.Recording.FailedRequests, summarizeFailedRequest),
		Incident:       each(v.Incident, IncidentLine.summary),
	})
}

// WriteJSON writes a file that people read too: indented, and with signs such as < left as they are.
func WriteJSON(w io.Writer, content any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(content)
}

func summarizeLoad(c results.Counts, rate float64) loadSummary {
	return loadSummary{
		Planned: c.Due, Sent: c.Sent, Dropped: c.Dropped + c.Lost, Errors: c.Errors(), Lost: c.Lost, Late: c.Late,
		Timeouts: c.Timeouts, Hits: c.Hits, Degraded: c.Degraded, Rate: rate, Causes: c.Causes,
	}
}

func summarizeTiming(t *timing) timingSummary {
	return timingSummary{seconds(t.at(50)), seconds(t.at(90)), seconds(t.at(99)), seconds(t.at(99.9)), seconds(t.at(100))}
}

func summarizeUsage(u usage) usageSummary {
	return usageSummary{seconds(u.cpu, u.measured), orNull(u.cores, u.measured), orNull(u.peakMemory, u.measured)}
}

func summarizeWorker(w worker) workerSummary {
	return workerSummary{
		Index: w.Index, Name: w.Name, Finished: w.Finished, Problem: w.Problem, StartedLate: w.StartedLate.Seconds(),
		Offset: w.Offset.Seconds(), Uncertainty: w.Uncertainty.Seconds(), Sent: w.Sent, Bytes: w.Bytes, usageSummary: summarizeUsage(w.usage),
	}
}

func summarizeRestore(end results.End) restoreSummary {
	s := restoreSummary{Left: keysLeft(end), StillServed: []string{}}
	if found := end.Restore; found != nil {
		s.Verified, s.ChangedByOthers, s.StillServed, s.Repaired = end.Restored, len(found.ChangedByOthers), neverNull(found.StillServed), found.Repaired
	}
	return s
}

func summarizeStep(s Step) stepSummary {
	return stepSummary{
		Name: s.Name, Type: s.Type,
		Began: s.started, Confirmed: s.Confirmed, Undone: !s.leftBehind(), Recovered: s.Recovered,
		BeganAt: seconds(s.Began, s.started), ConfirmedAt: seconds(s.ConfirmedAt, s.Confirmed),
		EndedEarlyAt: seconds(s.EndedEarlyAt, s.EndedEarlyAt > 0),
		UndoneAt:     seconds(s.UndoneAt, s.Undone && !s.undoneLater), RecoveredAt: seconds(s.RecoveredAt, s.Recovered),
		Asked: s.Asked, Measured: s.Measured, Problem: s.Problem, ByHand: s.ByHand,
	}
}

func summarizeBound(b Bound) resultSummary {
	return resultSummary{
		Metric: b.Assertion.Metric, Bound: b.Name, Verdict: b.Verdict,
		Observed: b.Observed, AtLeast: b.AtLeast, Unit: b.Unit, When: summarizeSpan(b.When), Reason: b.Reason, Evidence: neverNull(b.Evidence),
		Cause: b.Cause, Unexplained: b.Unexplained, Windows: each(b.StaleWindows, summarizeWindow), Leaks: each(b.Leaks, summarizeLeak),
	}
}

func summarizeSpan(span *results.Span) *spanSummary {
	if span == nil {
		return nil
	}
	return &spanSummary{span.From.Seconds(), span.To.Seconds()}
}

func summarizeWindow(w StaleWindow) windowSummary {
	layer := func(l results.Layer) *layerSummary {
		return orNull(layerSummary{l.Holds, l.TTL.Seconds(), l.Lasting, l.Problem}, l != results.Layer{})
	}
	return windowSummary{
		Key: w.Key, Route: w.Route, Stale: valueText(w.Stale), Fresh: valueText(w.Fresh),
		Known: w.Known.Seconds(), LastStale: w.LastStale.Seconds(), Age: w.Age.Seconds(), AtLeast: w.AtLeast, EvictedBy: w.EvictedBy, ClearedBy: w.ClearedBy,
		Probes: each(w.probes, func(p results.Look) probeSummary {
			return probeSummary{p.At.Seconds(), layer(p.Cache), layer(p.Primary), layer(p.Replica)}
		}),
	}
}

func summarizeLeak(l assertions.Leak) leakSummary {
	return leakSummary{
		Viewer: orNull(l.Viewer, l.Viewer != ""), Owner: orNull(l.Owner, l.Owner != ""), Route: l.Route, Rule: l.RuleName(),
		Count: l.Count, Hits: l.Hits, Misses: l.Misses, InHeaders: l.InHeaders,
		First: l.First.Seconds(), Last: l.Last.Seconds(), Key: l.Key, Status: l.Status,
	}
}

func orNull[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func seconds(d time.Duration, known bool) *float64 { return orNull(d.Seconds(), known) }

func valueText(v results.Value) *string { return orNull(v.Text, !v.Absent) }

// neverNull spares readers a special case for an empty list.
func neverNull[T any](list []T) []T { return append([]T{}, list...) }
