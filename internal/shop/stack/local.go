package stack

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/pgstore"
	"github.com/cachedrill/cachedrill/internal/shop/stack/valkeycache"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

func (s *Stack) startLocal(ctx context.Context, o Options) (*shop.Shop, error) {
	o.say(fmt.Sprintf("starting a %d-shard cache cluster, and PostgreSQL with a replica and %s products",
		o.Shop.Cache.Shards, units.Count(o.Catalog.Len())))
	cache, store, err := s.startServers(ctx, o)
	if err != nil {
		return nil, err
	}
	// Last, because the entries age from the moment that they are stored.
	o.say("warming the cache")
	running := shop.New(o.Shop, shop.Backends{Clock: clock.NewReal(), Cache: cache, Store: store, Catalog: o.Catalog, Region: s.region.backends()}, o.Seed)
	if err := s.region.warm(ctx, o, running); err != nil {
		return running, err
	}
	s.System.ShopRelease, s.System.ShopSettings, s.System.ShopPreflight = running, running, running.SetPreflight
	return running, cache.Load(ctx, model.ResidentsOf(&o.Shop, o.Seed, running.Preloads(o.Catalog, o.ReadRate)))
}

func (s *Stack) startServers(ctx context.Context, o Options) (cache *valkeycache.Cache, store *pgstore.Store, err error) {
	s.System = control.System{CacheKey: cacheKey}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		cache, err = s.startCache(ctx, o)
		return err
	})
	both.Go(func() (err error) {
		store, err = s.startDatabase(ctx, o)
		return err
	})
	if o.Region {
		o.say("starting a second cache cluster and a delayed standby, for the second region")
		both.Go(func() error { return s.startRegionCache(ctx, o) })
	}
	err = both.Wait()
	return cache, store, err
}

func (s *Stack) startDatabase(ctx context.Context, o Options) (*pgstore.Store, error) {
	postgres, err := servers.StartPostgres(ctx)
	if err != nil {
		return nil, err
	}
	s.onClose(postgres.Close)
	if err := pgstore.Seed(ctx, postgres.PrimaryDSN, o.Catalog); err != nil {
		return nil, err
	}
	if err := postgres.WaitForReplay(ctx); err != nil {
		return nil, err
	}
	if o.Region {
		if err := s.startRegionDatabase(ctx, o, postgres); err != nil {
			return nil, err
		}
	}
	replica, err := pgctl.Open(driver.DatabaseConfig{Primary: postgres.PrimaryDSN, Replica: postgres.ReplicaDSN, Value: PriceQuery})
	if err != nil {
		return nil, err
	}
	s.onClose(replica.Close)
	s.PrimaryDSN, s.ReplicaDSN, s.System.Replica = postgres.PrimaryDSN, postgres.ReplicaDSN, replica

	store, err := pgstore.Open(ctx, postgres.PrimaryDSN, postgres.ReplicaDSN, o.Shop.Database)
	if err != nil {
		return nil, err
	}
	s.onClose(store.Close)
	s.System.ShopDatabase = store
	return store, nil
}

const (
	// minVoters is the smallest cluster in which a majority of the primaries outlives one of them.
	minVoters = 3
	// minShardEntries is where a server's buffers, which share its maxmemory, start to outweigh its entries.
	minShardEntries = 250

	useModels = "or use --stack embedded or simulate"
)

// checkLocalCache refuses what only the models can do.
func checkLocalCache(config shop.CacheConfig) error {
	var usual shop.CacheConfig
	usual.SetDefaults()
	var problems problem.List
	if config.Policy == shop.ExactLRU {
		problems.Addf("policy", "Valkey has no %s, as it only samples its keys; write %s, %s", shop.ExactLRU, shop.AllKeysLRU, useModels)
	}
	if config.MaxOps != 0 {
		problems.Addf("max_ops", "a real server's ceiling comes from the machine and cannot be set; remove this key, %s", useModels)
	}
	if config.Bandwidth != 0 {
		problems.Addf("bandwidth", "a real server's bandwidth comes from the machine and cannot be set; remove this key, %s", useModels)
	}
	if config.Latency != nil {
		problems.Addf("latency", "a real server's round trip cannot be set; remove this key, %s", useModels)
	}
	if config.Memory != 0 && config.Memory < minLocalMemory {
		problems.Addf("memory", "a real server's buffers would crowd out its entries; write at least %s, %s", minLocalMemory, useModels)
	}
	if config.ReplicaLag != usual.ReplicaLag {
		problems.Addf("replica_lag", "a real replica's lag cannot be set; remove this key, %s", useModels)
	}
	if config.FailoverTime != usual.FailoverTime {
		problems.Addf("failover_time", "the local cluster holds its own elections; remove this key, %s", useModels)
	}
	if config.RejoinTime != usual.RejoinTime {
		problems.Addf("rejoin_time", "a real node takes its own time; remove this key, %s", useModels)
	}
	if config.Replicas > 0 && config.Shards < minVoters {
		problems.Addf("replicas", "a real replica needs the votes of most primaries to take over; write shards: %d or more, %s", minVoters, useModels)
	}
	if minEntries := int64(config.Shards) * minShardEntries; config.MaxEntries != 0 && config.MaxEntries < minEntries {
		problems.Addf("max_entries", "maxmemory cannot hold a real server to so few entries; write at least %s (%d a shard), %s",
			units.Count(minEntries), minShardEntries, useModels)
	}
	return problems.Err()
}

