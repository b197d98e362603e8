package diagnose

import (
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

var (
	coldDefences  = []string{warmUp, cacheReplica, capFills}
	purgeDefences = []string{"purge only what changed", "purge softly, and serve the stale copy while it is fetched again", capFills}
)

// coldCache: hits were lost when a fault emptied the cache, or a part of it.
func coldCache(b *breach) *Cause {
	f, found := b.trigger(b.lostHits(), anyEffect)
	if !found || !f.evicts && !f.has(fault.ReplacesNode) || f.has(fault.ExpiresEntries|fault.ShrinksCache) {
		return coldStart(b)
	}
	if !b.hitsWereLost() {
		return nil
	}
	spread, wide := b.spread()
	defences := coldDefences
	if f.has(fault.PurgesCopies) {
		defences = purgeDefences
	}
	if _, _, share := b.mostMissed(); f.has(fault.PurgesCopies) && share >= mainShare {
		return nil // the purge of one hot key makes a herd
	}
	if !wide {
		spread = Finding{}
	}
	return &Cause{
		Kind:     ColdCache,
		Summary:  Finding{Claim: ColdAfterFault, Fault: f},
		Evidence: evidence(b.missChange(), spread, b.databaseChange()),
		Defences: defences,
		acted:    results.Span{From: f.Acted.From, To: max(f.Acted.To, secondsOf(f.Acted).span().To)},
	}
}

// coldStart: the run's first reads mostly missed, and the cache did better as it filled.
func coldStart(b *breach) *Cause {
	const clearGain = 0.2
	var first results.Counts
	for cell := range b.CellList().All() {
		if first.Due >= 3*minExcess {
			break
		}
		if b.reportsHits[cell.Workload] && ordinary(b.Plan.Workloads[cell.Workload]) {
			first.Add(cell.Counts)
		}
	}
	last := seconds{b.length - 2, b.length}
	early := float64(first.Hits) / float64(max(first.Due, 1))
	late := b.count(ordinary, hits).sum(last) / max(b.count(ordinary, due).sum(last), 1)
	if first.HitField == 0 || early > 0.5 || late < early+clearGain ||
		!b.hitsWereLost() || b.onset(b.lostHits()) > 0 || b.disturbed(seconds{0, b.peak + 1}, 0) {
		return nil
	}
	return &Cause{
		Kind:    ColdCache,
		Summary: Finding{Claim: ColdAtStart},
		Evidence: evidence(b.missChange(),
			Finding{Claim: HitsGrew, Count: first.Due, Percent: percent(early), BasePercent: percent(late)}, b.databaseChange()),
		Defences: coldDefences,
		acted:    seconds{0, 1}.span(),
	}
}
