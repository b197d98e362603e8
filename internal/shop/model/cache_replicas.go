package model

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

var errReplicaDown = errors.New("the cache replica is down")

// GetFromReplica implements shop.Cache. The primary does not see the read, so it does not keep the entry from eviction.
func (c *Cache) GetFromReplica(key string, replica int) (shop.Entry, error) {
	if replica < 0 || replica >= c.config.Replicas {
		return shop.Entry{}, errNoReplicas
	}
	s := c.home(key)
	c.clock.Sleep(networkLeg)
	s.mu.Lock()
	defer c.leave(s)
	s.operations++
	s.replicaReads[replica]++
	s.serving(c.clock.Now()) // an election may be due
	server := &s.servers[(s.primary+1+replica)%len(s.servers)]
	if server.down {
		return shop.Entry{}, errReplicaDown
	}
	if c.service > 0 {
		if err := s.queue(c.clock, &server.busyUntil, c.service, callTimeout); err != nil {
			return shop.Entry{}, err
		}
	}
	return s.replicated(key, c.clock.Now()), nil
}

// replicated is the key's entry before any change that is still on its way to the replicas.
func (m *memory) replicated(key string, now time.Duration) shop.Entry {
	m.backlog.deliver(now)
	for _, c := range m.backlog.changes {
		if c.key != key {
			continue
		}
		if c.before.expires <= now {
			return shop.Entry{}
		}
		return c.before.entry()
	}
	if r := m.peek(key, now); r != 0 {
		return m.items[r].entry()
	}
	return shop.Entry{}
}
