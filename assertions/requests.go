package assertions

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func validateLatency(a Assertion, _ results.Plan, problems *problem.List) {
	switch {
	case a.Percentile == 0:
		problems.Addf("percentile", "latency needs a percentile above 0; add one such as 99, or 100 for the slowest request")
	case !(a.Percentile > 0 && a.Percentile <= 100):
		problems.Addf("percentile", "%v is not a percentile; write one above 0 and up to 100, such as 99.9", a.Percentile)
	case a.Percentile < 1:
		problems.Addf("percentile", "%v would bound only the fastest requests; percentiles run to 100, so write 99 for the slowest in a hundred", a.Percentile)
	}
	if a.Max != nil && a.Max.Value == 0 {
		problems.Addf("max", "no request takes no time, so this cannot pass; raise it")
	}
}

// The percentile is the nearest rank among all requests due. One that timed out, was dropped or
// was lost exceeds every bound, so with 2 timeouts in 100 requests no bound on p99 can pass.
//
// It fails only if the target's share alone breaks the bound: service time, with its timeouts and
// drops, and with every lost request taken to be instant. If replies take 10ms and the generator
// sent them 200ms late, max: 100ms is inconclusive. So it is if they waited in a queue that such lag left.
//
// A histogram knows a percentile only to its bucket, so a bound inside that
// bucket is neither kept nor broken. And a refused connection is quick, so
// nothing passes unless some request got an expected reply.
func judgeLatency(t *evaluation) {
	bound := toDuration(t.Max.Value)
	var latency, service, lag results.Distribution
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		latency.Reset()
		service.Reset()
		lag.Reset()
		for cell := range t.cells(interval) {
			latency.Add(cell.Latency)
			service.Add(cell.Service)
			lag.Add(cell.Lag)
		}
		rank, unanswered := results.NearestRank(t.Percentile, c.Due), metric.Unanswered(c)
		seen := rankIn(&latency, rank)
		// A request that is neither timed nor unanswered was lost, and ranks as the fastest.
		bunched, _ := metric.ErrorRatio.FromBunching(&t.rec.Plan, c)
		targetRank := rank - max(0, c.Due-unanswered-service.Count()) - t.displaced(interval) - min(bunched, unanswered)
		targetOnly := rankIn(&service, targetRank)
		if !targetOnly.endless {
			targetOnly = rankIn(&service, targetRank-t.behindBacklog(interval, bound))
		}

		f.value, f.atLeast = new(seen.most.Seconds()), seen.endless
		figure := t.percentileName() + " " + between(f.when)
		if seen.endless {
			f.value = new(max(latency.Max(), bound).Seconds())
		}
		f.evidence = []string{describeCounts(c), fmt.Sprintf("%s of service time %s, of the generator's lag %s", t.percentileName(),
			units.Duration(service.Percentile(t.Percentile)), units.Duration(lag.Percentile(t.Percentile)))}

		switch {
		case targetOnly.endless:
			f.verdict = Fail
			f.reason = fmt.Sprintf("%s exceeds every bound: %s timed out or were dropped", figure, outOf(unanswered, c.Due))
		case seen.over(bound) && targetOnly.over(bound):
			f.verdict, f.reason = Fail, figure+" was "+t.against(*f.value)
			if seen.endless {
				f.reason = fmt.Sprintf("%s was at least %s, over the bound of %s", figure, units.Duration(targetOnly.least), t.Max)
			}
		case seen.over(bound) && targetOnly.within(bound):
			f.reason = fmt.Sprintf("%s was over the bound of %s only through the generator's own lag or losses", figure, t.Max)
		case !seen.within(bound):
			f.reason = fmt.Sprintf("%s was too close to the bound of %s to tell: times are kept to within 1%%", figure, t.Max)
		case metric.Answered(c) == 0:
			f.reason = "no request got an expected reply " + between(f.when)
			f.evidence[1] = topCauses(c.Causes)
		case t.rec.Plan.Strict && !rankIn(&latency, rankOfFullAnswers(t.Percentile, c)).within(bound):
			f.reason = fmt.Sprintf("%s was within the bound of %s only through replies without their content: %s had no value, and %s failed",
				figure, t.Max, units.Counted(c.NoValue, "read"), units.Counted(c.Failed+c.Unexpected, "request"))
			if c.NoValue > 0 {
				f.reason += `; point "value" at a field that every full answer has, or mark fallbacks with "degraded"`
			}
		default:
			f.verdict, f.reason = Pass, figure+" was "+t.against(*f.value)
		}
		return f
	})
}

