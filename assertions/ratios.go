package assertions

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

var (
	errorRatioMetric = metric{
		units:       []Unit{Ratio},
		selects:     selectsRequests,
		validate:    func(Assertion, results.Plan, *problem.List) {},
		judge:       judgeErrorRatio,
		countsDrops: true,
	}
	hitRatioMetric = metric{
		units:       []Unit{Ratio},
		selects:     selectsCacheReads,
		validate:    validateHitRatio,
		judge:       judgeHitRatio,
		countsDrops: true,
	}
	degradedRatioMetric = metric{
		units:    []Unit{Ratio},
		selects:  selectsReads,
		validate: validateDegradedRatio,
		judge:    judgeDegradedRatio,
	}
)

// portion is the numerator of a ratio whose denominator is the requests due.
type portion struct {
	// noun says what is counted: "were hits".
	noun string
	// count is what the metric's definition gives.
	count int64
	// least and most are what it could have been, had the generator lost nothing.
	least, most int64
}

// Nobody knows what the target would have done with a request that the generator
// lost. So a ratio fails only if it is broken even when all of those go the
// target's way, and passes only if it holds as its definition counts them.
func (t *trial) judgePortion(p portion, interval scope, c results.Counts) finding {
	of := func(n int64) float64 { return float64(n) / float64(c.Due) }
	f := finding{
		verdict:  Inconclusive,
		value:    new(of(p.count)),
		reason:   fmt.Sprintf("%s %s was %s", t.Metric, between(interval.extent()), t.against(of(p.count))),
		evidence: []string{share(p.count, c.Due) + " " + p.noun + "; " + fate(c), commonest(c.Causes)},
	}
	switch displaced := t.displaced(interval); {
	case t.tooHigh(of(p.least-displaced)) || t.tooLow(of(p.most+displaced)):
		f.verdict = Fail
	case t.holds(of(p.count)):
		f.verdict = Pass
	case displaced > 0 && t.unsure > 0:
		f.reason += ", but lag or the workers' clocks may have put " + units.Counted(displaced, "request") + " into a fault"
	case displaced > 0:
		f.reason += ", but the generator sent " + units.Counted(displaced, "request") + " late, into the next fault"
	default:
		f.reason += ", but only through requests that the generator lost"
	}
	return f
}

// needReply keeps a target that serves nothing from passing a bound on its replies.
func needReply(f finding, interval scope, c results.Counts) finding {
	if f.verdict == Pass && answered(c) == 0 {
		f.verdict, f.reason = Inconclusive, "no request got an expected reply "+between(interval.extent())
	}
	return f
}

// The error ratio is transport errors, timeouts, drops and unexpected statuses
// over requests due, reads and writes alike. A lost request is not in the figure,
// since the target never failed it, but a pass must survive its being an error.
// So it is with a reply that lacks the route's value: GraphQL and login pages report errors under a 200.
func judgeErrorRatio(t *trial) {
	t.judgeRequests(func(interval scope, c results.Counts) finding {
		targets := c.Errors() + c.Dropped
		p := portion{noun: "failed", count: targets, least: targets, most: targets + c.Lost}
		f := t.judgePortion(p, interval, c)
		switch {
		case f.verdict != Pass:
		case t.tooHigh(float64(p.most) / float64(c.Due)):
			f.verdict, f.reason = Inconclusive, f.reason+", but the "+units.Counted(c.Lost, "request")+" that the generator lost could have broken it"
		case t.tooHigh(float64(p.most+c.NoValue) / float64(c.Due)):
			f.verdict = Inconclusive
			f.reason += fmt.Sprintf(`, but %s had no value in the reply, which may stand for an error; `+
				`point "value" at a field that every full answer has, or mark fallbacks with "degraded"`, units.Counted(c.NoValue, "read"))
		}
		return f
	})
}

// An absent key cannot be a hit in most caches, so its workload counts only if it is named.
func selectsCacheReads(a Assertion, plan results.Plan, w results.Workload) bool {
	return selectsReads(a, plan, w) && readRoute(plan, w.Route).Hit && (!w.Absent || a.Workload == w.Name)
}

func validateHitRatio(a Assertion, plan results.Plan, problems *problem.List) {
	switch routes := routesRead(a, plan, problems); {
	case len(routes) == 0:
	case !slices.ContainsFunc(routes, func(r results.ReadRoute) bool { return r.Hit }):
		problems.Addf("metric", `read route %s does not say what a hit is; give it "hit", or add a signal named hit_ratio and name no workload or route`, quote(routes[0].Name))
	case !slices.ContainsFunc(plan.Workloads, func(w results.Workload) bool { return selectsCacheReads(a, plan, w) }):
		problems.Addf("metric", `hit_ratio counts reads of existing keys, and there are none; name a workload of absent keys with "workload"`)
	}
}

