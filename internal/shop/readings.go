package shop

import (
	"strconv"

	"github.com/cachedrill/cachedrill/results"
)

// Readings is the shop's account of its use of each resource. It does not block.
func (s *Shop) Readings() (r results.Readings) {
	c := s.Counters()
	for role, counters := range c.Pools {
		open, active := s.pools[role].connections()
		r.Databases = append(r.Databases, results.DatabaseReading{
			Name: Role(role).String(), Pool: open, Open: open, Active: active, Queries: float64(counters.Queries), QueryTime: counters.Connections.Busy,
			Connections: results.BusyTime(counters.Connections), Cores: results.BusyTime(counters.Cores),
		})
	}
	for i, shard := range c.Shards {
		r.Caches = s.config.Cache.appendReadings(r.Caches, "shard-"+strconv.Itoa(i), shard)
	}
	if c.Workers.Limit+c.Cores.Limit > 0 {
		r.Servers = &results.ServersReading{
			Workers: int(c.Workers.Limit), Busy: c.Workers.Busy.Seconds(), Cores: int(c.Cores.Limit), CoresBusy: c.Cores.Busy.Seconds(),
		}
	}
	return r
}

// appendReadings leaves out the replicas that nobody reads.
func (c *CacheConfig) appendReadings(list []results.CacheReading, name string, shard ShardCounters) []results.CacheReading {
	server := results.CacheReading{Bandwidth: float64(c.Bandwidth), MaxMemory: int64(c.Memory)}
	if c.MaxOps != 0 {
		server.Threads = 1
	}
	primary := server
	primary.Name, primary.Commands, primary.Busy, primary.BytesOut = name, float64(shard.Operations), shard.Busy.Seconds(), float64(shard.SentBytes)
	primary.Evictions, primary.Entries, primary.Memory = float64(shard.Evictions), shard.Entries, shard.UsedBytes
	for i, reads := range shard.ReplicaReads {
		if reads == 0 {
			continue
		}
		replica := server
		replica.Name, replica.Replica = name+"/replica-"+strconv.Itoa(i), true
		replica.Commands, replica.Busy, replica.BytesOut = float64(reads), shard.ReplicaBusy[i].Seconds(), float64(shard.ReplicaSentBytes[i])
		list, primary.Commands = append(list, replica), primary.Commands-replica.Commands
	}
	return append(list, primary)
}

// connections counts those of the servers that are up.
func (p *pool) connections() (open, busy int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.hosts {
		if !h.lost && !h.removed {
			open, busy = open+p.size, busy+h.busy
		}
	}
	return open, busy
}