// rankOfFullAnswers is the worst that a percentile's rank can be once no reply without content counts as quick.
// Errors, which error_ratio bounds, are left out. A reply that only lacks its value is no error there, so here it never ends.
// Of 100 requests with 50 errors and 2 without a value, the median is at worst the 77th.
func rankOfFullAnswers(percentile float64, c results.Counts) int64 {
	errors := c.Failed + c.Unexpected
	return errors + results.NearestRank(percentile, c.Due-errors) + c.NoValue
}

// ranked is what is known of the duration at one rank.
type ranked struct {
	least, most time.Duration
	// endless is set if the rank falls on a request that never ended.
	endless bool
}

func rankIn(d *results.Distribution, rank int64) ranked {
	switch {
	case rank <= 0:
		return ranked{}
	case rank > d.Count():
		return ranked{endless: true}
	}
	least, most := d.Rank(rank)
	return ranked{least: least, most: most}
}

func (r ranked) over(bound time.Duration) bool   { return r.endless || r.least > bound }
func (r ranked) within(bound time.Duration) bool { return !r.endless && r.most <= bound }

// fraction is a ratio or a rate over one interval.
type fraction struct{ count, of float64 }

// plus is what the figure would be if n more requests were counted.
func (fr fraction) plus(n int64) float64 { return (fr.count + float64(n)) / fr.of }

func (t *evaluation) fraction(interval scope) (sum fraction) {
	took := interval.length()
	for _, piece := range t.load.kept(interval) {
		count, of := t.selected.Fraction(metric.CellsIn(t.load.selected, piece), took)
		sum, took = fraction{sum.count + count, sum.of + of}, 0
	}
	return sum
}

// judgeFraction judges a ratio or a rate. Unknown requests are those that may or may not
// belong in its count, such as those that the generator lost: they never count against
// the target. With 90 hits and 4 lost of 100, min: 95% fails, and min: 93% is inconclusive.
func (t *evaluation) judgeFraction(f finding, interval scope, c results.Counts, unknown int64) (finding, fraction) {
	fr := t.fraction(interval)
	if fr.of == 0 {
		f.reason = fmt.Sprintf("no samples: no request counted for %s %s", t.Metric, between(f.when))
		return f, fr
	}
	f.value = new(fr.plus(0))
	f.reason = t.figure(f)
	f.evidence = []string{outOf(int64(fr.count), c.Due) + " " + t.def.Verb + "; " + describeCounts(c), topCauses(c.Causes)}
	added, taken := t.def.FromBunching(&t.rec.Plan, c)
	switch displaced := t.displaced(interval); {
	case t.tooHigh(fr.plus(-displaced-added)) || t.tooLow(fr.plus(unknown+displaced+taken)):
		f.verdict = Fail
	case t.holds(*f.value):
		f.verdict = Pass
	case t.tooHigh(fr.plus(-displaced)) || t.tooLow(fr.plus(unknown+displaced)):
		f.reason += ", but the generator bunched up " + units.Counted(c.Bunched.Due, "request") + ", by catching up or with its extra reads, which could explain that"
	case displaced > 0 && t.clockError > 0:
		f.reason += ", but lag or the workers' clocks may have put " + units.Counted(displaced, "request") + " into a fault"
	case displaced > 0:
		f.reason += ", but the generator sent " + units.Counted(displaced, "request") + " late, into the next fault"
	default:
		f.reason += ", but only through requests that the generator lost"
	}
	return f, fr
}

// judgeAllowingForLost passes only if the bound would hold with every lost request counted too.
// With 5 errors and 3 lost of 100, max: 4% fails, max: 6% is inconclusive, and max: 8% is not broken.
func (t *evaluation) judgeAllowingForLost(f finding, interval scope, c results.Counts) (finding, fraction) {
	f, fr := t.judgeFraction(f, interval, c, c.Lost)
	if f.verdict == Pass && t.tooHigh(fr.plus(c.Lost)) {
		f.verdict, f.reason = Inconclusive, f.reason+", but the "+units.Counted(c.Lost, "request")+" that the generator lost could have broken it"
	}
	return f, fr
}

// judgeOrdinary is for any ratio or rate without rules of its own.
func judgeOrdinary(t *evaluation) {
	if !t.selected.Reported(metric.CellsOf(t.load.byWorkload().totals)) {
		t.doubt("no reply ever carried the field that " + t.Metric + " counts")
		return
	}
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		f, _ = t.judgeAllowingForLost(f, interval, c)
		return needReply(f, c)
	})
}

