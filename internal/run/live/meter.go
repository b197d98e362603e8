// Package live measures a run while it is going, for the view, the warm-up and
// abort rules. Its figures are rough and decide no verdict: the recording does.
package live

import (
	"math"
	"slices"
	"sync"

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

// Scope selects requests. The zero value selects all.
type Scope struct {
	Workload string `yaml:"workload" doc:"Count only this workload's requests."`
	Read     string `yaml:"read" doc:"Count only this read route."`
}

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
		rise, over := s.latest.Value-s.base.Value, (s.latest.At - s.base.At).Seconds()
		switch {
		case s.kind == results.Gauge && s.sampled:
			rise, over = s.latest.Value, 1
		case s.kind == results.Ratio:
			over = s.latest.Of - s.base.Of
		}
		if over > 0 {
			s.figure.Value, s.figure.Known, s.base = rise/over, true, s.latest
		}
	}
}

// Value returns the first of the metrics that has a figure for all requests of the latest second, or nil.
func (m *Meter) Value(metrics ...*metric.Metric) *float64 {
	for _, wanted := range metrics {
		if figure := m.Measure(wanted.Name, 0, Scope{}); figure.Known && figure.Problem == "" {
			return &figure.Value
		}
	}
	return nil
}

// Measure returns a metric over the requests that ended in the latest second.
// Requests that the generator lost are left out, and latency is service time.
func (m *Meter) Measure(metric string, percentile float64, scope Scope) Figure {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.signals[metric]; s != nil && scope == (Scope{}) {
		return s.figure
	}
	var c results.Counts
	var service results.Distribution
	for i, cell := range m.recent.ByWorkload {
		if m.counts(metric, scope, m.plan.Workloads[i]) {
			c.Add(cell.Counts)
			service.Add(cell.Service)
		}
	}
	offered := c.Due - c.Lost
	share := func(part int64) Figure { return Figure{Value: float64(part) / float64(offered), Known: true} }
	switch {
	case offered == 0:
	case metric == "error_ratio":
		return share(c.Errors() + c.Dropped)
	case metric == "hit_ratio":
		return share(c.Hits)
	case metric == "degraded_ratio":
		return share(c.Degraded)
	case metric == "latency" && results.NearestRank(percentile, offered) > service.Count():
		return Figure{Value: math.Inf(1), Known: true}
	case metric == "latency":
		_, most := service.Rank(results.NearestRank(percentile, offered))
		return Figure{Value: most.Seconds(), Known: true}
	}
	return Figure{}
}

func (m *Meter) counts(metric string, scope Scope, w results.Workload) bool {
	switch {
	case scope.Workload != "" && !w.Within(scope.Workload), scope.Read != "" && (w.Writes || scope.Read != w.Route):
		return false
	case metric == "hit_ratio":
		definesHit := slices.ContainsFunc(m.plan.Reads, func(r results.ReadRoute) bool { return r.Name == w.Route && r.Hit })
		return !w.Writes && definesHit && (!w.Absent || scope.Workload == w.Name)
	}
	return metric != "degraded_ratio" || !w.Writes
}
