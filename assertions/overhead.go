package assertions

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// overhead tells what the run's own requests added to a signal: its extra reads, and on the primary its writes.
// A figure passes only less what they surely added, and fails only less all that they may have.
//
// With max: 50/s, 40 extra misses and 85 queries pass, since the workload had at most 45. With 40 extra
// reads that do not say whether they missed, it is inconclusive. With 40 extra hits, it fails.
type overhead struct {
	rec    *results.Recording
	load   load
	signal results.Signal
	// cost is the fewest queries that an extra read was seen to cause if it was no hit, or 0 if the run does not show that.
	cost float64
}

// maxCost keeps one request from explaining any number of queries, when the workload has only hits.
const maxCost = 20

// amount is a number that is known only to lie in a range.
type amount struct{ least, most float64 }

func newOverhead(rec *results.Recording, sent load, signal results.Signal, samples metric.Series) overhead {
	o := overhead{rec: rec, load: sent, signal: signal}
	if metric.CountsQueries(signal.Name) && len(rec.ExtraReads) > 0 {
		o.cost = o.measureCost(samples)
	}
	return o
}

// stretch sums up some steps from one sample to the next.
type stretch struct {
	queries, seconds float64
	// These count requests as in requestCounts, and extra all the extra reads that were no hits.
	workload, writes, extra float64
}

func (s *stretch) add(other stretch) {
	*s = stretch{s.queries + other.queries, s.seconds + other.seconds, s.workload + other.workload, s.writes + other.writes, s.extra + other.extra}
}

// stretches sets each burst of extra reads apart from the calm time, which has none.
func (o overhead) stretches(samples metric.Series) (calm stretch, bursts []stretch) {
	inBurst, end := false, loadEnd(o.rec)
	for i := 1; i < samples.Len(); i++ {
		before, after := samples.Item(i-1), samples.Item(i)
		if before.At >= end {
			break
		}
		span := results.Span{From: before.At, To: after.At}
		n := o.count([]results.Span{span})
		step := stretch{after.Value - before.Value, length(span).Seconds(), n.workload, n.writes, n.misses + n.unmarked + n.stored}
		switch {
		case step.extra+n.atEdge == 0:
			calm.add(step)
		case inBurst:
			bursts[len(bursts)-1].add(step)
		default:
			bursts = append(bursts, step)
		}
		inBurst = step.extra+n.atEdge > 0
	}
	return calm, bursts
}

// measureCost finds how far each burst of extra reads lifted the counter above its calm pace, and takes the least.
// A write may set off queries of its own, so some burst must be without one.
func (o overhead) measureCost(samples metric.Series) float64 {
	const tolerance, minReads = 0.05, 8
	calm, bursts := o.stretches(samples)
	all := calm
	for _, burst := range bursts {
		all.add(burst)
	}
	if reads := all.workload + all.extra; math.Abs(all.queries-reads) <= tolerance*reads {
		return 1 // as on a route without a cache, which needs no calm time to tell
	}
	bursts = slices.DeleteFunc(bursts, func(s stretch) bool { return s.extra < minReads })
	if calm.seconds <= 0 || len(bursts) < 2 || !slices.ContainsFunc(bursts, func(s stretch) bool { return s.writes == 0 }) {
		return 0
	}
	var perRead float64
	if calm.workload > 0 {
		perRead = calm.queries / calm.workload
	}
	cost := min(max(perRead, 1), maxCost)
	for _, burst := range bursts {
		usual := max(perRead*burst.workload, calm.queries/calm.seconds*burst.seconds)
		cost = min(cost, (burst.queries-usual)/burst.extra)
	}
	return max(cost, 0)
}

// requestCounts are the requests of some time that may have reached the database.
type requestCounts struct {
	// workload counts its reads that were no hits.
	workload float64
	// These are the extra reads: those that missed the last cache, those that do not tell, and those of the source of truth.
	misses, unmarked, stored float64
	writes                   float64
	// atEdge counts the extra reads that were no hits, and came just before the time.
	atEdge float64
	// These count hits too.
	allWorkload, allExtra float64
	// extraMisses counts the extra reads that missed any cache.
	extraMisses float64
}

