package assertions

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

const falseAbsentName = "false_absent"

var falseAbsentMetric = metric{
	units:    []Unit{Ratio},
	selects:  selectsExistingReads,
	validate: validateFalseAbsent,
	judge:    judgeFalseAbsent,
}

// A workload of absent keys comes to read existing ones only if the run creates some.
func selectsExistingReads(a Assertion, plan results.Plan, w results.Workload) bool {
	return selectsReads(a, plan, w) &&
		(!w.Absent || w.Type == "hot-key" && slices.ContainsFunc(plan.Workloads, func(other results.Workload) bool { return other.Writes && other.Absent }))
}

func validateFalseAbsent(a Assertion, plan results.Plan, problems *problem.List) {
	refuseMin(a, problems)
	counts := func(w results.Workload) bool {
		return (a.Workload == "" || w.Within(a.Workload)) && selectsExistingReads(a, plan, w)
	}
	if len(routesRead(a, plan, problems)) > 0 && !slices.ContainsFunc(plan.Workloads, counts) {
		problems.Addf("metric", "false_absent counts reads of existing keys, and the scope has none; select a workload that reads some, or create its keys")
	}
}

// The false-absent ratio is reads that were told "not found" for a key known to
// exist, over reads due of such keys.
//
// A key that the run creates is known to exist for reads sent after the create was
// acknowledged. There is no grace, since an outdated filter and a lagging replica
// tell the reader the same untruth; a scope can allow for one. A key that the run
// deletes is known to exist for reads that ended before the delete was sent.
//
// An error is an honest answer, but a pass needs some read to have found its key.
// A reply without the value may be "not found" under a 200, so it cannot help to pass.
func judgeFalseAbsent(t *trial) {
	t.judgeRequests(func(interval scope, c results.Counts) finding {
		var existing, found int64
		for cell := range t.cells(interval) {
			due := cell.Due - cell.Gone
			if t.rec.Plan.Workloads[cell.Workload].Absent {
				due = cell.Created
			}
			existing, found = existing+due, found+cell.Found
		}
		if existing == 0 {
			return finding{verdict: Inconclusive, reason: "no samples: no read was of a key known to exist " + between(interval.extent())}
		}
		c.Due = existing
		f := t.judgePortion(portion{count: c.FalseAbsent, least: c.FalseAbsent, most: c.FalseAbsent + c.Lost}, interval, c)
		f.evidence = []string{fmt.Sprintf(`%s for keys known to exist were told "not found"`, share(c.FalseAbsent, existing)), commonest(c.Causes)}
		switch {
		case f.verdict != Pass:
		case t.tooHigh(float64(c.FalseAbsent+c.NoValue) / float64(existing)):
			f.verdict = Inconclusive
			f.reason = fmt.Sprintf(`%s had no value in the reply, which may stand for "not found"; check the path under "value"`, units.Counted(c.NoValue, "read"))
		case found == 0:
			f.verdict, f.reason = Inconclusive, "no read found an existing key "+between(interval.extent())
		}
		return f
	})
}
