package assertions

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func validateFalseAbsent(a Assertion, plan results.Plan, problems *problem.List) {
	if len(routesRead(a, plan, problems)) > 0 && !metric.FalseAbsent.Select(plan, a.filter()).Any() {
		problems.Addf("metric", "false_absent counts reads of existing keys, and the scope has none; select a workload that reads some, or create its keys")
	}
}

// An error is an honest answer and no false "not found", but a pass needs some read to have found
// its key. A reply without the value may be "not found" under a 200, so it cannot help to pass.
func judgeFalseAbsent(t *trial) {
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		f, fr := t.judgeFraction(f, interval, c, c.Lost)
		if fr.of == 0 {
			f.reason = "no samples: no read was of a key known to exist " + between(f.when)
			return f
		}
		f.evidence[0] = share(c.FalseAbsent, int64(fr.of)) + ` for keys known to exist were told "not found"`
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
