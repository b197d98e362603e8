package report

import (
	"encoding/json"
	"io"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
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
	Seed       uint64             `json:"seed"`
	Scale      float64            `json:"scale"`
	Naive      bool               `json:"naive"`
	Simulated  bool               `json:"simulated"`
	Started    time.Time          `json:"started,omitzero"`
	Duration   float64            `json:"duration"`
	Elapsed    float64            `json:"elapsed"`
	Stopped    string             `json:"stopped,omitempty"`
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
	Assertions []resultSummary    `json:"assertions"`
	Doubts     []string           `json:"doubts"`
	Warnings   []string           `json:"warnings"`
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

// timingSummary has null for a percentile that falls on a request without a reply.
type timingSummary struct {
	P50  *float64 `json:"p50"`
	P90  *float64 `json:"p90"`
	P99  *float64 `json:"p99"`
	P999 *float64 `json:"p99_9"`
	Max  *float64 `json:"max"`
}

type generatorSummary struct {
	Lag        timingSummary `json:"lag"`
	CPUSeconds *float64      `json:"cpu_seconds"`
	CPUCores   *float64      `json:"cpu_cores"`
	PeakMemory *uint64       `json:"peak_memory_bytes"`
}

type writesSummary struct {
	Acknowledged int                 `json:"acknowledged"`
	Refused      int                 `json:"refused"`
	Uncertain    int                 `json:"uncertain"`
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

type stepSummary struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Began     bool   `json:"began"`
	Confirmed bool   `json:"confirmed"`
	// Undone means that nothing is left to undo, which is also so if the step never began.
	Undone      bool     `json:"undone"`
	Recovered   bool     `json:"recovered"`
	BeganAt     *float64 `json:"began_at"`
	ConfirmedAt *float64 `json:"confirmed_at"`
	UndoneAt    *float64 `json:"undone_at"`
	RecoveredAt *float64 `json:"recovered_at"`
	Asked       string   `json:"asked"`
	Measured    string   `json:"measured"`
	Problem     string   `json:"problem,omitempty"`
	ByHand      string   `json:"by_hand,omitempty"`
}

type resultSummary struct {
	Metric   string             `json:"metric"`
	Bound    string             `json:"bound"`
	Verdict  assertions.Verdict `json:"verdict"`
	Observed *float64           `json:"observed"`
	AtLeast  bool               `json:"at_least"`
	Unit     assertions.Unit    `json:"unit"`
	When     *spanSummary       `json:"when"`
	Reason   string             `json:"reason"`
	Evidence []string           `json:"evidence"`
	Cause    *diagnose.Cause    `json:"cause,omitempty"`
	Windows  []windowSummary    `json:"windows,omitempty"`
	Leaks    []leakSummary      `json:"leaks,omitempty"`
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
	// Looks say what the layers held meanwhile.
	Looks []lookSummary `json:"looks,omitempty"`
}

// Summary writes summary.json.
func Summary(w io.Writer, run Run) error {
	plan, l := run.Recording.Plan, run.load()
	s := summary{
		Format: summaryFormat, Profile: plan.Profile, Verdict: run.Judgement.Verdict,
		Target: plan.Target, Command: neverNull(plan.Command), Seed: plan.Seed, Scale: plan.Scale,
		Naive: plan.Naive, Simulated: plan.Simulated, Started: plan.Started,
		Duration: plan.Duration.Seconds(), Elapsed: run.elapsed().Seconds(), Stopped: run.end().Stopped,
		LeftBehind: len(run.leftovers(0)) > 0,
		Load:       summarizeLoad(l.Counts, l.rate),
		Workloads: each(l.byWorkload, func(w workloadLoad) workloadSummary {
			return workloadSummary{w.Name, w.Type, w.ClosedLoop, summarizeLoad(w.Counts, w.rate)}
		}),
		Latency:    summarizeTiming(&l.latency),
		Service:    summarizeTiming(&l.service),
		Generator:  summarizeGenerator(run, &l.lag),
		Workers:    each(run.workers(), summarizeWorker),
		Writes:     summarizeWrites(run),
		Restore:    summarizeRestore(run.end()),
		Chaos:      each(run.steps(), summarizeStep),
		Assertions: each(run.Judgement.Results, summarizeResult),
		Doubts:     neverNull(run.Judgement.Doubts),
		Warnings:   neverNull(run.Judgement.Notes),
	}
	for i, cause := range run.likelyCauses() {
		s.Assertions[i].Cause = cause
		run.addLooks(&s.Assertions[i], run.Judgement.Results[i])
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(s)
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

func summarizeGenerator(run Run, lag *timing) generatorSummary {
	u, measured := run.usage()
	return generatorSummary{summarizeTiming(lag), seconds(u.cpu, measured), orNull(u.cores, measured), orNull(u.peakMemory, measured)}
}

func summarizeWrites(run Run) writesSummary {
	writes, end := run.writes(), run.end()
	return writesSummary{
		Acknowledged: writes[results.Acknowledged], Refused: writes[results.Refused], Uncertain: writes[results.Uncertain],
		ClosingReads: end.ClosingReads, ReadBacks: run.readBacks(), Restored: end.Restored,
		Unrestored: each(end.Unrestored, func(u results.Unrestored) unrestoredSummary {
			return unrestoredSummary{u.Key, u.Route, valueText(u.Original), u.Problem}
		}),
	}
}

func summarizeStep(s step) stepSummary {
	return stepSummary{
		Name: s.Name, Type: s.planned.Type,
		Began: s.began, Confirmed: s.Confirmed, Undone: !s.leftBehind(), Recovered: s.Recovered,
		BeganAt: seconds(s.Began, s.began), ConfirmedAt: seconds(s.ConfirmedAt, s.Confirmed),
		UndoneAt: seconds(s.UndoneAt, s.Undone && !s.undoneLater), RecoveredAt: seconds(s.RecoveredAt, s.Recovered),
		Asked: s.Asked, Measured: s.Measured, Problem: s.Problem, ByHand: s.ByHand,
	}
}

func summarizeResult(r assertions.Result) resultSummary {
	s := resultSummary{
		Metric: r.Assertion.Metric, Bound: r.Assertion.String(), Verdict: r.Verdict,
		Observed: r.Observed, AtLeast: r.AtLeast, Unit: r.Unit, Reason: r.Reason, Evidence: neverNull(r.Evidence),
		Leaks: each(r.Leaks, summarizeLeak),
		Windows: each(r.Windows, func(w assertions.StaleWindow) windowSummary {
			return windowSummary{
				Key: w.Key, Route: w.Route, Stale: valueText(w.Stale), Fresh: valueText(w.Fresh),
				Known: w.Known.Seconds(), LastStale: w.LastStale.Seconds(), Age: w.Age.Seconds(), AtLeast: w.AtLeast, EvictedBy: w.EvictedBy,
			}
		}),
	}
	if r.When != nil {
		s.When = &spanSummary{r.When.From.Seconds(), r.When.To.Seconds()}
	}
	return s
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
func neverNull(list []string) []string { return append([]string{}, list...) }

func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
