package assertions

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const mostWindows = 20

func validateStaleWindow(a Assertion, plan results.Plan, problems *problem.List) {
	if a.Every != 0 {
		problems.Addf("every", "stale_window is already the worst of all reads; remove this key")
	}
	writes, shown := len(a.writers(plan)) > 0, metric.StaleWindow.Select(plan, a.filter()).Any()
	switch {
	case !writes && a.Workload != "":
		problems.Addf("workload", `for stale_window this selects writes, and %s reads; name a write workload, or select reads with "read"`, metric.Quote(a.Workload))
	case !writes:
		problems.Addf("metric", "nothing goes stale unless it is written; add a workload of type write")
	case !shown && a.Read != "":
		problems.Addf("read", `%s shows none of the writes; give it "value" and list it in the write route's seen_by`, metric.Quote(a.Read))
	case !shown:
		problems.Addf("metric", `no read route shows the writes; give one "value" and list it in the write route's seen_by`)
	}
}

// staleTrial gathers what the histories of all keys and routes show.
type staleTrial struct {
	*trial
	bound     time.Duration
	evictions []eviction
	audits    audits

	// Each of these holds the first case, and how many there were.
	foreign, disorder, unread, unhealed, unseen cases
	refused, uncertain, crowded, masked         cases

	known, keys int
	reads       int64
	// observed is set once some read was sent after a write was known.
	observed  bool
	firstSeen time.Duration
	// The greatest age lies between these, which differ only on many workers.
	leastAge, mostAge time.Duration
}

// cases words the first of any number of like cases.
type cases struct {
	first string
	count int
}

func (c *cases) add(words func() string) {
	c.count++
	if c.count == 1 {
		c.first = words()
	}
}

func (c *cases) String() string {
	if c.count > 1 {
		return fmt.Sprintf("%s (and %s more)", c.first, units.Count(c.count-1))
	}
	return c.first
}

// The stale window is the greatest age of a stale read, over every written key
// and every read route that shows it. Time scopes and "workload" select writes,
// whose reads are followed to the end of the run; "read" selects routes.
//
// An age over the bound fails. Otherwise a pass needs at least one known write,
// an observation of every written key on every route after the bound, every
// value placed, and every stale value seen to heal. A write that failed must have
// been seen, or be shown not to have landed: a commit whose invalidation timed
// out looks just like no commit at all.
func judgeStaleWindow(t *trial) {
	s := &staleTrial{trial: t, bound: toDuration(t.Max.Value), evictions: evictions(t.rec), audits: auditsOf(t.rec), firstSeen: never}
	for _, key := range writtenKeys(t.rec) {
		s.judgeKey(key)
	}
	s.trimWindows()

	for _, warning := range []*cases{&s.refused, &s.uncertain, &s.crowded, &s.masked} {
		if warning.count > 0 {
			t.note("%s", warning)
		}
	}
	t.report(s.finding())
}

func (s *staleTrial) judgeKey(key writtenKey) {
	knownBefore, values := s.known, sync.OnceValue(key.ledger)
	for _, w := range key.writes {
		w.selected = s.chosen.Has(w.Workload) && s.scope.contains(w.Due)
		if w.selected {
			s.count(w, values)
		}
	}
	if s.known > knownBefore {
		s.keys++
	}
	for _, route := range s.rec.Plan.Reads {
		if s.Read == "" || s.Read == route.Name {
			s.judgeHistory(key.historyOn(route.Name))
		}
	}
	if len(s.windows) > 50*mostWindows {
		s.trimWindows()
	}
}

func (s *staleTrial) count(w *write, values func() ledger) {
	switch {
	case w.Outcome == results.Refused:
		s.refused.add(func() string { return because("a write to "+metric.Quote(w.Key)+" was refused", w.Cause) })
	case w.known == never && s.audits.neverLanded(s.rec.Plan, values(), w):
		s.uncertain.add(func() string { return because("a write to "+metric.Quote(w.Key)+" failed and was not stored", w.Cause) })
	case w.known == never:
		s.unseen.add(func() string {
			return because("a write to "+metric.Quote(w.Key)+" failed and was never seen, so it may have landed behind a stale cache", w.Cause)
		})
	default:
		s.known++
	}
}

