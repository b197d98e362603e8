package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// slowCache: reads that used to be quick hits waited or failed while the cache was held up.
func slowCache(s *scene) *Cause {
	limit := s.slowLimit()
	slow := s.count(ordinary, slowerThan(limit))
	// Misses are slow anyway. Only what they leave over must have been a slow hit.
	misses := s.count(ordinary, s.missed)
	slowHits := s.rose(slow) && s.excess(slow)-s.excess(misses) >= most*s.excess(slow)

	trouble := series(func(second int) float64 { return max(slow(second), misses(second)) })
	f, found := s.culprit(trouble, "pause-shard")
	if !found {
		// A network fault may as well be on the way to the database.
		f, found = s.culprit(trouble, "network")
		errors := s.signal(cacheErrors)
		found = found && s.rose(slow) && (slowHits || errors != nil && s.excess(errors) >= most*s.excess(trouble))
	}
	waitsMatter := s.result.Assertion.Metric == latency
	if !found || !overlap(f.acted, s.window.span()) || !s.hitsWereLost() && (!slowHits || !waitsMatter) {
		return nil
	}
	var waits string
	if s.rose(slow) {
		waits = s.change("reads slower than "+units.Duration(limit), slow)
	}
	return &Cause{
		Kind:     SlowCache,
		Summary:  "the cache was slow to answer in " + f.String() + ", and reads waited for it",
		Evidence: lines(waits, s.change("hits", s.count(ordinary, hits)), s.databaseLine(), s.missLine()),
		Defences: []string{"a timeout of tens of milliseconds on cache calls", "a circuit breaker", "cap the fills in flight"},
		acted:    f.acted,
	}
}

// slowLimit is the bound on latency, or else far more than a healthy read takes.
func (s *scene) slowLimit() time.Duration {
	if a := s.result.Assertion; a.Metric == latency {
		return time.Duration(a.Max.Value * float64(time.Second))
	}
	var service results.Distribution
	for _, second := range s.healthy {
		for i := range s.cells[second] {
			service.Add(s.cells[second][i].Service)
		}
	}
	return max(5*service.Percentile(50), 25*time.Millisecond).Round(time.Millisecond)
}
