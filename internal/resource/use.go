package resource

import (
	"iter"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/results"
)

// peakLength is how long a use must last to count as a peak. A real pool is only sampled, so one reading says little.
const peakLength = 3 * time.Second

// Cores is the part of the servers that is not their workers.
const Cores = "cores"

// Use is how much of a resource's busiest part a run used, from 0 to 1.
type Use struct {
	Resource Resource `json:"resource"`
	// Part names the shard or the database server that had the peak. It is empty for a resource as a whole.
	Part string `json:"part,omitempty"`
	// Mean is over the whole load, and Peak over its busiest three seconds.
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
}

// Point is the use of the part that was busiest in the interval which ends At.
type Point struct {
	At    time.Duration
	Share float64
}

// Share is the use of one part over some span, from 0 to 1.
type Share struct {
	Part string  `json:"part,omitempty"`
	Used float64 `json:"used"`
}

// Activity is what the cache and the database did over some span. Rates are per second, and times are seconds.
type Activity struct {
	// Shares has the busiest part of each resource whose size is known.
	Shares map[Resource]Share `json:"shares,omitempty"`
	// Pool is the most connections that the busiest database server was seen to have, unless its size is stated.
	Pool int `json:"pool,omitempty"`
	// Queries is of all database servers. Running is how many ran at once on average.
	Queries float64 `json:"queries,omitempty"`
	Running float64 `json:"running,omitempty"`
	// CacheCores and CacheBytes are the most processor time and bytes of any one cache server.
	CacheCores float64 `json:"cache_cores,omitempty"`
	CacheBytes float64 `json:"cache_bytes,omitempty"`
	// CacheMisses and Evictions are of all cache servers.
	CacheMisses float64 `json:"cache_misses,omitempty"`
	Evictions   float64 `json:"evictions,omitempty"`
}

// queryTime is the mean, by Little's law, or 0 if it is not known.
func (a Activity) queryTime() float64 {
	if a.Queries == 0 {
		return 0
	}
	return a.Running / a.Queries
}

// offer keeps the share if it is the resource's greatest, and reports whether it is.
func (a *Activity) offer(r Resource, part string, busy, available float64) bool {
	if available <= 0 {
		return false
	}
	used := min(busy/available, 1)
	best, known := a.Shares[r]
	if known && used <= best.Used {
		return false
	}
	if a.Shares == nil {
		a.Shares = map[Resource]Share{}
	}
	a.Shares[r] = Share{part, used}
	return true
}

// Meters has a recording's readings, with what only the whole run shows.
type Meters struct {
	readings results.List[results.Readings]
	// pools has the most connections that each database server had.
	pools map[string]int
}

// NewMeters reads a recording's readings once.
func NewMeters(rec *results.Recording) Meters {
	m := Meters{readings: rec.ReadingList(), pools: map[string]int{}}
	for r := range m.readings.All() {
		for _, d := range r.Databases {
			m.pools[d.Name] = max(m.pools[d.Name], d.Open)
		}
	}
	return m
}

// During is the system's activity in the intervals between readings whose middle is in a span. It is empty if there is none.
func (m Meters) During(span results.Span) Activity {
	endOfFirstFrom := func(at time.Duration) int {
		i := max(m.readings.FirstFrom(at), 1)
		for i < m.readings.Len() && (m.readings.Item(i-1).At+m.readings.Item(i).At)/2 < at {
			i++
		}
		return min(i, m.readings.Len())
	}
	first, end := endOfFirstFrom(span.From), endOfFirstFrom(span.To)
	if first >= end {
		return Activity{}
	}
	return m.over(m.readings.Slice(first-1, end))
}

func (m Meters) over(readings results.List[results.Readings]) (a Activity) {
	var databases totals[databaseTotal]
	var caches totals[cacheTotal]
	var workers, cores results.BusyTime
	for before, after := range pairs(readings) {
		seconds := (after.At - before.At).Seconds()
		if seconds <= 0 {
			continue
		}
		eachPair(before.Databases, after.Databases, func(d *results.DatabaseReading) string { return d.Name },
			func(from, to *results.DatabaseReading) { databases.of(to.Name).add(from, to, seconds) })
		eachPair(before.Caches, after.Caches, func(c *results.CacheReading) string { return c.Name },
			func(from, to *results.CacheReading) { caches.of(to.Name).add(from, to, seconds) })
		if before.Servers != nil && after.Servers != nil && after.Servers.Busy >= before.Servers.Busy {
			workers.Busy += after.Servers.Busy - before.Servers.Busy
			workers.Available += float64(before.Servers.Workers+after.Servers.Workers) / 2 * seconds
			cores.Busy += max(after.Servers.CoresBusy-before.Servers.CoresBusy, 0)
			cores.Available += float64(after.Servers.Cores) * seconds
		}
	}
	for _, name := range databases.names {
		databases.of(name).report(&a, name, m.pools[name])
	}
	for _, name := range caches.names {
		caches.of(name).report(&a, name)
	}
	a.offer(Servers, Cores, cores.Busy, cores.Available)
	if a.Shares[Servers].Used < Saturated { // a wait for a core ties up a worker too
		a.offer(Servers, "", workers.Busy, workers.Available)
	}
	return a
}

// pairs yields each reading with the next.
func pairs(readings results.List[results.Readings]) iter.Seq2[*results.Readings, *results.Readings] {
	return func(yield func(_, _ *results.Readings) bool) {
		var before results.Readings
		begun := false
		for after := range readings.All() {
			if begun && !yield(&before, after) {
				return
			}
			before, begun = *after, true
		}
	}
}

