package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// monitor flushes the recording every second and tells the user how the run is going.
type monitor struct {
	run      *run
	progress func(report.Progress)
	usage    *usageMeter

	mu    sync.Mutex
	steps []results.Step
	// database names the counter that the view shows; previous and latest are its samples.
	database         string
	previous, latest results.Sample
}

func newMonitor(r *run, progress func(report.Progress)) *monitor {
	m := &monitor{run: r, progress: progress}
	if !r.world.Simulated {
		m.usage = newUsageMeter()
	}
	for _, name := range []string{"db_qps", "db_demand"} {
		if slices.ContainsFunc(r.Plan.Signals, func(s results.Signal) bool { return s.Name == name && s.Kind == results.Counter }) {
			m.database = name
		}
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
	if sample.Signal == m.database && sample.Problem == "" {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.latest = sample
	}
}

func (m *monitor) notUndone() []results.Step {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.steps), func(s results.Step) bool { return s.Undone })
}

func (m *monitor) watch(finished clock.Event) {
	r := m.run
	for next := time.Second; ; next = r.clock.Now().Truncate(time.Second) + time.Second {
		running := clock.Until(r.clock, next, finished)
		if usage, err := m.usage.read(r.clock.Now()); err == nil {
			r.recorder.Usage(usage)
		}
		if !running {
			return
		}
		recent, err := r.recorder.Flush(r.clock.Now())
		if err != nil {
			r.stop.Fire("the recording cannot be written")
		}
		if m.progress != nil {
			m.progress(m.describe(recent))
		}
	}
}

func (m *monitor) describe(recent results.Recent) report.Progress {
	plan := &m.run.Plan
	var all, cacheable results.Counts
	for i, counts := range recent.ByWorkload {
		all.Add(counts)
		if counts.HitField > 0 && !plan.Workloads[i].Absent {
			cacheable.Add(counts)
		}
	}
	view := report.Progress{
		Elapsed: recent.Span.To, Duration: plan.Duration, P99: recent.P99, Errors: all.Errors() + all.Dropped + all.Lost,
		Rate: float64(all.Sent) / (recent.Span.To - recent.Span.From).Seconds(),
	}
	if cacheable.Due > 0 {
		view.HitRatio = new(float64(cacheable.Hits) / float64(cacheable.Due))
	}
	for _, step := range m.notUndone() {
		view.Faults = append(view.Faults, step.Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest.At > m.previous.At {
		view.DatabaseRate = new((m.latest.Value - m.previous.Value) / (m.latest.At - m.previous.At).Seconds())
	}
	m.previous = m.latest
	return view
}
