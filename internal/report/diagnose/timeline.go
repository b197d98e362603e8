package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// The metrics and signals whose meaning is known.
const (
	latency           = "latency"
	errorRatio        = "error_ratio"
	hitRatio          = "hit_ratio"
	degradedRatio     = "degraded_ratio"
	staleWindow       = "stale_window"
	falseAbsentMetric = "false_absent"
	shardShare        = "shard_share"
	dbDemand          = "db_demand"
	dbQPS             = "db_qps"
	cacheErrors       = "cache_errors"
	cacheEvictions    = "cache_evictions"
	cacheRefusals     = "cache_refused_writes"
)

// A series has a figure for each second of the run.
type series func(second int) float64

// seconds are those from "from" up to, but not including, "to".
type seconds struct{ from, to int }

func secondsOf(span results.Span) seconds {
	from := secondOf(span.From)
	return seconds{from, max(from+1, secondOf(span.To-1)+1)}
}

func secondOf(at time.Duration) int { return int(at / time.Second) }

func (w seconds) span() results.Span {
	return results.Span{From: time.Duration(w.from) * time.Second, To: time.Duration(w.to) * time.Second}
}

func (w seconds) count() float64 { return float64(w.to - w.from) }

func (f series) sum(w seconds) (total float64) {
	for second := w.from; second < w.to; second++ {
		total += f(second)
	}
	return total
}

func (f series) mean(w seconds) float64 { return f.sum(w) / max(w.count(), 1) }

func overlap(a, b results.Span) bool { return a.From < b.To && b.From < a.To }

// timeline is a recording by the second.
type timeline struct {
	*results.Recording
	// cells are indexed by second.
	cells [][]results.Cell
	// marked says, by workload, whether its route ever told a hit from a miss.
	marked []bool
}

func newTimeline(rec *results.Recording) *timeline {
	t := &timeline{Recording: rec}
	routes := map[string]bool{}
	for start, i := 0, 0; i < len(rec.Cells); i++ {
		cell := &rec.Cells[i]
		if cell.At < 0 || cell.At >= rec.Plan.Duration {
			continue
		}
		for secondOf(cell.At) >= len(t.cells) {
			t.cells, start = append(t.cells, nil), i
		}
		t.cells[len(t.cells)-1] = rec.Cells[start : i+1]
		if cell.HitField > 0 {
			routes[rec.Plan.Workloads[cell.Workload].Route] = true
		}
	}
	for _, w := range rec.Plan.Workloads {
		t.marked = append(t.marked, !w.Writes && routes[w.Route])
	}
	return t
}

// A filter chooses workloads.
type filter func(results.Workload) bool

func anyRead(w results.Workload) bool  { return !w.Writes }
func absent(w results.Workload) bool   { return !w.Writes && w.Absent }
func scanning(w results.Workload) bool { return w.Type == "scan" }

// ordinary workloads read keys that exist, and that a cache may be expected to hold.
func ordinary(w results.Workload) bool { return anyRead(w) && !absent(w) && !scanning(w) }

// count sums a figure over the chosen workloads' cells.
func (t *timeline) count(chosen filter, of func(*results.Cell) int64) series {
	sums := make([]float64, len(t.cells))
	for second, cells := range t.cells {
		for i := range cells {
			if chosen(t.Plan.Workloads[cells[i].Workload]) {
				sums[second] += float64(of(&cells[i]))
			}
		}
	}
	return func(second int) float64 {
		if second < 0 || second >= len(sums) {
			return 0
		}
		return sums[second]
	}
}

func due(c *results.Cell) int64  { return c.Due - c.Lost }
func hits(c *results.Cell) int64 { return c.Hits }

// saidMiss counts the replies that called themselves a miss.
func saidMiss(c *results.Cell) int64 { return c.HitField - c.Hits }

// turnedAway counts the requests that a rate limit or a check kept from the cache.
func turnedAway(c *results.Cell) int64 { return c.Causes["status 429"] + c.Causes["status 400"] }

