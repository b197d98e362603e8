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

const maxWindows = 20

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

// staleEvaluation gathers what the histories of all keys and routes show.
type staleEvaluation struct {
	*evaluation
	bound     time.Duration
	evictions []eviction
	audits    audits
	// evidence is nil unless the run is strict.
	evidence *staleEvidence
	// replaced has, for each window over the bound, when a read first returned something else.
	replaced map[keyRoute]time.Duration

	// Any of these blocks a pass.
	foreign, ambiguous, unread, unhealed, unseen occurrences
	// lack says why the writes were not tested well enough, and mayBeStuck that one was stale until it was cleared.
	lack       string
	mayBeStuck bool
	// These are only warnings.
	refused, notStored, tooClose, masked occurrences

	values valueFindings

	knownWrites, keys int
	reads             int64
	// observed is set once some read was sent after a write was known.
	observed  bool
	firstSeen time.Duration
	// The greatest age lies between these, which differ only on many workers.
	minAge, maxAge time.Duration
}

// The stale window is the greatest age of a stale read. If a write of "b" was acknowledged at 10s,
// and the last read that still returned "a" was sent at 13s, the window is 3s. Time scopes and
// "workload" select writes, whose reads are followed to the end of the run; "read" selects routes.
//
// An age over the bound fails. Otherwise a pass needs all of these:
//   - at least one known write;
//   - a read of every written key, on every route, after the bound ran out;
//   - in a strict run, every write tested on every copy, and in time: see staleEvidence;
//   - every value that was read put in order among the writes;
//   - every stale value seen to heal;
//   - every failed write either seen, or shown not to have landed, since a commit
//     whose invalidation timed out looks just like no commit at all.
func judgeStaleWindow(t *evaluation) {
	s := &staleEvaluation{evaluation: t, bound: toDuration(t.Max.Value), evictions: evictions(t.rec), audits: auditsOf(t.rec), firstSeen: never}
	if t.rec.Plan.Strict {
		s.evidence, s.replaced = newStaleEvidence(t.rec), map[keyRoute]time.Duration{}
	}
	for _, key := range writtenKeys(t.rec) {
		s.judgeKey(key)
	}
	s.trimWindows()
	if s.evidence != nil {
		s.markClearedByOthers()
		s.lack, s.mayBeStuck = s.settleEvidence()
	}

	for _, warning := range []*occurrences{&s.refused, &s.notStored, &s.tooClose, &s.masked} {
		if warning.count > 0 {
			t.note("%s", warning)
		}
	}
	t.report(s.weighValues(s.finding()))
}

func (s *staleEvaluation) judgeKey(key writtenKey) {
	knownBefore, values := s.knownWrites, sync.OnceValue(key.byValue)
	for _, w := range key.writes {
		w.selected = s.selected.Has(w.Workload) && s.scope.contains(w.Due)
		if w.selected {
			s.count(w, values)
		}
	}
	if s.knownWrites > knownBefore {
		s.keys++
		if s.evidence != nil {
			s.checkDatable(key)
		}
	}
	for _, route := range s.rec.Plan.Reads {
		if s.Read == "" || s.Read == route.Name {
			s.judgeHistory(key.historyOn(route.Name))
		}
	}
	if len(s.windows) > 50*maxWindows {
		s.trimWindows()
	}
}

func (s *staleEvaluation) trimWindows() {
	slices.SortStableFunc(s.windows, func(a, b StaleWindow) int { return cmp.Compare(b.Age, a.Age) })
	s.windows = s.windows[:min(len(s.windows), maxWindows)]
}

func (s *staleEvaluation) finding() finding {
	f := finding{verdict: Inconclusive, reason: "no read was stale", explained: true}
	if s.observed {
		f.value, f.when = new(0.0), results.Span{From: s.firstSeen, To: s.firstSeen}
	}
	if len(s.windows) > 0 {
		worst := s.windows[0]
		f.value, f.when = new(worst.Age.Seconds()), results.Span{From: worst.Known, To: worst.LastStale}
		f.atLeast = s.unhealed.count > 0 || s.mayBeStuck || s.evidence != nil && worst.AtLeast
		f.reason = keyOnRoute(worst.Key, worst.Route) + " was stale for "
		if worst.AtLeast {
			f.reason += "at least "
		}
		f.reason += s.against(*f.value)
		f.evidence = describeWindow(worst)
	}
	f.evidence = append(f.evidence, s.summaryLine(), s.refused.String(), s.notStored.String(), s.unseen.String())

	switch {
	case s.minAge > s.bound:
		f.verdict = Fail
	case s.foreign.count > 0:
		f.reason = s.foreign.String()
	case s.knownWrites == 0:
		f.reason = "no samples: no write in the scope was acknowledged or seen"
	case s.ambiguous.count > 0:
		f.reason = s.ambiguous.String()
	case s.unhealed.count > 0:
		f.reason = s.unhealed.String()
	case s.unread.count > 0:
		f.reason = s.unread.String()
		f.evidence = append([]string{s.noValueHint()}, f.evidence...)
	case s.unseen.count > 0:
		f.reason = s.unseen.String()
		f.evidence = []string{s.summaryLine(), s.refused.String()}
	case s.lack != "":
		f.reason = s.lack
	case s.maxAge > s.bound:
		f.reason = fmt.Sprintf("the longest window was between %s and %s, and the bound is %s: the workers' clocks are unsure by %s",
			units.Duration(s.minAge), units.Duration(s.maxAge), s.Max, units.Duration(s.clockError))
	default:
		f.verdict = Pass
	}
	return f
}

