package calibrate

import (
	"fmt"
	"math"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/resource"
)

// farthestTrusted is how many times the busiest run's rate a limit may be, and still be taken for the first.
const farthestTrusted = 6

// sawLimit reports whether any resource is known to run out within that.
func (m *model) sawLimit() bool {
	_, rate := m.firstLimit()
	return rate <= farthestTrusted*m.busiest
}

// firstLimit is the resource that runs out first, and the rate at which it does.
func (m *model) firstLimit() (first resource.Resource, rate float64) {
	rate = math.Inf(1)
	for _, r := range resource.All() {
		limit, known := m.limits[r]
		if known && limit < rate {
			first, rate = r, limit
		}
	}
	return first, rate
}

// setServers gives the model one server, whose workers or cores run out at the rate at which the real servers do.
func (m *model) setServers(p pool) {
	t := &m.timing
	eachFill := p.extra / m.fillsEachMiss
	limit, q := math.Inf(1), queue{}
	if t.workers.places > 0 {
		limit, q = m.limit(t.workers.places, t.hit.mean-t.workers.outside, eachFill), t.workers
	}
	if t.loop.places > 0 && t.loop.places/(t.hit.mean-t.loop.outside) < limit {
		limit, q = t.loop.places/(t.hit.mean-t.loop.outside), t.loop
	}
	m.set("servers", "1", calibration.Assumed, "all the app servers as one")
	hits := fmt.Sprintf("%s hits took %s, waits aside", units.Count(t.hit.count), spoken(t.hit.mean))
	if limit <= 0 || math.IsInf(limit, 1) {
		m.floors[resource.Servers] = m.limit(float64(t.crowd), t.hit.mean, eachFill)
		m.setUnseen("workers", t.crowd, 0, "no limit showed with "+units.Counted(t.crowd, "read")+" in flight")
		page := t.hit.mean - m.cacheTime
		m.setTime("page_time", page, ratio(t.hit.deviation, page), 0.05, calibration.Measured, hits)
		return
	}
	m.limits[resource.Servers] = limit

	var page float64
	if q.discipline == frontOnly {
		page = m.setCores(q, limit)
	} else {
		page = m.setWorkers(q, limit, eachFill)
	}
	m.setTime("page_time", page, ratio(t.hit.deviation, page), t.serverDoubt, calibration.Inferred, hits)
	outside := t.hit.mean - m.cacheTime - page
	if outside > t.hit.mean/50 {
		m.set("network_time", written(outside), calibration.Inferred, "the part of a hit's time that holds up no other read")
	}
}

// setCores is for servers that are free while a query runs, and so have one limit however many reads miss.
// It returns the page's time, which makes up for whole cores.
func (m *model) setCores(q queue, limit float64) (page float64) {
	const maxCores = 4096
	cores := min(max(math.Round(q.places), 1), maxCores)
	m.set("cores", strconv.Itoa(int(cores)), calibration.Inferred,
		fmt.Sprintf("the servers' processors bear %s, as %s that waited for one show", units.Rate(limit), units.Counted(q.waited, "hit")))
	return cores / limit
}

// setWorkers returns the page's time, which makes up for whole workers.
func (m *model) setWorkers(q queue, limit, eachFill float64) (page float64) {
	const maxWorkers = 100_000
	fills := m.fills(limit)
	waiting := m.cacheTime + fills*(m.queryTime+m.cacheTime)
	workers := math.Round(limit * (m.timing.hit.mean - q.outside + fills*eachFill))
	workers = min(max(workers, math.Ceil(limit*waiting), 1), maxWorkers)

	source := fmt.Sprintf("%s had to wait once so many were in flight", units.Counted(q.waited, "read"))
	if q.discipline == sliced {
		source = fmt.Sprintf("%s slowed each other once over %s were in flight, as threads on too few cores do", units.Counted(q.waited, "read"), units.Number(q.places))
	}
	m.set("workers", strconv.Itoa(int(workers)), calibration.Inferred, source)
	return max(workers/limit-waiting, 0)
}
