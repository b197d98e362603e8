package calibrate

import (
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/workloads"
)

// demand says by arithmetic how often the traffic misses, at rates that no run has tried.
type demand struct {
	// load is nil if the arithmetic does not cover the traffic, as with a replay.
	load    predict.Load
	catalog *workloads.Catalog
	// room is how many keys' entries fit into the cache, or 0 for all.
	room int64
}

func demandOf(p *profile.Profile) demand {
	d := demand{catalog: p.Catalog()}
	loads := predict.Loads(p.Workloads, p.Catalog(), p.Duration, 1)
	if len(loads) > 0 && !slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return !predict.Covers(w) }) {
		d.load = loads[len(loads)-1]
	}
	return d
}

// missRatio is that of one entry in the steady state.
func (d demand) missRatio(rate, ttl float64) float64 {
	load := slices.Clone(d.load)
	for i := range load {
		load[i].Rate *= workloads.Rate(rate / d.load.Rate())
	}
	system := predict.System{TTL: clock.Forever, MaxEntries: d.room}
	if ttl < units.MaxDuration.Seconds() {
		system.TTL = duration(ttl)
	}
	return predict.Predict(load, d.catalog, system).Queries / rate
}

// fills is how many entries a read finds missing on average.
func (m *model) fills(rate float64) (fills float64) {
	if m.demand.load == nil {
		return m.missShare * m.fillsEachMiss
	}
	for _, e := range m.entries {
		fills += m.demand.missRatio(rate, e.ttl)
	}
	return fills
}

// farthest is how many times the busiest run's rate a limit is looked for.
const farthest = 100

// limit is the rate of reads at which so many places are all in use, if a read holds one for
// eachRead, and for eachFill more for each entry that it fills. It is infinite if that is out of sight.
func (m *model) limit(places, eachRead, eachFill float64) float64 {
	full := func(rate float64) bool { return rate*(eachRead+m.fills(rate)*eachFill) >= places }
	if !full(m.busiest * farthest) {
		return math.Inf(1)
	}
	return firstAt(m.busiest/farthest, m.busiest*farthest, full)
}

// firstAt finds where a condition starts to hold, by bisecting the logarithm.
func firstAt(low, high float64, holds func(float64) bool) float64 {
	for high > low*1.002 {
		middle := math.Sqrt(low * high)
		if holds(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
