// Package shop is the reference shop: app servers with a cache in front of a
// database. It is ordinary blocking code over a clock, a Cache and a Store, so the
// same lines run on real servers, on models, and in virtual time.
//
// page.go and server.go have the read path, and write.go the write path. Each design or defence is
// one file that wraps some of their steps.
package shop

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// Source says where an answer came from.
type Source uint8

const (
	// Miss is an answer that waited for the database.
	Miss Source = iota
	// Hit is an answer from the shared cache.
	Hit
	// LastKnown is an app server's own recent copy.
	LastKnown
	// Degraded is a page that says nothing about the product, not even whether it exists.
	Degraded
	// Sources is the number of sources.
	Sources
)

func (s Source) String() string { return [Sources]string{"MISS", "HIT", "LAST-KNOWN", "DEGRADED"}[s] }

// Answer is the outcome of a read.
type Answer struct {
	Product
	Source Source
	// PriceCached is set if the entry with the price was a hit, and another of the page's was not.
	PriceCached bool
}

// Backends is what a shop runs on.
type Backends struct {
	Clock clock.Clock
	Cache Cache
	Store Store
	// Catalog lists the products, for the defences that need them all.
	Catalog Catalog
	// Region is nil for a shop with one region.
	Region *RegionBackends
}

// Shop is all the app servers, and the connection pools that they share.
type Shop struct {
	config  Config
	seed    uint64
	clock   clock.Clock
	cache   Cache
	store   Store
	catalog Catalog
	pools   [2]*pool // by Role
	entries []*entry
	// servers is replaced as a whole when the defences change. Their workers and cores, by index, stay.
	servers        atomic.Pointer[[]*server]
	workers, cores []workerPool
	tuning         atomic.Pointer[tuning]
	changes        changes

	routing, pageTimes *random
	// pages is the cache, if that can do without keys.
	pages PageCache
	// filter is nil without the bloom-filter defence.
	filter *idFilter
	origin Origin
	warmer warmer
	// deploys numbers the running release, and latestDeploy the newest, which may have been rolled back.
	deploys, latestDeploy atomic.Int64
	// preflight is set while no read may leave a copy.
	preflight atomic.Bool
	// loads are those of a cache that loads its own misses.
	loads flights
	// readerHeld and writerHeld say that slow_reader and slow_writer have had their turn.
	readerHeld, writerHeld atomic.Bool

	// region is nil unless there is a second one.
	region *Shop
	// primaryDistance is how far away the database's primary is, if this is the second region.
	primaryDistance time.Duration
	listingVersions atomic.Int64

	// backlog is nil unless the design is write-behind.
	backlog *backlog

	// background tasks start once the shop is built, and end when closed fires.
	background   []func()
	closed       clock.Event
	invalidators []*invalidator
	// replayed has, by shard, the count of failovers that the rewind defence has made good.
	replayed []atomic.Int64
	// ownInvalidations is counted only under lose_invalidations.
	ownInvalidations atomic.Int64

	answers                                     [Sources]atomic.Int64
	failedReads, cacheErrors, lostInvalidations atomic.Int64
	cacheTimeouts, loginWrites                  atomic.Int64
}

// New returns a shop. The configuration must have passed Validate.
func New(config Config, on Backends, seed uint64) *Shop {
	s := &Shop{
		config: config, seed: seed, clock: on.Clock, store: on.Store, catalog: on.Catalog,
		routing: newRandom(seed, routingStream), pageTimes: newRandom(seed, pageStream), closed: on.Clock.NewEvent(),
	}
	s.cache, s.origin.shop = preflightCache{on.Cache, &s.preflight}, s
	s.pages, _ = on.Cache.(PageCache)
	for role := range s.pools {
		s.pools[role] = newDatabasePool(on.Clock, &config, Role(role))
	}
	for i, e := range config.PageEntries() {
		s.entries = append(s.entries, newEntry(s, i, e))
	}
	s.workers, s.cores = newWorkerPools(on.Clock, &config, config.Workers), newWorkerPools(on.Clock, &config, config.Cores)
	s.retune(&config)
	if store, ok := on.Store.(paced); ok {
		store.seedPace(seed)
	}
	if slices.Contains(config.Defences, bloomFilterName) {
		s.filter = newIDFilter(config.Filter, on)
	}
	if on.Region != nil {
		s.region = s.newRegion(*on.Region)
	}
	s.restartServers(config.Defences)
	for _, task := range s.background {
		s.clock.Go(task)
	}
	return s
}

