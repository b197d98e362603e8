package calibrate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile/calibration"
	"github.com/cachedrill/cachedrill/internal/resource"
)

// setting is one of the shop's keys, with its value as YAML.
type setting struct {
	calibration.Value
	text string
	// shown, if set, is said in place of a value and a range that would mislead.
	shown string
}

// model gathers the shop's settings from what the runs show. Its times are in seconds.
type model struct {
	runs   []*run
	said   reported
	demand demand
	timing timing

	// busiest is the highest rate of any run, and missShare the share of all their reads that missed.
	busiest, missShare float64
	entries            []entry
	oldestHit          float64
	// fillsEachMiss is how many entries a page that missed had to fill.
	fillsEachMiss float64
	// cacheTime is a round trip to the cache, and queryTime the model's mean for one entry.
	cacheTime, queryTime float64
	// limits has the rate at which each resource runs out, if the runs show it. floors has what they prove of the others.
	limits, floors map[resource.Resource]float64

	settings       []setting
	notes, misfits []string
}

func (m *model) note(format string, args ...any) {
	m.notes = append(m.notes, fmt.Sprintf(format, args...))
}

func (m *model) misfit(format string, args ...any) {
	m.misfits = append(m.misfits, fmt.Sprintf(format, args...))
}

// set adds a key below shop, and returns it for a range to be added.
func (m *model) set(key, text string, basis calibration.Basis, source string) *setting {
	m.settings = append(m.settings, setting{Value: calibration.Value{Key: "shop." + key, Basis: basis, Source: source}, text: text})
	return &m.settings[len(m.settings)-1]
}

// setUnseen sets a number of places that the runs only prove to be at least so many. Beside a limit that is known, it
// is left out of the way, at unlimited. Otherwise it stays at what is proven, so that the model's answer is a floor.
func (m *model) setUnseen(key string, least, unlimited int, source string) {
	s := m.set(key, strconv.Itoa(least), calibration.Assumed, source)
	s.shown = "at least " + s.text
	if m.sawLimit() {
		s.text, s.Worst = strconv.Itoa(unlimited), s.text
		s.Source += ", so the model has no limit"
		return
	}
	const bestFactor = 4
	s.Best = strconv.Itoa(min(bestFactor*least, maxConnections))
}

// stating returns a run whose profile has the key, or else the first.
func (m *model) stating(path string) *run {
	return m.runs[max(slices.IndexFunc(m.runs, func(r *run) bool { return r.stated[path] != "" }), 0)]
}

func (m *model) statedNumber(path string) float64 { return m.stating(path).statedNumber(path) }

func newModel(runs []*run, d demand) (*model, error) {
	m := &model{runs: runs, said: reportedBy(runs), demand: d, fillsEachMiss: 1}
	m.limits, m.floors = map[resource.Resource]float64{}, map[resource.Resource]float64{}
	for _, r := range runs {
		m.busiest = max(m.busiest, r.rate())
		if r.guessed {
			guessMisses(r, reportedBy([]*run{r}))
		}
		if r.keepDisturbed() {
			m.note("In %s the generator often stood still, so its times are too long. A machine that is less busy gives a better model.", r.dir)
		}
	}
	if slices.ContainsFunc(runs, func(r *run) bool { return r.guessed }) {
		m.note("The replies do not say which were hits, so the slow ones were taken for misses. With hit: on the read route, the model is surer.")
	}
	var hits, misses float64
	for _, r := range runs {
		ownHits, ownMisses := r.counts()
		hits, misses = hits+ownHits, misses+ownMisses
	}
	const minHits = 30
	if hits < minHits {
		return nil, errors.New("almost no read was a hit, so the servers' time cannot be told from the database's; check hit: on the read route, and add a warm_up")
	}
	m.missShare = misses / (hits + misses)
	m.timing = measureTiming(runs, ratio(m.said.queryTime, m.missShare))

	m.findEntries()
	m.demand.room = m.cacheRoom() / int64(len(m.entries))
	m.inferLifetime()
	m.countFills()
	pool := m.findPool()
	m.setServers(pool)
	m.setEntries()
	m.setCache()
	m.setDatabase(pool)
	m.setHabits()
	return m, nil
}

func (m *model) cacheRoom() int64 {
	return min(cmp.Or(m.said.held, int64(m.statedNumber("cache.max_entries"))), 1e12)
}

// overRuns is the mean of a figure at each run's rate, by the runs' reads.
func (m *model) overRuns(figure func(rate float64) float64) float64 {
	var sum, reads float64
	for _, r := range m.runs {
		sum, reads = sum+float64(len(r.reads))*figure(r.rate()), reads+float64(len(r.reads))
	}
	return sum / reads
}

