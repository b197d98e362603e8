package diagnose

import "fmt"

// herd: most of the excess misses are reads of one key that exists.
func herd(s *scene) *Cause {
	if s.share(s.excess(s.misses(ordinary))) < most {
		return nil
	}
	// Keys are counted when a read ends, which may be in the second after it was due.
	longer := *s
	longer.window.to++
	for _, view := range []*scene{s, &longer} {
		key, count := commonest(view.keyCounts(view.window, missedKeys))
		usual := s.usual(func(second int) float64 { return s.keyCounts(seconds{second, second + 1}, missedKeys)[key] })
		// The counts are over all workloads, so the key has to stand out among them all.
		all := view.count(anyRead, s.missed)
		share := (count - usual*view.window.count()) / max(view.excess(all), fewest)
		if share < most {
			continue
		}
		return &Cause{
			Kind:    Herd,
			Summary: fmt.Sprintf("a herd on one key: while %q is out of the cache, all its readers miss together", key),
			Evidence: lines(s.missLine(),
				fmt.Sprintf("%q alone missed at least %.0f times, %s", key, count, s.ofExcess(share)), s.databaseLine()),
			Defences: []string{"one fill at a time for each key (single-flight or a lease)", "stale-while-revalidate", "refresh hot keys before they expire"},
			acted:    s.window.span(),
		}
	}
	return nil
}
