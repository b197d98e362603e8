package compare

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/figures"
	"github.com/cachedrill/cachedrill/results"
)

// differing lists the keys with their values in both runs, which are nil where a run lacks the key.
func differing(keys []string, before, after map[string]string) (all []report.Difference) {
	valueIn := func(values map[string]string, key string) *string {
		value, found := values[key]
		if !found {
			return nil
		}
		return &value
	}
	for _, key := range keys {
		all = append(all, report.Difference{Key: key, Before: valueIn(before, key), After: valueIn(after, key)})
	}
	return all
}

func (p pair) labels() []report.Difference {
	before, after := p.before.Recording.Plan.Labels, p.after.Recording.Plan.Labels
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return before[key] == after[key] })
	return differing(keys, before, after)
}

// notes say what, other than the system under test, could explain a change.
func (p pair) notes() (notes []string) {
	before, after := p.before, p.after
	a, b := before.Recording.Plan, after.Recording.Plan
	differ := func(what, was, is string) {
		if was != is {
			notes = append(notes, fmt.Sprintf("the runs differ in %s: %s before, %s after", what, was, is))
		}
	}
	differ("kind", kind(a), kind(b))
	differ("target", a.Target, b.Target)
	differ("scale", fmt.Sprint(a.Scale), fmt.Sprint(b.Scale))
	dueBefore, dueAfter := due(before.Recording), due(after.Recording)
	for _, w := range a.Workloads {
		was, is := dueBefore[w.Name], dueAfter[w.Name]
		if is > 0 && (figures.Fewer(was, is, slight) || figures.Fewer(is, was, slight)) {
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

// easierTest has a row for each way in which the second run was an easier test than the first,
// such as fewer faults. Its figures may then hold although the system got worse.
func (p pair) easierTest() (rows []report.ComparisonRow) {
	if !p.Margin.Stated {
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
	if was, is := scheduled(a), scheduled(b); figures.Fewer(was, is, max(slight, p.Margin.Share/(1+p.Margin.Share))) {
		spared("requests planned", units.Count(was), units.Count(is))
	}
	if was, is := len(a.Plan.Steps), len(b.Plan.Steps); is < was {
		spared("chaos steps", units.Count(was), units.Count(is))
	}
	return rows
}

// scheduled leaves out closed loops, whose number of requests is the target's doing.
func scheduled(rec *results.Recording) (requests int64) {
	for cell := range rec.CellList().All() {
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

func due(rec *results.Recording) map[string]int64 {
	byName := map[string]int64{}
	for cell := range rec.CellList().All() {
		byName[rec.Plan.Workloads[cell.Workload].Name] += cell.Due
	}
	return byName
}
