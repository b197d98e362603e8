package calibrate

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// reported is what the cache and the database said of themselves, over all runs. What they did not say is 0.
type reported struct {
	// These are for each read that was sent.
	lookups, cacheMisses, queries, queryTime float64
	// hasCache and hasDatabase are set if the counters of each were read.
	hasCache, hasDatabase bool
	// entrySize is the bytes that the cache sent for each hit.
	entrySize float64
	// shardRate is the calls that a shard served in each second of its processor's time, and shardUse its share of that time.
	shardRate, shardUse float64
	// held is the most entries that the cache had in a run in which it evicted some.
	held int64
	// open sums the connections to the database servers that took a fair part of the queries, and databases counts those.
	shards, databases, open int
	// kept is the most connections that stayed open all through a run.
	kept int
}

// growth adds up how much running totals rose, for each server. One that restarts loses only that interval.
type growth map[string]*rise

type rise struct{ last, sum float64 }

func (g growth) add(server string, total float64) {
	r, seen := g[server]
	if !seen {
		g[server] = &rise{last: total}
		return
	}
	r.sum, r.last = r.sum+max(total-r.last, 0), total
}

// counters are the rises of one run's totals, between its first and last readings.
type counters struct {
	caches, databases                   []string
	hits, misses, sent, busy, evictions growth
	queries, queryTime, running         growth
	open, kept                          map[string]int
	entries                             int64
	shards                              int
	span                                results.Span
}

func countersOf(r *run) counters {
	c := counters{
		hits: growth{}, misses: growth{}, sent: growth{}, busy: growth{}, evictions: growth{}, queries: growth{}, queryTime: growth{},
		running: growth{}, open: map[string]int{}, kept: map[string]int{}, span: results.Span{From: r.span},
	}
	for readings := range r.rec.ReadingList().All() {
		// The first second has the connecting, and the database's counters lag.
		if readings.At < time.Second/2 || readings.At > r.span {
			continue
		}
		c.span = results.Span{From: min(c.span.From, readings.At), To: readings.At}
		c.addCaches(readings.Caches)
		for _, db := range readings.Databases {
			if c.queries[db.Name] == nil {
				c.databases, c.kept[db.Name] = append(c.databases, db.Name), db.Open
			}
			c.queries.add(db.Name, db.Queries)
			c.queryTime.add(db.Name, db.QueryTime)
			c.running[db.Name] = cmp.Or(c.running[db.Name], &rise{})
			c.running[db.Name].sum += float64(db.Active)
			c.open[db.Name], c.kept[db.Name] = max(c.open[db.Name], db.Open), min(c.kept[db.Name], db.Open)
		}
	}
	return c
}

func (c *counters) addCaches(caches []results.CacheReading) {
	shards, entries := 0, int64(0)
	for _, cache := range caches {
		if c.hits[cache.Name] == nil {
			c.caches = append(c.caches, cache.Name)
		}
		c.hits.add(cache.Name, cache.Hits)
		c.misses.add(cache.Name, cache.Misses)
		c.sent.add(cache.Name, cache.BytesOut)
		c.busy.add(cache.Name, ratio(cache.Busy, float64(cache.Threads)))
		c.evictions.add(cache.Name, cache.Evictions)
		if !cache.Replica {
			shards, entries = shards+1, entries+cache.Entries
		}
	}
	c.shards, c.entries = max(c.shards, shards), max(c.entries, entries)
}

// sum goes by a list, since the order of a map would change the last digits from one calibration to the next.
func (g growth) sum(servers []string) (sum float64) {
	for _, name := range servers {
		sum += g[name].sum
	}
	return sum
}

func reportedBy(runs []*run) (s reported) {
	var cacheReads, databaseReads, hits, sent float64
	for _, r := range runs {
		c, reads := countersOf(r), 0.0
		for _, read := range r.reads {
			if read.Sent >= c.span.From && read.Sent < c.span.To {
				reads++
			}
		}
		s.shards = max(s.shards, c.shards)
		if c.evictions.sum(c.caches) > 0 {
			s.held = max(s.held, c.entries)
		}
		lookups := c.hits.sum(c.caches) + c.misses.sum(c.caches)
		if lookups > 0 {
			cacheReads, hits, sent = cacheReads+reads, hits+c.hits.sum(c.caches), sent+c.sent.sum(c.caches)
			s.lookups, s.cacheMisses = s.lookups+lookups, s.cacheMisses+c.misses.sum(c.caches)
		}
		for _, name := range c.caches {
			use := ratio(c.busy[name].sum, (c.span.To - c.span.From).Seconds())
			if use > s.shardUse {
				// A miss is two calls: the lookup and the fill.
				s.shardUse, s.shardRate = use, (c.hits[name].sum+2*c.misses[name].sum)/c.busy[name].sum
			}
		}
		s.countDatabases(c)
		if slices.ContainsFunc(c.databases, func(name string) bool { return c.queries[name].last > 0 }) {
			databaseReads += reads
			s.queries, s.queryTime = s.queries+c.queries.sum(c.databases), s.queryTime+c.queryTime.sum(c.databases)
		}
	}
	s.hasCache, s.hasDatabase, s.entrySize = cacheReads > 0, databaseReads > 0, ratio(sent, hits)
	s.lookups, s.cacheMisses = ratio(s.lookups, cacheReads), ratio(s.cacheMisses, cacheReads)
	s.queries, s.queryTime = ratio(s.queries, databaseReads), ratio(s.queryTime, databaseReads)
	return s
}

func (s *reported) countDatabases(c counters) {
	// A server that counts no queries still says how many were running.
	work := c.queries
	if work.sum(c.databases) == 0 {
		work = c.running
	}
	databases, open, kept := 0, 0, 0
	for _, name := range c.databases {
		if work[name].sum >= work.sum(c.databases)/float64(len(c.databases))/2 {
			databases, open, kept = databases+1, open+c.open[name], kept+c.kept[name]
		}
	}
	if work.sum(c.databases) == 0 {
		databases = min(databases, 1)
	}
	s.databases, s.open, s.kept = max(s.databases, databases), max(s.open, open), max(s.kept, kept)
}

// steadyPool reports whether the connections stayed at their highest number for a whole run. Those of an app that
// connects for each request do not, and their number says nothing of a limit.
func (s *reported) steadyPool() bool { return s.open > 0 && s.kept == s.open }

// queryRate is the mean of a recording's db_qps up to a moment, or 0 if it has none.
func queryRate(rec *results.Recording, name string, until time.Duration) float64 {
	signal, _ := rec.Plan.Signal(name)
	var read []results.Sample
	for sample := range rec.SampleLists()[name].All() {
		if sample.Problem == "" && sample.At >= 0 && sample.At <= until {
			read = append(read, *sample)
		}
	}
	if signal.Kind != results.Counter || len(read) < 2 {
		return 0
	}
	first, last := read[0], read[len(read)-1]
	return ratio(last.Value-first.Value, (last.At - first.At).Seconds())
}
