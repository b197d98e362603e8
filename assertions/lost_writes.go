package assertions

import (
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
		return nil, subject(w.Key, route) + " was not read after the run"
	case a.Stored.Problem != "":
		return nil, because(subject(w.Key, route)+" could not be read after the run", a.Stored.Problem)
	case a.Stored.Hit:
		return nil, subject(w.Key, route) + " came from a cache after the run; point stored_in at an uncached route"
	default:
		return a, ""
	}
}

// A write is lost if it was acknowledged, and the source of truth holds an older
// value after the run and the time allowed for settling. One that a later write
// replaced is not lost, whether or not it was ever stored; nor is one that failed.
//
// A write that is merely slow looks the same in the store. So it is undecided
// while another route still shows it, or if other writes were still arriving
// as the time ran out.
func judgeLostWrites(t *trial) {
	c, all := &writeCount{trial: t}, auditsOf(t.rec)
	arriving := slices.ContainsFunc(t.rec.Audits, func(a results.Audit) bool { return a.Late })
	var held, replaced int
	for _, key := range writtenKeys(t.rec) {
		l := key.ledger()
		for _, w := range key.writes {
			if !c.selects(w) {
				continue
			}
			c.acknowledged++
			audit, lack := all.of(t.rec.Plan, w)
			if audit == nil {
				c.undecided.add(func() string { return lack })
				continue
			}
			words := func() string {
				return fmt.Sprintf("%s was acknowledged for %s at %s, but %s held %s at %s", quoteValue(w.Value), metric.Quote(w.Key),
					units.Moment(w.Ended), metric.Quote(audit.Route), quoteValue(audit.Stored.Value), units.Moment(audit.Stored.Sent))
			}
			switch l.standing(audit.Stored, w) {
			case own:
				held++
			case ahead:
				replaced++
			case unplaced:
				c.undecided.add(func() string { return words() + ", and nothing says which is newer" })
			default:
				if hope := l.hope(audit, w, arriving); hope != "" {
					c.undecided.add(func() string { return words() + "; " + hope })
				} else {
					c.miss(w, words)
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

// hope says why a write that the store lacks may yet arrive, or is empty.
func (l ledger) hope(audit *results.Audit, w *write, arriving bool) string {
	for _, look := range audit.Elsewhere {
		if look.Problem != "" {
			return because("it may be waiting in a cache that could not be read", look.Problem)
		}
		if l.standing(look, w) != behind {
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
// one to show the write cannot vouch for itself.
func (all audits) neverLanded(plan results.Plan, l ledger, w *write) bool {
	audit, _ := all.of(plan, w)
	if audit == nil || slices.Equal(w.seenBy, []string{audit.Route}) {
		return false
	}
	writers := l[audit.Stored.Value]
	return (audit.Stored.Original || len(writers) > 0) && !slices.ContainsFunc(writers, func(other *write) bool {
		return other.Outcome != results.Acknowledged || other.Ended > w.Sent
	})
}
