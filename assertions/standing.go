package assertions

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const mostMissing = 20

// standing is how a value that was read relates to one acknowledged write.
// Where several writes could have put the value in, the greatest standing counts.
type standing uint8

const (
	// behind is a value from before the write.
	behind standing = iota
	// unplaced is one that may be from before or after it.
	unplaced
	// ahead is the value of a later write.
	ahead
	// own is the write's value.
	own
)

// ledger is one key's writes, by the value that they put in.
type ledger map[results.Value][]*write

func (k writtenKey) ledger() ledger {
	l := ledger{}
	for _, w := range k.writes {
		if w.Outcome != results.Refused {
			l[w.Value] = append(l[w.Value], w)
		}
	}
	return l
}

// standing places what a look showed against the acknowledged write w.
//
// A value that no write of the run explains is placed by its version. The original
// value with a newer version is not: somebody may have put it back, or changed another field.
func (l ledger) standing(look results.Readout, w *write) standing {
	best, explained := behind, false
	for _, other := range l[look.Value] {
		if other.Sent <= look.Ended {
			best, explained = max(best, standingOf(other, look.Version, w)), true
		}
	}
	switch byVersion := compareVersions(look.Version, w.Version); {
	case explained:
		return best
	case look.Original && byVersion == ahead:
		return unplaced
	case look.Original:
		return behind
	default:
		return byVersion
	}
}

// standingOf places another write, which was read with the given version, against w.
//
// Time comes before versions, since a store that applies writes out of order numbers them
// out of order too. A write that failed may land at any later time, so it is never behind by time.
func standingOf(other *write, readAs results.Version, w *write) standing {
	switch {
	case other == w:
		return own
	case other.Follows(w.Write):
		return ahead
	case other.Outcome == results.Acknowledged && w.Sent >= other.Ended:
		return behind
	case other.Version.Known:
		return compareVersions(other.Version, w.Version)
	}
	return compareVersions(readAs, w.Version)
}

func compareVersions(v, own results.Version) standing {
	switch {
	case !v.Known || !own.Known || v.Number == own.Number:
		return unplaced
	case v.Number < own.Number:
		return behind
	}
	return ahead
}

// writeCount tallies the acknowledged writes that an assertion selects.
type writeCount struct {
	*trial
	acknowledged       int
	missing, undecided cases
	when               results.Span
}

func (c *writeCount) selects(w *write) bool {
	return w.Outcome == results.Acknowledged && c.chosen.Has(w.Workload) && c.scope.contains(w.Due)
}

func (c *writeCount) miss(w *write, words func() string) {
	c.missing.add(words)
	if c.missing.count == 1 {
		c.when = results.Span{From: w.Ended, To: w.Ended}
	}
	c.when = results.Span{From: min(c.when.From, w.Ended), To: max(c.when.To, w.Ended)}
	if len(c.missingWrites) < mostMissing {
		c.missingWrites = append(c.missingWrites, *w.Write)
	}
}

// finding passes only if the bound would hold with every undecided write missing too.
func (c *writeCount) finding(what string, evidence ...string) finding {
	count := float64(c.missing.count)
	f := finding{verdict: Inconclusive, explained: true, when: c.scope.extent(), evidence: append([]string{c.missing.first}, evidence...)}
	if c.missing.count > 0 {
		f.when = c.when
	}
	if c.acknowledged > c.undecided.count {
		f.value = &count
	}
	f.reason = "of " + units.Counted(c.acknowledged, "acknowledged write") + ", " + what + ": " + c.against(count)
	switch {
	case c.tooHigh(count):
		f.verdict = Fail
	case c.acknowledged == 0:
		f.reason = "no samples: no write in the scope was acknowledged"
	case f.value == nil, c.tooHigh(count + float64(c.undecided.count)):
		f.reason = c.undecided.String()
	default:
		f.verdict = Pass
	}
	return f
}

// validateWriteCount refuses what makes no sense for any count of writes, and returns the workloads that it names.
func validateWriteCount(a Assertion, plan results.Plan, problems *problem.List) []results.Workload {
	if a.Every != 0 {
		problems.Addf("every", "%s is one count for the whole scope; remove this key", a.Metric)
	}
	writers := a.writers(plan)
	switch {
	case len(writers) > 0:
	case a.Workload != "":
		problems.Addf("workload", "for %s this selects writes, and %s reads; name a write workload", a.Metric, metric.Quote(a.Workload))
	default:
		problems.Addf("metric", "%s counts writes, and there are none; add a workload of type write", a.Metric)
	}
	return writers
}

func (a Assertion) writers(plan results.Plan) []results.Workload {
	return slices.DeleteFunc(slices.Clone(plan.Workloads), func(w results.Workload) bool {
		return !w.Writes || a.Workload != "" && a.Workload != w.Name
	})
}
