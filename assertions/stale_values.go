package assertions

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func (s *staleEvaluation) count(w *write, values func() writesByValue) {
	refusal := func() string { return s.audits.describeRefusal(s.rec.Plan, w) }
	s.values.all++
	switch {
	case w.Outcome == results.Refused:
		s.refused.add(refusal)
		s.values.refused.add(refusal)
	case w.unstored, w.turnedDown() && s.audits.neverLanded(s.rec.Plan, values(), w):
		s.notStored.add(refusal)
		s.values.refused.add(refusal)
	case w.known == never && s.audits.neverLanded(s.rec.Plan, values(), w):
		s.values.failed++
		s.notStored.add(func() string {
			return because("a write to "+metric.Quote(w.Key)+" failed and was not stored", cmp.Or(w.Reply, w.Cause))
		})
	case w.known == never:
		s.unseen.add(func() string {
			return because("a write to "+metric.Quote(w.Key)+" failed and was never seen, so it may have landed behind a stale cache", cmp.Or(w.Reply, w.Cause))
		})
	default:
		s.knownWrites++
	}
}

// orderedValue is a value that was read, put in order among the key's writes.
type orderedValue struct {
	*results.Sighting
	// by is the write that first made the value stale, or nil if none did.
	by *write
}

func (p orderedValue) staleFrom() time.Duration {
	if p.by == nil {
		return never
	}
	return p.by.known
}

// orderValues puts each value that was read in order among the writes. A value belongs to the write that
// put it in. One seen before the key's first write is older than all its writes. Any other is
// ordered by its version, or is foreign: somebody else wrote to the key, and nothing can pass.
// Nor can it with an odd value, and one that is known to be wrong grows old as a stale one does.
//
// A value that came twice with another in between, as "absent" does around a
// create and a delete, is taken for the later one. That never blames the target,
// but can hide staleness, and so does not pass.
func (s *staleEvaluation) orderValues(h history, o order) []orderedValue {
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
			s.ambiguous.add(func() string {
				return fmt.Sprintf("%s held %s more than once, so its reads cannot be dated", metric.Quote(h.key), quoteValue(w.Value))
			})
		}
		writer[w.Value] = w
	}

	var all []orderedValue
	for _, sighting := range h.sightings {
		s.reads += sighting.Count
		odd, isOdd := h.odd[sighting]
		if original[sighting.Value] {
			odd, isOdd = oddValue{}, false
		}
		if isOdd {
			s.foreign.add(odd.String)
		}
		switch w, v := writer[sighting.Value], sighting.Version; {
		case odd.instead != nil:
			all = append(all, s.orderWrong(h, o, odd))
		case sighting.Overflow:
			s.foreign.add(func() string { return keyOnRoute(h.key, h.route) + " returned more foreign values than could be kept" })
		case w != nil:
			all = append(all, orderedValue{sighting, o.afterWrite(w)})
		case original[sighting.Value], v.Known && originalVersion.Known && v.Number <= originalVersion.Number:
			all = append(all, orderedValue{sighting, o.afterOriginal()})
		case v.Known && o.ordersAnyVersion():
			all = append(all, orderedValue{sighting, o.afterVersion(v)})
		case !isOdd:
			s.foreign.add(func() string {
				return fmt.Sprintf("%s returned the foreign value %s at %s, which this run did not write",
					keyOnRoute(h.key, h.route), quoteValue(sighting.Value), units.Moment(sighting.FirstEnd))
			})
		}
	}
	s.checkRefused(h, func(v results.Value) bool { return original[v] || writer[v] != nil })
	return all
}

// orderWrong ages a wrong value from when the write that should have been shown was known.
func (s *staleEvaluation) orderWrong(h history, o order, odd oddValue) orderedValue {
	if s.values.wrong == nil {
		s.values.wrong = map[[2]string][]oddValue{}
	}
	place := [2]string{h.key, h.route}
	s.values.wrong[place] = append(s.values.wrong[place], odd)
	if odd.instead.selected {
		return orderedValue{odd.Sighting, odd.instead}
	}
	return orderedValue{odd.Sighting, o.afterWrite(odd.instead)}
}

// A target that applies a write which it refused cannot be judged by its
// acknowledgements. That is worse news than a foreign value, and is told first.
func (s *staleEvaluation) checkRefused(h history, explained func(results.Value) bool) {
	refused := map[results.Value]*write{}
	for _, w := range h.refused {
		refused[w.Value] = w
	}
	for _, sighting := range h.sightings {
		if w := refused[sighting.Value]; w != nil && !sighting.Overflow && !explained(sighting.Value) {
			s.foreign.count = max(s.foreign.count, 1)
			s.foreign.first = because(fmt.Sprintf("%s returned %s, although that write was refused",
				keyOnRoute(h.key, h.route), quoteValue(w.Value)), w.Cause)
			return
		}
	}
}

// valueFindings is what the writes' replies and the values that were read say, whatever their age.
type valueFindings struct {
	discards
	// wrong has the values that the source of truth denies, by key and route.
	wrong map[[2]string][]oddValue
}

// weighValues has the last word on a finding: a wrong value is not called stale, and too many refused writes block a pass.
func (s *staleEvaluation) weighValues(f finding) finding {
	doubt := s.values.doubt(s.rec.Plan)
	switch {
	case f.verdict == Fail && len(s.windows) > 0:
		worst := s.windows[0]
		odd, wrong := find(s.values.wrong[[2]string{worst.Key, worst.Route}], func(v oddValue) bool { return v.Value == worst.Stale })
		if wrong {
			f.reason = fmt.Sprintf("%s, and did so for %s", odd, s.against(worst.Age.Seconds()))
			f.evidence = []string{
				fmt.Sprintf("%s was written at %s; %s was still read at %s", quoteValue(worst.Fresh), units.Moment(worst.Known), quoteValue(worst.Stale), units.Moment(worst.LastStale)),
				s.summaryLine(),
			}
		}
	case doubt != "" && (f.verdict == Pass || s.knownWrites == 0 && s.foreign.count == 0 && s.values.refused.count > 0):
		f.verdict, f.reason, f.evidence = Inconclusive, doubt, []string{s.summaryLine()}
	}
	return f
}