// eachPair visits the parts that are in both readings.
func eachPair[Reading any](before, after []Reading, name func(*Reading) string, visit func(from, to *Reading)) {
	for i := range after {
		same := i
		if i >= len(before) || name(&before[i]) != name(&after[i]) {
			same = slices.IndexFunc(before, func(r Reading) bool { return name(&r) == name(&after[i]) })
		}
		if same >= 0 {
			visit(&before[same], &after[i])
		}
	}
}

// totals keeps the order in which parts came, so that a tie has one outcome.
type totals[Total any] struct {
	names  []string
	byName map[string]*Total
}

func (t *totals[Total]) of(name string) *Total {
	if t.byName == nil {
		t.byName = map[string]*Total{}
	}
	if t.byName[name] == nil {
		t.names, t.byName[name] = append(t.names, name), new(Total)
	}
	return t.byName[name]
}

type databaseTotal struct {
	seconds, queries, queryTime float64
	// active is the sampled connections, each weighted by its interval.
	active             float64
	connections, cores results.BusyTime
}

// add leaves out an interval in which a total fell, as after a restart.
func (t *databaseTotal) add(from, to *results.DatabaseReading, seconds float64) {
	if to.Queries < from.Queries || to.QueryTime < from.QueryTime {
		return
	}
	t.seconds += seconds
	t.queries += to.Queries - from.Queries
	t.active += float64(to.Active) * seconds
	// A total of 0 beside counted queries is one that could not be read.
	if from.QueryTime > 0 || from.Queries == 0 {
		t.queryTime += to.QueryTime - from.QueryTime
	}
	t.connections.Busy += max(to.Connections.Busy-from.Connections.Busy, 0)
	t.connections.Available += to.Connections.Available - from.Connections.Available
	t.cores.Busy += max(to.Cores.Busy-from.Cores.Busy, 0)
	t.cores.Available += to.Cores.Available - from.Cores.Available
}

func (t *databaseTotal) report(a *Activity, name string, pool int) {
	if t.seconds == 0 {
		return
	}
	a.Queries += t.queries / t.seconds
	if t.queryTime > 0 {
		a.Running += t.queryTime / t.seconds
	} else {
		a.Running += t.active / t.seconds
	}
	if t.connections.Available > 0 {
		if name == "replica" {
			name = "" // the shop's one reading of all that answer its reads, which may be a single server
		}
		a.offer(Database, name, t.connections.Busy, t.connections.Available)
		a.offer(Database, name, t.cores.Busy, t.cores.Available)
		return
	}
	// The total is exact, but only the samples see a connection that waits within a transaction.
	if a.offer(Database, name, max(t.queryTime, t.active), float64(pool)*t.seconds) {
		a.Pool = pool
	}
}

type cacheTotal struct {
	seconds, misses, evictions float64
	processor, link            results.BusyTime
}

func (t *cacheTotal) add(from, to *results.CacheReading, seconds float64) {
	if to.Commands < from.Commands || to.Busy < from.Busy {
		return
	}
	t.seconds += seconds
	t.misses += max(to.Misses-from.Misses, 0)
	t.evictions += max(to.Evictions-from.Evictions, 0)
	t.processor.Busy += to.Busy - from.Busy
	t.processor.Available += float64(to.Threads) * seconds
	t.link.Busy += max(to.BytesOut-from.BytesOut, 0)
	t.link.Available += to.Bandwidth * seconds
}

func (t *cacheTotal) report(a *Activity, name string) {
	if t.seconds == 0 {
		return
	}
	a.offer(Cache, name, t.processor.Busy, t.processor.Available)
	a.offer(Network, name, t.link.Busy, t.link.Available)
	a.CacheCores, a.CacheBytes = max(a.CacheCores, t.processor.Busy/t.seconds), max(a.CacheBytes, t.link.Busy/t.seconds)
	a.CacheMisses += t.misses / t.seconds
	a.Evictions += t.evictions / t.seconds
}

// uses leaves out a resource whose size is not known.
func (m Meters) uses() (uses []Use) {
	whole, found := m.over(m.readings), map[Resource]*Use{}
	for _, r := range All() {
		share, known := whole.Shares[r]
		if known {
			found[r] = &Use{Resource: r, Part: share.Part, Mean: share.Used, Peak: share.Used}
		}
	}
	for start, i := 0, 1; i < m.readings.Len(); i++ {
		at := m.readings.Item(i).At
		// Readings come a little early or late, which must not make a window an interval longer.
		longEnough := func(from int) bool { return at-m.readings.Item(from).At >= peakLength-peakLength/10 }
		for longEnough(start + 1) {
			start++
		}
		window := m.over(m.readings.Slice(start, i+1))
		for r, use := range found {
			share := window.Shares[r]
			if longEnough(start) && share.Used > use.Peak {
				use.Part, use.Peak = share.Part, share.Used
			}
		}
	}
	for _, r := range All() {
		if found[r] != nil {
			uses = append(uses, *found[r])
		}
	}
	return uses
}

var pointCodec = &paged.Codec[Point]{
	Time: func(p *Point) time.Duration { return p.At },
	Fields: func(c *paged.Coder, p *Point) {
		paged.Int(c, &p.At)
		c.Floats(&p.Share)
	},
}

// Series has a point for each pair of readings, for each resource whose size is known.
func (m Meters) Series() map[Resource]results.List[Point] {
	points := map[Resource]*paged.Builder[Point]{}
	for r := range m.over(m.readings).Shares {
		points[r] = paged.NewBuilder(paged.StoreOf(m.readings), pointCodec)
	}
	for i := 1; i < m.readings.Len(); i++ {
		for r, share := range m.over(m.readings.Slice(i-1, i+1)).Shares {
			if points[r] != nil {
				points[r].Add(&Point{m.readings.Item(i).At, share.Used})
			}
		}
	}
	series := map[Resource]results.List[Point]{}
	for r, list := range points {
		series[r] = list.List()
	}
	return series
}
