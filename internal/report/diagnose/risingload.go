package diagnose

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// risingLoad: the trouble began when reads had risen, while the cache did as well as ever.
// It looks at the first second of trouble, since an overload soon costs hits whatever began it.
func risingLoad(b *breach) *Cause {
	reads := b.count(anyRead, due)
	start := *b
	began := b.troubleBegan()
	start.window = seconds{began, began + 1}
	more := func(second int) bool { return beyondChance(reads(second), b.usual(reads)) }
	if !b.compared() || !more(began) || !more(b.peak) || b.disturbed(seconds{began - 1, b.peak + 1}, 0) {
		return nil
	}
	// A workload that has only just begun has no hits to lose.
	running := func(w results.Workload) bool { return ordinary(w) && b.usual(b.count(only(w), due)) > 0 }
	missShare := func(view *breach, of func(series) float64) float64 {
		return of(view.count(running, b.missed)) / max(of(view.count(running, due)), 1)
	}
	then := func(f series) float64 { return f.sum(start.window) }
	usual, now := missShare(b, b.usual), missShare(&start, then)
	expected := usual * then(b.count(running, due))
	lost := then(b.count(running, b.missed)) - expected
	if beyondChance(lost+expected, expected) && lost > (1-mainShare)*start.excess(b.count(anyRead, b.missed)) || start.loadOutgrewReads() {
		return nil
	}
	end := b.peak + 1
	for more(end) {
		end++
	}
	var kept Finding
	if b.count(running, hits).sum(start.window) > 0 {
		kept = Finding{Claim: HitsHeld, At: start.window.span().From, Percent: percent(1 - now), BasePercent: percent(1 - usual)}
	}
	surge := seconds{began, end}
	return &Cause{
		Kind:    RisingLoad,
		Summary: Finding{Claim: LoadRose},
		Evidence: evidence(
			Finding{Claim: ReadsRose, BaseRate: rate(b.usual(reads)), At: start.window.span().From, Rate: rate(reads(began)), Until: surge.span().To, Count: rate(reads(end - 1))},
			kept, b.databaseChange()),
		Defences: []string{"more capacity behind the cache, or a higher hit ratio", capFills, "shed the load that cannot be served"},
		acted:    surge.span(),
	}
}

// loadOutgrewReads reports whether the database's load rose by far more than more reads and their misses account for.
func (b *breach) loadOutgrewReads() bool {
	load, _ := b.database()
	if load == nil || !b.rose(load) {
		return false
	}
	reads := b.count(anyRead, due)
	expected := b.usual(load) * reads.mean(b.window) / max(b.usual(reads), 1)
	return load.mean(b.window) > 2*max(expected, b.count(anyRead, b.missed).mean(b.window))
}

// troubleBegan is the first of the unbroken seconds up to the peak in which reads queued or failed, or a signal was over its bound.
func (b *breach) troubleBegan() int {
	queued, reads := b.count(ordinary, slowerThan(b.queueLimit())), b.count(ordinary, due)
	failures := b.count(ordinary, failed)
	troubled := func(second int) bool {
		over := b.metric.Source == metric.Samples && b.result.Assertion.Max != nil && b.symptom(second) > b.result.Assertion.Max.Value
		return over || max(queued(second), failures(second)) >= max(reads(second)/50, minExcess/2)
	}
	second := b.peak
	for second > 0 && troubled(second-1) {
		second--
	}
	return second
}

// queueLimit is far more than a healthy read takes, even one that misses.
func (b *breach) queueLimit() time.Duration {
	service := b.healthyService()
	return max(3*service.Percentile(99), minSlow).Round(time.Millisecond)
}
