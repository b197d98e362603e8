package diagnose

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

var scanDefences = []string{"let scans bypass the cache", "throttle them", "evict by frequency (LFU)"}

// scan: the excess is a scan's own misses, and those of the keys that it pushed out.
func scan(s *scene) *Cause {
	own, lost := s.excess(s.misses(scanning)), s.lostHits().sum(s.window)
	cause := &Cause{Kind: Scan, Defences: scanDefences, acted: s.activeSpan(scanning)}
	switch {
	case s.share(own) >= most:
		cause.Summary = "a scan reads keys that the cache does not hold, one after another"
		cause.Evidence = lines(s.missLine(), "the scan's reads make up "+s.ofExcess(s.share(own)), s.databaseLine())
	case s.share(own+lost) >= most && s.scanDisplaced():
		cause.Summary = "a scan filled the cache with keys that are read once, and pushed out the popular ones"
		scanned := s.count(scanning, s.missed).sum(seconds{0, s.window.to})
		cause.Evidence = lines(s.change("misses of other reads", s.misses(ordinary)),
			fmt.Sprintf("they rose with the scan, which had missed %s times by then", units.Count(int64(scanned))), s.change(cacheEvictions, s.signal(cacheEvictions)))
	default:
		return hiddenScan(s)
	}
	return cause
}

// scanDisplaced reports whether hits were first lost while a scan brought in enough keys to account for that.
func (s *scene) scanDisplaced() bool {
	lost, brought := s.lostHits(), s.count(scanning, s.missed)
	onset := s.onset(lost)
	since := seconds{onset - 1, s.peak + 1}
	if len(s.healthy) == 0 || s.disturbed(since) || brought.sum(seconds{onset - 1, onset + 1}) < fewest || brought.sum(since) < lost.sum(since)/2 {
		return false
	}
	if _, wide := s.spread(); !wide {
		return false
	}
	evictions := s.signal(cacheEvictions)
	return evictions == nil || evictions.sum(since)-s.usual(evictions)*since.count() >= lost.sum(since)/2
}

// hiddenScan finds one within other traffic, such as a replay: extra reads came,
// nearly all of them missed, and hardly a key missed twice.
func hiddenScan(s *scene) *Cause {
	const mostRepeats = 0.02
	reads, misses := s.count(ordinary, due), s.count(ordinary, saidMiss)
	extra := s.excess(reads)
	_, repeats := commonest(s.keyCounts(s.window, missedKeys))
	if len(s.healthy) == 0 || !s.rose(reads) || !s.hitsWereLost() || s.disturbed(s.window) ||
		s.share(extra) < most || s.excess(misses) < 0.8*extra || repeats == 0 || repeats > max(mostRepeats*misses.sum(s.window), 2) {
		return nil
	}
	end := s.peak + 1
	for beyondChance(reads(end), s.usual(reads)) {
		end++
	}
	return &Cause{
		Kind:     Scan,
		Summary:  "extra reads went through keys that the cache does not hold, about once each, as a scan or a crawler does",
		Evidence: lines(s.change("reads", reads), s.missLine(), fmt.Sprintf("the highest count of misses for one key: %.0f", repeats)),
		Defences: scanDefences,
		acted:    seconds{s.onset(s.lostHits()), end}.span(),
	}
}
