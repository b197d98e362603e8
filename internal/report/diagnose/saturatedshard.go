package diagnose

import "github.com/cachedrill/cachedrill/internal/metric"

// saturatedShard: with no fault, hits began to queue as one shard's share of the traffic rose. Other reads
// stayed quick, which they would not if the application or the whole cache were at its limit.
func saturatedShard(b *breach) *Cause {
	const clearRise, quickShare, hotKeyShare = 1.5, 0.1, 0.1
	busiest := b.signal(metric.ShardShare.Name)
	if busiest == nil || !b.compared() {
		return nil
	}
	start := b.atStart()
	began, limit := start.window.from, b.queueLimit()
	slow, reads := b.count(ordinary, slowerThan(limit)), b.count(ordinary, due)
	share, usual := busiest(began), start.usual(busiest)
	if b.disturbed(seconds{began - 1, b.peak + 1}, 0) || !start.hitsWereSlow(slow) ||
		share < min(clearRise*usual, usual+0.1) || reads(began)-slow(began) < quickShare*reads(began) {
		return nil
	}
	end := b.peak + 1
	for end < b.length && busiest(end) >= (share+usual)/2 {
		end++
	}
	cause := &Cause{
		Kind:     SaturatedShard,
		Summary:  Finding{Claim: ShardSaturated},
		Defences: []string{"more shards, or faster ones", localCopies, replicaReads},
		acted:    seconds{began, end}.span(),
	}
	var hot Finding
	if key, count := commonest(b.keyCounts(start.window, readKeys)); count >= hotKeyShare*reads(began) {
		hot = Finding{Claim: KeyReads, Key: key, Percent: percent(count / reads(began)), Rate: rate(count)}
		cause.Defences = []string{localCopies, splitHotKey, replicaReads}
	}
	cause.Evidence = evidence(
		Finding{Claim: HitsQueued, At: start.window.span().From, Length: limit, Percent: percent(slow(began) / reads(began)), BasePercent: percent(b.count(ordinary, b.missed)(began) / reads(began))},
		Finding{Claim: ShardShareRose, Percent: percent(share), BasePercent: percent(usual)}, hot)
	return cause
}
