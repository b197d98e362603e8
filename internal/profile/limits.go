package profile

import (
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// Limits on a profile as a whole, whose parts may each be within their own.
const (
	mostItems       = 1000
	mostConnections = 50_000
	mostWrittenKeys = 1_000_000
	// The verdict needs the times of every write, so each takes memory to the end.
	mostWrites = 5_000_000
)

func (p *Profile) checkLengths() error {
	var problems problem.List
	check := func(key string, length int) {
		if length > mostItems {
			problems.Addf(key, "there are over %s items; split the profile", units.Count(mostItems))
		}
	}
	check("workloads", len(p.Workloads))
	check("chaos", len(p.Chaos))
	check("assertions", len(p.Assertions))
	check("abort", len(p.Abort))
	return problems.Err()
}

// checkTotals needs each workload to be valid.
func (p *Profile) checkTotals() error {
	var connections, writtenKeys, writes int64
	for _, w := range p.Workloads {
		connections += int64(w.Connections)
		if w.Writes() {
			writtenKeys += max(1, int64(len(w.Keys)), w.Top, w.Sample)
			writes += int64(w.Expected(p.catalog, p.Duration, p.Scale(), 0, p.Duration))
		}
	}
	switch peak := p.PeakRate(); {
	case peak > workloads.MaxRate:
		return problem.At("workloads", "together, and at this --scale, they peak at %s; stay under %s", units.Rate(peak), units.Rate(workloads.MaxRate))
	case connections > mostConnections:
		return problem.At("workloads", "together they have %s connections; use at most %s", units.Count(connections), units.Count(mostConnections))
	case writtenKeys > mostWrittenKeys:
		return problem.At("workloads", "together they write %s keys; write at most %s", units.Count(writtenKeys), units.Count(mostWrittenKeys))
	case writes > mostWrites:
		return problem.At("workloads", "together they send %s writes, and each is remembered; lower their rates or shorten the run, to at most %s",
			units.Count(writes), units.Count(mostWrites))
	case p.Shop != nil:
		return problem.Under("keys", shop.CheckCatalog(p.catalog))
	}
	return nil
}
