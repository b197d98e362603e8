// Package live measures a run while it is going, for the view, the warm-up and
// abort rules. Its figures are rough and decide no verdict: the recording does.
package live

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Meter gives the figures of the latest second. It is safe for concurrent use.
type Meter struct {
	plan *results.Plan

	mu      sync.Mutex
	recent  results.Recent
	signals map[string]*signalState
	backlog metric.Backlog
	// extraMisses counts the run's own reads that may have reached the database: in this second, the last, and the one before.
	extraMisses [3]int64
}

type signalState struct {
	kind         results.SignalKind
	base, latest results.Sample
	sampled      bool
	figure       figure
}

// figure is a measurement, if there is one.
type figure struct {
	Value float64
	Known bool
	// Least and Most are what Value may have been without the load that the generator bunched up, or added.
	Least, Most float64
	// Problem says why a signal cannot be read.
	Problem string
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

// ExtraRead takes in a read that is no part of the load.
func (m *Meter) ExtraRead(read results.Observation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !read.Hit {
		m.extraMisses[0]++
	}
}

// Advance ends a second. A signal without a new sample keeps its figure.
func (m *Meter) Advance(recent results.Recent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent, m.extraMisses = recent, [3]int64{0, m.extraMisses[0], m.extraMisses[1]}
	for i := range recent.Cells {
		m.backlog.Add(m.plan, &recent.Cells[i])
	}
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
		if reading := m.measure(wanted.Name, 0, metric.Filter{}); reading.Known && reading.Problem == "" {
			return &reading.Value
		}
	}
	return nil
}

// measure returns a metric over the requests that ended in the latest second. The generator's own
// trouble must not abort a run, so requests that it lost are left out, and latency is service time.
func (m *Meter) measure(name string, percentile float64, filter metric.Filter) figure {
	m.mu.Lock()
	defer m.mu.Unlock()
	def, err := metric.Resolve(*m.plan, name, filter)
	switch {
	case err != nil:
		return figure{}
	case def.Source == metric.Samples:
		f := m.signals[name].allowingFor(m.backlog.At(m.recent.Span.From))
		if metric.CountsQueries(name) {
			f.Least -= m.extraQueries(f.Value)
		}
		return f
	}
	var offered []results.Cell
	selected := def.Select(*m.plan, filter)
	for i, w := range m.recent.ByWorkload {
		w.Due, w.Lost = w.Due-w.Lost, 0
		if selected.Has(i) {
			offered = append(offered, results.Cell{Workload: i, Counts: w.Counts, Latency: w.Service})
		}
	}
	cells := metric.CellsOf(offered)
	f, total := figure{Value: math.NaN()}, metric.Total(cells)
	switch {
	case m.recent.Waiting:
	case def == metric.Latency:
		f.Value = selected.Latency(cells, percentile)
		f.Least, f.Most = f.Value, f.Value
		bunched, _ := metric.ErrorRatio.FromBunching(m.plan, total)
		if f.Value < math.Inf(1) {
			sent := m.recent.Span.From - time.Duration(f.Value*float64(time.Second))
			f.Least -= m.backlog.At(sent).Seconds()
		} else if bunched >= metric.Unanswered(total) {
			f.Least = 0
		}
	case def.Count != nil:
		count, of := selected.Fraction(cells, m.recent.Span.To-m.recent.Span.From)
		added, taken := def.FromBunching(m.plan, total)
		f.Value, f.Least, f.Most = count/of, (count-float64(added))/of, (count+float64(taken))/of
	}
	f.Known = !math.IsNaN(f.Value)
	return f
}

// extraQueries is how many of the latest second's queries the run's own reads may have caused: their share of all that missed.
// A counter is sampled a little behind the requests, so those of the second before count too. It needs mu.
func (m *Meter) extraQueries(queries float64) float64 {
	const maxQueriesEach = 20
	extra := float64(m.extraMisses[1] + m.extraMisses[2])
	if extra == 0 {
		return 0
	}
	missed := extra
	for _, w := range m.recent.ByWorkload {
		missed += float64(w.Sent - w.Hits)
	}
	return extra * min(max(queries/missed, 1), maxQueriesEach)
}