func keyOnRoute(key, route string) string { return metric.Quote(key) + " on " + metric.Quote(route) }

func describeEnding(w StaleWindow) string {
	switch {
	case w.EvictedBy != "":
		return "healed only when chaos step " + metric.Quote(w.EvictedBy) + " removed entries"
	case w.ClearedBy != "":
		return "healed just as " + metric.Quote(w.ClearedBy) + " was written, which may have cleared it"
	case w.AtLeast:
		return "was not seen to heal"
	}
	return "then healed"
}

func describeWindow(w StaleWindow) []string {
	fresh := "no read returned it"
	if w.FirstFresh != 0 {
		fresh = "first fresh read at " + units.Moment(w.FirstFresh)
	}
	return []string{
		fmt.Sprintf("%s was written at %s; %s", quoteValue(w.Fresh), units.Moment(w.Known), fresh),
		fmt.Sprintf("%s was still read at %s, and %s", quoteValue(w.Stale), units.Moment(w.LastStale), describeEnding(w)),
	}
}

func (s *staleEvaluation) summaryLine() string {
	line := fmt.Sprintf("%s to %s, watched by %s", units.Counted(s.knownWrites, "known write"), units.Counted(s.keys, "key"), units.Counted(s.reads, "read"))
	switch end := s.rec.End; {
	case end != nil && s.evidence != nil:
		line += "; " + units.Counted(end.PrimingReads+end.ClosingReads, "extra read") + " in the run"
	case end != nil:
		line += "; " + units.Counted(end.ClosingReads, "closing read") + " in the run"
	}
	if s.clockError > 0 {
		line += "; clocks unsure by " + units.Duration(s.clockError)
	}
	return line
}

// noValueHint points at the usual cause of a key that was read but not observed.
func (s *staleEvaluation) noValueHint() string {
	if n := s.load.total(s.wholeRun()).NoValue; n > 0 {
		return fmt.Sprintf(`%s had no value in the reply; check the path under "value"`, units.Counted(n, "read"))
	}
	return ""
}

func (s *staleEvaluation) judgeHistory(h history) {
	selected := func(w *write) bool { return w.selected }
	if !slices.ContainsFunc(h.writes, selected) && !slices.ContainsFunc(h.refused, selected) {
		return
	}
	o := newOrder(h.writes)
	if o.unordered {
		s.ambiguous.add(func() string {
			return fmt.Sprintf("writes to %s overlapped, and no version says which is newer", metric.Quote(h.key))
		})
	}
	values := s.orderValues(h, o)
	slices.SortStableFunc(values, func(a, b orderedValue) int { return cmp.Compare(a.staleFrom(), b.staleFrom()) })
	s.measure(h, values)
	s.checkObserved(h, o)
	if s.evidence != nil {
		s.weighWrites(h, values)
	} else {
		s.checkSpacing(h, o)
	}
}

