package web

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/cachedrill/cachedrill/internal/shop"
)

var (
	demand            = describe("shop_db_demand_total", "Queries sent, queued or shed.", "pool")
	queries           = describe("shop_db_queries_total", "Queries that the database ran.", "pool")
	timeouts          = describe("shop_db_timeouts_total", "Queries whose reader gave up.", "pool")
	shed              = describe("shop_db_shed_total", "Queries refused by a full queue.", "pool")
	waiting           = describe("shop_db_waiting", "Queries now waiting for a connection.", "pool")
	reads             = describe("shop_reads_total", "Product reads, by where the answer came from.", "result")
	cacheErrors       = describe("shop_cache_errors_total", "Lookups and fills that the cache failed.")
	lostInvalidations = describe("shop_lost_invalidations_total", "Commits whose invalidation the cache failed.")
	cacheTimeouts     = describe("shop_cache_timeouts_total", "Cache calls that the shop stopped waiting for.")
	loginWrites       = describe("shop_login_writes_total", "Login attempts sent to the database.")
	originFetches     = describe("shop_origin_fetches_total", "Pages and links that the shop was asked for.")
	invalidatorLag    = describe("shop_invalidator_lag_seconds", "The age of the oldest change that an invalidator has yet to land.")
	missedChanges     = describe("shop_missed_changes_total", "Changes that left the outbox before an invalidator read them.")
	operations        = describe("shop_cache_operations_total", "Calls that the shop made to a shard.", "shard")
	nodeOperations    = describe("shop_cache_node_operations_total", "Calls that the shop made to a shard's primary, or to one of its replicas.", "node")
	entries           = describe("shop_cache_entries", "Entries that a shard holds.", "shard")
	evictions         = describe("shop_cache_evictions_total", "Entries evicted to make room.", "shard")
	refusedWrites     = describe("shop_cache_refused_writes_total", "Writes refused for want of room.", "shard")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

func newRegistry(s *shop.Shop) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(s.Counters(), out) }))
	return registry
}

func metricsHandler(s *shop.Shop) fasthttp.RequestHandler {
	return fasthttpadaptor.NewFastHTTPHandler(promhttp.HandlerFor(newRegistry(s), promhttp.HandlerOpts{DisableCompression: true}))
}

// MetricsPage returns a function that renders /metrics without HTTP.
func MetricsPage(s *shop.Shop) func() ([]byte, error) {
	registry := newRegistry(s)
	return func() ([]byte, error) {
		families, err := registry.Gather()
		var page bytes.Buffer
		for i := 0; err == nil && i < len(families); i++ {
			_, err = expfmt.MetricFamilyToText(&page, families[i])
		}
		return page.Bytes(), err
	}
}

func collect(c shop.Counters, out chan<- prometheus.Metric) {
	counter := func(desc *prometheus.Desc, n int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	for role, pool := range c.Pools {
		name := shop.Role(role).String()
		counter(demand, pool.Demand, name)
		counter(queries, pool.Queries, name)
		counter(timeouts, pool.Timeouts, name)
		counter(shed, pool.Shed, name)
		out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(pool.Waiting), name)
	}
	for index, shard := range c.Shards {
		name := strconv.Itoa(index)
		counter(operations, shard.Operations, name)
		onPrimary := shard.Operations
		for replica, n := range shard.ReplicaReads {
			onPrimary -= n
			if n > 0 {
				counter(nodeOperations, n, "shard-"+name+"/replica-"+strconv.Itoa(replica))
			}
		}
		counter(nodeOperations, onPrimary, "shard-"+name)
		counter(evictions, shard.Evictions, name)
		counter(refusedWrites, shard.RefusedWrites, name)
		out <- prometheus.MustNewConstMetric(entries, prometheus.GaugeValue, float64(shard.Entries), name)
	}
	for source, n := range c.Answers {
		counter(reads, n, strings.ToLower(shop.Source(source).String()))
	}
	counter(reads, c.FailedReads, "error")
	counter(cacheErrors, c.CacheErrors)
	counter(lostInvalidations, c.LostInvalidations)
	counter(cacheTimeouts, c.CacheTimeouts)
	counter(loginWrites, c.LoginWrites)
	if c.Stream.Followed {
		counter(missedChanges, c.Stream.Missed)
		out <- prometheus.MustNewConstMetric(invalidatorLag, prometheus.GaugeValue, c.Stream.Lag.Seconds())
	}
	counter(originFetches, c.OriginFetches)
}
