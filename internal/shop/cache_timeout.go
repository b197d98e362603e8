package shop

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

var errCacheSlow = errors.New("the cache did not answer in time")

// CacheTimeout is how long the shop waits for the cache under cache-timeout and cache-logins.
type CacheTimeout struct {
	After time.Duration `yaml:"after" doc:"How long a cache call may take before it counts as failed. Default 40ms."`
}

// SetDefaults allows many times a healthy call.
func (t *CacheTimeout) SetDefaults() { t.After = 40 * time.Millisecond }

func (t *CacheTimeout) validate() error {
	if t.After < time.Millisecond || t.After > time.Second {
		return problem.At("after", "%s is out of range; write a time from 1ms to 1s, when the cache's client gives up anyway", units.Duration(t.After))
	}
	return nil
}

// cacheTimeout turns a cache that hangs into one that fails, so a reader goes on to the
// database. Every reader of that shard still waits out the timeout: see circuitBreaker.
// Invalidations keep their long wait, because giving one up leaves a stale entry.
func cacheTimeout(e *entrySteps) {
	lookup, put := e.lookup, e.put
	e.aroundLookup(func(key string) Lookup {
		got, err := withTimeout(e.shop, func() (Lookup, error) { return lookup(key), nil })
		if err != nil {
			return Lookup{Key: key, Err: err}
		}
		return got
	})
	e.put = func(key string, filled Entry, ttl time.Duration) (bool, error) {
		return withTimeout(e.shop, func() (bool, error) { return put(key, filled, ttl) })
	}
}

// withTimeout stops waiting for a cache call. The call goes on, and may still take effect.
func withTimeout[T any](s *Shop, call func() (T, error)) (none T, _ error) {
	var result T
	var err error
	done := s.clock.NewEvent()
	s.clock.Go(func() {
		result, err = call()
		done.Fire()
	})
	if !done.Wait(s.config.CacheTimeout.After) {
		s.cacheTimeouts.Add(1)
		return none, errCacheSlow
	}
	return result, err
}
