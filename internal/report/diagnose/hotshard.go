package diagnose

import "fmt"

// hotShard: one shard takes far more than its part, and a few keys' reads show why.
func hotShard(s *scene) *Cause {
	const hotKeyShare, clearRise = 0.1, 0.1
	busiest := s.signal(shardShare)
	if busiest == nil || s.disturbed(s.window) {
		return nil // with a node down, the others' shares rise by themselves
	}
	share := busiest.mean(s.window)
	key, count := commonest(s.keyCounts(s.window, readKeys))
	keyShare := count / max(s.count(anyRead, due).sum(s.window), 1)
	if keyShare < hotKeyShare {
		return nil
	}
	// Any other bound must have been broken by slow hits, when the share rose.
	if metric := s.result.Assertion.Metric; metric != shardShare &&
		(metric != latency || share < s.usual(busiest)+clearRise || s.excess(s.misses(anyRead)) > (1-most)*s.excess(s.symptom)) {
		return nil
	}
	return &Cause{
		Kind:    HotShard,
		Summary: fmt.Sprintf("one key, %q, is so popular that the shard which holds it takes much of the traffic", key),
		Evidence: lines(fmt.Sprintf("the busiest shard took %s of the cache's traffic %s", percent(share), between(s.window.span())),
			fmt.Sprintf("%q alone was at least %s of all reads, %s", key, percent(keyShare), rate(count/s.window.count()))),
		Defences: []string{"a short-lived copy of hot keys in each server", "split the key over several shards", "read from cache replicas"},
		acted:    s.window.span(),
	}
}
