package calibrate

import (
	"fmt"
	"math"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/resource"
)

const maxConnections = 10_000

// pool is what limits the misses.
type pool struct {
	// queue has 0 places if nothing shows a limit.
	queue
	basis  calibration.Basis
	source string
	// connections is set if there are more than the places, which are then the database's cores.
	connections float64
	// extra is how much longer a miss takes than a hit, and hold for how much of that it has a place.
	extra, hold float64
	variation   float64
	doubt       float64
	// size is the model's number of places, on all replicas together.
	size float64
}

// findPool settles the pool's size and the query time, and with them the database's limit.
func (m *model) findPool() pool {
	t := &m.timing
	p := m.choosePool()
	if p.shown() {
		t.miss = timesOf(t.misses.without(p.queue), true)
	}
	const leastTime, usualQuery = 50e-6, 0.005
	p.extra = max(t.miss.mean-t.hit.mean, leastTime)
	if t.miss.count == 0 {
		p.extra = usualQuery
	}
	p.variation = math.Sqrt(max(t.miss.deviation*t.miss.deviation-t.hit.deviation*t.hit.deviation, 0)) / p.extra
	p.hold, p.doubt = p.extra, 0.1

	inDatabase, stated := ratio(m.said.queryTime, m.missShare), m.stating("database.query_time").statedTime("database.query_time")
	switch {
	case p.shown():
		p.hold, p.doubt = max(p.extra-(p.outside-t.poolOutside.least), p.extra/5), doubt(p.queue, t.pools, t.miss.mean)
	case t.miss.count == 0 && stated > 0:
		p.extra, p.hold = stated, stated
	case inDatabase > 0:
		// A connection is held for longer than the database works, and for no longer than the miss lasts.
		p.hold = min(math.Sqrt(inDatabase*p.extra), p.extra)
		p.doubt = max(p.doubt, min(p.extra/p.hold-1, 0.5))
	}
	measured := p.hold / m.fillsEachMiss
	if stated > 0 && !near(stated, measured, 1.5) && !near(stated, p.extra, 1.5) {
		m.misfit("database.query_time is %s in the profile, but the runs show %s. The model goes by the runs.", spoken(stated), spoken(measured))
	}
	if p.shown() && inDatabase > 0 && inDatabase < p.hold/4 {
		m.note("The database counts only %s of the %s for which a miss holds its place in the queue. That queue may be the app's own, such as a lock or a pool of threads.",
			spoken(inDatabase), spoken(p.hold))
	}

	const usualCacheTime = 200e-6
	m.cacheTime = min(usualCacheTime, (t.hit.mean-max(t.workers.outside, t.loop.outside))/4, p.extra/m.fillsEachMiss/4)
	m.sizePool(&p)
	return p
}

// choosePool weighs the profile's word, the database's open connections and the queue that the misses show.
func (m *model) choosePool() pool {
	t := &m.timing
	seen := best(t.pools)
	queueing := func(q queue) string { return units.Counted(q.waited, "read") + " that missed had to wait" }
	// Most pools open connections as they need them, so a number that the misses used up may be no limit.
	claimed, basis, source := float64(m.said.open), calibration.Measured, "the connections that the database had open"
	stated := m.statedNumber("database.connections")
	if stated > 0 {
		claimed, basis, source = stated, calibration.Assumed, "database.connections in the profile"
	}
	var q queue
	if claimed > 0 {
		q = t.poolOf(claimed)
	}
	switch {
	case q.shown() && q.gain >= 0.85*seen.gain:
		return pool{queue: q, basis: calibration.Measured, source: source + "; " + queueing(q) + " for one"}
	case seen.places > 0 && claimed > 1.25*seen.places:
		return pool{queue: seen, connections: claimed, basis: basis, source: source}
	case claimed == float64(m.said.open) && m.outgrewPool():
		return pool{queue: q, basis: calibration.Measured, source: fmt.Sprintf("%s; no more were opened with %d misses in flight", source, t.missCrowd)}
	case stated > 0 && (seen.places > 1.25*stated || seen.places == 0 && q.gain < -2*minGain):
		m.misfit("database.connections is %.0f in the profile, but more misses than that were served at once. The model goes by the runs.", stated)
	case seen.places == 0 && (stated > 0 || m.said.open > t.missCrowd):
		return pool{queue: queue{places: claimed}, basis: basis, source: source + "; too few misses waited to confirm it"}
	}
	return pool{queue: seen, basis: calibration.Inferred, source: queueing(seen) + " once so many were in flight"}
}