// measure finds the longest stale window of one key on one route. The values are in order of going stale.
//
// A read is stale if it was sent after a newer write than the one it returned was known. Its age
// is its actual send time less the earliest such moment, and a tie is fresh. So a value's greatest
// age is that of its last read, however many fresh reads came before: with "b" known at 10s, reads
// of "b" at 11s and "a" at 12s make a window of 2s.
//
// The age is only a lower limit if no later read returned anything fresher, or
// if the value lasted until a fault removed entries.
//
// On many workers an age has a least and a most, for the error of their clocks.
func (s *staleEvaluation) measure(h history, all []orderedValue) {
	// The values that are fresher than all[i] are a tail of all.
	type tail struct{ firstEnd, lastSent time.Duration }
	fresher, passed := tail{never, -never}, tail{never, -never}
	var worst StaleWindow
	var knownError time.Duration
	for _, w := range h.writes {
		knownError = max(knownError, w.knownError)
	}
	for i, p := range slices.Backward(all) {
		if i+1 < len(all) && all[i+1].staleFrom() > p.staleFrom() {
			fresher = passed
		}
		passed = tail{min(passed.firstEnd, p.FirstEnd), max(passed.lastSent, s.earliestLastRead(p.Sighting))}
		if p.by == nil {
			continue
		}

		w := StaleWindow{
			Key: h.key, Route: h.route, Stale: p.Value, Fresh: p.by.Value,
			Written: p.by.Sent, Known: p.by.known, LastStale: p.LastSent, Age: p.LastSent - p.by.known,
			AtLeast: fresher.lastSent <= p.LastSent+s.clockError || s.evidence != nil && s.evidence.endsStale(h, p.LastSent),
		}
		most := w.Age + s.clockError + knownError
		s.minAge, s.maxAge = max(s.minAge, s.earliestLastRead(p.Sighting)-w.Known), max(s.maxAge, most)
		if fresher.firstEnd != never {
			w.FirstFresh = fresher.firstEnd
		}
		if !w.AtLeast {
			w.EvictedBy = s.evictedBy(w, w.Known-knownError, cmp.Or(p.Replaced, never))
			w.AtLeast = w.EvictedBy != ""
		}
		switch {
		case s.evidence != nil && w.EvictedBy != "": // weighWrites judges what a fault may have hidden
		case most > 0 && w.AtLeast:
			s.unhealed.add(func() string {
				return fmt.Sprintf("%s was stale for at least %s, and %s", keyOnRoute(h.key, h.route), units.Duration(max(w.Age, 0)), describeEnding(w))
			})
		case w.EvictedBy != "":
			s.masked.add(func() string {
				return fmt.Sprintf("%s was not read between its write and chaos step %s, which would hide a stuck entry", keyOnRoute(h.key, h.route), metric.Quote(w.EvictedBy))
			})
		}
		if w.Age > worst.Age {
			worst = w
			if s.evidence != nil && w.Age > s.bound {
				s.replaced[keyRoute{h.key, h.route}] = p.Replaced
			}
		}
	}
	if worst.Age > 0 {
		s.windows = append(s.windows, worst)
	}
}

// eviction is the measured span of a chaos step that removes cache entries.
type eviction struct {
	name string
	results.Span
}

func evictions(rec *results.Recording) []eviction {
	var all []eviction
	for _, step := range rec.Steps {
		if planned, _ := rec.Plan.Step(step.Name); planned.Evicts {
			e := eviction{step.Name, results.Span{From: step.Began, To: never}}
			if step.Recovered {
				e.To = step.RecoveredAt
			}
			all = append(all, e)
		}
	}
	return all
}

// evictedBy names a fault that began while the value was stale, and that the value did not outlive.
// An entry that was stale from 10s until a flush at 11s might otherwise have stayed for an hour.
//
// If no worker saw the value replaced, any later fault may have done it: a fresher read that
// was sent before the fault may have been answered after it.
func (s *staleEvaluation) evictedBy(w StaleWindow, known, replaced time.Duration) string {
	e, _ := find(s.evictions, func(e eviction) bool {
		return known <= e.From && e.From-s.clockError <= replaced && w.LastStale-s.clockError <= e.To
	})
	return e.name
}

// A key that nobody read looks perfectly fresh. So with a last write known at 10s and
// max: 2s, a pass needs a read that was sent after 12s.
func (s *staleEvaluation) checkObserved(h history, o order) {
	first, last := o.afterOriginal(), -never
	if first == nil {
		return
	}
	for _, w := range o.bySent.writes {
		if w.selected {
			last = max(last, w.known)
		}
	}
	lastRead := -never
	for _, sighting := range h.sightings {
		lastRead = max(lastRead, s.earliestLastRead(sighting))
	}
	if lastRead > first.known {
		s.observed, s.firstSeen = true, min(s.firstSeen, first.known)
	}
	if lastRead <= last+s.bound {
		s.unread.add(func() string {
			return fmt.Sprintf("%s was not observed after %s, when the bound on its last write ran out", keyOnRoute(h.key, h.route), units.Moment(last+s.bound))
		})
	}
}

// A later write also clears a stuck entry. With a write every second, no age can reach
// max: 2s even if half the invalidations are lost, so that earns a warning in a run that is not strict.
func (s *staleEvaluation) checkSpacing(h history, o order) {
	writes := o.bySent.writes
	for i := 1; i < len(writes); i++ {
		if before := writes[i-1]; before.selected && writes[i].Sent-before.known < s.bound {
			s.tooClose.add(func() string {
				if writes[i].Sent < before.known {
					return fmt.Sprintf("writes to %s overlapped, so one may have cleared an entry that the other left stuck", metric.Quote(h.key))
				}
				return fmt.Sprintf("writes to %s came %s apart, closer than the stale_window bound of %s, so one may have cleared an entry that the other left stuck",
					metric.Quote(h.key), units.Duration(writes[i].Sent-before.Sent), s.Max)
			})
			return
		}
	}
}
