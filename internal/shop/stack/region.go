package stack

import (
	"context"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/pgstore"
	"github.com/cachedrill/cachedrill/internal/shop/stack/valkeycache"
)

// modelRegion returns the second region's backends, or nil, and the function that warms its cache.
func modelRegion(c clock.Clock, o Options, home *model.Database) (*shop.RegionBackends, func(*shop.Shop)) {
	if !o.Region {
		return nil, func(*shop.Shop) {}
	}
	cache := model.NewCache(c, o.Shop.Cache).Seeded(o.Seed)
	backends := &shop.RegionBackends{Cache: cache, Store: home.Distant(o.Shop.Database, o.Shop.Region.ReplicaLag)}
	return backends, func(s *shop.Shop) { cache.Load(s.Region().Preloads(o.Catalog, o.ReadRate)) }
}

// localRegion is the second region's real servers. No fault reaches them.
type localRegion struct {
	cache *valkeycache.Cache
	store *pgstore.Store
}

func (s *Stack) startRegionCache(ctx context.Context, o Options) (err error) {
	far := &Stack{}
	s.onClose(far.Close)
	o.Progress = nil
	s.region.cache, err = far.startCache(ctx, o)
	return err
}

// startRegionDatabase comes after the stocking, which the standby then need not wait for.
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
	return r.cache.Load(ctx, model.Residents(o.Shop.Cache, o.Seed, s.Region().Preloads(o.Catalog, o.ReadRate)))
}
