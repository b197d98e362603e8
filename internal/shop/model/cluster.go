package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// cluster says which shards there are. It never changes: Reshard makes another, while it holds every shard's lock.
type cluster struct {
	// all has every shard that there has been. Those that have slots now come first, and are serving.
	all, serving []*shard
}

func (c *Cache) shards() []*shard { return c.cluster.Load().serving }

// lockHome returns the shard that has the name's slot, locked.
func (c *Cache) lockHome(n name) *shard {
	slot := c.table.slotOf(n)
	for {
		known := c.cluster.Load()
		s := known.serving[shardOfSlot(slot, len(known.serving))]
		s.mu.Lock()
		if c.cluster.Load() == known {
			return s
		}
		s.mu.Unlock()
	}
}

func (c *Cache) newShard(index, count int) *shard {
	s := &shard{servers: make([]server, 1+c.config.Replicas)}
	s.memory = memory{
		keyspace: newKeyspace(&c.table, c.config.Policy == shop.ExactLRU),
		maxBytes: c.shardBytes(index, count), policy: policyNamed(c.config.Policy), samples: c.config.Samples,
		random: c.shardRandom(index), listings: map[string][]shop.Product{},
	}
	if c.config.Replicas > 0 {
		s.backlog.lag = c.config.ReplicaLag
	}
	return s
}

func (c *Cache) shardRandom(index int) *rand.Rand {
	return rand.New(rand.NewPCG(c.seed, firstShardStream+uint64(index)))
}

// shardBytes is the memory of one of count shards, and 0 if there is no limit.
func (c *Cache) shardBytes(index, count int) int64 {
	config := c.config
	config.Shards = count
	return int64(config.Memory) + config.ShardEntries(index)*shop.SmallEntryBytes
}

func lockAll(shards []*shard) (unlock func()) {
	for _, s := range shards {
		s.mu.Lock()
	}
	return func() {
		for _, s := range shards {
			s.mu.Unlock()
		}
	}
}

// Reshard splits the slots evenly among another number of shards, in no time. Nothing is migrated, as
// when clients choose the shard: an entry whose slot goes to another shard is lost.
func (c *Cache) Reshard(count int) error {
	if count < 1 || count > shop.MaxShards {
		return fmt.Errorf("the cache cannot have %d shards; use 1 to %d", count, shop.MaxShards)
	}
	if c.config.MaxEntries != 0 && c.config.MaxEntries < int64(count) {
		return fmt.Errorf("%d shards cannot share %d entries; use fewer, or raise shop.cache.max_entries", count, c.config.MaxEntries)
	}
	c.resharding.Lock()
	defer c.resharding.Unlock()
	old := c.cluster.Load()
	all := slices.Clone(old.all)
	for len(all) < count {
		all = append(all, c.newShard(len(all), count))
	}
	defer lockAll(all)()
	for i, s := range all {
		s.keepOnly(func(n name) bool { return shardOfSlot(c.table.slotOf(n), count) == i })
		// A limit that a fault has set stays. Otherwise max_entries is split anew.
		if i >= len(old.serving) || s.maxBytes == c.shardBytes(i, len(old.serving)) {
			s.limit(c.shardBytes(i, count), s.policy, c.clock.Now())
		}
	}
	c.cluster.Store(&cluster{all: all, serving: all[:count]})
	return nil
}

// keepOnly forgets all other names, whose places in the table are about to be another shard's.
func (m *memory) keepOnly(own func(name) bool) {
	for _, r := range m.refs() {
		if !own(m.name(r)) {
			m.remove(r)
		}
	}
	m.backlog.changes = slices.DeleteFunc(m.backlog.changes, func(c change) bool { return !own(c.name) })
	maps.DeleteFunc(m.backlog.withheld, func(n name, _ bool) bool { return !own(n) })
	m.deadlines, m.pool = deadlines{}, nil
}
