package diagnose

import (
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// manyKeys: reads that used to hit suddenly miss, on no key in particular, and no fault but an expiry accounts for it.
func manyKeys(b *breach) *Cause {
	lost := b.lostHits()
	onset := b.onset(lost)
	start := seconds{onset, onset + 2}
	if !b.hitsWereLost() || onset == 0 || b.disturbed(seconds{onset - 1, b.peak + 1}, fault.ExpiresEntries) {
		return nil
	}
	sudden := max(lost(onset), lost(onset+1), lost(onset+2)) >= lost(b.peak)/2
	spread, wide := b.spread()
	// A cache that always misses a lot has its ups and downs.
	steady := b.neverHealthy() && b.excess(b.misses(anyRead)) < b.misses(anyRead).sum(b.window)/2
	if !sudden || steady || !wide || !b.reachedDatabase(start) {
		return nil
	}
	summary, defences := Finding{Claim: KeysLeftTogether}, []string{jitter, serveStale, capFills}
	// A write's invalidation may come some seconds after it.
	const invalidationLag = 5
	written := b.count(func(w results.Workload) bool { return w.Writes }, answered).sum(seconds{onset - invalidationLag, b.window.to})
	if f, found := b.trigger(lost, fault.ExpiresEntries); found {
		summary = Finding{Claim: KeysExpired, Fault: f}
	} else if written >= mainShare*lost.sum(b.window) {
		summary, defences = Finding{Claim: KeysWritten, Count: int64(written)}, []string{storeOnWrite, "spread bulk writes over time", capFills}
	}
	return &Cause{
		Kind:     ManyKeys,
		Summary:  summary,
		Evidence: evidence(b.missChange(), spread, b.databaseChange()),
		Defences: defences,
		acted:    start.span(),
	}
}

// spread says how little of the excess misses any one key had, and whether that is little enough.
func (b *breach) spread() (spread Finding, wide bool) {
	_, count, share := b.mostMissed()
	return Finding{Claim: MissesSpread, Percent: percent(share)}, count > 0 && share < 1-mainShare
}

// reachedDatabase tells misses from a target that merely fails: replies said "miss", or queries rose.
func (b *breach) reachedDatabase(w seconds) bool {
	view := *b
	view.window = w
	load, _ := b.database()
	return view.rose(b.count(ordinary, reportedMisses)) || load != nil && view.rose(load)
}
