package diagnose

import "github.com/cachedrill/cachedrill/results"

// smallCache: about as many entries are evicted, or refused, as ordinary reads miss.
func smallCache(s *scene) *Cause {
	if !s.hitsWereLost() {
		return nil
	}
	lost := s.lostHits()
	explains := func(f series) bool { return f != nil && s.excess(f) >= most*lost.sum(s.window) }
	cause := &Cause{
		Kind:     SmallCache,
		Summary:  "the cache is too small for the keys in use: each fill evicts an entry that is soon read again",
		Defences: []string{"more memory, or smaller entries", "evict by frequency (LFU)"},
		acted:    results.Span{To: s.Plan.Duration},
	}
	var detail string
	refusals, evictions := s.signal(cacheRefusals), s.signal(cacheEvictions)
	switch f, limited := s.culprit(lost, "limit-memory"); {
	case explains(refusals):
		cause.Summary = "the cache is full and may evict nothing, so it refuses new entries"
		cause.Defences = []string{"give entries a TTL, or use a policy that may evict any key", "more memory"}
		detail = s.change(cacheRefusals, refusals)
	case explains(evictions):
		detail = s.change(cacheEvictions, evictions)
	case limited && overlap(f.acted, s.window.span()):
		detail, cause.acted = "they rose with "+f.String(), f.acted
	default:
		return nil
	}
	cause.Evidence = lines(s.missLine(), detail, s.databaseLine())
	return cause
}
