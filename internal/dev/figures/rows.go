package main

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// The published traffic. A shop profile's default keys are the published catalog.
const (
	catalog  = "{name: catalog, type: zipf, rate: 20000/s}"
	sale     = "{name: sale, type: hot-key, key: k7, rate: 12000/s}"
	bot      = "{name: bot, type: enumeration, rate: 300/s}"
	deadLink = "{name: link, type: hot-key, key: deleted, absent: true, rate: 500/s}"
	// mailClicks is the sale as the edge sees it.
	mailClicks = `{name: sale, type: hot-key, key: k7, read: edge, rate: 12000/s, query: {utm_campaign: [flash], sub: "${random}"}}`
	// shardB holds k7.
	shardB = 1
)

// rows lists the situations in the order of the table.
var rows = []row{
	{name: "traffic", run: driven(shopProfile("60s", "", catalog), traffic)},
	{name: "steady", run: simulated(shopProfile("180s", "", catalog), func(s *sheet, r recorded) {
		s.add("Misses in the steady state", r.rate("db_demand"), near(159, perSecond, 3))
		s.add("Hit ratio", r.hitPercentage(0), points(99.2, 0.1))
	})},

	{name: "exact-lru-10k", run: eviction("exact-lru", 10_000, 10*time.Second, points(73.8, 0.5))},
	{name: "exact-lru-20k", run: eviction("exact-lru", 20_000, 10*time.Second, points(81.2, 0.5))},
	{name: "exact-lru-50k", run: eviction("exact-lru", 50_000, 25*time.Second, points(91.8, 0.5))},
	{name: "sampled-lru", run: eviction("allkeys-lru", 10_000, 20*time.Second, points(74.2, 1.5))},
	{name: "sampled-lfu", run: eviction("allkeys-lfu", 10_000, 60*time.Second, points(78.7, 1.5))},

	{name: "refill-race", run: simulated(priceChange(""), func(s *sheet, r recorded) {
		s.add("Stale window when a lagging replica refills a deleted key", r.observed(), between("600 s", seconds, 599, 601))
	})},
	{name: "refill-versioned", run: simulated(priceChange("versioned-fill"), func(s *sheet, r recorded) {
		s.add("The same with versioned fills", 1000*r.observed(), under("milliseconds", millis, 50))
	})},
	{name: "invalidator-backlog", run: driven(
		shopProfile("60s", "warm: none, lose_invalidations: 1, defences: [change-stream], database: {connections: 100}", "{name: k7, type: hot-key, key: k7, rate: 236/s}"), invalidatorBacklog)},

	{name: "avalanche", run: driven(shopProfile("62s", "warm: {top: 10000, age: 599s, rest: steady}", catalog), avalanche)},
	{name: "jitter", run: simulated(shopProfile("120s", "warm: {top: 10000, age: 540s, rest: steady}, defences: [jitter]", catalog), func(s *sheet, r recorded) {
		s.add("Queries while the top 10,000 expire with jitter", r.rate("db_qps"), near(225, perSecond, 5))
		s.add("Timeouts", r.increase("db_timeouts"), exactly(0))
	})},

	{name: "herd", run: simulated(hotKeyExpires(""), func(s *sheet, r recorded) {
		s.add("Queries when k7 expires under 12,000 reads/s", r.increase("db_qps"), between("231", count, 200, 300))
	})},
	{name: "herd-single-flight", run: simulated(hotKeyExpires("single-flight"), func(s *sheet, r recorded) {
		s.add("The same with single-flight", r.increase("db_qps"), exactly(8))
	})},
	{name: "herd-lease", run: simulated(hotKeyExpires("leases"), func(s *sheet, r recorded) {
		s.add("The same with a lease", r.increase("db_qps"), exactly(1))
	})},

	{name: "deleted-product", run: driven(shopProfile("60s", "warm: none, defences: [negative-cache, leases]", deadLink), deletedProduct)},

	{name: "enumeration", run: driven(shopProfile("120s", "warm: none, defences: [negative-cache]", bot), func(s *sheet, r *rig) error {
		s.add("Queries for 300 random ids/s, with negative caching", float64(r.replicaAt(2*time.Minute).Queries)/120, near(300, perSecond, 3))
		entries, err := r.entries()
		s.add("Entries that they occupy", float64(entries), near(18_000, count, 3))
		return err
	})},

	{name: "write-behind", run: driven(shopProfile("31s", "warm: all, write_behind: {views: [k7]}", viewedInTheSale), lostViews)},

	{name: "shard-loss", slow: true, run: driven(shopProfile("120s", "", catalog+", "+sale), shardLoss)},
	{name: "shard-loss-capped", slow: true, run: driven(
		shopProfile("280s", "defences: [capped-fills, single-flight, leases], capped_fills: {cache_down: 2}", catalog+", "+sale), cappedShardLoss)},

	// Two minutes, so that one fetch more or less is 4% of the figure.
	{name: "edge", slow: true, run: simulated(shopProfile("120s", "", mailClicks), func(s *sheet, r recorded) {
		s.add("Origin fetches with the edge keyed on the path, at 12,000 views/s", r.rate("origin_fetches"), near(0.2, perSecond, 10))
	})},
}

func shopProfile(duration, settings, workloads string) string {
	return fmt.Sprintf("duration: %s\nshop: {%s}\nworkloads: [%s]\n", duration, settings, workloads)
}

