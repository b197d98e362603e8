package assertions

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Replies and query counters tell of the same misses, so each is a check on the other. Sound systems
// make them differ a good deal, and only a flat contradiction is a doubt.

// maxImbalance is how many misses may lie behind one query, and how many queries behind one request.
const maxImbalance = 100

// doubtCounter keeps a counter that may not count the load from passing a max.
func (t *evaluation) doubtCounter(s series) {
	signal, counts := t.def.Signal, metric.CountsQueries(t.Metric)
	first, last := s.good.Item(0), s.good.Last()
	// A ratio whose second counter stands still has no figure at all, and a cache may well have no hits.
	share := signal.Kind == results.Ratio && t.rec.Plan.Strict && t.Metric != metric.HitRatio.Name && first.Of != last.Of
	if signal.Kind != results.Counter && !share {
		return
	}
	still := first.Value == last.Value
	source := "source: " + signal.Source
	if still && !signal.MayStandStill && (!t.rec.Plan.Strict || t.Max == nil) {
		t.note("the counter behind %s never moved; check that it counts what the load causes", t.Metric)
	}
	if !t.rec.Plan.Strict {
		if misses := t.load.byWorkload().reportedMisses; still && counts && misses > 0 {
			t.doubt(fmt.Sprintf("the counter never moved, though %s of the replies said that they missed the cache", units.Count(misses)), source)
		}
		return
	}
	remedy := `if it is the right counter, add "may_stand_still: true" to the signal ` + t.Metric
	if t.Metric == metric.DBQPS.Name {
		remedy += ", or to the database block if there is no such signal"
	}
	switch {
	case t.Max == nil:
	case signal.Uncounted != "":
		t.doubt(signal.Uncounted, source)
	case signal.MayStandStill:
	case still && (!counts || !t.cachesAnsweredAll()):
		t.doubt("the counter never moved, and a wrong one would keep any max; "+remedy, source)
	case counts && !still:
		t.doubtFewQueries(s, remedy)
	}
}

func workloadOf(rec *results.Recording, cell *results.Cell) (w results.Workload, planned bool) {
	if cell.Workload < 0 || cell.Workload >= len(rec.Plan.Workloads) {
		return w, false
	}
	return rec.Plan.Workloads[cell.Workload], true
}

// cachesAnsweredAll reports whether the replies bear out a query counter that stood still:
// every read was a hit, or went on to another cache.
func (t *evaluation) cachesAnsweredAll() bool {
	read, whole := false, t.load.byWorkload()
	for i, w := range t.rec.Plan.Workloads {
		if w.Writes {
			continue
		}
		if whole.notOnlyHits[i] && !hasCacheBehind(&t.rec.Plan, w.Route) {
			return false
		}
		read = read || metric.Answered(whole.totals[i].Counts) > 0
	}
	return read
}

// hasCacheBehind reports whether a miss on a route may be another cache's hit. Unless the profile says
// otherwise, an HTTP cache stands in front of the application's own, if any route shows that there is one.
func hasCacheBehind(plan *results.Plan, name string) bool {
	route := plan.ReadRoute(name)
	if route.InFrontOf != "" {
		return slices.ContainsFunc(plan.Reads, func(r results.ReadRoute) bool { return r.Name == route.InFrontOf })
	}
	return route.Browser || route.Proxy && slices.ContainsFunc(plan.Reads, func(r results.ReadRoute) bool { return r.Hit && !r.Proxy })
}

// doubtFewQueries doubts a counter that rose by under one for a hundred misses, unless the misses can have shared their fills.
func (t *evaluation) doubtFewQueries(s series, remedy string) {
	const margin = 4 // requests do not arrive evenly
	m := remembered(t.load.misses, t.scope.key(), t.missesInScope)
	if m.count < maxImbalance {
		return
	}
	// A miss's query may be counted as much earlier or later as the miss took.
	var around []results.Span
	for _, piece := range t.scope {
		around = append(around, results.Span{From: piece.From - m.slowest, To: piece.To + m.slowest})
	}
	var rise metric.Increase
	for _, piece := range union(around) {
		s.addRise(&rise, max(s.lastBy(piece.From), 0), min(s.firstFrom(piece.To), s.good.Len()-1))
	}
	if rise.Measured > 0 && rise.Value*maxImbalance < float64(m.count) && rise.Value*margin < max(m.fills, 1) {
		t.doubt(fmt.Sprintf(`the sources disagree: %s replies said that they missed the cache, and the counter rose by only %s; `+
			`if another cache answers the misses on %s, name its route with "in_front_of"; otherwise, %s`,
			units.Count(m.count), units.Number(rise.Value), metric.Quote(m.route), remedy), "source: "+t.def.Signal.Source)
	}
}

// databaseMisses are the misses that only the database can have answered.
type databaseMisses struct {
	count int64
	// fills is about the fewest queries that could have answered them all.
	fills   float64
	slowest time.Duration
	// route had the most in one tick.
	route string
}

