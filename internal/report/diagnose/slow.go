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
	misses, slowHits := b.count(ordinary, b.missed), b.hitsWereSlow(slow)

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
		Defences: []string{cacheTimeout, circuitBreaker, capFills},
		acted:    f.Acted,
	}
}

// hitsWereSlow reports whether slow reads rose by far more than misses, which are slow anyway.
func (b *breach) hitsWereSlow(slow series) bool {
	return b.rose(slow) && b.excess(slow)-b.excess(b.count(ordinary, b.missed)) >= mainShare*b.excess(slow)
}

// minSlow is the least that a read must take to be called slow.
const minSlow = 25 * time.Millisecond

// slowLimit is the bound on latency, or else far more than a healthy read takes.
func (b *breach) slowLimit() time.Duration {
	if b.metric == metric.Latency {
		return maxDuration(b.result)
	}
	service := b.serviceIn(b.healthy...)
	return max(5*service.Percentile(50), minSlow).Round(time.Millisecond)
}

func (t *timeline) serviceIn(chosen ...int) (service results.Distribution) {
	for _, second := range chosen {
		for cell := range t.cellsIn(seconds{second, second + 1}).All() {
			service.Add(cell.Service)
		}
	}
	return service
}
