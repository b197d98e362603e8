package compare

import (
	"fmt"
	"math"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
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
		if is > 0 && beyondChance(was, is) {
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

// beyondChance allows random arrivals four standard deviations, or 2%.
func beyondChance(was, is int64) bool {
	return math.Abs(float64(was-is)) > max(4*math.Sqrt(float64(was+is)), 0.02*float64(was))
}

// easierTest has a row for each way in which the second run was an easier test than the first,
// such as fewer faults. Its figures may then hold although the system got worse.
func (p pair) easierTest() (rows []report.ComparisonRow) {
	if !p.margin.Stated {
		return nil
	}
	spared := func(label, was, is string) {
		row := report.ComparisonRow{Label: label, Before: report.Reading{Text: was}, After: report.Reading{Text: is}, Change: "not the same test"}
		rows = append(rows, p.marked(row, assertions.Inconclusive))
	}
	a, b := p.before.Recording, p.after.Recording
	if a.Plan.Simulated != b.Plan.Simulated {
		spared("kind of run", kind(a.Plan), kind(b.Plan))
	}
	if was, is := scheduled(a), scheduled(b); float64(is)*(1+p.margin.Share) < float64(was) && beyondChance(was, is) {
		spared("requests planned", units.Count(was), units.Count(is))
	}
	if was, is := len(a.Plan.Steps), len(b.Plan.Steps); is < was {
		spared("chaos steps", units.Count(was), units.Count(is))
	}
	return rows
}

// scheduled leaves out closed loops, whose number of requests is the target's doing.
func scheduled(rec *results.Recording) (requests int64) {
	for _, cell := range rec.Cells {
		if !rec.Plan.Workloads[cell.Workload].ClosedLoop {
			requests += cell.Due
		}
	}
	return requests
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
