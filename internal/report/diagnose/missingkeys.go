package diagnose

import (
	"math"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// missingKeys: the profile lists keys that the target does not have. They are "not found" from the
// start, as often as they are asked for. A key that the target denies by mistake is found at other times.
func missingKeys(b *breach) *Cause {
	denied := b.count(func(w results.Workload) bool { return !w.Absent && anyRead(w) && b.selects(w) }, counterOf(metric.FalseAbsent))
	if denied.sum(b.window) < max(mainShare*b.shortfall(), 1) {
		return nil
	}
	whole := seconds{0, b.length}
	var all, reads float64
	for _, w := range b.Plan.Workloads {
		own, asked := b.count(only(w), counterOf(metric.FalseAbsent)), b.count(only(w), due)
		if w.Absent || own.sum(whole) == 0 {
			continue
		}
		// A scan comes to its missing keys all at once.
		if !scanning(w) && !steadyShare(own, asked, whole) {
			return nil
		}
		all, reads = all+own.sum(whole), reads+asked.sum(whole)
	}
	key, count := commonest(b.keyCounts(whole, func(h results.HotKeys) []results.KeyCount { return h.Failures }))
	if b.wasFound(key) {
		return nil
	}
	var example Finding
	if count > 0 {
		example = Finding{Claim: NeverFound, Key: key, Count: int64(count)}
	}
	return &Cause{
		Kind:     MissingKeys,
		Summary:  Finding{Claim: KeysDoNotExist},
		Evidence: evidence(Finding{Claim: SteadyNotFound, Percent: percent(all / reads), Count: int64(all)}, example),
		Defences: []string{"correct keys in the profile", "ask for ids that do not exist with a workload of absent keys"},
	}
}

// shortfall is how many of the window's requests count against the bound. A bound on load counts the reads that reach it.
func (b *breach) shortfall() float64 {
	switch b.metric {
	case metric.ErrorRatio, metric.FalseAbsent:
		return b.symptom.sum(b.window)
	case metric.HitRatio:
		return b.count(b.counted, due).sum(b.window) - b.count(b.counted, hits).sum(b.window)
	case metric.DBDemand, metric.DBQPS:
		return b.symptom.sum(b.window)
	}
	return math.Inf(1)
}

// steadyShare reports whether part is the same share of all in every second, and in each half of them, as far as chance allows.
func steadyShare(part, all series, w seconds) bool {
	share := part.sum(w) / max(all.sum(w), 1)
	middle := (w.from + w.to) / 2
	pieces := []seconds{{w.from, middle}, {middle, w.to}}
	for second := w.from; second < w.to; second++ {
		pieces = append(pieces, seconds{second, second + 1})
	}
	for _, piece := range pieces {
		expected := share * all.sum(piece)
		if math.Abs(part.sum(piece)-expected) > 4*math.Sqrt(expected*(1-share))+1 {
			return false
		}
	}
	return true
}

// wasFound reports whether the key was read clearly more often than it failed, in the seconds that count both.
func (t *timeline) wasFound(key string) bool {
	var reads, failures float64
	for hot := range t.HotKeyList().All() {
		read, failed := countOf(hot.Reads, key), countOf(hot.Failures, key)
		if read > 0 && failed > 0 {
			reads, failures = reads+read, failures+failed
		}
	}
	return reads > 1.2*failures+1
}

func countOf(counts []results.KeyCount, key string) float64 {
	for _, k := range counts {
		if k.Key == key {
			return float64(k.Count)
		}
	}
	return 0
}
