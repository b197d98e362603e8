package shop

import (
	"errors"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const maxBreakerFailures = 1000

var errCircuitOpen = errors.New("the cache shard is being left alone")

// Breaker says when circuit-breaker gives up on a shard, and when it tries again.
type Breaker struct {
	Failures int           `yaml:"failures" doc:"Lookups in a row that a shard must fail before a server stops calling it. Default 5."`
	Rest     time.Duration `yaml:"rest" doc:"The time between a server's probes of such a shard. Default 1s."`
}

// SetDefaults rides out a stray failure, and notices a recovery within a second.
func (b *Breaker) SetDefaults() { *b = Breaker{Failures: 5, Rest: time.Second} }

func (b *Breaker) validate() error {
	var problems problem.List
	problems.Add("failures", between(b.Failures, 1, maxBreakerFailures))
	if b.Rest < time.Millisecond || b.Rest > maxTimeout {
		problems.Addf("rest", "%s is out of range; write a time from 1ms to %s", units.Duration(b.Rest), units.Duration(maxTimeout))
	}
	return problems.Err()
}

// circuitBreaker stops asking a shard that keeps failing, so readers skip the wait and
// calls do not pile up on it. Each shard has its own circuit: one for the whole cache
// would send the healthy shards' readers to the database too.
//
// It learns only from calls that have ended, so against a hang it needs cacheTimeout.
// Invalidations are always tried.
func circuitBreaker(s *server) {
	// A step may add shards.
	circuits := make([]circuit, MaxShards)
	rules, clock := s.shop.config.Breaker, s.shop.clock
	for _, e := range s.entries {
		lookup := e.lookup
		try := func(c *circuit, key string) Lookup {
			got := lookup(key)
			c.record(got.Err, clock.Now(), rules)
			return got
		}
		e.aroundLookup(func(key string) Lookup {
			shard, err := s.shop.cache.ShardOf(key)
			if err != nil {
				return Lookup{Key: key, Err: err}
			}
			c := &circuits[shard]
			open, probe := c.state(clock.Now(), rules)
			if !open {
				return try(c, key)
			}
			if probe {
				clock.Go(func() { try(c, key) }) // No reader waits for a probe.
			}
			return Lookup{Key: key, Err: errCircuitOpen}
		})
	}
}

// circuit is what one server knows of one shard.
type circuit struct {
	mu        sync.Mutex
	failures  int
	nextProbe time.Duration
}

func (c *circuit) state(now time.Duration, rules Breaker) (open, probe bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	open = c.failures >= rules.Failures
	probe = open && now >= c.nextProbe
	if probe {
		c.nextProbe = now + rules.Rest
	}
	return open, probe
}

func (c *circuit) record(err error, now time.Duration, rules Breaker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.failures = 0
	} else if c.failures++; c.failures == rules.Failures {
		c.nextProbe = now + rules.Rest
	}
}
