package connect

import (
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/shop/model"
)

const (
	// baseMemory is the program, the recording and the report.
	baseMemory = 100 * units.MB
	// readerMemory is a request in flight: its task's stack, and what that points to.
	readerMemory = 8 * units.KB
	// garbageFactor is there because Go lets the heap double before it collects.
	garbageFactor = 2
)

// MemoryEstimate is the peak memory of one simulation.
type MemoryEstimate struct {
	// Healthy is while the shop keeps up, and Overloaded while all of its readers wait until they give up.
	Healthy, Overloaded units.Bytes
}

// SimulationMemory estimates what simulating a shop profile takes, at the profile's scale.
func SimulationMemory(p *profile.Profile) MemoryEstimate {
	caches := model.Footprint(p.Shop, p.Catalog().Len())
	if p.UsesRegion() {
		caches *= 2
	}
	healthy := baseMemory + garbageFactor*caches
	longestWait := p.Shop.Timeout.Seconds() * float64(1+p.Shop.Retries)
	waiting := min(p.PeakRate()*longestWait, simulatedInFlight)
	return MemoryEstimate{healthy, healthy + units.Bytes(waiting)*readerMemory}
}

// CheckMemory refuses a simulation that would not fit even if all went well. Available is 0 if it is not known.
func CheckMemory(p *profile.Profile, available units.Bytes) error {
	needed := SimulationMemory(p).Healthy
	if available == 0 || needed <= available {
		return nil
	}
	return problem.At("keys", "simulating %s cache entries takes about %s of memory, and this machine has %s to give; "+
		"use a larger one, or scale the keys, the rates and the shop down together",
		units.Count(p.Catalog().Len()*int64(len(p.Shop.PageEntries()))), needed, available)
}
