package diagnose

import "github.com/cachedrill/cachedrill/internal/fault"

// deadShard: hits were lost while a cache node was down, as a fault or the application's own error count shows.
func deadShard(b *breach) *Cause {
	if !b.hitsWereLost() {
		return nil
	}
	lost, errors := b.lostHits(), b.signal(cacheErrors)
	cause := &Cause{
		Kind:     DeadShard,
		Defences: []string{capFills, "serve a last-known copy or a degraded page", cacheReplica},
	}
	erring := errors != nil && b.excess(errors) >= mainShare*lost.sum(b.window)
	switch f, found := b.trigger(lost, fault.ReplacesNode); {
	case found && (erring || overlap(f.Acted, b.window.span()) && b.inScope(f.Acted)):
		cause.Summary, cause.acted = Finding{Claim: NodeDown, Fault: f}, f.Acted
	case erring:
		end := b.peak + 1
		for end < b.length && beyondChance(errors(end), b.usual(errors)) {
			end++
		}
		cause.Summary, cause.acted = Finding{Claim: CacheCallsFailed}, seconds{b.onset(errors), end}.span()
	default:
		return nil
	}
	if !erring {
		errors = nil
	}
	cause.Evidence = evidence(b.missChange(), b.signalChange(cacheErrors, errors), b.databaseChange(), b.change(HitRate, b.count(b.counted, hits)))
	return cause
}
