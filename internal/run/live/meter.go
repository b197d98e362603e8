// Package live measures a run while it is going, for the view, the warm-up and
// abort rules. Its figures are rough and decide no verdict: the recording does.
package live

import (
	"math"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Meter gives the figures of the latest second. It is safe for concurrent use.
type Meter struct {
	plan *results.Plan

	mu      sync.Mutex
	recent  results.Recent
	signals map[string]*signalState
}

type signalState struct {
	kind         results.SignalKind
	base, latest results.Sample
	sampled      bool
	figure       Figure
}

// Figure is a measurement, if there is one.
type Figure struct {
	Value float64
	Known bool
	// Problem says why a signal cannot be read.
	Problem string
}

// Scope is what engine still calls a filter.
type Scope = metric.Filter

// NewMeter returns a meter for a run with the given plan.
func NewMeter(plan *results.Plan) *Meter {
	m := &Meter{plan: plan, signals: map[string]*signalState{}}
	for _, signal := range plan.Signals {
		m.signals[signal.Name] = &signalState{kind: signal.Kind}
	}
	return m
}

// Sample takes in a signal's reading.
func (m *Meter) Sample(sample results.Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.signals[sample.Signal]
	s.figure.Problem = sample.Problem
	if sample.Problem != "" {
		return
	}
	s.latest = sample
	if !s.sampled {
		s.base, s.sampled = sample, true
	}
}

// Advance ends a second. A signal without a new sample keeps its figure.
func (m *Meter) Advance(recent results.Recent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = recent
	for _, s := range m.signals {
		value := s.latest.Value
		if s.kind != results.Gauge {
			value = metric.Between(s.kind, s.base, s.latest)
		}
		if s.sampled && !math.IsNaN(value) {
			s.figure.Value, s.figure.Known, s.base = value, true, s.latest
		} else if s.latest.Value < s.base.Value {
			s.base = s.latest // the counter started again
		}
	}
}

// Value returns the first of the metrics that has a figure for all requests of the latest second, or nil.
func (m *Meter) Value(metrics ...*metric.Metric) *float64 {
	for _, wanted := range metrics {
		if figure := m.Measure(wanted.Name, 0, metric.Filter{}); figure.Known && figure.Problem == "" {
			return &figure.Value
		}
	}
	return nil
}

// Measure returns a metric over the requests that ended in the latest second. The generator's own
// trouble must not abort a run, so requests that it lost are left out, and latency is service time.
func (m *Meter) Measure(name string, percentile float64, filter metric.Filter) Figure {
	m.mu.Lock()
	defer m.mu.Unlock()
	def, err := metric.Resolve(*m.plan, name, filter)
	switch {
	case err != nil:
		return Figure{}
	case def.Source == metric.Samples:
		return m.signals[name].figure
	}
	var offered []results.Cell
	for i, w := range m.recent.ByWorkload {
		w.Due, w.Lost = w.Due-w.Lost, 0
		offered = append(offered, results.Cell{Workload: i, Counts: w.Counts, Latency: w.Service})
	}
	value, selected := math.NaN(), def.Select(*m.plan, filter)
	switch {
	case m.recent.Waiting:
	case def == metric.Latency:
		value = selected.Latency(offered, percentile)
	case def.Count != nil:
		value = selected.Value(offered, m.recent.Span.To-m.recent.Span.From)
	}
	return Figure{Value: value, Known: !math.IsNaN(value)}
}

// Second is what one flush of the recording brought, for those who follow a run from outside.
type Second struct {
	At time.Duration
	// Cells hold the requests that ended since the flush before.
	Cells []results.Cell
	// Signals has the figure of each signal that can be read.
	Signals map[string]float64
	// Faults names those in force.
	Faults []string
}

// Second returns the latest second, without its faults.
func (m *Meter) Second() Second {
	m.mu.Lock()
	defer m.mu.Unlock()
	second := Second{At: m.recent.Span.To, Cells: m.recent.Cells, Signals: map[string]float64{}}
	for name, s := range m.signals {
		if s.figure.Known && s.figure.Problem == "" {
			second.Signals[name] = s.figure.Value
		}
	}
	return second
}
