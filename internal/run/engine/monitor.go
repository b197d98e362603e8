package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/results"
)

// monitor flushes the recording every second, applies the abort rules and tells the user how the run is going.
type monitor struct {
	run      *execution
	progress func(report.Progress)
	usage    *usageMeter
	meter    *live.Meter
	// eachSecond, if set, sees the meter after every second of load.
	eachSecond func(*live.Meter)

	mu    sync.Mutex
	steps []results.Step
}

func newMonitor(r *execution, progress func(report.Progress)) *monitor {
	m := &monitor{run: r, progress: progress, meter: live.NewMeter(&r.Plan)}
	if !r.env.Simulated {
		m.usage = newUsageMeter()
	}
	return m
}

func (m *monitor) recordStep(step results.Step) {
	m.run.recorder.Step(step)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps = append(slices.DeleteFunc(m.steps, func(s results.Step) bool { return s.Name == step.Name }), step)
}

func (m *monitor) recordSample(sample results.Sample) {
	m.run.recorder.Sample(sample)
	m.meter.Sample(sample)
}

func (m *monitor) notUndone() []results.Step {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.steps), func(s results.Step) bool { return s.Undone })
}

func (m *monitor) watch(finished clock.Event) {
	r := m.run
	guard := live.NewGuard(r.profile.Abort)
	for next := time.Second; ; next = r.clock.Now().Truncate(time.Second) + time.Second {
		running := clock.Until(r.clock, next, finished)
		if usage, err := m.usage.read(r.clock.Now()); err == nil {
			r.recorder.Usage(usage)
		}
		if !running {
			return
		}
		recent := r.flush(r.clock.Now())
		m.meter.Advance(recent)
		m.publish()
		// The replies that trail in after the load are the slow ones, and say little.
		if next > r.Plan.Duration || r.stop.fired() {
			continue
		}
		if m.progress != nil && !recent.Waiting {
			m.progress(m.describe(recent))
		}
		if m.eachSecond != nil {
			m.eachSecond(m.meter)
		}
		if reason, pastLimit := guard.Check(m.meter); reason != "" && next < r.Plan.Duration {
			r.stop.fire(stopReason{reason, pastLimit})
		}
	}
}

func (m *monitor) publish() {
	if m.run.EachSecond == nil {
		return
	}
	second := m.meter.Second()
	for _, step := range m.notUndone() {
		second.Faults = append(second.Faults, step.Name)
	}
	m.run.EachSecond(second)
}

func (m *monitor) describe(recent results.Recent) report.Progress {
	var all results.Counts
	for _, workload := range recent.ByWorkload {
		all.Add(workload.Counts)
	}
	first := func(metrics ...string) *float64 {
		for _, metric := range metrics {
			if figure := m.meter.Measure(metric, 0, live.Scope{}); figure.Known && figure.Problem == "" {
				return &figure.Value
			}
		}
		return nil
	}
	view := report.Progress{
		Elapsed: recent.Span.To, Duration: m.run.Plan.Duration, P99: recent.P99, Errors: all.Errors() + all.Dropped + all.Lost,
		Rate:     float64(all.Sent) / (recent.Span.To - recent.Span.From).Seconds(),
		HitRatio: first("hit_ratio"), DatabaseRate: first("db_demand", "db_qps"),
	}
	for _, step := range m.notUndone() {
		view.Faults = append(view.Faults, step.Name)
	}
	return view
}
