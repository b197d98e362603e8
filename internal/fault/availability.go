package fault

import (
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Resources are the parts of a system that a step or an undo needs, or that a system has.
type Resources struct {
	Cache bool
	// CacheKey means that the keys' names in the cache are known.
	CacheKey bool
	// Processes means that cachedrill started the cache's servers, and can restart them.
	Processes bool
	// Database means both a primary and a replica.
	Database bool
	// Shop means the reference shop, in this process.
	Shop              bool
	Commands, Network bool
	// Target means a Valkey target, which need not be the profile's cache.
	Target bool
}

// ShopResources is what the reference shop has: all that a fault can act on, but for a proxy.
var ShopResources = Resources{Cache: true, CacheKey: true, Processes: true, Database: true, Shop: true}

// resourcesOf lists what a connected system has.
func resourcesOf(system control.System) Resources {
	return Resources{
		Cache: system.Cache != nil, CacheKey: system.CacheKey != nil, Processes: system.Processes != nil, Database: system.Replica != nil,
		Shop: system.ShopDatabase != nil, Commands: system.Commands != nil, Network: system.Network != nil, Target: system.Filler != nil,
	}
}

// Needs says what the profile must provide for this step.
func (s Step) Needs() Resources {
	needs := s.kind().needs
	needs.CacheKey = needs.Cache && (s.ShardOf != "" || s.namesKeys())
	needs.Processes = needs.Processes && !s.delegated() && !s.RestartsItself
	needs.Commands = len(s.Commands()) > 0
	return needs
}

// CheckAvailable refuses a step that needs more than a system has, and says what to do about it.
// Commands are left out: they are a permission, which is checked with the others.
func (s Step) CheckAvailable(has Resources) error {
	switch needs := s.Needs(); {
	case needs.Network && !has.Network:
		return problem.At("type", "the reference shop has no proxy for %s to act on; use slow-database or pause-shard instead", s.Type)
	case needs.Shop && !has.Shop:
		return problem.At("type", "%s works only on the reference shop; %s", s.Type, s.kind().withoutShop)
	case needs.Processes && !has.Processes:
		return problem.At("type", "%s needs a way to bring back a server that cachedrill did not start; add run and undo, or restarts_itself: true", s.Type)
	case needs.Cache && !has.Cache:
		return problem.At("type", `%s needs the cache's address; add cache: {url: "redis://HOST:6379"}`, s.Type)
	case needs.CacheKey && !has.CacheKey && s.ShardOf == "":
		return problem.At("type", `the keys' names in the cache are not known; add them to cache, as in key: "product:${id}", or use pattern`)
	case needs.CacheKey && !has.CacheKey:
		return problem.At("shard_of", `the key's name in the cache is not known; add it to cache, as in key: "product:${id}"`)
	case needs.Database && !has.Database:
		return problem.At("type", "%s needs both servers; add database: {primary: DSN, replica: DSN}", s.Type)
	default:
		return nil
	}
}

// CheckSimulable refuses a step of a shop profile that works only in real time.
func (s Step) CheckSimulable() error {
	switch {
	case s.Observe:
		return problem.At("observe", "nobody else can inject a fault into a simulation; remove this key")
	case len(s.Commands()) > 0:
		return problem.At("", "a command cannot act on a simulation; use a fault that the shop models, without run and undo")
	default:
		return s.CheckAvailable(ShopResources)
	}
}
