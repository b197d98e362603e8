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
	signal results.Signal
	// cost is how many queries an extra read causes if it is no hit, or 0 if the run does not show that.
	cost float64
}

// amount is a number that is known only to lie in a range.
type amount struct{ least, most float64 }

func newOverhead(rec *results.Recording, signal results.Signal, samples metric.Series) overhead {
	o := overhead{rec: rec, signal: signal}
	if metric.CountsQueries(signal.Name) && len(rec.ExtraReads) > 0 {
		o.cost = o.measureCost(samples)
	}
	return o
}

// measureCost compares the seconds that had extra reads with those that had none. If a workload's read that is no hit
// takes three queries, and each extra one adds three, that is their cost. Other work on the database would make the two differ.
func (o overhead) measureCost(samples metric.Series) float64 {
	type sum struct{ queries, workload, extra float64 }
	var with, without sum
	for interval := range (scope{{To: loadEnd(o.rec)}}).intervals(max(time.Second, 2*o.signal.Resolution)) {
		first, last := samples[samples.Nearest(interval[0].From)], samples[samples.Nearest(interval[0].To)]
		n := o.count([]results.Span{{From: first.At, To: last.At}})
		into, extra := &without, n.misses+n.unmarked+n.stored
		if extra+n.atEdge > 0 {
			into = &with
		}
		*into = sum{into.queries + last.Value - first.Value, into.workload + n.workload, into.extra + extra}
	}
	near := func(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*b }
	if near(with.queries+without.queries, with.workload+with.extra+without.workload, 0.05) {
		return 1 // which needs no second without extra reads
	}
	if without.workload == 0 || with.extra == 0 {
		return 0
	}
	usual := without.queries / without.workload
	added := (with.queries - usual*with.workload) / with.extra
	if usual < 1 || !near(added, usual, 0.2) {
		return 0
	}
	return min(added, usual)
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
		for cell := range (scope{ticks}).cellsIn(o.rec) {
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

// extraReadsIn returns those whose tick starts within span.
func extraReadsIn(rec *results.Recording, span results.Span) []results.ExtraReads {
	firstFrom := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(rec.ExtraReads, at, func(e results.ExtraReads, at time.Duration) int { return cmp.Compare(e.At, at) })
		return i
	}
	return rec.ExtraReads[firstFrom(span.From):firstFrom(max(span.From, span.To))]
}

// partOf is the run's own part of a counter's rise.
func (o overhead) partOf(rise metric.Increase) (own amount) {
	// maxCost keeps one request from explaining any number of queries, when the workload has only hits.
	const maxCost = 20
	n := o.count(rise.Spans)
	if !metric.CountsQueries(o.signal.Name) {
		// Whatever it counts, an extra read is taken to cause no more of it than any other request.
		return amount{most: rise.Value * n.allExtra / (n.allExtra + max(n.allWorkload, 1))}
	}
	sure, perhaps := n.misses, n.unmarked+n.stored
	switch {
	case o.cost > 0:
		sure, perhaps = sure+perhaps, 0
	case o.signal.Primary:
		sure, perhaps = sure+n.stored, n.unmarked
	}
	// A write may read its row first. A counter that takes in writes is there to count them.
	if o.signal.WithoutWrites {
		perhaps += n.writes
	}
	// With fewer queries than that, misses have shared their fills.
	each := rise.Value / max(n.workload+sure, 1)
	own.least = sure * min(each, max(o.cost, 1))
	average := rise.Value / max(n.workload+sure+perhaps, 1)
	own.most = (sure + perhaps + n.atEdge) * max(min(average, maxCost), o.cost, 1)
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
