package model

import (
	"errors"
	"time"
)

var errCutOff = errors.New("its replicas are cut off, and cannot catch up")

// Failovers implements shop.Cache.
func (c *Cache) Failovers(index int) int64 {
	s := &c.shards[index]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving(c.clock.Now()) // an election may be due
	return s.failovers
}

// CutReplicas implements control.ShopReplicas.
func (c *Cache) CutReplicas(index int, cut bool) error {
	return c.atOnce(index, func(s *shard) {
		b := &s.backlog
		b.deliver(c.clock.Now())
		if !cut {
			b.withheld = nil
		} else if b.withheld == nil {
			b.withheld = map[string]bool{}
		}
	})
}

// Replicates implements control.ShopReplicas.
func (c *Cache) Replicates(index int, wait time.Duration) (reached bool, err error) {
	err = c.control(index, func(s *shard, _ time.Duration) error {
		reached = s.backlog.withheld == nil && s.successor() >= 0
		return nil
	})
	if err == nil && !reached {
		c.clock.Sleep(wait)
	}
	return reached, err
}