// missesInScope leaves out the reads of absent keys, which a Bloom filter answers.
//
// Only misses that wait at the same time can share a fill. At 1,000/s, one fill of 200ms answers 200 of
// them. If none took over 5ms, then 200 misses need some 40 fills.
func (t *evaluation) missesInScope() (m databaseMisses) {
	plan := &t.rec.Plan
	totals := t.load.byWorkload().totals
	fills, most := make([]float64, len(plan.Workloads)), int64(0)
	for cell := range t.load.unmerged(t.scope) {
		w, planned := workloadOf(t.rec, cell)
		count := cell.HitField - cell.Hits - cell.Degraded - cell.NoValue - cell.Gone - cell.FalseAbsent
		if !planned || count <= 0 || w.Absent || hasCacheBehind(plan, w.Route) {
			continue
		}
		m.count, m.slowest = m.count+count, max(m.slowest, cell.Latency.Max)
		if count > most {
			most, m.route = count, w.Route
		}
		// A hot key's old copy may be served at once, and not as a hit, all through one refresh.
		if w.Type != "hot-key" || totals[cell.Workload].Hits == 0 {
			waiting := float64(cell.Due) * cell.Latency.Max.Seconds() / plan.Tick.Seconds()
			fills[cell.Workload] += float64(count) / (1 + waiting)
			m.fills = max(m.fills, fills[cell.Workload]) // workloads may share keys
		}
	}
	return m
}

// doubtHits keeps a hit field that never said anything but "hit" from passing a min, if the database ran a query for each.
func (t *evaluation) doubtHits() {
	if !t.rec.Plan.Strict || t.Min == nil || t.everMissed() {
		return
	}
	for _, signal := range t.rec.Plan.Signals {
		if !metric.CountsQueries(signal.Name) || signal.Kind != results.Counter || signal.CountsHits {
			continue
		}
		samples := t.samplesOf(signal.Name).good
		if samples.Len() < 2 {
			continue
		}
		hits, queries, contradicted := t.queriesForHits(samples, max(time.Second, t.rec.Plan.Tick, 2*signal.Resolution))
		if contradicted {
			t.doubt(fmt.Sprintf(`the sources disagree: every reply said that it was a hit, yet %s rose by %s for %s; check "hit"; if a hit `+
				`does send queries, add "counts_hits: true" to that signal, or to the database block if there is no such signal`,
				signal.Name, units.Count(int64(queries)), units.Counted(hits, "hit")), "source: "+signal.Source)
			return
		}
	}
}

// everMissed reports whether the hit field has been seen to tell a miss, on the routes that are judged.
func (t *evaluation) everMissed() bool {
	judged := map[string]bool{}
	for i, w := range t.rec.Plan.Workloads {
		judged[w.Route] = judged[w.Route] || t.selected.Has(i)
	}
	for i, w := range t.rec.Plan.Workloads {
		if judged[w.Route] && t.load.byWorkload().toldMiss[i] {
			return true
		}
	}
	return slices.ContainsFunc(t.rec.ExtraReads, func(e results.ExtraReads) bool { return judged[e.Route] && e.Misses > 0 })
}

// queriesForHits reports whether, through most of the scope, there was about a query for each hit that nothing else explains.
// Other work on the database does explain them, and so does any request that was no hit.
func (t *evaluation) queriesForHits(samples metric.Series, width time.Duration) (hits int64, queries float64, contradicted bool) {
	const aboutOne, mostOfScope = 0.8, 0.75
	background := backgroundRate(samples, loadEnd(t.rec), width)
	var belied int64
	for interval := range t.scope.intervals(width) {
		span, all := interval.extent(), t.load.total(interval)
		others := all.Sent - all.Hits
		for _, extra := range extraReadsIn(t.rec, span) {
			others += extra.Sent - extra.Hits
		}
		rise := samples.At(span.To).Value - samples.At(span.From).Value
		judged := t.total(interval).Hits
		hits, queries = hits+judged, queries+rise
		if rise-background*length(span).Seconds()-float64(others*maxImbalance) >= aboutOne*float64(all.Hits) {
			belied += judged
		}
	}
	return hits, queries, hits >= maxImbalance && float64(belied) >= mostOfScope*float64(hits)
}

// backgroundRate is a counter's rate without the load. If it was not sampled after the load, its lowest rate has to do.
func backgroundRate(samples metric.Series, end, width time.Duration) float64 {
	if idle := samples.Idle(end); idle.Len() >= 2 {
		return metric.Between(results.Counter, idle.Item(0), idle.Last())
	}
	lowest := math.Inf(1)
	for interval := range (scope{{To: end}}).intervals(width) {
		span := interval.extent()
		lowest = min(lowest, metric.Between(results.Counter, samples.At(span.From), samples.At(span.To)))
	}
	return lowest
}
