package compare

import (
	"fmt"
	"math"
	"strings"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/units"
	"github.com/cachedrill/cachedrill/results"
)

// differences says what, other than the system under test, could explain a change.
func differences(before, after report.Run) (notes []string) {
	a, b := before.Recording.Plan, after.Recording.Plan
	differ := func(what, was, is string) {
		if was != is {
			notes = append(notes, fmt.Sprintf("the runs differ in %s: %s before, %s after", what, was, is))
		}
	}
	differ("kind", kind(a), kind(b))
	differ("target", a.Target, b.Target)
	differ("seed", fmt.Sprint(a.Seed), fmt.Sprint(b.Seed))
	differ("scale", fmt.Sprint(a.Scale), fmt.Sprint(b.Scale))
	differ("duration", units.Duration(a.Duration), units.Duration(b.Duration))
	differ("workloads", workloads(a), workloads(b))
	differ("chaos", steps(a), steps(b))
	dueBefore, dueAfter := due(before.Recording), due(after.Recording)
	for _, w := range a.Workloads {
		was, is := dueBefore[w.Name], dueAfter[w.Name]
		// Random arrivals differ by chance: allow four standard deviations, or 2%.
		if is > 0 && math.Abs(float64(was-is)) > max(4*math.Sqrt(float64(was+is)), 0.02*float64(was)) {
			differ("the load of "+w.Name, units.Count(was)+" requests", units.Count(is))
		}
	}
	for _, doubt := range before.Judgement.Doubts {
		notes = append(notes, "before, "+doubt)
	}
	for _, doubt := range after.Judgement.Doubts {
		notes = append(notes, "after, "+doubt)
	}
	return notes
}

func kind(plan results.Plan) string {
	if plan.Simulated {
		return "simulated"
	}
	return "real"
}

func workloads(plan results.Plan) string {
	var all []string
	for _, w := range plan.Workloads {
		all = append(all, fmt.Sprintf("%s (%s from %s)", w.Name, w.Type, units.Moment(w.Span.From)))
	}
	return listed(all)
}

func steps(plan results.Plan) string {
	var all []string
	for _, s := range plan.Steps {
		all = append(all, fmt.Sprintf("%s (%s, %s to %s)", s.Name, s.Type, units.Moment(s.Span.From), units.Moment(s.Span.To)))
	}
	return listed(all)
}

func listed(all []string) string {
	if len(all) == 0 {
		return "none"
	}
	return strings.Join(all, " and ")
}

func due(rec *results.Recording) map[string]int64 {
	byName := map[string]int64{}
	for _, cell := range rec.Cells {
		byName[rec.Plan.Workloads[cell.Workload].Name] += cell.Due
	}
	return byName
}
