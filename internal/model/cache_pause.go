package model

import (
	"errors"
	"time"
)

// callTimeout is how long the shop's real client waits for a cache server.
const callTimeout = time.Second

var errShardPaused = errors.New("the cache shard did not answer in time")

// CanPause implements chaos.CachePauser.
func (c *Cache) CanPause(index int) error { return c.CanFlush(index) }

// Pause implements chaos.CachePauser.
func (c *Cache) Pause(index int) error {
	return c.callShard(index, func(s *shard, _ time.Duration) { s.resumed = c.clock.NewEvent() })
}

// Resume implements chaos.CachePauser.
func (c *Cache) Resume(index int) {
	s, err := c.shard(index)
	if err != nil {
		return
	}
	s.mu.Lock()
	resumed := s.resumed
	s.resumed = nil
	s.mu.Unlock()
	if resumed != nil {
		resumed.Fire()
	}
}

// PauseBroke implements chaos.CachePauser.
func (*Cache) PauseBroke(int) error { return nil }

// Stalls implements chaos.CachePauser.
func (c *Cache) Stalls(index int, wait time.Duration) (bool, error) {
	s, err := c.shard(index)
	if err != nil {
		return false, err
	}
	if err = c.callWithin(wait, s, func(time.Duration) {}); errors.Is(err, errShardPaused) {
		return true, nil
	}
	return false, err
}
