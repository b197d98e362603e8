package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// slowCache: reads that used to be quick hits waited or failed while the cache was held up.
func slowCache(b *breach) *Cause {
	limit := b.slowLimit()
	slow := b.count(ordinary, slowerThan(limit))
	// Misses are slow anyway. Only what they leave over must have been a slow hit.
	misses := b.count(ordinary, b.missed)
	slowHits := b.rose(slow) && b.excess(slow)-b.excess(misses) >= mainShare*b.excess(slow)

	trouble := series(func(second int) float64 { return max(slow(second), misses(second)) })
	f, found := b.trigger(trouble, fault.StallsCache)
	if !found {
		// A network fault may as well be on the way to the database.
		f, found = b.trigger(trouble, fault.DegradesNetwork)
		errors := b.signal(cacheErrors)
		found = found && b.rose(slow) && (slowHits || errors != nil && b.excess(errors) >= mainShare*b.excess(trouble))
	}
	waitsMatter := b.metric == metric.Latency
	if !found || !overlap(f.Acted, b.window.span()) || !b.hitsWereLost() && (!slowHits || !waitsMatter) {
		return nil
	}
	var waits Finding
	if b.rose(slow) {
		waits = b.change(SlowRate, slow)
		waits.Length = limit
	}
	return &Cause{
		Kind:     SlowCache,
		Summary:  Finding{Claim: CacheWasSlow, Fault: f},
		Evidence: evidence(waits, b.change(HitRate, b.count(ordinary, hits)), b.databaseChange(), b.missChange()),
		Defences: []string{"a timeout of tens of milliseconds on cache calls", "a circuit breaker", capFills},
		acted:    f.Acted,
	}
}

// slowLimit is the bound on latency, or else far more than a healthy read takes.
func (b *breach) slowLimit() time.Duration {
	if b.metric == metric.Latency {
		return maxDuration(b.result)
	}
	var service results.Distribution
	for _, second := range b.healthy {
		for i := range b.cells[second] {
			service.Add(b.cells[second][i].Service)
		}
	}
	return max(5*service.Percentile(50), 25*time.Millisecond).Round(time.Millisecond)
}
