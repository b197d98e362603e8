package model

import (
	"errors"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// callTimeout is how long the shop's real client waits for a cache server.
const callTimeout = time.Second

var (
	errShardDown = errors.New("the cache shard is down")
	errShardSlow = errors.New("the cache shard did not answer in time")
)

// shard is a primary and its replicas. Its methods need mu held.
type shard struct {
	mu   sync.Mutex
	down bool
	// resumed is set while the shard is paused.
	resumed    clock.Event
	operations int64
	// tokens is the last lease that was granted.
	tokens shop.Token
	// replicaReads are among the operations.
	replicaReads [shop.MaxCacheReplicas]int64
	// busyUntil is when the calls that are queued under max_ops will all have been served.
	busyUntil time.Duration
	memory

	servers   []server
	primary   int
	failovers int64
	// election is when a shard that is down gets a new primary, or its restarted one back.
	election time.Duration
}

// awaitResume lets go of mu while the shard is paused. It returns what is left of the timeout.
func (s *shard) awaitResume(c clock.Clock, timeout time.Duration) (time.Duration, error) {
	resumed := s.resumed
	if resumed == nil {
		return timeout, nil
	}
	s.mu.Unlock()
	start := c.Now()
	inTime := resumed.Wait(timeout)
	s.mu.Lock()
	if !inTime {
		return 0, errShardSlow
	}
	return timeout - (c.Now() - start), nil
}

// awaitTurn lets go of mu until the calls ahead, and then this one, have had their
// service time. A call that cannot be served in time waits in vain, and delays nobody.
func (s *shard) awaitTurn(c clock.Clock, service, timeout time.Duration) error {
	if !s.serving(c.Now()) {
		return errShardDown
	}
	return s.queue(c, &s.busyUntil, service, timeout)
}

func (s *shard) queue(c clock.Clock, busyUntil *time.Duration, service, timeout time.Duration) (err error) {
	now := c.Now()
	wait := max(*busyUntil-now, 0) + service
	if wait > timeout {
		wait, err = timeout, errShardSlow
	} else {
		*busyUntil = now + wait
	}
	s.mu.Unlock()
	c.Sleep(wait)
	s.mu.Lock()
	return err
}
