package stack

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/pgstore"
	"github.com/cachedrill/cachedrill/internal/shop/stack/valkeycache"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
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
	s.System.ShopRelease = running
	return running, cache.Load(ctx, model.Residents(o.Shop.Cache, o.Seed, running.Preloads(o.Catalog, o.ReadRate)))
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
