package model

import (
	"errors"
	"time"
)

// CanPause implements control.CachePauser.
func (c *Cache) CanPause(index int) error { return c.CanFlush(index) }

// Pause implements control.CachePauser.
func (c *Cache) Pause(index int) error {
	return c.control(index, func(s *shard, _ time.Duration) error {
		s.resumed = c.clock.NewEvent()
		return nil
	})
}

// Resume implements control.CachePauser.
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

// PauseBroke implements control.CachePauser.
func (*Cache) PauseBroke(int) error { return nil }

// Stalls implements control.CachePauser.
func (c *Cache) Stalls(index int, wait time.Duration) (bool, error) {
	err := c.controlWithin(wait, index, ping)
	if errors.Is(err, errShardSlow) {
		return true, nil
	}
	return false, err
}
