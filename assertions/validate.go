package assertions

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// maxIntervals allows a day in tenths of a second.
const maxIntervals = 1_000_000

// Validate refuses an assertion that could not be judged in a run of this plan,
// or could not fail. Its errors are keyed relative to the assertion. It does not
// need plan.Tick.
func (a Assertion) Validate(plan results.Plan) error {
	var problems problem.List
	a.validateNames(plan, &problems)
	a.validateTimes(&problems)
	m, err := metric.Resolve(plan, a.Metric, a.filter())
	if err != nil {
		problems.Add("", err)
		return problems.Err()
	}
	a.validateBounds(m, &problems)
	if a.Percentile != 0 && m != metric.Latency {
		problems.Addf("percentile", "only latency has percentiles; remove this key")
	}
	// The later checks would only repeat the earlier ones' findings in vaguer words.
	if problems.Err() != nil {
		return problems.Err()
	}
	if m.MaxOnly && a.Min != nil {
		problems.Addf("min", "a lower %s is never worse; bound it with max alone", a.Metric)
	}
	if validate := rulesFor(m).validate; validate != nil {
		validate(a, plan, &problems)
	}
	if problems.Err() == nil {
		a.validateScope(m, plan, &problems)
	}
	return problems.Err()
}

func (a Assertion) validateNames(plan results.Plan, problems *problem.List) {
	var workloads, reads, steps []string
	for _, w := range plan.Workloads {
		workloads = append(workloads, w.Name)
	}
	for _, r := range plan.Reads {
		reads = append(reads, r.Name)
	}
	for _, s := range plan.Steps {
		steps = append(steps, s.Name)
	}
	if a.Workload != "" && !slices.Contains(workloads, a.Workload) {
		problems.Addf("workload", "there is no workload %s; %s", metric.Quote(a.Workload), problem.Suggest(a.Workload, workloads))
	}
	if a.Read != "" && !slices.Contains(reads, a.Read) {
		problems.Addf("read", "there is no read route %s; %s", metric.Quote(a.Read), problem.Suggest(a.Read, reads))
	}
	check := func(key, name string, needsSpan bool) {
		switch e, ok := plannedTimeline(plan)(name); {
		case !ok:
			problems.Addf(key, "there is no chaos step or workload %s; %s", metric.Quote(name), problem.Suggest(name, slices.Concat(steps, workloads)))
		case slices.Contains(steps, name) && slices.Contains(workloads, name):
			problems.Addf(key, "%s is both a chaos step and a workload; rename one", metric.Quote(name))
		case needsSpan && length(e.span) <= 0:
			problems.Addf(key, `%s takes no time, so it has no span; give it "for", or use "after"`, metric.Quote(name))
		}
	}
	for i, name := range a.During {
		check(fmt.Sprint("during.", i), name, true)
	}
	for i, name := range a.Except {
		check(fmt.Sprint("except.", i), name, true)
	}
	if a.After != "" {
		check("after", a.After, false)
	}
}

func (a Assertion) validateTimes(problems *problem.List) {
	check := func(key string, d time.Duration) {
		switch {
		case d < 0 || d > units.MaxDuration:
			problems.Addf(key, "%s is out of range; write a time from 0s to a year", d)
		case d%minTick != 0:
			problems.Addf(key, "%s is finer than a run is recorded; write a multiple of %s, such as %s", d, minTick, roundUp(d, minTick))
		}
	}
	check("every", a.Every)
	check("from", a.From)
	check("within", a.Within)
	if a.To != nil {
		check("to", *a.To)
		if *a.To <= a.From {
			problems.Addf("to", "the scope would end at %s and start at %s; make \"to\" later than \"from\"", *a.To, a.From)
		}
	}
	if a.Within != 0 && a.After == "" {
		problems.Addf("within", `"within" counts from the end of something; add "after" with the name of a chaos step or workload`)
	}
}

func (a Assertion) validateBounds(m *metric.Metric, problems *problem.List) {
	valid := func(key string, l *Limit) bool {
		switch {
		case l == nil:
			return true
		case len(m.Units) > 0 && !slices.Contains(m.Units, metric.Unit(l.Unit)) && l.Unit == Number:
			problems.Addf(key, "%s has no unit; %s needs %s", l, a.Metric, Unit(m.Units[0]).example())
		case len(m.Units) > 0 && !slices.Contains(m.Units, metric.Unit(l.Unit)):
			problems.Addf(key, "%s has the wrong unit; %s needs %s", l, a.Metric, Unit(m.Units[0]).example())
		case math.IsNaN(l.Value) || math.IsInf(l.Value, 0) || l.Value < 0 && len(m.Units) > 0:
			problems.Addf(key, "%s can never be %v; write a limit from 0 up", a.Metric, l.Value)
		default:
			return true
		}
		return false
	}
	if minValid, maxValid := valid("min", a.Min), valid("max", a.Max); !minValid || !maxValid {
		return
	}
	// A gauge can be anything. All else starts at 0, and a percentage of requests ends at 100.
	minCanFail := a.Min != nil && (a.Min.Value > 0 || len(m.Units) == 0)
	maxCanFail := a.Max != nil && (a.Max.Value < 1 || !slices.Equal(m.Units, []metric.Unit{metric.Ratio}))
	switch {
	case a.Min == nil && a.Max == nil:
		problems.Addf("", "%s has no bound; add min or max", a.Metric)
	case a.Min != nil && a.Max != nil && a.Min.Unit != a.Max.Unit:
		problems.Addf("max", "min is %s and max is %s; give both the same unit", a.Min, a.Max)
	case a.Min != nil && a.Max != nil && a.Min.Value > a.Max.Value:
		problems.Addf("min", "nothing is at least %s and at most %s; swap min and max", a.Min, a.Max)
	case !maxCanFail && a.Min == nil:
		problems.Addf("max", "%s is never over %s, so this cannot fail; lower it", a.Metric, a.Max)
	case !minCanFail && !maxCanFail:
		problems.Addf("min", "%s is never under %s, so this cannot fail; raise it", a.Metric, a.Min)
	}
}

func (a Assertion) validateScope(m *metric.Metric, plan results.Plan, problems *problem.List) {
	planned, selected := a.plannedScope(plan), m.Select(plan, a.filter())
	active := func(piece results.Span) bool { return activeIn(selected, plan, piece) }
	switch {
	case len(planned) == 0:
		problems.Addf(a.timeScopeKey(), "the scope leaves nothing of the run's %s, so it has no samples; widen it, or lengthen the run", plan.Duration)
	case a.width() > 0 && planned.length()/a.width() > maxIntervals:
		problems.Addf("every", "%s makes over %s intervals; widen it", a.width(), units.Count(maxIntervals))
	case m.Source == metric.Samples:
	case !selected.Any() && a.Read != "":
		problems.Addf("read", "no selected workload gives %s samples on %s; name another route, or remove this key", a.Metric, metric.Quote(a.Read))
	case !slices.ContainsFunc(planned, active):
		problems.Addf(a.timeScopeKey(), "no workload that counts for %s runs %s, so it has no samples; move the scope or the workload", a.Metric, between(planned.extent()))
	}
}

// timeScopeKey is the key most likely to blame for an empty scope.
func (a Assertion) timeScopeKey() string {
	switch {
	case a.Within != 0:
		return "within"
	case a.After != "":
		return "after"
	case len(a.Except) > 0:
		return "except"
	case len(a.During) > 0:
		return "during"
	case a.From != 0:
		return "from"
	case a.To != nil:
		return "to"
	}
	return ""
}
