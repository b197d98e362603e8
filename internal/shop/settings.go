package shop

import (
	"maps"
	"slices"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// changes are the settings that chaos steps have laid over the profile's. The read path never looks
// here: each change is handed to the parts that it concerns.
type changes struct {
	mu sync.Mutex
	// layers are oldest first, and a later one wins.
	layers []layer
	// asked is the profile's configuration with all of the layers, or nil before the first change.
	asked *Config
	// defences are those that the running app servers were built with.
	defences []string
}

type layer struct {
	name     string
	settings map[string]string
}

// resharder is a Cache whose number of shards can change.
type resharder interface {
	Reshard(shards int) error
	Shards() (int, error)
}

// limitedStore is a Store that cannot open any number of connections.
type limitedStore interface {
	CheckConnections(DatabaseConfig) error
}

func (s *Shop) resharder() (resharder, bool) {
	cache, can := s.cache.(preflightCache).Cache.(resharder)
	return cache, can
}

// CanChange implements control.ShopSettings.
func (s *Shop) CanChange(settings map[string]string) error {
	config, err := s.config.With(settings)
	if err != nil {
		return err
	}
	return s.checkBackends(&config)
}

func (s *Shop) checkBackends(c *Config) error {
	_, canReshard := s.resharder()
	if !canReshard && c.Cache.Shards != s.config.Cache.Shards {
		return problem.At("cache.shards", "the local cluster keeps the servers that it started with; use --stack embedded or simulate")
	}
	if store, limited := s.store.(limitedStore); limited {
		return problem.Under("database", store.CheckConnections(c.Database))
	}
	return nil
}

// Change implements control.ShopSettings.
func (s *Shop) Change(name string, settings map[string]string) error {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	return s.follow(append(slices.Clone(s.changes.layers), layer{name, maps.Clone(settings)}))
}

// Revert implements control.ShopSettings.
func (s *Shop) Revert(name string) error {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	return s.follow(slices.DeleteFunc(slices.Clone(s.changes.layers), func(l layer) bool { return l.name == name }))
}

func (s *Shop) askedConfig() *Config {
	if s.changes.asked == nil {
		return &s.config
	}
	return s.changes.asked
}

// follow makes the layers those in force, in both regions. It checks them again, because a step that
// ran late may meet other settings than those with which the profile was checked.
func (s *Shop) follow(layers []layer) error {
	next := s.config
	for _, l := range layers {
		var err error
		next, err = next.With(l.settings)
		if err != nil {
			return err
		}
	}
	if err := next.CheckChangeFrom(&s.config); err != nil {
		return err
	}
	if err := s.checkBackends(&next); err != nil {
		return err
	}
	for region := s; region != nil; region = region.region {
		if err := region.takeOn(s.askedConfig(), &next); err != nil {
			return err
		}
	}
	s.changes.layers, s.changes.asked = layers, &next
	return nil
}

// takeOn changes the shards first, since only that can fail.
func (s *Shop) takeOn(old, next *Config) error {
	cache, canReshard := s.resharder()
	if canReshard && next.Cache.Shards != old.Cache.Shards {
		if err := cache.Reshard(next.Cache.Shards); err != nil {
			return err
		}
	}
	for role, p := range s.pools {
		p.follow(next.Database, Role(role))
	}
	if store, ok := s.store.(paced); ok {
		store.setUsual(next.Database.QueryTime)
	}
	s.retune(next)
	if len(switchedDefences(old.Defences, next.Defences)) > 0 {
		s.restartServers(next.Defences)
	}
	return nil
}

// Setting implements control.ShopSettings. Both values are empty for a path that is no setting.
func (s *Shop) Setting(path string) (working, asked string) {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	show := func(c Config) string {
		value, err := c.setting(path)
		if err != nil {
			return ""
		}
		return value.show()
	}
	return show(s.workingConfig()), show(*s.askedConfig())
}

// workingConfig reads the settings back from the parts that work with them.
func (s *Shop) workingConfig() Config {
	c, tuned := *s.askedConfig(), s.tuning.Load()
	c.Workers, c.Retries, c.PageTime, c.Defences = tuned.workers, tuned.retries, tuned.pageTime, s.changes.defences
	s.pools[Replica].describe(&c.Database)
	if store, ok := s.store.(paced); ok {
		c.Database.QueryTime = store.usualTime()
	}
	if cache, can := s.resharder(); can {
		c.Cache.Shards, _ = cache.Shards() // a cache that cannot tell has none, which no step asks for
	}
	own := c.Entries
	c.Entries = map[string]EntryConfig{}
	for _, e := range tuned.entries {
		c.Entries[e.Name] = EntryConfig{TTL: &e.TTL, QueryTime: &e.QueryTime}
		if own[e.Name].TTL == nil {
			c.TTL = e.TTL
		}
	}
	return c
}

// LoseReplica implements control.ShopSettings.
func (s *Shop) LoseReplica(replica int, lost bool) { s.pools[Replica].setLost(replica, lost) }

// LiveReplicas implements control.ShopSettings.
func (s *Shop) LiveReplicas() []bool { return s.pools[Replica].live() }
