package shop

import (
	"errors"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Token is the cache's permission to fill one key. The zero Token is none.
type Token int64

// Leaser is the part of a Cache that hands out leases. A key has at most one,
// which ends with its life, with Redeem or Release, or when the key is deleted.
type Leaser interface {
	// Lease returns the key's copy if that has more than spare left to live.
	// Otherwise it returns a token, unless someone else holds one.
	Lease(key string, life, spare time.Duration) (Entry, Token, error)
	// Redeem is SetUnlessOlder for the holder of e.Lease. It refuses a void token.
	Redeem(key string, e Entry, ttl time.Duration) (stored bool, err error)
	// Release ends the lease, if the token is still its own.
	Release(key string, token Token) error
}

// LeaseKey names a key's lease. It keeps the key's hash tag, and so its shard.
func LeaseKey(key string) string { return key + ":lease" }

// LeaseConfig has the times of the leases defence.
type LeaseConfig struct {
	Life  time.Duration `yaml:"life" doc:"How long a holder that never comes back keeps the others waiting. Default 10s."`
	Retry time.Duration `yaml:"retry" doc:"How long a reader without the lease waits before it asks again. Default 5ms."`
}

// SetDefaults describes the reference shop.
func (c *LeaseConfig) SetDefaults() {
	*c = LeaseConfig{Life: 10 * time.Second, Retry: 5 * time.Millisecond}
}

func (c *LeaseConfig) validate() error {
	var problems problem.List
	problems.Add("life", lasting(c.Life, time.Hour))
	problems.Add("retry", lasting(c.Retry, time.Second))
	return problems.Err()
}

func lasting(d, longest time.Duration) error {
	if d < time.Millisecond || d > longest {
		return problem.At("", "%s is out of range; write a time from 1ms to %s", units.Duration(d), units.Duration(longest))
	}
	return nil
}

// leases lets one reader in the whole shop fill a key. The cache gives it a token, and
// the others ask again until the copy is there. A delete voids the token, so a reader
// that queried before a write cannot store its answer after it. One that queries a
// lagging replica after the write still can: that takes versioned-fill.
func leases(e *entrySteps) {
	e.put = e.shop.cache.Redeem
	// A late answer has no token, so nothing could void it.
	e.keepLate = nil
	var polls sync.Map
	fill := e.fill
	e.fill = func(m miss) (Answer, error) {
		if m.cacheDown {
			return fill(m)
		}
		found, token, err := e.server.awaitLease(m, &polls)
		switch {
		case errors.Is(err, ErrTimeout):
			return Answer{}, err
		case err != nil:
			e.shop.cacheErrors.Add(1)
			m.cacheDown = true
			return fill(m)
		case token == 0:
			return Answer{Product: found.Product, Source: Miss}, nil
		}
		m.lease = token
		return e.server.fillAsHolder(fill, m)
	}
}

// awaitLease asks until it gets a copy or a token. Only one of a server's waiters polls for a key,
// and the others ask again when it stops: hundreds of pollers would move the herd onto the cache.
func (s *server) awaitLease(m miss, polls *sync.Map) (Entry, Token, error) {
	c, config := s.shop.clock, &s.shop.config
	giveUp, stopped := c.Now()+config.Timeout, c.NewEvent()
	defer stopped.Fire()
	defer polls.CompareAndDelete(m.key, stopped)
	for {
		found, token, err := s.shop.cache.Lease(m.key, config.Leases.Life, m.left)
		if err != nil || token != 0 || found.Kind == Copy {
			return found, token, err
		}
		if c.Now() >= giveUp {
			return Entry{}, 0, ErrTimeout
		}
		if poller, _ := polls.LoadOrStore(m.key, stopped); poller == stopped {
			c.Sleep(config.Leases.Retry)
		} else {
			poller.(clock.Event).Wait(giveUp - c.Now())
		}
	}
}

func (s *server) fillAsHolder(fill func(miss) (Answer, error), m miss) (Answer, error) {
	answer, err := fill(m)
	// A fill that stored nothing would otherwise keep everyone waiting for the lease's life.
	s.shop.clock.Go(func() {
		if s.shop.cache.Release(m.key, m.lease) != nil {
			s.shop.cacheErrors.Add(1)
		}
	})
	if errors.Is(err, errOutdated) {
		// The token was void. The answer can be served, though not kept.
		return answer, nil
	}
	return answer, err
}