// routesRead lists the routes of the selected read workloads, and complains if there is none.
func routesRead(a Assertion, plan results.Plan, problems *problem.List) []results.ReadRoute {
	var routes []results.ReadRoute
	for _, w := range plan.Workloads {
		if (a.Workload == "" || a.Workload == w.Name) && selectsReads(a, plan, w) {
			routes = append(routes, readRoute(plan, w.Route))
		}
	}
	switch {
	case len(routes) > 0:
	case a.Read != "":
		problems.Addf("read", "no selected workload reads %s; name another route, or remove this key", quote(a.Read))
	case a.Workload != "":
		problems.Addf("workload", "%s counts reads, and %s writes; name a workload that reads", a.Metric, quote(a.Workload))
	default:
		problems.Addf("metric", "%s counts reads, and no workload reads; add one that does", a.Metric)
	}
	return routes
}

// The hit ratio is hits over reads due, on routes that define a hit. Errors and
// degraded answers are not hits.
//
// A route on which no reply of the whole run carried the hit field gives no
// evidence: a misspelt header looks just like a cache that never hits. Its reads
// can neither break the bound nor help to keep it.
func judgeHitRatio(t *trial) {
	blind := t.routesWithout(func(c results.Counts) int64 { return c.HitField })
	t.judgeRequests(func(interval scope, c results.Counts) finding {
		var unknown, lost int64
		var route string
		for cell := range t.cells(interval) {
			if name := t.rec.Plan.Workloads[cell.Workload].Route; blind[name] {
				unknown, route = unknown+cell.Due, name
			} else {
				lost += cell.Lost
			}
		}
		f := t.judgePortion(portion{noun: "were hits", count: c.Hits, least: c.Hits, most: c.Hits + lost + unknown}, interval, c)
		if unknown == c.Due {
			f.verdict, f.value = Inconclusive, nil
		}
		if unknown > 0 && (f.verdict == Inconclusive || f.verdict == Pass && t.Max != nil) {
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf(`no reply on %s ever carried the hit field; check the header or path under "hit"`, quote(route))
			if answered(t.total(t.wholeRun())) == 0 {
				f.reason = "no request got an expected reply, so none carried the hit field"
			}
		}
		return needReply(f, interval, c)
	})
}

// routesWithout marks the read routes on which no reply of the whole run had a field.
func (t *trial) routesWithout(carried func(results.Counts) int64) map[string]bool {
	without := map[string]bool{}
	for _, route := range t.rec.Plan.Reads {
		without[route.Name] = true
	}
	for i := range t.rec.Cells {
		cell, workloads := &t.rec.Cells[i], t.rec.Plan.Workloads
		if carried(cell.Counts) > 0 && cell.Workload >= 0 && cell.Workload < len(workloads) {
			without[workloads[cell.Workload].Route] = false
		}
	}
	return without
}

func validateDegradedRatio(a Assertion, plan results.Plan, problems *problem.List) {
	routes := routesRead(a, plan, problems)
	if len(routes) > 0 && !slices.ContainsFunc(routes, func(r results.ReadRoute) bool { return r.Degraded }) {
		problems.Addf("metric", `read route %s does not say what a degraded answer is; give it "degraded"`, quote(routes[0].Name))
	}
}

// The degraded ratio is degraded answers over reads due. Many services leave the
// flag out of a healthy reply, and a misspelt flag looks the same. So on a route
// where it never came, only the route's value shows that a reply was a full answer.
// Any other reply there can neither break the bound nor help to keep it.
func judgeDegradedRatio(t *trial) {
	silent := t.routesWithout(func(c results.Counts) int64 { return c.DegradedField })
	t.judgeRequests(func(interval scope, c results.Counts) finding {
		unknown, route := t.perhapsDegraded(interval, silent)
		p := portion{noun: "were degraded", count: c.Degraded, least: c.Degraded, most: c.Degraded + c.Lost + unknown}
		f := t.judgePortion(p, interval, c)
		if unknown == c.Due {
			f.verdict, f.value = Inconclusive, nil
		}
		if unknown > 0 && (f.verdict == Inconclusive || f.verdict == Pass && t.tooHigh(float64(c.Degraded+unknown)/float64(c.Due))) {
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf(`no reply on %s ever carried the degraded field, and %s had no value to show a full answer; `+
				`check the path under "degraded", or give the route a "value" that fallback answers lack`, quote(route), units.Counted(unknown, "read"))
		}
		return needReply(f, interval, c)
	})
	for i, w := range t.rec.Plan.Workloads {
		switch {
		case !t.chosen[i]:
		case !readRoute(t.rec.Plan, w.Route).Degraded:
			t.note(`read route %s has no "degraded", so its reads count as %s degraded`, quote(w.Route), units.Percent(0))
		case silent[w.Route]:
			t.note(`no reply on %s carried the degraded field: either healthy replies leave it out, or the path under "degraded" is wrong`, quote(w.Route))
		}
	}
}

// perhapsDegraded counts the replies without a value on silent routes, and names one such route.
func (t *trial) perhapsDegraded(interval scope, silent map[string]bool) (count int64, name string) {
	for cell := range t.cells(interval) {
		route, valueless := readRoute(t.rec.Plan, t.rec.Plan.Workloads[cell.Workload].Route), cell.NoValue
		if !route.Value {
			valueless = answered(cell.Counts)
		}
		if route.Degraded && silent[route.Name] && valueless > 0 {
			count, name = count+valueless, route.Name
		}
	}
	return count, name
}
