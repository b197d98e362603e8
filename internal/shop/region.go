package shop

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// RegionConfig is the region block.
type RegionConfig struct {
	ReplicaLag time.Duration `yaml:"replica_lag" doc:"How far the second region's replica is behind. Default 1s."`
	Distance   time.Duration `yaml:"distance" doc:"How long a message, such as an invalidation, takes between the regions. Default 80ms."`
}

// SetDefaults lets an invalidation arrive 920ms before its data.
func (c *RegionConfig) SetDefaults() {
	*c = RegionConfig{ReplicaLag: time.Second, Distance: 80 * time.Millisecond}
}

func (c *RegionConfig) validate() error {
	const farthest = 10 * time.Second
	var problems problem.List
	problems.Add("replica_lag", lasting(c.ReplicaLag, time.Minute))
	if c.Distance > farthest {
		problems.Addf("distance", "%s is out of range; write a time up to %s", units.Duration(c.Distance), units.Duration(farthest))
	}
	return problems.Err()
}

// CheckRegion refuses what cannot work in a region that hears of writes only by invalidation.
func (c *Config) CheckRegion() error {
	var problems problem.List
	if c.Design != cacheAside {
		problems.Addf("design", "the second region runs only as %s; write that, or read another route than region", cacheAside)
	}
	if slices.Contains(c.Defences, bloomFilterName) {
		problems.Addf("defences", "the second region's filter would not hear of new products; remove %s, or read another route than region", bloomFilterName)
	}
	return problems.Err()
}

// RegionBackends is what the second region has of its own. Its Store's Primary is the first region's.
type RegionBackends struct {
	Cache Cache
	Store Store
}

// newRegion is the same shop again, with the same defences, and takes no writes.
func (s *Shop) newRegion(on RegionBackends) *Shop {
	config := s.config
	config.LoseInvalidations = 0 // a broadcast is lost where it is sent
	region := New(config, Backends{Clock: s.clock, Cache: on.Cache, Store: on.Store, Catalog: s.catalog}, s.seed+1)
	region.primaryDistance = config.Region.Distance
	s.invalidators = append(s.invalidators, region.invalidators...)
	return region
}

// Region returns the second region, or nil. Closing the shop closes it.
func (s *Shop) Region() *Shop { return s.region }

// broadcast repeats each invalidation in the second region, without waiting for it.
//
// A message is quicker than replication. It therefore arrives before the data, and the
// next reader there caches the old row again, from a replica that has not heard yet.
func broadcast(s *server) {
	shop, region, invalidate := s.shop, s.shop.region, s.invalidate
	s.invalidate = func(key string, written Product) error {
		shop.clock.Go(func() {
			shop.clock.Sleep(shop.config.Region.Distance)
			if region.server(s.index).invalidate(region.Key(idIn(key)), written) != nil {
				shop.lostInvalidations.Add(1)
			}
		})
		return invalidate(key, written)
	}
}
