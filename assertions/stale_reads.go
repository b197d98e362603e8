package assertions

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// placed is a sighting whose place among the writes is known.
type placed struct {
	*results.Sighting
	// by is the write that first made the value stale, or nil if none did.
	by *write
}

func (p placed) staleFrom() time.Duration {
	if p.by == nil {
		return never
	}
	return p.by.known
}

func (s *staleTrial) judgeHistory(h history) {
	selected := func(w *write) bool { return w.selected }
	if !slices.ContainsFunc(h.writes, selected) && !slices.ContainsFunc(h.refused, selected) {
		return
	}
	o := newOrder(h.writes)
	if o.unordered {
		s.disorder.add(func() string {
			return fmt.Sprintf("writes to %s overlapped, and no version says which is newer", metric.Quote(h.key))
		})
	}
	s.measure(h, s.place(h, o))
	s.checkObserved(h, o)
	s.checkSpacing(h, o)
}

// A value is placed by the write that put it in. One seen before the key's first
// write is older than all its writes. Any other is placed by its version, or is
// foreign: somebody else wrote to the key, and nothing can pass.
//
// A value that came twice with another in between, as "absent" does around a
// create and a delete, is taken for the later one. That never blames the target,
// but can hide staleness, and so does not pass.
func (s *staleTrial) place(h history, o order) []placed {
	original := map[results.Value]bool{}
	var originalVersion results.Version
	for _, sighting := range h.original {
		original[sighting.Value] = true
		if v := sighting.Version; v.Known && (!originalVersion.Known || v.Number > originalVersion.Number) {
			originalVersion = v
		}
	}
	writer := map[results.Value]*write{}
	for i, w := range h.writes {
		if original[w.Value] || writer[w.Value] != nil && h.writes[i-1].Value != w.Value {
			s.disorder.add(func() string {
				return fmt.Sprintf("%s held %s more than once, so its reads cannot be dated", metric.Quote(h.key), quoteValue(w.Value))
			})
		}
		writer[w.Value] = w
	}

	var all []placed
	for _, sighting := range h.sightings {
		s.reads += sighting.Count
		switch w, v := writer[sighting.Value], sighting.Version; {
		case sighting.Overflow:
			s.foreign.add(func() string { return subject(h.key, h.route) + " returned more foreign values than could be kept" })
		case w != nil:
			all = append(all, placed{sighting, o.afterWrite(w)})
		case original[sighting.Value], v.Known && originalVersion.Known && v.Number <= originalVersion.Number:
			all = append(all, placed{sighting, o.afterOriginal()})
		case v.Known && o.placesVersions():
			all = append(all, placed{sighting, o.afterVersion(v)})
		default:
			s.foreign.add(func() string {
				return fmt.Sprintf("%s returned the foreign value %s at %s, which this run did not write",
					subject(h.key, h.route), quoteValue(sighting.Value), units.Moment(sighting.FirstEnd))
			})
		}
	}
	s.checkRefused(h, func(v results.Value) bool { return original[v] || writer[v] != nil })
	return all
}

// A target that applies a write which it refused cannot be judged by its
// acknowledgements. That is worse news than a foreign value, and is told first.
func (s *staleTrial) checkRefused(h history, explained func(results.Value) bool) {
	refused := map[results.Value]*write{}
	for _, w := range h.refused {
		refused[w.Value] = w
	}
	for _, sighting := range h.sightings {
		if w := refused[sighting.Value]; w != nil && !sighting.Overflow && !explained(sighting.Value) {
			s.foreign.count = max(s.foreign.count, 1)
			s.foreign.first = because(fmt.Sprintf("%s returned %s, although that write was refused",
				subject(h.key, h.route), quoteValue(w.Value)), w.Cause)
			return
		}
	}
}

// A read is stale if it was sent after a newer write than the one it returned
// was known. Its age is its actual send time less the earliest such moment, and
// a tie is fresh. So a value's greatest age is that of its last read, however
// many fresh reads came before.
//
// The age is only a lower limit if no later read returned anything fresher, or
// if the value lasted until a fault removed entries.
//
// On many workers an age has a least and a most, for the error of their clocks.
func (s *staleTrial) measure(h history, all []placed) {
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.staleFrom(), b.staleFrom()) })
	// The values that are fresher than all[i] are a tail of all.
	type tail struct{ firstEnd, lastSent time.Duration }
	fresher, passed := tail{never, -never}, tail{never, -never}
	var worst StaleWindow
	var sooner time.Duration
	for _, w := range h.writes {
		sooner = max(sooner, w.sooner)
	}
	for i, p := range slices.Backward(all) {
		if i+1 < len(all) && all[i+1].staleFrom() > p.staleFrom() {
			fresher = passed
		}
		passed = tail{min(passed.firstEnd, p.FirstEnd), max(passed.lastSent, s.surelyLast(p.Sighting))}
		if p.by == nil {
			continue
		}

		w := StaleWindow{
			Key: h.key, Route: h.route, Stale: p.Value, Fresh: p.by.Value,
			Written: p.by.Sent, Known: p.by.known, LastStale: p.LastSent, Age: p.LastSent - p.by.known,
			AtLeast: fresher.lastSent <= p.LastSent+s.unsure,
		}
		most := w.Age + s.unsure + sooner
		s.leastAge, s.mostAge = max(s.leastAge, s.surelyLast(p.Sighting)-w.Known), max(s.mostAge, most)
		if fresher.firstEnd != never {
			w.FirstFresh = fresher.firstEnd
		}
		if !w.AtLeast {
			w.EvictedBy = s.evictedBy(w, w.Known-sooner, cmp.Or(p.Replaced, never))
			w.AtLeast = w.EvictedBy != ""
		}
		switch {
		case most > 0 && w.AtLeast:
			s.unhealed.add(func() string {
				return fmt.Sprintf("%s was stale for at least %s, and %s", subject(h.key, h.route), units.Duration(max(w.Age, 0)), ending(w))
			})
		case w.EvictedBy != "":
			s.masked.add(func() string {
				return fmt.Sprintf("%s was not read between its write and chaos step %s, which would hide a stuck entry", subject(h.key, h.route), metric.Quote(w.EvictedBy))
			})
		}
		if w.Age > worst.Age {
			worst = w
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
// If no worker saw the value replaced, any later fault may have done it: a fresher read that
// was sent before the fault may have been answered after it.
func (s *staleTrial) evictedBy(w StaleWindow, known, replaced time.Duration) string {
	e, _ := find(s.evictions, func(e eviction) bool {
		return known <= e.From && e.From-s.unsure <= replaced && w.LastStale-s.unsure <= e.To
	})
	return e.name
}

// A key that nobody read looks perfectly fresh. It takes a read that was sent
// after the bound of its last write had run out to show that it is.
func (s *staleTrial) checkObserved(h history, o order) {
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
		lastRead = max(lastRead, s.surelyLast(sighting))
	}
	if lastRead > first.known {
		s.observed, s.firstSeen = true, min(s.firstSeen, first.known)
	}
	if lastRead <= last+s.bound {
		s.unread.add(func() string {
			return fmt.Sprintf("%s was not observed after %s, when the bound on its last write ran out", subject(h.key, h.route), units.Moment(last+s.bound))
		})
	}
}

// A later write also clears a stuck entry, before its age can reach the bound.
func (s *staleTrial) checkSpacing(h history, o order) {
	writes := o.bySent.writes
	for i := 1; i < len(writes); i++ {
		if before := writes[i-1]; before.selected && writes[i].Sent-before.known < s.bound {
			s.crowded.add(func() string {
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
