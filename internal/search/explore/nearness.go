package explore

import (
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// usedShare is how much of its bound a figure used: 1 is at the bound, and more is past it.
// A hit ratio of 97% uses 0.6 of a bound of 95%. A bound of zero is all used by any figure above it.
func usedShare(r assertions.Result) (share float64) {
	if r.Observed == nil {
		return 0
	}
	of := func(used, allowed float64) float64 {
		if allowed > 0 {
			return used / allowed
		}
		if used > allowed {
			return 1 + used - allowed
		}
		return 0
	}
	if limit := r.Assertion.Max; limit != nil {
		share = of(*r.Observed, limit.Value)
	}
	switch limit := r.Assertion.Min; {
	case limit == nil:
	case limit.Unit == assertions.Ratio:
		share = max(share, of(1-*r.Observed, 1-limit.Value))
	default:
		share = max(share, of(limit.Value, *r.Observed))
	}
	return share
}

// nearness says how close a trial came to breaking a bound, from 0 to 1. Most of it is the share of the bound that was used.
// But a count that must be zero, or a stale window that a race opens, stays at nothing until the moment that it breaks. So the
// rest is what comes before such a failure: stale reads of any age, and a system that is strained.
func nearness(r assertions.Result, strain float64) float64 {
	signs := float64(len(r.Windows) + len(r.Missing))
	if r.AtLeast {
		signs += 4
	}
	return 0.7*min(usedShare(r), 1) + 0.1*saturated(signs/4) + 0.2*strain
}

// saturated maps 0 to 0, 1 to a half, and all the rest to less than 1.
func saturated(x float64) float64 { return x / (1 + x) }

// strainOf says, from 0 to 1, how much a run had of what opens races: fills, failed requests, and writes that failed or were held up.
func strainOf(rec *results.Recording) float64 {
	if rec == nil {
		return 0
	}
	all := metric.Total(rec.CellList())
	var failedWrites, heldUp float64
	var quickest, slowest time.Duration
	for i, w := range rec.Writes {
		took := max(w.Ended-w.Sent, time.Millisecond)
		if i == 0 || took < quickest {
			quickest = took
		}
		slowest = max(slowest, took)
		heldUp = float64(slowest-quickest) / float64(10*quickest)
		if w.Cause != "" {
			failedWrites++
		}
	}
	misses := float64(max(all.HitField-all.Hits, 0) + all.Degraded)
	return (saturated(misses/50) + saturated(float64(all.Errors())/10) + saturated(failedWrites) + saturated(heldUp)) / 4
}

// suspects lists the keys that a trial gives reason to try further: those that were stale, and those that were missed most in a short time.
func suspects(t *Trial) (keys []string) {
	for _, r := range t.Judgement.Results {
		if len(r.Windows) > 0 {
			keys = append(keys, r.Windows[0].Key)
		}
	}
	if t.Recording == nil {
		return keys
	}
	var worst results.KeyCount
	for hot := range t.Recording.HotKeyList().All() {
		for _, missed := range hot.Misses {
			if missed.Count > worst.Count {
				worst = missed
			}
		}
	}
	if worst.Count > 0 {
		keys = append(keys, worst.Key)
	}
	return keys
}