// allowingFor returns the signal's figure for a second into or out of which a backlog may have moved load.
func (s *signalState) allowingFor(backlog time.Duration) figure {
	f := s.figure
	switch {
	case s.kind == results.Counter:
		f.Least, f.Most = f.Value/(1+backlog.Seconds()), math.Inf(1)
		if backlog < time.Second {
			f.Most = f.Value / (1 - backlog.Seconds())
		}
	case backlog > metric.NoticeableBacklog:
		f.Least, f.Most = math.Inf(-1), math.Inf(1)
	default:
		f.Least, f.Most = f.Value, f.Value
	}
	return f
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

// maxUnreadable is how long a rule's signal may be unreadable. An overloaded
// target often stops answering scrapes first.
const maxUnreadable = 5 * time.Second

// Rule is an item of a profile's abort list: it stops the run when a limit stays broken, to spare the target.
type Rule struct {
	Metric        string            `yaml:"metric" required:"true" doc:"What to watch: error_ratio, latency, hit_ratio, degraded_ratio or the name of a signal."`
	Min           *assertions.Limit `yaml:"min" doc:"Stop below this."`
	Max           *assertions.Limit `yaml:"max" doc:"Stop above this."`
	Percentile    float64           `yaml:"percentile" doc:"Which percentile of latency to watch."`
	For           time.Duration     `yaml:"for" doc:"How long the limit must stay broken, second after second. Default 1s."`
	metric.Filter `yaml:",inline"`
}

// SetDefaults fills in what a profile may leave out.
func (r *Rule) SetDefaults() { r.For = time.Second }

func (r Rule) bound() assertions.Assertion {
	return assertions.Assertion{Metric: r.Metric, Min: r.Min, Max: r.Max, Percentile: r.Percentile, Workload: r.Workload, Read: r.Read}
}

func (r Rule) String() string { return r.bound().String() + " for " + units.Duration(r.For) }

// Validate checks the rule against a run's plan.
func (r Rule) Validate(plan results.Plan) error {
	switch notLive := metric.Named(r.Metric).NotLive; {
	case notLive != "":
		return problem.At("metric", "%s", notLive)
	case r.For < time.Second:
		return problem.At("for", "rules are checked once a second; write 1s or more")
	}
	return r.bound().Validate(plan)
}

// AbortRules applies rules to a run.
type AbortRules struct {
	rules []Rule
	// broken and unreadable are for how long each rule has been so, without a break.
	// blamed is the part of broken that the generator's own lag and reads cannot explain.
	broken, blamed, unreadable []time.Duration
}

// NewAbortRules returns a guard that has seen nothing yet.
func NewAbortRules(rules []Rule) *AbortRules {
	n := len(rules)
	return &AbortRules{rules, make([]time.Duration, n), make([]time.Duration, n), make([]time.Duration, n)}
}

// maxExcused is how long a rule waits for the generator to catch up. Whoever is to blame, the target must then be spared.
const maxExcused = 3 * time.Second

// Check looks at the meter's latest second, and returns why the run must stop, if it must.
// pastLimit tells a limit that the target broke from a signal that cannot be read, and from the generator's own doing.
func (g *AbortRules) Check(m *Meter) (reason string, pastLimit bool) {
	for i, rule := range g.rules {
		reading := m.measure(rule.Metric, rule.Percentile, rule.Filter)
		g.unreadable[i] += time.Second
		if reading.Problem == "" {
			g.unreadable[i] = 0
		}
		limit := rule.brokenBy(reading.Value, reading.Value)
		switch {
		case g.unreadable[i] >= max(rule.For, maxUnreadable):
			return fmt.Sprintf("aborted: %s could not be read for %s: %s", rule.Metric, units.Duration(g.unreadable[i]), reading.Problem), false
		case !reading.Known || reading.Problem != "":
			// No request ends while a target is frozen, which is no sign of recovery.
		case limit == nil:
			g.broken[i], g.blamed[i] = 0, 0
		default:
			g.broken[i] += time.Second
			if rule.brokenBy(reading.Least, reading.Most) != nil {
				g.blamed[i] += time.Second
			}
			reason = fmt.Sprintf("aborted: %s was %s, past the abort limit of %s for %s", rule.Metric, describe(reading, limit), limit, units.Duration(g.broken[i]))
			if g.blamed[i] >= rule.For {
				return reason, true
			}
			if g.broken[i] >= rule.For+maxExcused {
				return reason + ", while the generator was catching up on its own lag or adding reads of its own", false
			}
		}
	}
	return "", false
}

func (r Rule) brokenBy(least, most float64) *assertions.Limit {
	switch {
	case r.Max != nil && least > r.Max.Value:
		return r.Max
	case r.Min != nil && most < r.Min.Value:
		return r.Min
	}
	return nil
}

func describe(f figure, limit *assertions.Limit) string {
	if math.IsInf(f.Value, 1) {
		return "a timeout"
	}
	return limit.Unit.Format(f.Value)
}