// needReply keeps a target that serves nothing from passing a bound on its replies.
func needReply(f finding, c results.Counts) finding {
	if f.verdict == Pass && metric.Answered(c) == 0 {
		f.verdict, f.reason = Inconclusive, "no request got an expected reply "+between(f.when)
	}
	return f
}

// A reply that lacks the route's value is not counted as an error, but a pass must
// survive its being one: GraphQL and login pages report errors under a 200.
func judgeErrorRatio(t *evaluation) {
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		f, fr := t.judgeAllowingForLost(f, interval, c)
		if f.verdict == Pass && t.tooHigh(fr.plus(c.Lost+c.NoValue)) {
			f.verdict = Inconclusive
			f.reason += fmt.Sprintf(`, but %s had no value in the reply, which may stand for an error; `+
				`point "value" at a field that every full answer has, or mark fallbacks with "degraded"`, units.Counted(c.NoValue, "read"))
		}
		return f
	})
}

func validateHitRatio(a Assertion, plan results.Plan, problems *problem.List) {
	selects := func(w results.Workload) bool { return metric.HitRatio.Selects(plan, a.filter(), w) }
	switch routes := routesRead(a, plan, problems); {
	case len(routes) == 0:
	case !slices.ContainsFunc(routes, func(r results.ReadRoute) bool { return r.Hit }):
		problems.Addf("metric", `read route %s does not say what a hit is; give it "hit", or add a signal named hit_ratio and name no workload or route`, metric.Quote(routes[0].Name))
	case !slices.ContainsFunc(plan.Workloads, selects):
		problems.Addf("metric", `hit_ratio counts reads of existing keys, and there are none; name a workload of absent keys with "workload"`)
	}
}

// routesRead lists the routes of the selected read workloads, and complains if there is none.
func routesRead(a Assertion, plan results.Plan, problems *problem.List) []results.ReadRoute {
	var routes []results.ReadRoute
	for _, w := range plan.Workloads {
		if a.filter().KeepsReads(w) {
			routes = append(routes, plan.ReadRoute(w.Route))
		}
	}
	switch {
	case len(routes) > 0:
	case a.Read != "":
		problems.Addf("read", "no selected workload reads %s; name another route, or remove this key", metric.Quote(a.Read))
	case a.Workload != "":
		problems.Addf("workload", "%s counts reads, and %s writes; name a workload that reads", a.Metric, metric.Quote(a.Workload))
	default:
		problems.Addf("metric", "%s counts reads, and no workload reads; add one that does", a.Metric)
	}
	return routes
}

// A route on which no reply of the whole run carried the hit field gives no
// evidence: a misspelt header looks just like a cache that never hits. Its reads
// can neither break the bound nor help to keep it.
func judgeHitRatio(t *evaluation) {
	t.doubtHits()
	unreadable := t.routesWithoutField()
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		var unknown, lost int64
		var route string
		for cell := range t.cells(interval) {
			if name := t.rec.Plan.Workloads[cell.Workload].Route; unreadable[name] {
				unknown, route = unknown+cell.Due, name
			} else {
				lost += cell.Lost
			}
		}
		f, _ = t.judgeFraction(f, interval, c, lost+unknown)
		if unknown == c.Due {
			f.verdict, f.value = Inconclusive, nil
		}
		if unknown > 0 && (f.verdict == Inconclusive || f.verdict == Pass && t.Max != nil) {
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf(`no reply on %s ever carried the hit field; check the header or path under "hit"`, metric.Quote(route))
			if metric.Answered(t.total(t.wholeRun())) == 0 {
				f.reason = "no request got an expected reply, so none carried the hit field"
			}
		}
		return needReply(f, c)
	})
}

// routesWithoutField marks the read routes on which no reply of the whole run had the metric's field.
func (t *evaluation) routesWithoutField() map[string]bool {
	without := map[string]bool{}
	for _, route := range t.rec.Plan.Reads {
		without[route.Name] = true
	}
	for _, total := range t.load.byWorkload().totals {
		if t.def.Reported(total.Counts) > 0 {
			without[t.rec.Plan.Workloads[total.Workload].Route] = false
		}
	}
	return without
}

func validateDegradedRatio(a Assertion, plan results.Plan, problems *problem.List) {
	routes := routesRead(a, plan, problems)
	if len(routes) > 0 && !slices.ContainsFunc(routes, func(r results.ReadRoute) bool { return r.Degraded }) {
		problems.Addf("metric", `read route %s does not say what a degraded answer is; give it "degraded"`, metric.Quote(routes[0].Name))
	}
}

