package diagnose

import "github.com/cachedrill/cachedrill/internal/metric"

// hotShard: one shard takes far more than its part, and a few keys' reads show why.
func hotShard(b *breach) *Cause {
	const hotKeyShare, clearRise = 0.1, 0.1
	busiest := b.signal(metric.ShardShare.Name)
	if busiest == nil || b.disturbed(b.window, 0) {
		return nil // with a node down, the others' shares rise by themselves
	}
	share := busiest.mean(b.window)
	key, count := commonest(b.keyCounts(b.window, readKeys))
	keyShare := count / max(b.count(anyRead, due).sum(b.window), 1)
	if keyShare < hotKeyShare {
		return nil
	}
	// Any other bound must have been broken by slow hits, when the share rose.
	if b.metric != metric.ShardShare &&
		(b.metric != metric.Latency || share < b.usual(busiest)+clearRise || b.excess(b.misses(anyRead)) > (1-mainShare)*b.excess(b.symptom)) {
		return nil
	}
	return &Cause{
		Kind:    HotShard,
		Summary: Finding{Claim: KeyLoadsShard, Key: key},
		Evidence: evidence(Finding{Claim: BusiestShard, Percent: percent(share), Span: b.window.span()},
			Finding{Claim: KeyReads, Key: key, Percent: percent(keyShare), Rate: rate(count / b.window.count())}),
		Defences: []string{localCopies, splitHotKey, replicaReads},
		acted:    b.window.span(),
	}
}
