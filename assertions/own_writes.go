package assertions

import (
	"cmp"
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func validateMissedOwnWrites(a Assertion, plan results.Plan, problems *problem.List) {
	writers := validateWriteCount(a, plan, problems)
	if len(writers) > 0 && !metric.MissedOwnWrites.Select(plan, a.filter()).Any() {
		problems.Addf("metric", "no selected write is read back; add read_back: %s to the workload %s", cmp.Or(a.Read, "READ_ROUTE"), metric.Quote(writers[0].Name))
	}
}

// A writer misses their own write if the read that follows its acknowledgement returns
// an older value, or a "not found" that no delete explains. A later write's value is no miss.
//
// An error is an honest answer, but shows nothing. Up to 1% of them are let through.
func judgeMissedOwnWrites(t *trial) {
	c := &writeCount{trial: t}
	var blind cases
	for _, key := range writtenKeys(t.rec) {
		l := key.ledger()
		for _, w := range key.writes {
			if !c.selects(w) {
				continue
			}
			c.acknowledged++
			route, look := t.rec.Plan.Workloads[w.Workload].ReadBack, cmp.Or(w.ReadBack, &results.Readout{Problem: "the run ended first"})
			if look.Problem != "" {
				blind.add(func() string { return because(subject(w.Key, route)+" could not be read back", look.Problem) })
				continue
			}
			words := func() string {
				return fmt.Sprintf("%s returned %s right after %s was acknowledged at %s",
					subject(w.Key, route), quoteValue(look.Value), quoteValue(w.Value), units.Moment(w.Ended))
			}
			switch stands := l.standing(*look, w); {
			case stands == behind, look.Value.Absent && len(l[look.Value]) == 0:
				c.miss(w, words)
			case stands == unplaced:
				c.undecided.add(func() string { return words() + ", and nothing says which is newer" })
			}
		}
	}
	if overOnePercent(int64(blind.count), int64(c.acknowledged)) {
		c.undecided = cases{cmp.Or(c.undecided.first, blind.first), c.undecided.count + blind.count}
	}
	t.report(c.finding("missed by the read that followed", blind.String()))
}
