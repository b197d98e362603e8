package model

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

const (
	markerPrefix = "cachedrill:marker:"
	markerLife   = time.Minute
)

func markerName(marker string) name { return name{key: markerPrefix + marker, part: noPart} }

// Shards implements control.Cache.
func (c *Cache) Shards() (int, error) { return len(c.shards()), nil }

// ShardOf implements control.Cache.
func (c *Cache) ShardOf(key string) (int, error) { return ShardOf(key, len(c.shards())), nil }

// Plant implements control.Cache.
func (c *Cache) Plant(index int, marker string) error {
	return c.control(index, func(s *shard, now time.Duration) error {
		return s.set(markerName(marker), shop.Entry{Kind: shop.Copy}, now, markerLife)
	})
}

// Planted implements control.Cache.
func (c *Cache) Planted(index int, marker string) (found bool, err error) {
	err = c.control(index, func(s *shard, now time.Duration) error {
		found = s.get(markerName(marker), now).Kind != shop.Empty
		return nil
	})
	return found, err
}

// Entries implements control.Cache.
func (c *Cache) Entries(index int) (count int64, err error) {
	err = c.control(index, func(s *shard, now time.Duration) error {
		count = s.entries(now)
		return nil
	})
	return count, err
}

// CanFlush implements control.Cache.
func (c *Cache) CanFlush(index int) error { return c.control(index, ping) }

// Flush implements control.Cache.
func (c *Cache) Flush(index int) error {
	return c.control(index, func(s *shard, _ time.Duration) error {
		s.empty()
		return nil
	})
}

// Kill implements control.Processes.
func (c *Cache) Kill(index int) error {
	return c.atOnce(index, func(s *shard) { s.kill(c.clock.Now(), c.config.FailoverTime) })
}

// Restart implements control.Processes.
func (c *Cache) Restart(index int) error {
	return c.atOnce(index, func(s *shard) { s.restart(c.clock.Now(), c.config.RejoinTime) })
}

// atOnce changes a shard without a call to it, so it takes no time and works on one that is down.
func (c *Cache) atOnce(index int, effect func(s *shard)) error {
	s, err := c.shard(index)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	effect(s)
	return nil
}

func ping(*shard, time.Duration) error { return nil }

// control makes a fault's call. Having its own connection, it does not queue behind the shop's.
func (c *Cache) control(index int, effect func(s *shard, now time.Duration) error) error {
	return c.controlWithin(callTimeout, index, effect)
}

func (c *Cache) controlWithin(timeout time.Duration, index int, effect func(s *shard, now time.Duration) error) error {
	s, err := c.shard(index)
	if err != nil {
		return err
	}
	c.clock.Sleep(c.leg)
	s.mu.Lock()
	if resumed := s.resumed; resumed != nil {
		s.mu.Unlock()
		if !resumed.Wait(timeout) {
			err = errShardSlow
		}
		s.mu.Lock()
	}
	now := c.clock.Now()
	if !s.serving(now) {
		err = errShardDown
	} else if err == nil {
		err = effect(s, now)
	}
	s.mu.Unlock()
	c.clock.Sleep(c.leg)
	return err
}

func (c *Cache) shard(index int) (*shard, error) {
	shards := c.shards()
	if index < 0 || index >= len(shards) {
		return nil, fmt.Errorf("the cache has no shard %d; use 0 to %d", index, len(shards)-1)
	}
	return shards[index], nil
}

// InUse implements control.CacheUse. All that a modelled shard holds, markers apart, is the shop's.
func (c *Cache) InUse(index int, _ string) (used bool, err error) {
	err = c.atOnce(index, func(s *shard) {
		used = s.operations > 0
		for n := 0; !used && n < s.count(); n++ {
			used = !strings.HasPrefix(s.name(s.nth(n)).key, markerPrefix)
		}
	})
	return used, err
}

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
	var resumed clock.Event
	_ = c.atOnce(index, func(s *shard) { resumed, s.resumed = s.resumed, nil }) // a shard that does not exist is not paused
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

// Expiries implements control.CacheKeys.
func (c *Cache) Expiries(keys []string) ([]time.Duration, time.Duration, error) {
	ends := make([]time.Duration, len(keys))
	err := c.onKeys(keys, func(s *shard, place int, held ref) { ends[place] = s.item(held).expires })
	return ends, c.clock.Now(), err
}

// CanExpire implements control.CacheKeys.
func (*Cache) CanExpire(string, bool) error { return nil }

// Expire implements control.CacheKeys.
func (c *Cache) Expire(keys []string) (count int64, err error) {
	err = c.onKeys(keys, func(s *shard, _ int, held ref) {
		s.delete(s.name(held), c.clock.Now())
		count++
	})
	return count, err
}

// onKeys acts on the keys that are cached, on all their shards in one instant.
func (c *Cache) onKeys(keys []string, effect func(s *shard, place int, held ref)) (err error) {
	c.clock.Sleep(c.leg)
	now := c.clock.Now()
	for place, key := range keys {
		n := c.table.nameOf(key)
		s := c.lockHome(n)
		serving := s.serving(now) && s.resumed == nil
		held := s.peek(n, now)
		if !serving {
			err = errShardDown
		} else if held != 0 {
			effect(s, place, held)
		}
		s.mu.Unlock()
	}
	c.clock.Sleep(c.leg)
	return err
}

// Matching implements control.CacheKeys.
func (c *Cache) Matching(shards []int, pattern string, limit int) ([]string, bool, error) {
	var keys []string
	for _, index := range shards {
		err := c.control(index, func(s *shard, now time.Duration) error {
			s.dropExpired(now)
			for n := range s.count() {
				key := s.key(s.nth(n))
				if !strings.HasPrefix(key, markerPrefix) && keyname.Matches(pattern, key) {
					keys = append(keys, key)
				}
			}
			return nil
		})
		if err != nil {
			return nil, false, err
		}
	}
	slices.Sort(keys)
	return keys[:min(len(keys), limit)], len(keys) <= limit, nil
}

// CanRemove implements control.CacheKeys.
func (*Cache) CanRemove(string) error { return nil }

// Remove implements control.CacheKeys. Unlike a scan of real servers, it takes no time.
func (c *Cache) Remove(shards []int, pattern string, only func(name string) bool) (int64, error) {
	keys, _, err := c.Matching(shards, pattern, math.MaxInt)
	if err != nil {
		return 0, err
	}
	return c.Expire(slices.DeleteFunc(keys, func(key string) bool { return only != nil && !only(key) }))
}

// addressFormat has no port, so that no command is ever told to connect to it.
const addressFormat = "shard-%d/server-%d"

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
	s.dropExpired(now)
	return control.Node{
		Address: address(index, server), RunID: strconv.Itoa(s.servers[server].restarts), Replica: server != s.primary,
		MaxMemory: s.maxBytes, UsedMemory: s.usedBytes, Policy: s.policy.name,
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

// CutReplicas implements control.ShopReplicas.
func (c *Cache) CutReplicas(index int, cut bool) error {
	return c.atOnce(index, func(s *shard) {
		b := &s.backlog
		b.deliver(c.clock.Now())
		if !cut {
			b.withheld = nil
		} else if b.withheld == nil {
			b.withheld = map[name]bool{}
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

// Requests implements control.CacheTraffic.
func (c *Cache) Requests(index int) (count int64, err error) {
	err = c.atOnce(index, func(s *shard) { count = s.operations })
	return count, err
}
