package diagnose

import (
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// smallCache: about as many entries are evicted, or refused, as ordinary reads miss.
func smallCache(b *breach) *Cause {
	lost, timed := b.lostHits(), false
	if load := b.queriesForMisses(); load != nil {
		lost, timed = func(second int) float64 { return load(second) - b.usual(load) }, true
	} else if !b.hitsWereLost() {
		return nil
	}
	explains := func(f series) bool { return f != nil && b.excess(f) >= mainShare*lost.sum(b.window) }
	cause := &Cause{
		Kind:     SmallCache,
		Summary:  Finding{Claim: CacheEvicts},
		Defences: []string{"more memory, or smaller entries", evictRarest},
		acted:    results.Span{To: b.Plan.Duration},
	}
	var detail Finding
	refusals, evictions := b.signal(cacheRefusals), b.signal(cacheEvictions)
	switch f, limited := b.trigger(lost, fault.ShrinksCache); {
	case explains(refusals):
		cause.Summary = Finding{Claim: CacheRefuses}
		cause.Defences = []string{"give entries a TTL, or use a policy that may evict any key", "more memory"}
		detail = b.signalChange(cacheRefusals, refusals)
	case explains(evictions):
		detail = b.signalChange(cacheEvictions, evictions)
	case limited && overlap(f.Acted, b.window.span()):
		detail, cause.acted = Finding{Claim: RoseWithFault, Fault: f}, f.Acted
	default:
		return nil
	}
	cause.Evidence = evidence(b.missChange(), detail, b.databaseChange())
	if timed {
		cause.Evidence = cause.Evidence[1:]
	}
	return cause
}