// inferLifetime falls back on the hit ratio, if nothing else shows the lifetime.
func (m *model) inferLifetime() {
	e := &m.entries[0]
	if e.ttl > 0 {
		return
	}
	least := max(m.oldestHit, 1)
	e.ttl, e.ttlValue = forever, calibration.Value{Basis: calibration.Assumed, Source: "no entry was seen to expire; state cache.ttl, or give cache.url"}
	if m.missShare < 0.001 {
		return
	}
	e.ttlValue.Worst = writtenTTL(least)
	if m.demand.load == nil {
		return
	}
	const day = 86400
	e.ttl = firstAt(least, day, func(ttl float64) bool {
		return m.overRuns(func(rate float64) float64 { return m.demand.missRatio(rate, ttl) }) <= m.missShare
	})
	// A cache that is still filling has the hit ratio of a shorter lifetime than its own.
	e.ttlValue = calibration.Value{Basis: calibration.Inferred, Source: "what gives the runs' hit ratio; " + e.ttlValue.Source, Worst: writtenTTL(max(least, e.ttl/2)), Best: "none"}
}

// countFills takes the greater figure, since a cache that is still filling misses more entries than a steady one.
func (m *model) countFills() {
	fills := m.said.cacheMisses
	if m.demand.load != nil {
		fills = max(fills, m.overRuns(m.fills))
	}
	m.fillsEachMiss = min(max(ratio(fills, m.missShare), 1), float64(len(m.entries)))
}

func (m *model) setEntries() {
	for _, e := range m.entries {
		key := "entries." + e.name + "."
		if len(m.entries) == 1 {
			key = "" // so that --set shop.ttl has its usual effect
		}
		ttl := m.set(key+"ttl", writtenTTL(e.ttl), e.ttlValue.Basis, e.ttlValue.Source)
		ttl.Worst, ttl.Best = e.ttlValue.Worst, e.ttlValue.Best
		switch key = "entries." + e.name + ".size"; {
		case e.size > 0:
			m.set(key, e.size.String(), calibration.Measured, "the memory that sampled entries take")
		case m.said.entrySize >= 1:
			m.set(key, min(units.Bytes(m.said.entrySize), 16*units.MB).String(), calibration.Inferred, "the bytes that the cache sent for each hit")
		}
	}
}

func (m *model) setCache() {
	const maxShards = 512
	shards, stated := m.said.shards, int(m.statedNumber("cache.shards"))
	switch {
	case stated > 0 && stated != shards:
		if shards > 0 {
			m.note("cache.shards is %d in the profile, and the runs' cache has %d. The model has the profile's.", stated, shards)
		}
		shards = stated
		m.set("cache.shards", strconv.Itoa(min(shards, maxShards)), calibration.Assumed, "cache.shards in the profile")
	case shards > 0:
		m.set("cache.shards", strconv.Itoa(min(shards, maxShards)), calibration.Measured, "the cache's primaries")
	default:
		m.set("cache.shards", "1", calibration.Assumed, "the profile has no cache.url")
	}
	m.set("cache.latency", written(m.cacheTime), calibration.Assumed, "a small part of a hit's time")
	room := strconv.FormatInt(max(m.cacheRoom(), int64(shards), 1), 10)
	switch {
	case m.said.held > 0:
		m.set("cache.max_entries", room, calibration.Measured, "the entries that the cache held while it evicted")
	case m.cacheRoom() > 0:
		m.set("cache.max_entries", room, calibration.Assumed, "cache.max_entries in the profile")
	}
	// An idle server's own work would pass for the cost of its few calls.
	const minUse = 0.15
	if m.said.shardUse < minUse || m.said.lookups < 0.5 {
		return
	}
	rate := func(times float64) string { return fmt.Sprintf("%.0f/s", min(max(times*m.said.shardRate, 10), 1e7)) }
	// A busy server reads several calls with each system call, and so serves more than this.
	m.set("cache.max_ops", rate(1), calibration.Inferred, "the busiest shard's calls, at "+units.Percent(m.said.shardUse)+" of its processor").Best = rate(2)
	m.limits[resource.Cache] = m.busiest / m.said.shardUse
}

// setHabits sets what no gentle run shows, or what only shows now and then.
func (m *model) setHabits() {
	const usualTimeout, maxTimeout = 5, 60
	timeout := cmp.Or(m.stating("target.timeout").statedTime("target.timeout"), usualTimeout)
	m.set("timeout", written(min(max(timeout, 4*m.queryTime), maxTimeout)), calibration.Assumed, "the client's timeout; a gentle run meets none of the system's own")
	m.set("retries", "0", calibration.Assumed, "a gentle run has no failed query")
	if m.timing.sharedFills {
		m.set("defences", "[single-flight]", calibration.Inferred, "misses of one key ended together")
	}
}

// distribution writes the log-normal times with that mean, and that deviation as a share of the mean.
func distribution(mean, variation float64) string {
	const least, most, normalP99 = 0.03, 1.5, 2.326
	if variation < least || mean < 1e-5 {
		return written(mean)
	}
	sigma := math.Sqrt(math.Log1p(math.Pow(min(variation, most), 2)))
	median := mean * math.Exp(-sigma*sigma/2)
	return fmt.Sprintf("{median: %s, p99: %s}", written(median), written(median*math.Exp(normalP99*sigma)))
}

// setTime sets a distribution whose mean may be off by the share doubt.
func (m *model) setTime(key string, mean, variation, doubt float64, basis calibration.Basis, source string) {
	s := m.set(key, distribution(mean, variation), basis, source)
	if mean > 0 {
		s.Worst, s.Best = distribution(mean*(1+doubt), variation), distribution(mean/(1+doubt), variation)
	}
}
