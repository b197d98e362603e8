package live

import (
	"fmt"
	"math"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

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

// Guard applies rules to a run.
type Guard struct {
	rules []Rule
	// broken and unreadable are for how long each rule has been so, without a break.
	broken, unreadable []time.Duration
}

// NewGuard returns a guard that has seen nothing yet.
func NewGuard(rules []Rule) *Guard {
	return &Guard{rules, make([]time.Duration, len(rules)), make([]time.Duration, len(rules))}
}

// Check looks at the meter's latest second, and returns why the run must stop, if it must.
// pastLimit tells a broken limit from a signal that cannot be read.
func (g *Guard) Check(m *Meter) (reason string, pastLimit bool) {
	for i, rule := range g.rules {
		figure := m.Measure(rule.Metric, rule.Percentile, rule.Filter)
		g.unreadable[i] += time.Second
		if figure.Problem == "" {
			g.unreadable[i] = 0
		}
		limit := rule.brokenBy(figure.Value)
		switch {
		case g.unreadable[i] >= max(rule.For, maxUnreadable):
			return fmt.Sprintf("aborted: %s could not be read for %s: %s", rule.Metric, units.Duration(g.unreadable[i]), figure.Problem), false
		case !figure.Known || figure.Problem != "":
			// No request ends while a target is frozen, which is no sign of recovery.
		case limit == nil:
			g.broken[i] = 0
		default:
			g.broken[i] += time.Second
			if g.broken[i] >= rule.For {
				return fmt.Sprintf("aborted: %s was %s, past the abort limit of %s for %s", rule.Metric, describe(figure, limit), limit, units.Duration(g.broken[i])), true
			}
		}
	}
	return "", false
}

func (r Rule) brokenBy(value float64) *assertions.Limit {
	switch {
	case r.Max != nil && value > r.Max.Value:
		return r.Max
	case r.Min != nil && value < r.Min.Value:
		return r.Min
	}
	return nil
}

func describe(f Figure, limit *assertions.Limit) string {
	if math.IsInf(f.Value, 1) {
		return "a timeout"
	}
	return limit.Unit.Format(f.Value)
}
