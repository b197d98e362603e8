package assertions

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// weighSharedClient is for a route whose readers have the writer's credentials. A service may send that client past its cache, always or
// after each write, and it then sees no stale copy. So it notes whether the readers got a copy between a write and its deadline.
// wasStale is set if one of them read an older value after the write.
func (s *staleEvaluation) weighSharedClient(h history, w *write, wasStale bool) {
	if !slices.Contains(s.rec.Plan.SharedCookie, h.route) {
		return
	}
	if s.evidence.usedCache[h.route] {
		return
	}
	used, deadline := wasStale, max(w.known, w.Ended)+s.bound+results.Grace(s.bound)
	for _, seen := range h.sightings {
		used = used || seen.Hits > 0 && seen.Value == w.Value && seen.FirstEnd <= deadline && seen.LastMissSent <= deadline
	}
	for _, round := range s.evidence.roundsAfter(h, w.known) {
		if round.Sent > deadline {
			break
		}
		used = used || slices.ContainsFunc(round.Answers, func(a results.Answer) bool { return a.Hit })
	}
	s.evidence.usedCache[h.route] = used
}

// ledPastCache describes a route on which no reader is known to have got a copy after any write, if there is one.
func (s *staleEvaluation) ledPastCache() string {
	for _, route := range s.rec.Plan.SharedCookie {
		used, weighed := s.evidence.usedCache[route]
		if weighed && !used {
			return fmt.Sprintf(`the readers of %s look like the writer and showed no hit after a write, so the service may have hidden its stale copies from them; `+
				`give the route "hit", or another client's "headers" or "session", or, if all clients send those headers, repeat them under the route's "headers"`, metric.Quote(route))
		}
	}
	return ""
}