func failed(c *results.Cell) int64 { return c.Errors() + c.Dropped - turnedAway(c) }

// missed counts the reads that the cache did not answer. Those that failed are
// among them, since under overload a miss ends as a timeout.
func (t *timeline) missed(c *results.Cell) int64 {
	if !t.marked[c.Workload] {
		return failed(c)
	}
	return due(c) - c.Hits - turnedAway(c)
}

// slowerThan counts the requests that the target took longer than limit to answer, or never did.
func slowerThan(limit time.Duration) func(*results.Cell) int64 {
	return func(c *results.Cell) int64 { return c.Service.Over(limit) + c.Timeouts + c.Dropped }
}

// signal returns a counter's rate, a ratio or a gauge's level, or nil if it was not sampled.
func (t *timeline) signal(name string) series {
	i := slices.IndexFunc(t.Plan.Signals, func(s results.Signal) bool { return s.Name == name })
	samples := slices.DeleteFunc(slices.Clone(t.Samples[name]), func(s results.Sample) bool { return s.Problem != "" })
	if i < 0 || len(samples) < 2 {
		return nil
	}
	kind := t.Plan.Signals[i].Kind
	return func(second int) float64 {
		span := seconds{second, second + 1}.span()
		before, after := interpolate(samples, span.From), interpolate(samples, span.To)
		switch {
		case len(after.Parts) > 0:
			return busiestShare(before, after)
		case kind == results.Gauge:
			return interpolate(samples, (span.From+span.To)/2).Value
		case kind == results.Counter:
			return after.Value - before.Value
		case after.Of > before.Of:
			return (after.Value - before.Value) / (after.Of - before.Of)
		}
		return 0
	}
}

func interpolate(samples []results.Sample, at time.Duration) results.Sample {
	i := sort.Search(len(samples), func(i int) bool { return samples[i].At >= at })
	if i == 0 || i == len(samples) {
		return samples[max(i-1, 0)]
	}
	a, b := samples[i-1], samples[i]
	part := float64(at-a.At) / float64(b.At-a.At)
	mix := func(from, to float64) float64 { return from + part*(to-from) }
	mixed := results.Sample{Value: mix(a.Value, b.Value), Of: mix(a.Of, b.Of), Parts: maps.Clone(b.Parts)}
	for name, total := range b.Parts {
		mixed.Parts[name] = mix(a.Parts[name], total)
	}
	return mixed
}

func busiestShare(before, after results.Sample) (share float64) {
	for name, total := range after.Parts {
		share = max(share, (total-before.Parts[name])/max(after.Of-before.Of, 1))
	}
	return share
}

// database is the best measure there is of the database's load, with its name. It may be nil.
func (t *timeline) database() (series, string) {
	if demand := t.signal(dbDemand); demand != nil {
		return demand, dbDemand
	}
	return t.signal(dbQPS), dbQPS
}

func readKeys(h results.HotKeys) []results.KeyCount { return h.Reads }
func missedKeys(h results.HotKeys) []results.KeyCount {
	return slices.Concat(h.Misses, h.Failures)
}

// keyCounts are lower bounds, among the reads that ended in w.
func (t *timeline) keyCounts(w seconds, list func(results.HotKeys) []results.KeyCount) map[string]float64 {
	counts := map[string]float64{}
	for _, hot := range t.HotKeys {
		if middle := secondOf((hot.Span.From + hot.Span.To) / 2); w.from <= middle && middle < w.to {
			for _, k := range list(hot) {
				counts[k.Key] += float64(k.Count)
			}
		}
	}
	return counts
}

func commonest(counts map[string]float64) (key string, count float64) {
	for k, n := range counts {
		if cmp.Or(cmp.Compare(n, count), cmp.Compare(key, k)) > 0 {
			key, count = k, n
		}
	}
	return key, count
}