// tuning is what a step can change while the shop runs, apart from its backends and defences.
type tuning struct {
	entries          []PageEntry
	workers, retries int
	pageTime         QueryTime
}

// retune is safe while the shop serves. The entries must have the names that they had at the start.
func (s *Shop) retune(c *Config) {
	for i := range s.workers {
		s.workers[i].resize(c.Workers)
	}
	s.tuning.Store(&tuning{entries: c.PageEntries(), workers: c.Workers, retries: c.Retries, pageTime: c.PageTime})
}

// restartServers gives the app servers these defences, and empty memories. Requests under way end on the old ones.
func (s *Shop) restartServers(defences []string) {
	servers := make([]*server, s.config.Servers)
	for i := range servers {
		servers[i] = newServer(s, i, defences)
	}
	s.servers.Store(&servers)
	s.changes.defences = defences
}

// Close tells the background tasks to end.
func (s *Shop) Close() error {
	s.closed.Fire()
	if s.region != nil {
		return s.region.Close()
	}
	return nil
}

// Read serves a product's page to a client that gave no name.
func (s *Shop) Read(id string) (Answer, error) { return s.Serve(Request{ID: id}) }

// Serve serves a product's page. It fails if the read got no worker or was not admitted, or if the database did not answer.
func (s *Shop) Serve(r Request) (Answer, error) {
	return s.servePage(func(srv *server) (Answer, error) { return srv.read(r) })
}

func (s *Shop) counted(answer Answer, err error) (Answer, error) {
	if err != nil {
		s.failedReads.Add(1)
		return Answer{}, err
	}
	s.answers[answer.Source].Add(1)
	return answer, nil
}

// ReadPrimary returns the truth about a product, past the cache and the replica.
func (s *Shop) ReadPrimary(id string) (Product, error) { return s.entries[0].query(Primary, id, nil) }

func (s *Shop) anyServer() *server { return s.server(int(s.routing.below(int64(s.config.Servers)))) }

func (s *Shop) server(index int) *server { return (*s.servers.Load())[index] }

// Counters is what a shop has done since it started.
type Counters struct {
	Answers           [Sources]int64
	FailedReads       int64
	CacheErrors       int64
	LostInvalidations int64
	CacheTimeouts     int64
	LoginWrites       int64
	OriginFetches     int64
	Pools             [2]PoolCounters // by Role
	Workers, Cores    WorkerCounters
	Shards            []ShardCounters
	Stream            StreamCounters
}

// Counters reads the counters, without stopping the shop.
func (s *Shop) Counters() Counters {
	c := Counters{
		FailedReads:       s.failedReads.Load(),
		CacheErrors:       s.cacheErrors.Load(),
		LostInvalidations: s.lostInvalidations.Load(),
		CacheTimeouts:     s.cacheTimeouts.Load(),
		LoginWrites:       s.loginWrites.Load(),
		OriginFetches:     s.origin.fetches.Load(),
		Workers:           countWorkers(s.workers),
		Cores:             countWorkers(s.cores),
		Shards:            s.cache.Counters(),
		Stream:            s.streamCounters(),
	}
	for source := range c.Answers {
		c.Answers[source] = s.answers[source].Load()
	}
	for role, p := range s.pools {
		c.Pools[role] = p.counters()
	}
	return c
}
