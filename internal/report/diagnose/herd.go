package diagnose

// herd: most of the excess misses are reads of one key that exists.
func herd(b *breach) *Cause {
	if b.share(b.excess(b.misses(ordinary))) < mainShare {
		return nil
	}
	// Keys are counted when a read ends, which may be in the second after it was due.
	longer := *b
	longer.window.to++
	for _, view := range []*breach{b, &longer} {
		key, count := commonest(view.keyCounts(view.window, missedKeys))
		usual := b.usual(func(second int) float64 { return b.keyCounts(seconds{second, second + 1}, missedKeys)[key] })
		// The counts are over all workloads, so the key has to stand out among them all.
		all := view.count(anyRead, b.missed)
		share := (count - usual*view.window.count()) / max(view.excess(all), minExcess)
		if share < mainShare {
			continue
		}
		return &Cause{
			Kind:    Herd,
			Summary: Finding{Claim: HerdOnKey, Key: key},
			Evidence: evidence(b.missChange(),
				Finding{Claim: KeyMisses, Key: key, Count: int64(count), Percent: percent(share), Compared: b.compared()}, b.databaseChange()),
			Defences: []string{"one fill at a time for each key (single-flight or a lease)", "stale-while-revalidate", "refresh hot keys before they expire"},
			acted:    b.window.span(),
		}
	}
	return nil
}
