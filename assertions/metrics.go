package assertions

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

const (
	latencyName       = "latency"
	errorRatioName    = "error_ratio"
	hitRatioName      = "hit_ratio"
	degradedRatioName = "degraded_ratio"
	staleWindowName   = "stale_window"
	dbQPSName         = "db_qps"
	dbDemandName      = "db_demand"
)

// metric is what differs from one metric to the next. Scopes, intervals and
// the reasons to doubt a pass are common to all.
type metric struct {
	// units are those that a bound may have. None means any.
	units []Unit
	// selects says whether a workload counts, given that the scopes allow it. A signal has none.
	selects func(Assertion, results.Plan, results.Workload) bool
	// validate adds the problems that are particular to the metric.
	validate func(Assertion, results.Plan, *problem.List)
	// judge reports its findings to the trial.
	judge func(*trial)
	// countsDrops is set if a dropped request makes the figure worse.
	countsDrops bool
}

var builtIn = map[string]metric{
	latencyName:       latencyMetric,
	errorRatioName:    errorRatioMetric,
	hitRatioName:      hitRatioMetric,
	degradedRatioName: degradedRatioMetric,
	staleWindowName:   staleWindowMetric,
	falseAbsentName:   falseAbsentMetric,
	leaksName:         leaksMetric,

	lostWritesName:      lostWritesMetric,
	missedOwnWritesName: missedOwnWritesMetric,
}

// metricOf finds the assertion's metric, or says why there is none.
func metricOf(a Assertion, plan results.Plan) (metric, error) {
	own, isBuiltIn := builtIn[a.Metric]
	signal, isSignal := signalNamed(plan, a.Metric)
	switch {
	case isBuiltIn && !isSignal:
		return own, nil
	case isBuiltIn && a.Metric != hitRatioName:
		return metric{}, problem.At("metric", "%s is both a built-in metric and a signal; rename the signal", a.Metric)
	case isBuiltIn && (a.Workload != "" || a.Read != ""):
		return own, nil
	case isSignal:
		return signalMetric(signal), nil
	case a.Metric == dbQPSName:
		return metric{}, problem.At("metric", "db_qps has no source; add a signal named db_qps, or a database with pg_stat_statements")
	case a.Metric == shardShareName:
		return metric{}, problem.At("metric", "shard_share has no source; add cache.url, or a signal named shard_share with scrape, counter and share_by")
	case a.Metric == dbDemandName:
		return metric{}, problem.At("metric", "db_demand has no source; add a signal named db_demand that counts the queries which the application sends or queues")
	}
	known := []string{latencyName, errorRatioName, hitRatioName, degradedRatioName, staleWindowName, falseAbsentName, leaksName, lostWritesName, missedOwnWritesName, dbQPSName, dbDemandName, shardShareName}
	for _, s := range plan.Signals {
		if !slices.Contains(known, s.Name) {
			known = append(known, s.Name)
		}
	}
	return metric{}, problem.At("metric", "there is no metric or signal %s; %s", quote(a.Metric), problem.Suggest(a.Metric, known))
}

func (m metric) isSignal() bool { return m.selects == nil }

// selection marks the workloads that count, by their index in the plan.
type selection []bool

func (m metric) selection(a Assertion, plan results.Plan) selection {
	chosen := make(selection, len(plan.Workloads))
	for i, w := range plan.Workloads {
		chosen[i] = !m.isSignal() && (a.Workload == "" || w.Within(a.Workload)) && m.selects(a, plan, w)
	}
	return chosen
}

func (s selection) has(workload int) bool { return workload >= 0 && workload < len(s) && s[workload] }

// activeIn reports whether the plan has a selected workload running at some time in span.
func (s selection) activeIn(plan results.Plan, span results.Span) bool {
	for i, w := range plan.Workloads {
		if s[i] && w.Span.From < span.To && (w.Span.To > span.From || w.Span.From >= span.From) {
			return true
		}
	}
	return false
}

func selectsRequests(a Assertion, plan results.Plan, w results.Workload) bool {
	return a.Read == "" || selectsReads(a, plan, w)
}

func selectsReads(a Assertion, _ results.Plan, w results.Workload) bool {
	return !w.Writes && (a.Read == "" || a.Read == w.Route)
}

func find[T any](items []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return found, false
}

func signalNamed(plan results.Plan, name string) (results.Signal, bool) {
	return find(plan.Signals, func(s results.Signal) bool { return s.Name == name })
}

func workloadNamed(plan results.Plan, name string) (results.Workload, bool) {
	return find(plan.Workloads, func(w results.Workload) bool { return w.Name == name })
}

func stepNamed(plan results.Plan, name string) (results.PlannedStep, bool) {
	return find(plan.Steps, func(s results.PlannedStep) bool { return s.Name == name })
}

// readRoute returns a route that extracts nothing if there is none of that name.
func readRoute(plan results.Plan, name string) results.ReadRoute {
	route, _ := find(plan.Reads, func(r results.ReadRoute) bool { return r.Name == name })
	return route
}
