package html

import (
	"cmp"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

func (t *timeline) signal(m *metric.Metric, a assertions.Assertion, unit assertions.Unit) *chart {
	title, name := "Signal "+report.Sanitize(m.Name), m.Name
	if m.Chart != "" {
		title, name, unit = m.Chart, m.Line, assertions.Unit(m.Units[0])
	}
	if metric.Named(m.Name).Source != metric.Samples {
		name = m.Name + " signal" // the replies' own figure may be on the same chart
	}
	c := t.chart(title, cmp.Or(unit, assertions.Number))
	// A point that stands for many readings shows the highest, so a min needs a line with the lowest.
	if many := t.perPoint > 1 || m.Signal.Kind == results.Gauge; many && a.Min != nil && !m.LowIsBad {
		t.add(c, name+", lowest", true, t.sampled(m.Signal, true))
		if a.Max == nil {
			return c
		}
	}
	lowIsBad := a.Max == nil && (a.Min != nil || m.LowIsBad)
	return t.add(c, name, lowIsBad, t.sampled(m.Signal, lowIsBad))
}

// sampled measures a signal. A gauge's figure is its worst reading in the interval.
func (t *timeline) sampled(signal results.Signal, lowIsBad bool) sampler {
	good, failed := metric.Split(t.rec, signal.Name)
	return func(span results.Span) (float64, bool) {
		if inside := good.Within(span); signal.Kind == results.Gauge && inside.Len() > 0 {
			worst := noValues(1)
			for sample := range inside.All() {
				worst.keepWorst(0, sample.Value, lowIsBad)
			}
			return worst[0], false
		}
		first, last, ok := edges(good, signal.Resolution, span)
		switch {
		case !ok || failed.Within(span).Len() > 0:
			return 0, true
		case signal.Kind == results.Gauge:
			return first.Value, signal.Resolution == 0
		case last.Value < first.Value || last.Of < first.Of:
			return 0, true
		}
		return metric.Between(signal.Kind, first, last), false
	}
}

// edges returns the samples nearest the edges of span. Those of a coarse source may enclose it instead.
func edges(samples metric.Series, resolution time.Duration, span results.Span) (first, last results.Sample, ok bool) {
	half := (span.To - span.From) / 2
	if resolution <= half {
		return samples.Edges(span)
	}
	i := samples.FirstFrom(span.From + half)
	if i == 0 || i == samples.Len() {
		return first, last, false
	}
	first, last = samples.Item(i-1), samples.Item(i)
	return first, last, last.At-first.At <= 2*resolution
}
