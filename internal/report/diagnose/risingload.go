package diagnose

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// risingLoad: the trouble began when reads had risen, while the cache did as well as ever.
// It looks at the first second of trouble, since an overload soon costs hits whatever began it.
func risingLoad(b *breach) *Cause {
	reads := b.count(anyRead, due)
	start := b.atStart()
	began := start.window.from
	more := func(second int) bool { return beyondChance(reads(second), start.usual(reads)) }
	if !b.compared() || !more(began) || !more(b.peak) || b.disturbed(seconds{began - 1, b.peak + 1}, 0) {
		return nil
	}
	// A workload that has only just begun has no hits to lose.
	running := func(w results.Workload) bool { return ordinary(w) && start.usual(b.count(only(w), due)) > 0 }
	asked, missed := b.count(running, due), b.count(running, b.missed)
	usual, now := start.usual(missed)/max(start.usual(asked), 1), missed(began)/max(asked(began), 1)
	expected := usual * asked(began)
	if beyondChance(missed(began), expected) && missed(began)-expected > (1-mainShare)*start.excess(b.count(anyRead, b.missed)) || start.loadOutgrewReads() {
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
			Finding{Claim: ReadsRose, BaseRate: rate(start.usual(reads)), At: start.window.span().From, Rate: rate(reads(began)), Until: surge.span().To, Count: rate(reads(end - 1))},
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

// queueLimit is far more than a healthy read takes, even one that misses. It goes by the
// median second, since one in which reads queue without missing or failing passes for healthy.
func (b *breach) queueLimit() time.Duration {
	slowest := []time.Duration{0}
	for _, second := range b.healthy {
		service := b.serviceIn(second)
		slowest = append(slowest, service.Percentile(99))
	}
	slices.Sort(slowest)
	return max(3*slowest[len(slowest)/2], minSlow).Round(time.Millisecond)
}

// atStart narrows the breach to the first second of its trouble, with only earlier ones as healthy if there are any.
func (b *breach) atStart() *breach {
	start, began := *b, b.troubleBegan()
	start.window = seconds{began, began + 1}
	if before := slices.DeleteFunc(slices.Clone(b.healthy), func(second int) bool { return second >= began }); len(before) > 0 {
		start.healthy = before
	}
	return &start
}
