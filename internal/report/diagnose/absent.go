package diagnose

import (
	"fmt"

	"github.com/cachedrill/cachedrill/results"
)

// absentIDs: most of the excess misses are reads of ids that do not exist.
func absentIDs(s *scene) *Cause {
	misses := s.misses(absent)
	share := s.share(s.excess(misses))
	if share < most {
		return nil
	}
	cause := &Cause{
		Kind:     AbsentIDs,
		Summary:  "reads of many different ids that do not exist get past the cache",
		Defences: []string{"check an id's form at the edge", "a Bloom filter of the ids that exist", "a rate limit for each client"},
		acted:    s.activeSpan(absent),
	}
	detail := fmt.Sprintf("ids that do not exist make up %s", s.ofExcess(share))
	if key, count := commonest(s.keyCounts(s.window, missedKeys)); count >= misses.sum(s.window)/20 && s.absentKeysRepeat() {
		cause.Summary = "ids that do not exist are asked for again and again, and the cache does not remember that"
		cause.Defences = []string{`cache "not found" for a short time, and replace it on a create`, "one fill at a time for each key"}
		detail += fmt.Sprintf("; %q missed at least %s", key, rate(count/s.window.count()))
	}
	cause.Evidence = lines(s.missLine(), detail, s.databaseLine())
	return cause
}

// absentKeysRepeat is false if the absent ids are mostly enumerated, so that the most missed key is not one of them.
func (s *scene) absentKeysRepeat() bool {
	enumerated := s.misses(func(w results.Workload) bool { return w.Type == "enumeration" })
	return enumerated.sum(s.window) < s.misses(absent).sum(s.window)/2
}

// activeSpan covers the chosen workloads that began before the window's end.
func (s *scene) activeSpan(chosen filter) results.Span {
	span := s.window.span()
	end := span.To
	span.To = 0
	for _, w := range s.Plan.Workloads {
		if chosen(w) && w.Span.From < end {
			span = results.Span{From: min(span.From, w.Span.From), To: max(span.To, w.Span.To)}
		}
	}
	return span
}
