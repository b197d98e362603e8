package diagnose

// deadShard: hits were lost while a cache node was down, as a fault or the application's own error count shows.
func deadShard(s *scene) *Cause {
	if !s.hitsWereLost() {
		return nil
	}
	lost, errors := s.lostHits(), s.signal(cacheErrors)
	cause := &Cause{
		Kind:     DeadShard,
		Defences: []string{"cap the fills in flight", "serve a last-known copy or a degraded page", "a cache replica"},
	}
	erring := errors != nil && s.excess(errors) >= most*lost.sum(s.window)
	switch f, found := s.culprit(lost, "kill-shard", "failover"); {
	case found && (erring || overlap(f.acted, s.window.span()) && s.inScope(f.acted)):
		cause.Summary, cause.acted = "a cache node was down in "+f.String()+", and its keys could not be served from the cache", f.acted
	case erring:
		end := s.peak + 1
		for end < len(s.cells) && beyondChance(errors(end), s.usual(errors)) {
			end++
		}
		cause.Summary, cause.acted = "calls to the cache failed, as when a node is down", seconds{s.onset(errors), end}.span()
	default:
		return nil
	}
	if !erring {
		errors = nil
	}
	cause.Evidence = lines(s.missLine(), s.change(cacheErrors, errors), s.databaseLine(), s.change("hits", s.count(s.counted, hits)))
	return cause
}
