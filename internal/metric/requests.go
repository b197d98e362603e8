package metric

import (
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Filter narrows a metric to one workload, one read route, or both. The zero value keeps all.
type Filter struct {
	Workload string `yaml:"workload" doc:"Count only this workload's requests."`
	Read     string `yaml:"read" doc:"Count only this read route."`
}

// Keeps reports whether a workload's requests, reads or writes, pass the filter.
func (f Filter) Keeps(w results.Workload) bool {
	return f.keepsName(w) && (f.Read == "" || !w.Writes && f.Read == w.Route)
}

// KeepsReads is Keeps for reads alone.
func (f Filter) KeepsReads(w results.Workload) bool { return !w.Writes && f.Keeps(w) }

func (f Filter) keepsName(w results.Workload) bool { return f.Workload == "" || w.Within(f.Workload) }

func allRequests(_ results.Plan, f Filter, w results.Workload) bool { return f.Keeps(w) }
func allReads(_ results.Plan, f Filter, w results.Workload) bool    { return f.KeepsReads(w) }

// Selection is a metric with the workloads that count for it in one run. A signal has none, and nor has the zero value.
type Selection struct {
	metric    *Metric
	workloads []results.Workload
	selected  []bool
}

// Select finds the plan's workloads that count for the metric.
func (m *Metric) Select(plan results.Plan, filter Filter) Selection {
	s := Selection{m, plan.Workloads, make([]bool, len(plan.Workloads))}
	for i, w := range plan.Workloads {
		s.selected[i] = m.Selects != nil && filter.keepsName(w) && m.Selects(plan, filter, w)
	}
	return s
}

// Has reports whether a workload counts, by its index in the plan.
func (s Selection) Has(workload int) bool {
	return workload >= 0 && workload < len(s.selected) && s.selected[workload]
}

// Key is the same for selections of the same workloads.
func (s Selection) Key() string {
	key := make([]byte, len(s.selected))
	for i, selected := range s.selected {
		if selected {
			key[i] = 1
		}
	}
	return string(key)
}

// Any reports whether any workload counts.
func (s Selection) Any() bool { return slices.Contains(s.selected, true) }

// Fraction is the metric's numerator and denominator over the cells, which took the given time.
// The denominator of a rate is in seconds.
func (s Selection) Fraction(cells Cells, took time.Duration) (count, of float64) {
	for cell := range cells.All() {
		if !s.Has(cell.Workload) {
			continue
		}
		count += float64(s.metric.Count(cell.Counts))
		if s.metric.Of == nil {
			of += float64(cell.Due)
		} else {
			of += float64(s.metric.Of(s.workloads[cell.Workload], cell.Counts))
		}
	}
	if s.Any() && s.metric.Units[0] == PerSecond {
		of = took.Seconds()
	}
	return count, of
}

// Value is the metric's ratio or rate over the cells, or NaN if there is nothing to divide by.
func (s Selection) Value(cells Cells, took time.Duration) float64 {
	count, of := s.Fraction(cells, took)
	if of <= 0 {
		return math.NaN()
	}
	return count / of
}

// Reported is false if the metric needs a field that no reply carried. Ask it of the whole run:
// a misspelt hit header gives no figure, but a second in which all reads timed out has 0% hits.
func (s Selection) Reported(cells Cells) bool {
	if s.metric.Reported == nil {
		return true
	}
	for cell := range cells.All() {
		if s.Has(cell.Workload) && s.metric.Reported(cell.Counts) > 0 {
			return true
		}
	}
	return false
}

// Answered counts the requests that got an expected reply.
func Answered(c results.Counts) int64 { return max(0, c.Sent-c.Errors()) }

// Unanswered counts the requests that have no latency through the target's doing.
func Unanswered(c results.Counts) int64 { return c.Timeouts + c.Dropped }

// GeneratorFellBehind reports whether over 1% of the requests were lost, or sent over a second late.
// Such load comes in bursts, and is no evidence about the target.
func GeneratorFellBehind(c results.Counts) bool { return (c.Lost+c.Late)*100 > c.Due }

// TargetAborted reports whether an abort rule stopped the run for what the target did.
func TargetAborted(rec *results.Recording) bool {
	return rec.End != nil && rec.End.PastLimit && !GeneratorFellBehind(Total(rec.CellList()))
}

// LoadEnd is when the load stopped, or the end of the last tick if the process was killed.
func LoadEnd(rec *results.Recording) (end time.Duration) {
	if rec.End != nil {
		end = rec.End.At
	}
	end = max(end, LastTickEnd(rec))
	return min(end, rec.Plan.Duration)
}