// priceChange reads only k7, at its rate in the catalog: other products have no part in its race.
func priceChange(defence string) string {
	return shopProfile("610s", "warm: all, defences: ["+defence+"]", "{name: k7, type: hot-key, key: k7, rate: 236/s}, {name: price, type: write, key: k7, at: 3s}") +
		"chaos: [{name: lag, type: replica-lag, lag: 200ms, at: 1s, for: 5s}]\nassertions: [{metric: stale_window, max: 1s}]\n"
}

func hotKeyExpires(defence string) string {
	return shopProfile("3s", "warm: {top: 7, age: 599s}, defences: ["+defence+"]", sale)
}

// eviction measures for 20 s, once the cache has had time to settle. Nothing expires,
// and the database is wide enough for every miss: the published one would collapse.
func eviction(policy string, entries int, settle time.Duration, published claim) func(*sheet) error {
	settings := fmt.Sprintf("ttl: none, warm: none, cache: {policy: %s, max_entries: %d}, database: {connections: 1000}", policy, entries)
	return simulated(shopProfile((settle+20*time.Second).String(), settings, catalog), func(s *sheet, r recorded) {
		s.add(fmt.Sprintf("Hit ratio of %s with %s entries", policy, units.Count(entries)), r.hitPercentage(settle), published)
	})
}

func traffic(s *sheet, r *rig) error {
	var all, top, k7, onB int64
	r.onAnswer = func(read read, _ shop.Source) {
		all++
		top += oneIf(read.rank <= 10_000)
		k7 += oneIf(read.rank == 7)
		onB += oneIf(r.shardOf(read.id) == shardB)
	}
	r.until(r.profile.Duration)
	s.add("Share of reads for the top 10,000 products", percentage(top, all), points(81, 0.2))
	s.add("Reads of k7", float64(k7)/r.profile.Duration.Seconds(), near(236, perSecond, 3))
	s.add("Reads of shard B", float64(onB)/r.profile.Duration.Seconds(), near(4539, perSecond, 3))
	return nil
}

func avalanche(s *sheet, r *rig) error {
	const expiry = time.Second
	refilled := map[int64]bool{}
	r.onAnswer = func(read read, source shop.Source) {
		if source == shop.Miss && read.rank <= 10_000 {
			refilled[read.rank] = true
		}
	}
	before, first, last := r.replicaAt(expiry), r.replicaAt(expiry+time.Second), r.replicaAt(expiry+61*time.Second)
	// No reader has retried within a second, so each query wanted is one miss.
	s.add("Misses in the second after the top 10,000 expire together", float64(first.Demand-before.Demand), near(8243, count, 5))
	s.add("Queries run in the next minute", float64(last.Queries-first.Queries), near(59_000, count, 3))
	s.add("Share of those answered in time", percentage(last.InTime-first.InTime, last.Queries-first.Queries), under("80 queries, 0.14%", percent, 1))
	s.add("Keys refilled in all", float64(len(refilled)), near(644, count, 15))
	return nil
}

func deletedProduct(s *sheet, r *rig) error {
	s.add("Queries in a minute for a deleted product read 500 times a second, with negative caching and a lease",
		float64(r.replicaAt(time.Minute).Queries), between("1", count, 1, 2))
	return nil
}

func shardLoss(s *sheet, r *rig) error {
	err := r.System.Processes.Kill(shardB)
	first, last := r.replicaAt(time.Second), r.replicaAt(2*time.Minute)
	s.add("Queries wanted at first, when shard B dies and errors count as misses", float64(first.Demand), near(16_500, perSecond, 5))
	s.add("Share of two minutes' queries answered in time", percentage(last.InTime, last.Queries), under("0.9%", percent, 2))
	return err
}

// cappedShardLoss follows shard B's products other than k7, as the published figures do.
func cappedShardLoss(s *sheet, r *rig) error {
	const outage = 2 * time.Minute
	var served [shop.Sources]int64
	var reads, otherFills int64
	back := make([]struct{ reads, hits int64 }, (r.profile.Duration-outage)/time.Second)
	r.onAnswer = func(read read, source shop.Source) {
		switch {
		case read.rank == 7:
		case r.shardOf(read.id) != shardB:
			otherFills += oneIf(source == shop.Miss)
		case read.due < outage:
			reads++
			served[source]++
		default:
			second := &back[(read.due-outage)/time.Second]
			second.reads++
			second.hits += oneIf(source == shop.Hit)
		}
	}
	if err := r.System.Processes.Kill(shardB); err != nil {
		return err
	}
	queries := r.replicaAt(outage).Queries
	s.add("Shard B's reads served a last-known copy, with capped fills", percentage(served[shop.LastKnown], reads), points(44, 2))
	s.add("Filled", percentage(served[shop.Miss], reads), points(16, 2))
	s.add("Degraded", percentage(served[shop.Degraded], reads), points(40, 2))
	s.add("Shard B's fills", float64(queries-otherFills)/outage.Seconds(), near(670, perSecond, 3))

	err := r.System.Processes.Restart(shardB)
	r.until(r.profile.Duration)
	settled := len(back)
	for settled > 0 && percentage(back[settled-1].hits, back[settled-1].reads) >= 99 {
		settled--
	}
	s.add("Back empty, its hit ratio stays at 99% after (with leases)", float64(settled), near(100, seconds, 25))
	return err
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
