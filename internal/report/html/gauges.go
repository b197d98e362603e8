package html

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// requests is the part of a recording that some of its workloads sent.
type requests struct {
	cells  []results.Cell
	chosen []bool
}

func choose(rec *results.Recording, wanted func(results.Workload) bool) requests {
	r := requests{rec.Cells, make([]bool, len(rec.Plan.Workloads))}
	for i, w := range rec.Plan.Workloads {
		r.chosen[i] = wanted(w)
	}
	return r
}

func (r requests) each(span results.Span, visit func(*results.Cell)) {
	i := sort.Search(len(r.cells), func(i int) bool { return r.cells[i].At >= span.From })
	for ; i < len(r.cells) && r.cells[i].At < span.To; i++ {
		if r.chosen[r.cells[i].Workload] {
			visit(&r.cells[i])
		}
	}
}

func (r requests) sum(span results.Span, count func(*results.Cell) int64) (n float64) {
	r.each(span, func(c *results.Cell) { n += float64(count(c)) })
	return n
}

func (r requests) ever(count func(*results.Cell) int64) bool {
	return r.sum(results.Span{To: math.MaxInt64}, count) > 0
}

func due(c *results.Cell) int64      { return c.Due }
func answered(c *results.Cell) int64 { return c.Sent - c.Errors() }
func failed(c *results.Cell) int64   { return c.Errors() + c.Dropped }
func hits(c *results.Cell) int64     { return c.Hits }
func degraded(c *results.Cell) int64 { return c.Degraded }

func (r requests) rate(count func(*results.Cell) int64) gauge {
	return func(span results.Span) (float64, bool) {
		return r.sum(span, count) / (span.To - span.From).Seconds(), false
	}
}

// share is NaN where no request was due.
func (r requests) share(count func(*results.Cell) int64) gauge {
	return func(span results.Span) (float64, bool) { return r.sum(span, count) / r.sum(span, due), false }
}

// latency ranks requests without a reply above all others.
func (r requests) latency(percentile float64) gauge {
	var all results.Distribution
	return func(span results.Span) (float64, bool) {
		var due int64
		all.Reset()
		r.each(span, func(c *results.Cell) {
			due += c.Due
			all.Add(c.Latency)
		})
		rank := results.NearestRank(percentile, due)
		switch {
		case due == 0:
			return math.NaN(), false
		case rank > all.Count():
			return math.Inf(1), false
		}
		_, most := all.Rank(rank)
		return most.Seconds(), false
	}
}

// readings are a signal's samples, with the failed ones set apart.
type readings struct {
	results.Signal
	good, bad []results.Sample
}

func readingsOf(rec *results.Recording, signal results.Signal) readings {
	r := readings{Signal: signal}
	for _, sample := range rec.Samples[signal.Name] {
		if sum := sample.Value + sample.Of; sample.Problem == "" && !math.IsNaN(sum) && !math.IsInf(sum, 0) {
			r.good = append(r.good, sample)
		} else {
			r.bad = append(r.bad, sample)
		}
	}
	return r
}

func firstFrom(samples []results.Sample, at time.Duration) int {
	return sort.Search(len(samples), func(i int) bool { return samples[i].At >= at })
}

func within(samples []results.Sample, span results.Span) []results.Sample {
	return samples[firstFrom(samples, span.From):firstFrom(samples, span.To)]
}

// ends returns the samples nearest the edges of span. Those of a coarse source may enclose it instead.
func (r readings) ends(span results.Span) (first, last results.Sample, ok bool) {
	if len(r.good) < 2 {
		return first, last, false
	}
	nearest := func(at time.Duration) results.Sample {
		i := firstFrom(r.good, at)
		if i == len(r.good) || i > 0 && at-r.good[i-1].At < r.good[i].At-at {
			i--
		}
		return r.good[i]
	}
	reach := (span.To - span.From) / 2
	if r.Resolution > reach {
		i := firstFrom(r.good, span.From+reach)
		if i == 0 || i == len(r.good) {
			return first, last, false
		}
		return r.good[i-1], r.good[i], r.good[i].At-r.good[i-1].At <= 2*r.Resolution
	}
	first, last = nearest(span.From), nearest(span.To)
	return first, last, first.At < last.At && (first.At-span.From).Abs() <= reach && (last.At-span.To).Abs() <= reach
}

func (r readings) gauge(lowIsBad bool) gauge {
	return func(span results.Span) (float64, bool) {
		if inside := within(r.good, span); r.Kind == results.Gauge && len(inside) > 0 {
			worst := noValues(1)
			for _, sample := range inside {
				worst.keepWorst(0, sample.Value, lowIsBad)
			}
			return worst[0], false
		}
		first, last, ok := r.ends(span)
		switch {
		case !ok || len(within(r.bad, span)) > 0:
			return 0, true
		case r.Kind == results.Gauge:
			return first.Value, r.Resolution == 0
		case last.Value < first.Value || last.Of < first.Of:
			return 0, true
		case r.Kind == results.Counter:
			return (last.Value - first.Value) / (last.At - first.At).Seconds(), false
		case last.Of == first.Of:
			return math.NaN(), false
		}
		return (last.Value - first.Value) / (last.Of - first.Of), false
	}
}

func signalNamed(plan results.Plan, name string) (results.Signal, bool) {
	if i := slices.IndexFunc(plan.Signals, func(s results.Signal) bool { return s.Name == name }); i >= 0 {
		return plan.Signals[i], true
	}
	return results.Signal{}, false
}
