package diagnose

import (
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/results"
)

// splitKey: the misses are of reads whose query varies, while the same route's plain reads hit.
// Without those plain reads it could as well be a route that caches nothing.
func splitKey(b *breach) *Cause {
	// A herd or a cold start misses once and is over, so look at the whole run too.
	const minSeconds, splitMisses, plainMisses = 3, 0.5, 0.2
	varied := func(w results.Workload) bool { return ordinary(w) && len(w.VariedQuery) > 0 }
	var routes, parameters []string
	for _, w := range b.Plan.Workloads {
		if varied(w) && b.count(only(w), reportedMisses).sum(b.window) > 0 {
			routes, parameters = append(routes, w.Route), append(parameters, w.VariedQuery...)
		}
	}
	plain := func(w results.Workload) bool { return ordinary(w) && !varied(w) && slices.Contains(routes, w.Route) }
	missRatio := func(chosen filter, w seconds) (ratio float64, known bool) {
		reads := b.count(chosen, due).sum(w)
		return b.count(chosen, reportedMisses).sum(w) / max(reads, 1), reads >= minExcess
	}
	whole := seconds{0, b.length}
	split, splitKnown := missRatio(varied, whole)
	usual, usualKnown := missRatio(plain, whole)
	misses := b.count(varied, reportedMisses)
	if !splitKnown || !usualKnown || split < splitMisses || usual > plainMisses ||
		misses.sum(b.window) < mainShare*b.count(anyRead, b.missed).sum(b.window) {
		return nil
	}
	key, repeats := b.commonestRepeatedMiss()
	if repeats < minSeconds {
		return nil
	}
	slices.Sort(parameters)
	return &Cause{
		Kind:    SplitKey,
		Summary: Finding{Claim: QuerySplitsCache, Name: strings.Join(slices.Compact(parameters), ", ")},
		Evidence: evidence(
			Finding{Claim: VariedShare, Percent: percent(split), BasePercent: percent(usual)},
			b.change(VariedMissRate, misses),
			Finding{Claim: MissedRepeatedly, Key: key, Count: int64(repeats)}),
		Defences: []string{"key the cache on the path, and only the parameters that change the page", "strip tracking parameters at the edge"},
		acted:    whole.span(),
	}
}

// commonestRepeatedMiss returns the key that was missed several times in the most seconds. Reads
// that miss only because their keys are rare have none.
func (b *breach) commonestRepeatedMiss() (key string, inSeconds int) {
	const several = 3
	counts := map[string]int64{}
	for second := range b.length {
		for key, n := range b.keyCounts(seconds{second, second + 1}, func(h results.HotKeys) []results.KeyCount { return h.Misses }) {
			if n >= several {
				counts[key]++
			}
		}
	}
	key, n := commonest(maps.All(counts))
	return key, int(n)
}
