package diagnose

import "fmt"

// manyKeys: reads that used to hit suddenly miss, on no key in particular, and no fault but an expiry accounts for it.
func manyKeys(s *scene) *Cause {
	lost := s.lostHits()
	onset := s.onset(lost)
	start := seconds{onset, onset + 2}
	if !s.hitsWereLost() || onset == 0 || s.disturbed(seconds{onset - 1, s.peak + 1}, "expire") {
		return nil
	}
	sudden := max(lost(onset), lost(onset+1), lost(onset+2)) >= lost(s.peak)/2
	spread, wide := s.spread()
	if !sudden || !wide || !s.reachedDatabase(start) {
		return nil
	}
	summary := "many keys left the cache at once, as when entries that were filled together expire together"
	if f, found := s.culprit(lost, "expire"); found {
		summary = "many keys expired at once, after " + f.String()
	}
	return &Cause{
		Kind:     ManyKeys,
		Summary:  summary,
		Evidence: lines(s.missLine(), spread, s.databaseLine()),
		Defences: []string{"add jitter to TTLs", "stale-while-revalidate", "cap the fills in flight"},
		acted:    start.span(),
	}
}

// spread says how little of the window's misses any one key had, and whether that is little enough.
func (s *scene) spread() (line string, wide bool) {
	_, count := commonest(s.keyCounts(s.window, missedKeys))
	share := count / max(s.count(anyRead, s.missed).sum(s.window), 1)
	return fmt.Sprintf("they are spread over many keys: the most missed has about %s of them", percent(share)), count > 0 && share < 1-most
}

// reachedDatabase tells misses from a target that merely fails: replies said "miss", or queries rose.
func (s *scene) reachedDatabase(w seconds) bool {
	view := *s
	view.window = w
	load, _ := s.database()
	return view.rose(s.count(ordinary, saidMiss)) || load != nil && view.rose(load)
}
