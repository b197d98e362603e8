package overlay

import (
	"math"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/results"
)

// measurer returns how a figure is found in a span of the run, or nil if the run has no such figure.
func measurer(rec *results.Recording, figure *metric.Metric, percentile float64) func(results.Span) float64 {
	cells := rec.CellList()
	if figure == incident.Load {
		return func(span results.Span) float64 {
			var sent int64
			for cell := range metric.CellsIn(cells, span).All() {
				if !rec.Plan.Workloads[cell.Workload].Writes {
					sent += cell.Sent
				}
			}
			return float64(sent) / (span.To - span.From).Seconds()
		}
	}
	m, err := metric.Resolve(rec.Plan, figure.Name, metric.Filter{})
	if err != nil {
		return nil
	}
	switch selection := m.Select(rec.Plan, metric.Filter{}); {
	case m.Source == metric.Samples:
		return signalMeasurer(rec, m.Signal)
	case !selection.Any() || !selection.Reported(cells):
		return nil
	case m == metric.Latency:
		return func(span results.Span) float64 { return selection.Latency(metric.CellsIn(cells, span), percentile) }
	default:
		return func(span results.Span) float64 {
			return selection.Value(metric.CellsIn(cells, span), span.To-span.From)
		}
	}
}

// signalMeasurer reads between samples on a straight line, since a dashboard's windows do not begin where samples do.
func signalMeasurer(rec *results.Recording, signal results.Signal) func(results.Span) float64 {
	good, failed := metric.Split(rec, signal.Name)
	if good.Len() < 2 {
		return nil
	}
	reach := max(signal.Resolution, time.Second)
	return func(span results.Span) float64 {
		span = results.Span{From: max(span.From, good.Item(0).At), To: min(span.To, good.Last().At)}
		around := results.Span{From: span.From - reach, To: span.To + reach}
		switch {
		case span.To <= span.From, failed.Within(span).Len() > 0, good.Within(around).Len() == 0:
			return math.NaN()
		case signal.Kind != results.Gauge:
			return metric.Between(signal.Kind, good.At(span.From), good.At(span.To))
		case good.Within(span).Len() == 0:
			return good.At((span.From + span.To) / 2).Value
		}
		var level mean
		for sample := range good.Within(span).All() {
			level.add(sample.Value)
		}
		return level.value()
	}
}