func (s *staleTrial) trimWindows() {
	slices.SortStableFunc(s.windows, func(a, b StaleWindow) int { return cmp.Compare(b.Age, a.Age) })
	s.windows = s.windows[:min(len(s.windows), mostWindows)]
}

func (s *staleTrial) finding() finding {
	f := finding{verdict: Inconclusive, reason: "no read was stale", explained: true}
	if s.observed {
		f.value, f.when = new(0.0), results.Span{From: s.firstSeen, To: s.firstSeen}
	}
	var age time.Duration
	if len(s.windows) > 0 {
		worst := s.windows[0]
		age = worst.Age
		f.value, f.when = new(age.Seconds()), results.Span{From: worst.Known, To: worst.LastStale}
		f.atLeast = s.unhealed.count > 0
		f.reason = fmt.Sprintf("%s was stale for %s%s", subject(worst.Key, worst.Route), atLeastWords(worst), s.against(age.Seconds()))
		f.evidence = describe(worst)
	}
	f.evidence = append(f.evidence, s.tallyLine(), s.refused.String(), s.uncertain.String(), s.unseen.String())

	switch {
	case s.leastAge > s.bound:
		f.verdict = Fail
	case s.foreign.count > 0:
		f.reason = s.foreign.String()
	case s.known == 0:
		f.reason = "no samples: no write in the scope was acknowledged or seen"
	case s.disorder.count > 0:
		f.reason = s.disorder.String()
	case s.unhealed.count > 0:
		f.reason = s.unhealed.String()
	case s.unread.count > 0:
		f.reason = s.unread.String()
		f.evidence = append([]string{s.valueless()}, f.evidence...)
	case s.unseen.count > 0:
		f.reason = s.unseen.String()
		f.evidence = []string{s.tallyLine(), s.refused.String()}
	case s.mostAge > s.bound:
		f.reason = fmt.Sprintf("the longest window was between %s and %s, and the bound is %s: the workers' clocks are unsure by %s",
			units.Duration(s.leastAge), units.Duration(s.mostAge), s.Max, units.Duration(s.unsure))
	default:
		f.verdict = Pass
	}
	return f
}

func subject(key, route string) string { return metric.Quote(key) + " on " + metric.Quote(route) }

func atLeastWords(w StaleWindow) string {
	if w.AtLeast {
		return "at least "
	}
	return ""
}

func ending(w StaleWindow) string {
	switch {
	case w.EvictedBy != "":
		return "healed only when chaos step " + metric.Quote(w.EvictedBy) + " removed entries"
	case w.AtLeast:
		return "was not seen to heal"
	}
	return "then healed"
}

func describe(w StaleWindow) []string {
	fresh := "never read"
	if w.FirstFresh != 0 {
		fresh = "first fresh read at " + units.Moment(w.FirstFresh)
	}
	return []string{
		fmt.Sprintf("%s was written at %s; %s", quoteValue(w.Fresh), units.Moment(w.Known), fresh),
		fmt.Sprintf("%s was still read at %s, and %s", quoteValue(w.Stale), units.Moment(w.LastStale), ending(w)),
	}
}

func (s *staleTrial) tallyLine() string {
	line := fmt.Sprintf("%s to %s, watched by %s", units.Counted(s.known, "known write"), units.Counted(s.keys, "key"), units.Counted(s.reads, "read"))
	if s.rec.End != nil {
		line += "; " + units.Counted(s.rec.End.ClosingReads, "closing read") + " in the run"
	}
	if s.unsure > 0 {
		line += "; clocks unsure by " + units.Duration(s.unsure)
	}
	return line
}

// valueless points at the usual cause of a key that was read but not observed.
func (s *staleTrial) valueless() string {
	if n := s.wholeRun().total(s.rec).NoValue; n > 0 {
		return fmt.Sprintf(`%s had no value in the reply; check the path under "value"`, units.Counted(n, "read"))
	}
	return ""
}
