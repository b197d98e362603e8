package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/results"
)

// SplitKey is a cache that takes one page under many query strings for many pages.
const SplitKey Kind = "split-key"

// splitKey: the misses are of reads whose query varies, while the same route's plain reads hit.
// Without those plain reads it could as well be a route that caches nothing.
func splitKey(s *scene) *Cause {
	// A herd or a cold start misses once and is over, so look at the whole run too.
	const leastSeconds, splitMisses, plainMisses = 3, 0.5, 0.2
	varied := func(w results.Workload) bool { return ordinary(w) && len(w.VariedQuery) > 0 }
	var routes, parameters []string
	for _, w := range s.Plan.Workloads {
		if varied(w) && s.count(only(w), saidMiss).sum(s.window) > 0 {
			routes, parameters = append(routes, w.Route), append(parameters, w.VariedQuery...)
		}
	}
	plain := func(w results.Workload) bool { return ordinary(w) && !varied(w) && slices.Contains(routes, w.Route) }
	missRatio := func(chosen filter, w seconds) (ratio float64, known bool) {
		reads := s.count(chosen, due).sum(w)
		return s.count(chosen, saidMiss).sum(w) / max(reads, 1), reads >= fewest
	}
	whole := seconds{0, len(s.cells)}
	split, splitKnown := missRatio(varied, whole)
	usual, usualKnown := missRatio(plain, whole)
	misses := s.count(varied, saidMiss)
	if !splitKnown || !usualKnown || split < splitMisses || usual > plainMisses ||
		misses.sum(s.window) < most*s.count(anyRead, s.missed).sum(s.window) {
		return nil
	}
	key, repeats := s.missedAgainAndAgain()
	if repeats < leastSeconds {
		return nil
	}
	slices.Sort(parameters)
	return &Cause{
		Kind: SplitKey,
		Summary: fmt.Sprintf("the query string splits the cache: reads of one page that differ in %s are cached apart",
			strings.Join(slices.Compact(parameters), ", ")),
		Evidence: lines(
			fmt.Sprintf("%s of the reads with a varying query missed, against %s of the same route's others", percent(split), percent(usual)),
			s.change("their misses", misses),
			fmt.Sprintf("%q was missed over and over, in %d different seconds", key, repeats)),
		Defences: []string{"key the cache on the path, and only the parameters that change the page", "strip tracking parameters at the edge"},
		acted:    whole.span(),
	}
}

// missedAgainAndAgain returns the key that was missed several times in the most seconds. Reads
// that miss only because their keys are rare have none.
func (s *scene) missedAgainAndAgain() (key string, inSeconds int) {
	const several = 3
	counts := map[string]float64{}
	for second := range s.cells {
		for key, n := range s.keyCounts(seconds{second, second + 1}, func(h results.HotKeys) []results.KeyCount { return h.Misses }) {
			if n >= several {
				counts[key]++
			}
		}
	}
	key, n := commonest(counts)
	return key, int(n)
}
