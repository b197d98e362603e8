package assertions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func validateLostWrites(a Assertion, plan results.Plan, problems *problem.List) {
	if a.Read != "" {
		problems.Addf("read", "lost_writes reads the route that each write names under stored_in; remove this key")
	}
	writers := validateWriteCount(a, plan, problems)
	for _, route := range plan.Writes {
		if route.StoredIn == "" && slices.ContainsFunc(writers, func(w results.Workload) bool { return w.Route == route.Name }) {
			problems.Addf("metric", "nothing says where the writes of %s can be checked; add stored_in to that route, with a read route that goes past the cache", metric.Quote(route.Name))
		}
	}
}

// audits are by key and route.
type audits map[[2]string]*results.Audit

func auditsOf(rec *results.Recording) audits {
	all := audits{}
	for i, a := range rec.Audits {
		all[[2]string{a.Key, a.Route}] = &rec.Audits[i]
	}
	return all
}

// of returns the audit that bears on a write, or else why there is none to go by.
func (all audits) of(plan results.Plan, w *write) (*results.Audit, string) {
	route := plan.WriteRoute(plan.Workloads[w.Workload].Route).StoredIn
	switch a := all[[2]string{w.Key, route}]; {
	case a == nil:
		return nil, keyOnRoute(w.Key, route) + " was not read after the run"
	case a.Stored.Problem != "":
		return nil, because(keyOnRoute(w.Key, route)+" could not be read after the run", a.Stored.Problem)
	case a.Stored.Hit:
		return nil, keyOnRoute(w.Key, route) + " came from a cache after the run; point stored_in at an uncached route"
	default:
		return a, ""
	}
}

// A write is lost if it was acknowledged, and the source of truth holds an older value after the
// run and the time allowed for settling. After writes of "a" and then "b", a stored "a" means that
// "b" was lost. A stored "b" means that neither was, whether or not "a" was ever stored.
//
// A write that is merely slow looks the same in the store. So it is undecided
// while another route still shows it, or if other writes were still arriving
// as the time ran out.
func judgeLostWrites(t *evaluation) {
	c := &writeCount{evaluation: t}
	arriving := slices.ContainsFunc(t.rec.Audits, func(a results.Audit) bool { return a.Late })
	var held, replaced int
	for _, key := range writtenKeys(t.rec) {
		l := key.byValue()
		for _, w := range key.writes {
			if !c.takes(key, w) {
				continue
			}
			audit, lack := key.audits.of(t.rec.Plan, w)
			if audit == nil {
				c.undecided.add(func() string { return lack })
				continue
			}
			words := func() string {
				return fmt.Sprintf("%s was acknowledged for %s at %s, but %s held %s at %s", quoteValue(w.Value), metric.Quote(w.Key),
					units.Moment(w.Ended), metric.Quote(audit.Route), quoteValue(audit.Stored.Value), units.Moment(audit.Stored.Sent))
			}
			switch l.compare(audit.Stored, w) {
			case same:
				held++
			case newer:
				replaced++
			case unordered:
				c.undecided.add(func() string { return words() + ", and nothing says which is newer" })
			default:
				if slow := l.whyOnlySlow(audit, w, arriving); slow != "" {
					c.undecided.add(func() string { return words() + "; " + slow })
				} else {
					c.miss(w, func() string { return withReply(words(), key.audits.replyTo(t.rec.Plan, w)) })
				}
			}
		}
	}
	if replaced > 0 {
		t.note("%s had been replaced by later ones when lost_writes was checked, which would hide their loss; write each key once to check them all", units.Counted(replaced, "write"))
	}
	t.report(c.finding("lost", fmt.Sprintf("%s stored, %s replaced by a later write, %s undecided",
		units.Count(held), units.Count(replaced), units.Count(c.undecided.count))))
}

// whyOnlySlow says why a write that the store lacks may yet arrive, or is empty.
func (l writesByValue) whyOnlySlow(audit *results.Audit, w *write, arriving bool) string {
	for _, read := range audit.Elsewhere {
		if read.Problem != "" {
			return because("it may be waiting in a cache that could not be read", read.Problem)
		}
		if l.compare(read, w) != older {
			return "a cache still has it or a later value, so it may only be slow: raise settle"
		}
	}
	if arriving {
		return "other writes were still arriving, so it may only be slow: raise settle"
	}
	return ""
}

// neverLanded reports whether the source of truth shows that a failed write took no effect:
// after the run it held a value from before the write was sent. A route that is the only
// one to show the write is no proof, since it may be the stale one.
func (all audits) neverLanded(plan results.Plan, l writesByValue, w *write) bool {
	audit, _ := all.of(plan, w)
	if audit == nil || slices.Equal(w.seenBy, []string{audit.Route}) {
		return false
	}
	return l.predates(audit.Stored, w)
}