func (s *Stack) startCache(ctx context.Context, o Options) (*valkeycache.Cache, error) {
	config := o.Shop.Cache
	cluster, err := servers.StartValkeyCluster(ctx, servers.ValkeyOptions{Shards: config.Shards, Replicas: config.Replicas})
	if err != nil {
		return nil, err
	}
	s.onClose(cluster.Close)
	// Faults get connections of their own, so that they never queue behind the load.
	nodes, err := valkeyctl.Open(driver.CacheConfig{URL: cluster.URL()})
	if err != nil {
		return nil, err
	}
	s.onClose(nodes.Close)
	cache, err := valkeycache.Open(cluster.Addrs(), config.Shards)
	if err != nil {
		return nil, err
	}
	s.onClose(cache.Close)
	s.CacheURL, s.System.Cache = cluster.URL(), nodes
	s.System.Processes = localProcesses{cluster: cluster, control: nodes, cache: cache, replicas: config.Replicas}
	if config.Replicas > 0 {
		s.System.ShopReplicas = cache
	}

	s.CacheSize, err = cache.Configure(ctx, o.Shop, o.Catalog)
	if err != nil {
		return nil, err
	}
	if config.MaxEntries != 0 {
		verb := "held"
		if s.CacheSize.Estimated {
			verb = "should hold"
		}
		o.say(fmt.Sprintf("max_entries is %s: the full cache %s %s, at %d bytes each",
			units.Count(config.MaxEntries), verb, units.Count(s.CacheSize.Entries), s.CacheSize.EntryBytes))
	}
	return cache, nil
}

// localProcesses is the Processes of the local cluster.
type localProcesses struct {
	cluster  *servers.ValkeyCluster
	control  *valkeyctl.Control
	cache    *valkeycache.Cache
	replicas int
}

// Kill first undoes any earlier election, since the cluster kills only the server that began as the primary.
func (p localProcesses) Kill(shard int) error {
	if p.replicas > 0 {
		if now, err := p.control.Primary(shard); err == nil && now.Address != p.cluster.Addrs()[shard] {
			if err := p.handBack(shard); err != nil {
				return err
			}
		}
	}
	return p.cluster.Kill(shard)
}

// handBack waits for the deposed server to follow, since a replica that never reached its primary stands in no election.
func (p localProcesses) handBack(shard int) error {
	const limit, every = 10 * time.Second, 20 * time.Millisecond
	if err := p.control.Reinstate(control.Leader{Address: p.cluster.Addrs()[shard]}); err != nil {
		return err
	}
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(every) {
		if healthy, err := p.control.Healthy(shard); err == nil && healthy > p.replicas {
			return nil
		}
	}
	return fmt.Errorf("the replicas of shard %d were not in step %s after its first primary took over again", shard, limit)
}

// Restart has the settings in place before the server accepts keys, which takes it two seconds.
func (p localProcesses) Restart(shard int) error {
	if err := p.cluster.Restart(shard); err != nil {
		return err
	}
	return p.cache.Reconfigure(context.Background(), shard)
}

// modelRegion returns the second region's backends, or nil, and the function that warms its cache.
func modelRegion(c clock.Clock, o Options, home *model.Database) (*shop.RegionBackends, func(*shop.Shop)) {
	if !o.Region {
		return nil, func(*shop.Shop) {}
	}
	cache := model.NewCache(c, o.Shop.Cache).Seeded(o.Seed).Stocking(o.Shop.PageEntries(), o.Catalog)
	backends := &shop.RegionBackends{Cache: cache, Store: home.Distant(o.Shop.Database, o.Shop.Region.ReplicaLag)}
	return backends, func(s *shop.Shop) { cache.Load(s.Region().UnnamedPreloads(o.Catalog, o.ReadRate)) }
}

// localRegion is the second region's real servers. No fault reaches them.
type localRegion struct {
	cache *valkeycache.Cache
	store *pgstore.Store
}

func (s *Stack) startRegionCache(ctx context.Context, o Options) (err error) {
	region := &Stack{}
	s.onClose(region.Close)
	o.Progress = nil
	s.region.cache, err = region.startCache(ctx, o)
	return err
}

// startRegionDatabase comes after the seeding, so that the standby starts with the products and need not wait out its delay.
func (s *Stack) startRegionDatabase(ctx context.Context, o Options, postgres *servers.Postgres) error {
	dsn, err := postgres.AddDelayedStandby(ctx, o.Shop.Region.ReplicaLag)
	if err != nil {
		return err
	}
	s.region.store, err = pgstore.Open(ctx, postgres.PrimaryDSN, dsn, o.Shop.Database)
	if err == nil {
		s.onClose(s.region.store.Close)
	}
	return err
}

func (r localRegion) backends() *shop.RegionBackends {
	if r.cache == nil {
		return nil
	}
	return &shop.RegionBackends{Cache: r.cache, Store: r.store}
}

func (r localRegion) warm(ctx context.Context, o Options, s *shop.Shop) error {
	if r.cache == nil {
		return nil
	}
	return r.cache.Load(ctx, model.ResidentsOf(&o.Shop, o.Seed, s.Region().Preloads(o.Catalog, o.ReadRate)))
}
