package diagnose

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// herd: most of the excess misses are reads of one key that exists, and that is served from the cache at other times.
func herd(b *breach) *Cause {
	b = b.wholeBurst()
	if b.share(b.excess(b.misses(ordinary))) < mainShare || !b.missesAreReal() {
		return nil
	}
	// Where some routes mark their hits, one that does not may have no cache at all, and be merely slow.
	onCachedRoute := func(w results.Workload) bool {
		return ordinary(w) && b.reportsHits[slices.IndexFunc(b.Plan.Workloads, only(w))]
	}
	if b.marksHits() && b.excess(b.misses(onCachedRoute)) < 1 {
		return nil
	}
	key, count, share := b.mostMissed()
	if share < mainShare || b.neverServed(key) {
		return nil
	}
	cause := &Cause{
		Kind:    Herd,
		Summary: Finding{Claim: HerdOnKey, Key: key},
		Evidence: evidence(b.missChange(),
			Finding{Claim: KeyMisses, Key: key, Count: int64(count), Percent: percent(share), Compared: b.compared()}, b.databaseChange()),
		Defences: []string{singleFlight, serveStale, refreshEarly},
		acted:    b.window.span(),
	}
	// Far fewer queries than misses show that the readers already share their fills.
	if load, _ := b.database(); load != nil && load.sum(seconds{b.window.from, b.window.to + b.endsWithin()}) < count/5 {
		cause.Defences = cause.Defences[1:]
	}
	return cause
}

// timedHerd finds a herd where no reply says whether it was a hit: the reads of a workload that has
// only one key were slow while others were not, and there were about as many more queries.
func timedHerd(b *breach) *Cause {
	load := b.queriesForMisses()
	if load == nil || !b.compared() {
		return nil
	}
	service := b.serviceIn(b.healthy...)
	limit := max(3*service.Percentile(90), minSlow).Round(time.Millisecond)
	around := seconds{b.window.from - 1, b.window.to}
	key, reads := commonest(b.keyCounts(around, readKeys))
	all, asked := b.count(anyRead, slowerThan(limit)).sum(around), b.count(anyRead, due).sum(around)
	for _, w := range b.Plan.Workloads {
		slow, own := b.count(only(w), slowerThan(limit)).sum(around), b.count(only(w), due).sum(around)
		// Only this workload is busy enough to have made the key the most read, and the others fared far better.
		oneKey := w.Type == "hot-key" && ordinary(w) && reads >= 0.8*own && reads <= 1.5*own
		if !oneKey || slow < mainShare*max(b.excess(load), all) || b.excess(load) < slow/3 || own < asked && (all-slow)/(asked-own) > slow/own/2 {
			continue
		}
		return &Cause{
			Kind:     Herd,
			Summary:  Finding{Claim: HerdOnKey, Key: key},
			Evidence: evidence(Finding{Claim: KeyWasSlow, Key: key, Count: int64(slow), Length: limit, Of: int64(all - slow)}, b.databaseChange()),
			Defences: []string{singleFlight, serveStale, refreshEarly},
			acted:    b.window.span(),
		}
	}
	return nil
}

// wholeBurst adds the second on either side if that has misses to spare too. A herd of
// 30 that straddles two seconds is then the same herd as one that falls within one.
func (b *breach) wholeBurst() *breach {
	wide, misses := *b, b.misses(ordinary)
	usual := b.usual(misses)
	spare := func(second int) bool {
		return b.compared() && !b.rose(misses) && misses(second)-usual >= (misses(b.peak)-usual)/5 && misses(second) > usual
	}
	if spare(b.window.from - 1) {
		wide.window.from--
	}
	if spare(b.window.to) {
		wide.window.to++
	}
	return &wide
}

// missesAreReal tells misses from a target that merely fails: some reply said "miss",
// queries rose, or reads waited in vain while others were served.
func (b *breach) missesAreReal() bool {
	load, _ := b.database()
	unanswered := b.count(ordinary, counter{"unanswered", func(c *results.Cell) int64 { return c.Timeouts + c.Dropped }})
	return b.excess(b.count(ordinary, reportedMisses)) >= 1 || load != nil && b.excess(load) >= 1 ||
		b.rose(unanswered) && b.count(ordinary, answered).sum(seconds{b.peak, b.peak + 1}) >= minExcess
}

// neverServed reports whether the key missed about as often as it was read. Then nothing caches it, and it never left a cache.
func (b *breach) neverServed(key string) bool {
	whole := seconds{0, b.length + b.endsWithin() + 1}
	said := b.keyCount(whole, func(h results.HotKeys) []results.KeyCount { return h.Misses }, key)
	return said >= 0.98*b.keyCount(whole, readKeys, key) && b.keyCount(seconds{0, 1}, readKeys, key) > 0
}

// mostMissed returns the key with the most misses in the window, and its share of the excess among all workloads.
// Keys are counted when a read ends, which may be seconds after it was due, so later counts are tried too.
func (b *breach) mostMissed() (key string, count, share float64) {
	all := b.count(anyRead, b.missed)
	lag := b.endsWithin()
	for later := 0; later <= lag; later++ {
		ended := seconds{b.window.from, b.window.to + later}
		k, n := commonest(b.keyCounts(ended, missedKeys))
		usual := b.usual(func(second int) float64 { return b.keyCount(seconds{second, second + 1}, missedKeys, k) })
		// Reads that time out were due well before they ended.
		due := *b
		due.window.to = max(b.window.to, ended.to-b.timeout())
		s := (n - usual*ended.count()) / max(due.excess(all), minExcess)
		// A key that has nearly all the misses has the excess too, whatever it had in a few healthy seconds.
		if ofAll := n / max(all.sum(due.window), minExcess); ofAll >= 0.9 {
			s = max(s, ofAll)
		}
		if s > share || later == 0 {
			key, count, share = k, n, s
		}
	}
	return key, count, share
}

// endsWithin is how many seconds after the window its reads may have ended.
func (b *breach) endsWithin() int {
	longest := b.timeout()
	for cell := range b.cellsIn(b.window).All() {
		longest = max(longest, secondOf(cell.Latency.Max))
	}
	return longest + 1
}

// timeout is how many seconds the window's reads waited before they timed out, or 0 if none did.
// The plan does not say, so it runs from when the first such read was due until keys were counted as failing.
func (b *breach) timeout() int {
	timeouts := b.count(anyRead, counter{"timeouts", func(c *results.Cell) int64 { return c.Timeouts }})
	first := b.window.from
	for first < b.window.to && timeouts(first) == 0 {
		first++
	}
	if first == b.window.to {
		return 0
	}
	for timeouts(first-1) > 0 {
		first--
	}
	for hot := range b.HotKeyList().All() {
		if at := endedIn(hot); at >= first && len(hot.Failures) > 0 {
			return at - first
		}
	}
	return 0
}
