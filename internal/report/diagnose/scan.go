package diagnose

var scanDefences = []string{scanBypass, "throttle them", evictRarest}

// scan: the excess is a scan's own misses, and those of the keys that it pushed out.
func scan(b *breach) *Cause {
	own, lost := b.excess(b.misses(scanning)), b.lostHits().sum(b.window)
	cause := &Cause{Kind: Scan, Defences: scanDefences, acted: b.activeSpan(scanning)}
	switch {
	case b.share(own) >= mainShare:
		cause.Summary = Finding{Claim: ScanMisses}
		cause.Evidence = evidence(b.missChange(), Finding{Claim: ScanShare, Percent: percent(b.share(own)), Compared: b.compared()}, b.databaseChange())
	case b.share(own+lost) >= mainShare && b.scanDisplaced():
		cause.Summary = Finding{Claim: ScanEvicted}
		scanned := b.count(scanning, b.missed).sum(seconds{0, b.window.to})
		cause.Evidence = evidence(b.change(OtherMissRate, b.misses(ordinary)),
			Finding{Claim: RoseWithScan, Count: int64(scanned)}, b.signalChange(cacheEvictions, b.signal(cacheEvictions)))
	default:
		return hiddenScan(b)
	}
	return cause
}

// scanDisplaced reports whether hits were first lost while a scan brought in enough keys to account for that.
func (b *breach) scanDisplaced() bool {
	lost, brought := b.lostHits(), b.count(scanning, b.missed)
	onset := b.onset(lost)
	since := seconds{onset - 1, b.peak + 1}
	if len(b.healthy) == 0 || b.disturbed(since, 0) || brought.sum(seconds{onset - 1, onset + 1}) < minExcess || brought.sum(since) < lost.sum(since)/2 {
		return false
	}
	if _, wide := b.spread(); !wide {
		return false
	}
	evictions := b.signal(cacheEvictions)
	return evictions == nil || evictions.sum(since)-b.usual(evictions)*since.count() >= lost.sum(since)/2
}

// hiddenScan finds one within other traffic, such as a replay: extra reads came,
// nearly all of them missed, and hardly a key missed twice.
func hiddenScan(b *breach) *Cause {
	const maxRepeats = 0.02
	reads, misses := b.count(ordinary, due), b.count(ordinary, reportedMisses)
	extra := b.excess(reads)
	_, repeats := commonest(b.keyCounts(b.window, missedKeys))
	if len(b.healthy) == 0 || !b.rose(reads) || !b.hitsWereLost() || b.disturbed(b.window, 0) ||
		b.share(extra) < mainShare || b.excess(misses) < 0.8*extra || repeats == 0 || repeats > max(maxRepeats*misses.sum(b.window), 2) {
		return nil
	}
	end := b.peak + 1
	for beyondChance(reads(end), b.usual(reads)) {
		end++
	}
	return &Cause{
		Kind:     Scan,
		Summary:  Finding{Claim: ScanWithinReads},
		Evidence: evidence(b.change(ReadRate, reads), b.missChange(), Finding{Claim: FewRepeats, Count: int64(repeats)}),
		Defences: scanDefences,
		acted:    seconds{b.onset(b.lostHits()), end}.span(),
	}
}
