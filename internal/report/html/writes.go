package html

import (
	"fmt"
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// listedWindows is how many stale windows a result has at most.
const listedWindows = 20

// writes draws a metric of the written keys. Only a verdict has its figures, so each bound gets a line of its own.
func (t *timeline) writes(m *metric.Metric, b report.Bound) *chart {
	if b.Observed == nil {
		return nil
	}
	name, measure := m.Line, t.missingSoFar(b.Result)
	c := t.chart(m.Chart, assertions.Unit(m.Units[0]))
	switch {
	case c == nil:
		return nil
	case m == metric.StaleWindow:
		measure = t.staleAge(b.Windows)
		if len(b.Windows) == listedWindows {
			c.Note = fmt.Sprintf("Only the %d longest stale windows are drawn.", listedWindows)
		}
	case float64(len(b.Missing)) < *b.Observed:
		c.Note = fmt.Sprintf("Only %d of these writes are drawn at their own time, and the rest at that of the last.", len(b.Missing))
	}
	if len(c.Lines) > 0 || b.Assertion.Workload+b.Assertion.Read != "" {
		name = b.Name
	}
	return t.add(c, name, false, measure)
}

// staleAge measures for how long the oldest value still being served had been out of date.
// The last interval also stands for the reads that came after the load.
func (t *timeline) staleAge(windows []assertions.StaleWindow) sampler {
	return func(span results.Span) (float64, bool) {
		age := 0.0
		for _, w := range windows {
			until := w.LastStale
			if span.To < t.elapsed {
				until = min(until, span.To)
			}
			if until > span.From {
				age = max(age, (until - w.Known).Seconds())
			}
		}
		if age == 0 && len(windows) == listedWindows {
			return math.NaN(), false // a shorter window may lie here
		}
		return age, false
	}
}

// missingSoFar counts the writes that went missing, by when they were acknowledged.
func (t *timeline) missingSoFar(result assertions.Result) sampler {
	return func(span results.Span) (float64, bool) {
		if span.To >= t.elapsed || result.When != nil && span.To > result.When.To {
			return *result.Observed, false
		}
		sooner := slices.DeleteFunc(slices.Clone(result.Missing), func(w results.Write) bool { return w.Ended >= span.To })
		return float64(len(sooner)), false
	}
}
