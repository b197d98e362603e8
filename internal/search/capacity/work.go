package capacity

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Work is counted in simulated requests and never in seconds, so that a budget gives the same plan on any machine.

// cost foresees the work of a trial that passes.
type cost struct {
	// start is that of warming the cache, and perScale the requests of a whole run at scale 1.
	start, perScale float64
	whole, shortest time.Duration
	shortTrial      float64
}

func (c cost) length(scale float64) time.Duration {
	requests := c.perScale * scale
	if c.shortTrial == 0 || requests <= 2*c.shortTrial {
		return c.whole
	}
	return max(c.shortest, time.Duration(float64(c.whole)*c.shortTrial/requests).Truncate(time.Second))
}

func (c cost) at(scale float64) float64 {
	return c.start + c.perScale*scale*float64(c.length(scale))/float64(max(c.whole, 1))
}

func (s Settings) costOf(p *profile.Profile) cost {
	return cost{start: startCost(p), perScale: p.ExpectedRequests() / p.Scale(), whole: p.Duration, shortest: shortest(p), shortTrial: s.ShortTrial}
}

func startCost(p *profile.Profile) float64 {
	// Warming a cache takes as long as one request for this many entries. Of a huge catalog it loads only a part.
	const entriesPerRequest, maxStart = 25, 2e6
	return min(float64(p.Catalog().Len())*float64(len(p.Shop.PageEntries()))/entriesPerRequest, maxStart)
}

// Work is what a simulated trial took. A request that waits in a long queue costs several ordinary ones.
func Work(p *profile.Profile, rec *results.Recording) float64 {
	const slow, slowCost = 100 * time.Millisecond, 3
	var work int64
	for cell := range rec.CellList().All() {
		work += cell.Due + slowCost*(cell.Latency.Over(slow)+metric.Unanswered(cell.Counts))
	}
	return float64(int64(startCost(p)) + work)
}

func workOf(trials []Trial) (work float64) {
	for _, t := range trials {
		work += t.Work
	}
	return work
}

// PlannedPeak is the profile's highest rate at scale 1.
func PlannedPeak(p *profile.Profile) float64 { return peakAt(p, 1) }

func peakAt(p *profile.Profile, scale float64) float64 {
	return workloads.PeakRate(p.Workloads, p.Catalog(), p.Duration, scale)
}
