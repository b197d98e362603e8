package model

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// addressFormat has no port, so that no command is ever told to connect to it.
const addressFormat = "shard-%d/server-%d"

var (
	errNoReplicas  = errors.New("the modelled cache has no replicas; set shop.cache.replicas")
	errNoSuccessor = errors.New("it has no replica that is running")
)

func address(index, server int) string { return fmt.Sprintf(addressFormat, index, server) }

// Primary implements control.CacheNodes.
func (c *Cache) Primary(index int) (node control.Node, err error) {
	err = c.control(index, func(s *shard, now time.Duration) error {
		node = s.describe(index, s.primary, now)
		return nil
	})
	return node, err
}

// Node implements control.CacheNodes.
func (c *Cache) Node(address string) (node control.Node, err error) {
	err = c.controlServer(address, func(s *shard, index, server int, now time.Duration) {
		node = s.describe(index, server, now)
	})
	return node, err
}

func (s *shard) describe(index, server int, now time.Duration) control.Node {
	return control.Node{
		Address: address(index, server), RunID: strconv.Itoa(s.servers[server].restarts),
		MaxMemory: s.maxBytes, UsedMemory: s.entries(now) * entryBytes, Policy: s.policy.name,
		Evicted: s.evicted, Refused: s.refused,
	}
}

// Healthy implements control.CacheNodes. A restarted replica is in step at once.
func (c *Cache) Healthy(index int) (count int, err error) {
	err = c.control(index, func(s *shard, _ time.Duration) error {
		for _, server := range s.servers {
			if !server.down {
				count++
			}
		}
		return nil
	})
	return count, err
}

// CanShutDown implements control.CacheNodes.
func (*Cache) CanShutDown(string) error {
	return errors.New("nothing would restart a modelled server; leave the killing to cachedrill")
}

// ShutDown implements control.CacheNodes.
func (c *Cache) ShutDown(address string) error { return c.CanShutDown(address) }

// Leader implements control.CacheFailover.
func (c *Cache) Leader(index int) (leader control.Leader, err error) {
	err = c.withSuccessor(index, func(s *shard, _ time.Duration) { leader.Address = address(index, s.primary) })
	return leader, err
}

// CanFailOver implements control.CacheFailover.
func (c *Cache) CanFailOver(index int) error {
	return c.withSuccessor(index, func(*shard, time.Duration) {})
}

// FailOver implements control.CacheFailover.
func (c *Cache) FailOver(index int) error {
	return c.withSuccessor(index, func(s *shard, now time.Duration) { s.handOver(s.successor(), now) })
}

// Reinstate implements control.CacheFailover.
func (c *Cache) Reinstate(leader control.Leader) error {
	return c.controlServer(leader.Address, func(s *shard, _, server int, now time.Duration) {
		if server != s.primary {
			s.handOver(server, now)
		}
	})
}

// handOver loses nothing: a living primary lets its replica catch up first.
func (s *shard) handOver(replica int, now time.Duration) {
	s.backlog.changes = nil
	s.promote(replica, now)
}

func (c *Cache) withSuccessor(index int, effect func(s *shard, now time.Duration)) error {
	if c.config.Replicas == 0 {
		return errNoReplicas
	}
	return c.control(index, func(s *shard, now time.Duration) error {
		if s.successor() < 0 {
			return errNoSuccessor
		}
		if s.backlog.withheld != nil {
			return errCutOff
		}
		effect(s, now)
		return nil
	})
}

// CanLimit implements control.CacheLimiter.
func (c *Cache) CanLimit(address string) error {
	_, err := c.Node(address)
	return err
}

// Limit implements control.CacheLimiter. The limit is the whole shard's.
func (c *Cache) Limit(limit control.MemoryLimit) error {
	return c.controlServer(limit.Address, func(s *shard, _, _ int, now time.Duration) {
		s.limit(limit.Bytes, policyNamed(limit.Policy), now)
	})
}

func (c *Cache) controlServer(address string, effect func(s *shard, index, server int, now time.Duration)) error {
	var index, server int
	if _, err := fmt.Sscanf(address, addressFormat, &index, &server); err != nil || server < 0 || server > c.config.Replicas {
		return fmt.Errorf("the modelled cache has no server %q", address)
	}
	return c.control(index, func(s *shard, now time.Duration) error {
		if s.servers[server].down {
			return fmt.Errorf("%s is down", address)
		}
		effect(s, index, server, now)
		return nil
	})
}
