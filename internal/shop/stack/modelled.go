package stack

import (
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// Modelled is a warm shop on the models, without HTTP. It needs no closing.
type Modelled struct {
	Shop   *shop.Shop
	System control.System
	Layers layers.Sources
}

// Model assembles the shop on any clock. It lets no time pass, so it may be
// called before a virtual clock runs.
func Model(c clock.Clock, o Options) (*Modelled, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	return assemble(c, o), nil
}

func assemble(c clock.Clock, o Options) *Modelled {
	cache := model.NewCache(c, o.Shop.Cache).Seeded(o.Seed)
	database := model.NewDatabase(c, o.Shop.Database, o.Catalog)
	region, warmRegion := modelRegion(c, o, database)
	s := shop.New(o.Shop, shop.Backends{Clock: c, Cache: cache, Store: database, Catalog: o.Catalog, Region: region}, o.Seed)
	warmRegion(s)
	cache.Load(s.Preloads(o.Catalog, o.ReadRate))
	modelled := &Modelled{Shop: s, Layers: modelledLayers(cache, database), System: control.System{Cache: cache, CacheKey: cacheKey, Processes: cache, Replica: database, ShopDatabase: database, ShopOrigin: s.Origin(), ShopRelease: s}}
	if o.Shop.Cache.Replicas > 0 {
		modelled.System.ShopReplicas = cache
	}
	return modelled
}
