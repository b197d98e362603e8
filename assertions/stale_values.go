package assertions

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func (s *staleEvaluation) count(w *write, values func() writesByValue) {
	switch {
	case w.Outcome == results.Refused:
		s.refused.add(func() string { return because("a write to "+metric.Quote(w.Key)+" was refused", w.Cause) })
	case w.known == never && s.audits.neverLanded(s.rec.Plan, values(), w):
		s.notStored.add(func() string { return because("a write to "+metric.Quote(w.Key)+" failed and was not stored", w.Cause) })
	case w.known == never:
		s.unseen.add(func() string {
			return because("a write to "+metric.Quote(w.Key)+" failed and was never seen, so it may have landed behind a stale cache", w.Cause)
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
		switch w, v := writer[sighting.Value], sighting.Version; {
		case sighting.Overflow:
			s.foreign.add(func() string { return keyOnRoute(h.key, h.route) + " returned more foreign values than could be kept" })
		case w != nil:
			all = append(all, orderedValue{sighting, o.afterWrite(w)})
		case original[sighting.Value], v.Known && originalVersion.Known && v.Number <= originalVersion.Number:
			all = append(all, orderedValue{sighting, o.afterOriginal()})
		case v.Known && o.ordersAnyVersion():
			all = append(all, orderedValue{sighting, o.afterVersion(v)})
		default:
			s.foreign.add(func() string {
				return fmt.Sprintf("%s returned the foreign value %s at %s, which this run did not write",
					keyOnRoute(h.key, h.route), quoteValue(sighting.Value), units.Moment(sighting.FirstEnd))
			})
		}
	}
	s.checkRefused(h, func(v results.Value) bool { return original[v] || writer[v] != nil })
	return all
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

// valueFindings is what the values that were read say, whatever their age.
type valueFindings struct{}

// weighValues has the last word on a finding.
func (s *staleEvaluation) weighValues(f finding) finding { return f }