// predates reports whether a read returned a value from before the write was sent.
func (l writesByValue) predates(read results.Readout, w *write) bool {
	writers := l[read.Value]
	return (read.Original || len(writers) > 0) && !slices.ContainsFunc(writers, func(other *write) bool {
		return other.Outcome != results.Acknowledged || other.Ended > w.Sent
	})
}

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
func judgeMissedOwnWrites(t *evaluation) {
	c := &writeCount{evaluation: t}
	var unreadable occurrences
	for _, key := range writtenKeys(t.rec) {
		l := key.byValue()
		for _, w := range key.writes {
			if !c.takes(key, w) {
				continue
			}
			route, read := t.rec.Plan.Workloads[w.Workload].ReadBack, cmp.Or(w.ReadBack, &results.Readout{Problem: "the run ended first"})
			if read.Problem != "" {
				unreadable.add(func() string { return because(keyOnRoute(w.Key, route)+" could not be read back", read.Problem) })
				continue
			}
			words := func() string {
				return fmt.Sprintf("%s returned %s right after %s was acknowledged at %s",
					keyOnRoute(w.Key, route), quoteValue(read.Value), quoteValue(w.Value), units.Moment(w.Ended))
			}
			switch order := l.compare(*read, w); {
			case order == older, read.Value.Absent && len(l[read.Value]) == 0:
				c.miss(w, words)
			case order == unordered:
				c.undecided.add(func() string { return words() + ", and nothing says which is newer" })
			}
		}
	}
	if overOnePercent(int64(unreadable.count), int64(c.acknowledged)) {
		c.undecided = occurrences{cmp.Or(c.undecided.first, unreadable.first), c.undecided.count + unreadable.count}
	}
	t.report(c.finding("missed by the read that followed", unreadable.String()))
}

const maxMissing = 20

// ordering says whether a value that was read is older or newer than one acknowledged write.
// Where several writes could have put the value in, the greatest ordering counts.
type ordering uint8

const (
	// older is a value from before the write.
	older ordering = iota
	// unordered is one that may be from before or after it.
	unordered
	// newer is the value of a later write.
	newer
	// same is the write's value.
	same
)

// writesByValue is one key's writes, by the value that they put in.
type writesByValue map[results.Value][]*write

func (k writtenKey) byValue() writesByValue {
	l := writesByValue{}
	for _, w := range k.writes {
		if w.Outcome != results.Refused {
			l[w.Value] = append(l[w.Value], w)
		}
	}
	return l
}

// compare compares what a read returned with the acknowledged write w.
//
// A value that no write of the run explains is ordered by its version. The original
// value with a newer version is not: somebody may have put it back, or changed another field.
func (l writesByValue) compare(read results.Readout, w *write) ordering {
	best, explained := older, false
	for _, other := range l[read.Value] {
		if other.Sent <= read.Ended {
			best, explained = max(best, compareWrites(other, read.Version, w)), true
		}
	}
	switch byVersion := compareVersions(read.Version, w.Version); {
	case explained:
		return best
	case read.Original && byVersion == newer:
		return unordered
	case read.Original:
		return older
	default:
		return byVersion
	}
}

// compareWrites compares another write, which was read with the given version, with w.
//
// Time comes before versions, since a store that applies writes out of order numbers them
// out of order too. A write that failed may land at any later time, so it is never older by time.
func compareWrites(other *write, readAs results.Version, w *write) ordering {
	switch {
	case other == w:
		return same
	case other.Follows(w.Write):
		return newer
	case other.Outcome == results.Acknowledged && w.Sent >= other.Ended:
		return older
	case other.Version.Known:
		return compareVersions(other.Version, w.Version)
	}
	return compareVersions(readAs, w.Version)
}

func compareVersions(v, other results.Version) ordering {
	switch {
	case !v.Known || !other.Known || v.Number == other.Number:
		return unordered
	case v.Number < other.Number:
		return older
	}
	return newer
}

// writeCount tallies the acknowledged writes that an assertion selects.
type writeCount struct {
	*evaluation
	acknowledged       int
	missing, undecided occurrences
	when               results.Span
	discards           discards
}

// takes counts a write, and reports whether it is one to judge.
func (c *writeCount) takes(key writtenKey, w *write) bool {
	if !c.selected.Has(w.Workload) || !c.scope.contains(w.Due) {
		return false
	}
	c.discards.all++
	switch {
	case w.turnedDown():
		c.discards.refused.add(func() string { return key.audits.describeRefusal(c.rec.Plan, w) })
	case w.Outcome != results.Acknowledged:
		c.discards.failed++
	default:
		c.acknowledged++
		return true
	}
	return false
}

func (c *writeCount) miss(w *write, words func() string) {
	c.missing.add(words)
	if c.missing.count == 1 {
		c.when = results.Span{From: w.Ended, To: w.Ended}
	}
	c.when = results.Span{From: min(c.when.From, w.Ended), To: max(c.when.To, w.Ended)}
	if len(c.missingWrites) < maxMissing {
		c.missingWrites = append(c.missingWrites, *w.Write)
	}
}

// finding passes only if the bound would hold with every undecided write missing too.
// With 1 missing and 2 undecided, max: 0 fails, max: 2 is inconclusive, and max: 3 passes.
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
	switch doubt := c.discards.doubt(c.rec.Plan); {
	case c.tooHigh(count):
		f.verdict = Fail
	case doubt != "":
		f.reason = doubt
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
