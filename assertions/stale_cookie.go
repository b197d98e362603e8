package assertions

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// cookieEvidence is about a route whose readers have the writer's Cookie. A service may send
// that client past its cache for a while after each write, and it then sees no stale copy.
type cookieEvidence struct {
	// cached is set if the route's replies are ever hits, and usedCache if a reader was served a copy soon after a write.
	cached, usedCache bool
}

// weighCookie notes whether the readers still got copies from the cache between a write and its deadline.
// wasStale is set if one of them read an older value after the write.
func (s *staleEvaluation) weighCookie(h history, w *write, wasStale bool) {
	if !slices.Contains(s.rec.Plan.SharedCookie, h.route) {
		return
	}
	e, deadline := s.evidence.cookies[h.route], max(w.known, w.Ended)+s.bound+results.Grace(s.bound)
	if e.usedCache {
		return
	}
	e.usedCache = wasStale
	for _, seen := range h.sightings {
		e.cached = e.cached || seen.Hits > 0
		e.usedCache = e.usedCache || seen.Hits > 0 && seen.Value == w.Value && seen.FirstEnd <= deadline && seen.LastMissSent <= deadline
	}
	for _, round := range s.evidence.roundsAfter(h, w.known) {
		if round.Sent > deadline {
			break
		}
		e.usedCache = e.usedCache || slices.ContainsFunc(round.Answers, func(a results.Answer) bool { return a.Hit })
	}
	s.evidence.cookies[h.route] = e
}

// ledPastCache describes a cached route on which no reader got a copy after any write, if there is one.
func (s *staleEvaluation) ledPastCache() string {
	for _, route := range s.rec.Plan.SharedCookie {
		if e := s.evidence.cookies[route]; e.cached && !e.usedCache {
			return fmt.Sprintf(`the readers of %s send the writer's Cookie and got no hit after a write, so the service may have hidden its stale copies from them; `+
				`give the route and the write a "session"`, metric.Quote(route))
		}
	}
	return ""
}