// outgrewPool reports whether more misses wanted a connection at once than the database ever had open. That shows a
// full pool even where the waits do not, as when each miss queues several times and is served out of turn.
func (m *model) outgrewPool() bool {
	t := &m.timing
	shareInDatabase := min(ratio(ratio(m.said.queryTime, m.missShare), t.miss.mean-t.hit.mean), 1)
	return m.said.steadyPool() && float64(t.missCrowd)*shareInDatabase > 1.25*float64(m.said.open)
}

// provenPool is the most connections that the runs show to exist. A miss in flight may only be waiting for one.
func (m *model) provenPool() int {
	if m.said.steadyPool() {
		return m.said.open
	}
	return max(m.timing.missCrowd, m.said.open)
}

// sizePool gives the model's pool the real one's rate. The shop holds a connection for all of a
// miss's extra time, so where the real one is held for much less, the model needs more of them.
func (m *model) sizePool(p *pool) {
	replicas := float64(m.replicas())
	wanted := p.extra - m.fillsEachMiss*m.cacheTime
	if p.places == 0 {
		m.queryTime = wanted / m.fillsEachMiss
		p.size = math.Ceil(float64(m.provenPool()) * max(wanted/p.hold, 1))
		m.floors[resource.Database] = m.limit(p.size, 0, m.queryTime)
		return
	}
	if p.hold >= 0.7*p.extra {
		wanted = p.hold
	}
	p.size = replicas * min(max(math.Round(p.places*wanted/p.hold/replicas), 1), maxConnections)
	m.queryTime = p.hold * min(p.size/p.places, 2*p.extra/p.hold) / m.fillsEachMiss
	m.limits[resource.Database] = m.limit(p.size, 0, m.queryTime)
}

func (m *model) replicas() int {
	const most = 64
	return min(max(m.said.databases, 1), most)
}

func (m *model) setDatabase(p pool) {
	share := func(n float64) int { return int(min(math.Ceil(n/float64(m.replicas())), maxConnections)) }
	each := func(n float64) string { return strconv.Itoa(share(n)) }
	if m.replicas() > 1 {
		m.set("database.replicas", strconv.Itoa(m.replicas()), calibration.Measured, "the servers that shared the queries")
	}
	switch {
	case p.places == 0:
		m.setUnseen("database.connections", share(p.size), maxConnections, fmt.Sprintf("no limit showed with %d in use", m.provenPool()))
	case p.connections > 0:
		const maxCores = 4096
		m.set("database.connections", each(max(p.connections, p.size)), p.basis, p.source)
		m.set("database.cores", each(min(p.size, maxCores)), calibration.Inferred, "misses slowed each other once so many were in flight, with connections to spare")
		if p.basis == calibration.Assumed {
			m.note("database.connections is %.0f in the profile, but misses queue once %s are in flight. The model takes that for the database's cores; if the pool is smaller than stated, correct the profile.",
				p.connections, units.Number(p.places))
		}
	case p.size != p.places:
		m.set("database.connections", each(p.size), calibration.Inferred,
			fmt.Sprintf("%s. A miss holds one for %s, and in the model for %s, so the model needs %s for the same rate",
				p.source, spoken(p.hold), spoken(m.queryTime*m.fillsEachMiss), units.Number(p.size))).shown = units.Number(p.places)
	default:
		m.set("database.connections", each(p.size), p.basis, p.source)
	}

	misses := m.timing.miss.count
	basis, source := calibration.Measured, fmt.Sprintf("%s misses took %s longer than hits, waits aside", units.Count(misses), spoken(p.extra))
	switch {
	case misses == 0:
		basis, source, p.doubt = calibration.Assumed, "no read missed", 0.5
	case len(m.entries) > 1:
		// A miss's time also varies with how many entries it fills, which the model does by itself.
		basis, p.variation = calibration.Inferred, p.variation/2
		source += fmt.Sprintf(", shared evenly by the %s entries that each filled", units.Number(m.fillsEachMiss))
	}
	if m.timing.workers.places > 0 {
		p.doubt = max(p.doubt, m.timing.serverDoubt)
	}
	m.setTime("database.query_time", m.queryTime, p.variation, max(p.doubt, min(1/math.Sqrt(float64(misses+1)), 0.5)), basis, source)
}