func (o overhead) count(spans []results.Span) (n requestCounts) {
	plan := &o.rec.Plan
	if !plan.Strict {
		return n
	}
	for _, span := range spans {
		// Samples are taken just after the edges of ticks.
		ticks := results.Span{From: span.From.Round(plan.Tick), To: span.To.Round(plan.Tick)}
		for cell := range o.load.merged(o.load.all, scope{ticks}) {
			n.allWorkload += float64(cell.Sent)
			if w, _ := workloadOf(o.rec, cell); w.Writes {
				n.writes += float64(cell.Sent)
			} else {
				n.workload += float64(cell.Sent - cell.Hits)
			}
		}
		for _, e := range extraReadsIn(o.rec, ticks) {
			n.allExtra, n.extraMisses = n.allExtra+float64(e.Sent), n.extraMisses+float64(e.Misses)
			switch {
			case slices.ContainsFunc(plan.Writes, func(w results.WriteRoute) bool { return w.StoredIn == e.Route }):
				n.stored += float64(e.Sent - e.Hits)
			case hasCacheBehind(plan, e.Route):
				n.unmarked += float64(e.Sent - e.Hits)
			default:
				n.misses, n.unmarked = n.misses+float64(e.Misses), n.unmarked+float64(e.Sent-e.Hits-e.Misses)
			}
		}
		// A read that was sent just before the time can be counted in it.
		for _, e := range extraReadsIn(o.rec, results.Span{From: ticks.From - plan.Tick, To: ticks.From}) {
			n.atEdge += float64(e.Sent - e.Hits)
		}
	}
	return n
}

// extraReadsIn returns those whose tick starts within span. It leaves out the reads of database.value, which go past the application.
func extraReadsIn(rec *results.Recording, span results.Span) []results.ExtraReads {
	firstFrom := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(rec.ExtraReads, at, func(e results.ExtraReads, at time.Duration) int { return cmp.Compare(e.At, at) })
		return i
	}
	within := slices.Clone(rec.ExtraReads[firstFrom(span.From):firstFrom(max(span.From, span.To))])
	return slices.DeleteFunc(within, func(e results.ExtraReads) bool { return rec.Plan.ReadRoute(e.Route).Name == "" })
}

// partOf is the run's own part of a counter's rise.
func (o overhead) partOf(rise metric.Increase) (own amount) {
	n := o.count(rise.Spans)
	if !metric.CountsQueries(o.signal.Name) {
		// Whatever it counts, an extra read is taken to cause no more of it than any other request.
		return amount{most: rise.Value * n.allExtra / (n.allExtra + max(n.allWorkload, 1))}
	}
	sure, extra := n.misses, n.misses+n.unmarked+n.stored
	if o.signal.Primary {
		sure += n.stored
	}
	// Under one query each, misses have shared their fills.
	own.least = max(sure*min(rise.Value/max(n.workload+sure, 1), 1), extra*o.cost)
	// A write may read its row first. A counter that takes in writes is there to count them.
	if o.signal.WithoutWrites {
		extra += n.writes
	}
	average := rise.Value / max(n.workload+extra, 1)
	own.most = (extra + n.atEdge) * max(min(average, maxCost), o.cost, 1)
	return own
}

// lookupsWithout takes the extra reads out of a cache's own count of hits, where nearly all of them would flatter it.
// A count of fewer lookups than there were requests is of something else, and stays as it is.
func (o overhead) lookupsWithout(rise metric.Increase) metric.Increase {
	const aboutAll = 0.9
	if o.signal.Name != metric.HitRatio.Name {
		return rise
	}
	n := o.count(rise.Spans)
	if extra := n.allExtra - n.stored; rise.Of > extra && rise.Of >= aboutAll*(n.allWorkload-n.writes+extra) {
		rise.Of -= extra
		rise.Value = min(max(rise.Value-(extra-n.extraMisses), 0), max(rise.Of, rise.Value-extra))
	}
	return rise
}

// shareWithout is the busiest part's share if all the extra reads went to it, and if none did.
func (o overhead) shareWithout(rise metric.Increase) amount {
	busiest, extra := rise.ByPart[rise.Busiest()], o.count(rise.Spans).allExtra
	rest := max(rise.Of-extra, 1)
	return amount{least: max(busiest-extra, 0) / rest, most: min(busiest/rest, 1)}
}