// Many services leave the degraded flag out of a healthy reply, and a misspelt flag looks the
// same. So on a route where it never came, only the route's value shows that a reply was a
// full answer. Any other reply there can neither break the bound nor help to keep it.
//
// A fallback may have the value too. So a strict run goes by the value only if the assertion says that the flag is optional.
func judgeDegradedRatio(t *evaluation) {
	silent := t.routesWithoutField()
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		unknown, route := t.perhapsDegraded(interval, silent)
		f, fr := t.judgeFraction(f, interval, c, c.Lost+unknown)
		if unknown == c.Due {
			f.verdict, f.value = Inconclusive, nil
		}
		if unknown > 0 && (f.verdict == Inconclusive || f.verdict == Pass && t.tooHigh(fr.plus(unknown))) {
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf(`no reply on %s ever carried the degraded field, and %s had no value to show a full answer; `+
				`check the path under "degraded", or give the route a "value" that fallback answers lack`, metric.Quote(route), units.Counted(unknown, "read"))
			if t.needsFlag() {
				f.reason = fmt.Sprintf(`no reply on %s ever carried the degraded field, so a fallback might not have been recognised; `+
					`check the path under "degraded", or, if only fallbacks carry it, give the route a "value" and this assertion "flag_optional: true"`, metric.Quote(route))
			}
		}
		return needReply(f, c)
	})
	for i, w := range t.rec.Plan.Workloads {
		switch {
		case !t.selected.Has(i):
		case !t.rec.Plan.ReadRoute(w.Route).Degraded:
			t.note(`read route %s has no "degraded", so its reads count as %s degraded`, metric.Quote(w.Route), units.Percent(0))
		case silent[w.Route]:
			t.note(`no reply on %s carried the degraded field: either healthy replies leave it out, or the path under "degraded" is wrong`, metric.Quote(w.Route))
		}
	}
}

func (t *evaluation) needsFlag() bool { return t.rec.Plan.Strict && !t.FlagOptional }

// perhapsDegraded counts the replies that may be fallbacks on silent routes, and names one such route.
func (t *evaluation) perhapsDegraded(interval scope, silent map[string]bool) (count int64, name string) {
	inDoubt := func(cell *results.Cell) int64 {
		route := t.rec.Plan.ReadRoute(t.rec.Plan.Workloads[cell.Workload].Route)
		switch {
		case !route.Degraded || !silent[route.Name]:
			return 0
		case !route.Value || t.needsFlag():
			return metric.Answered(cell.Counts)
		}
		return cell.NoValue
	}
	var lastTick results.Span
	for cell := range t.cells(interval) {
		if n := inDoubt(cell); n > 0 {
			count, lastTick = count+n, results.Span{From: cell.At, To: cell.At + 1}
		}
	}
	for cell := range t.load.unmerged(scope{lastTick}) {
		if t.selected.Has(cell.Workload) && inDoubt(cell) > 0 {
			name = t.rec.Plan.Workloads[cell.Workload].Route
		}
	}
	return count, name
}

func validateFalseAbsent(a Assertion, plan results.Plan, problems *problem.List) {
	if len(routesRead(a, plan, problems)) > 0 && !metric.FalseAbsent.Select(plan, a.filter()).Any() {
		problems.Addf("metric", "false_absent counts reads of existing keys, and the scope has none; select a workload that reads some, or create its keys")
	}
}

// An error is an honest answer and no false "not found", but a pass needs some read to have found
// its key. A reply without the value may be "not found" under a 200, so it cannot help to pass.
func judgeFalseAbsent(t *evaluation) {
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		f, fr := t.judgeFraction(f, interval, c, c.Lost)
		if fr.of == 0 {
			f.reason = "no samples: no read was of a key known to exist " + between(f.when)
			return f
		}
		f.evidence[0] = outOf(c.FalseAbsent, int64(fr.of)) + ` for keys known to exist were told "not found"`
		switch {
		case f.verdict != Pass:
		case t.tooHigh(fr.plus(c.NoValue)):
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf(`%s had no value in the reply, which may stand for "not found"; check the path under "value"`, units.Counted(c.NoValue, "read"))
		case c.Found == 0:
			f.verdict, f.reason = Inconclusive, "no read found an existing key "+between(f.when)
		}
		return f
	})
}
