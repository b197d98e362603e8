// Package cachepool makes one cache of servers that know nothing of each other, and that their clients shard.
// It works over any cache driver. Each server is one shard, numbered by its place in the list.
package cachepool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Server is one of a pool's servers. Its Address is the host and port by which its driver names it.
type Server struct {
	Address string
	Driver  driver.Cache
	Config  driver.CacheConfig
}

// Pool is safe for concurrent use.
type Pool struct {
	members   []driver.PoolMember
	addresses []string
}

var (
	_ driver.PoolMember     = (*Pool)(nil)
	_ control.CachePool     = (*Pool)(nil)
	_ control.CacheVersions = (*Pool)(nil)
	_ control.CacheWatched  = (*Pool)(nil)
)

// Open opens every server. A problem is keyed by its server's place, as in "url.2".
func Open(servers []Server) (*Pool, error) {
	p := &Pool{members: make([]driver.PoolMember, len(servers))}
	for _, server := range servers {
		p.addresses = append(p.addresses, server.Address)
	}
	err := p.onAll(func(shard int, _ driver.PoolMember) error {
		client, err := servers[shard].Driver.Open(servers[shard].Config)
		if err != nil {
			return AtPlace(shard, err)
		}
		member, joins := client.(driver.PoolMember)
		if !joins {
			return errors.Join(AtPlace(shard, problem.At("url", "this kind of cache cannot be in a pool; give one URL")), client.Close())
		}
		p.members[shard] = member
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// AtPlace moves the problems of the key "url" to that item of its list.
func AtPlace(place int, err error) error {
	var problems problem.List
	for _, p := range problem.All(err) {
		key := p.Key
		if key == "url" {
			key += "." + strconv.Itoa(place)
		}
		problems.Addf(key, "%s", p.Message)
	}
	return problems.Err()
}

// on asks the shards at once, so that a server which hangs costs one timeout.
func (p *Pool) on(shards []int, ask func(shard int, member driver.PoolMember) error) error {
	errs := make([]error, len(shards))
	var asking sync.WaitGroup
	for i, shard := range shards {
		asking.Go(func() { errs[i] = ask(shard, p.members[shard]) })
	}
	asking.Wait()
	return errors.Join(errs...)
}

func (p *Pool) onAll(ask func(shard int, member driver.PoolMember) error) error {
	all := make([]int, len(p.members))
	for shard := range all {
		all[shard] = shard
	}
	return p.on(all, ask)
}

// first keeps one of several servers' errors, which are mostly alike, for a message of one line.
func first(err error) error {
	joined, several := errors.AsType[interface {
		error
		Unwrap() []error
	}](err)
	if several {
		return joined.Unwrap()[0]
	}
	return err
}

// Close implements driver.CacheClient.
func (p *Pool) Close() error {
	return p.onAll(func(_ int, member driver.PoolMember) error {
		if member == nil {
			return nil
		}
		return member.Close()
	})
}

// Reach implements driver.CacheClient. Each server must be one by itself.
func (p *Pool) Reach() error {
	return p.onAll(func(shard int, member driver.PoolMember) error {
		err := member.Reach()
		if err != nil {
			return AtPlace(shard, err)
		}
		count, err := member.Shards()
		if count > 1 {
			err = fmt.Errorf("%s is a node of a cluster, which places its keys itself; give one node's URL, and no list", p.addresses[shard])
		}
		return AtPlace(shard, problem.Under("url", err))
	})
}

// Stats implements driver.StatsReader.
func (p *Pool) Stats() (driver.NodeStats, error) {
	each := make([]driver.NodeStats, len(p.members))
	err := p.onAll(func(shard int, member driver.PoolMember) (err error) {
		each[shard], err = member.Stats()
		return err
	})
	all := driver.NodeStats{}
	for _, stats := range each {
		maps.Copy(all, stats)
	}
	return all, first(err)
}

// Shards implements control.Cache.
func (p *Pool) Shards() (int, error) { return len(p.members), nil }

// Plant implements control.Cache.
func (p *Pool) Plant(shard int, marker string) error { return p.members[shard].Plant(0, marker) }

// Planted implements control.Cache.
func (p *Pool) Planted(shard int, marker string) (bool, error) {
	return p.members[shard].Planted(0, marker)
}

// Entries implements control.Cache.
func (p *Pool) Entries(shard int) (int64, error) { return p.members[shard].Entries(0) }

// CanFlush implements control.Cache.
func (p *Pool) CanFlush(shard int) error { return p.members[shard].CanFlush(0) }

// Flush implements control.Cache.
func (p *Pool) Flush(shard int) error { return p.members[shard].Flush(0) }

// Requests implements control.CacheTraffic.
func (p *Pool) Requests(shard int) (int64, error) { return p.members[shard].Requests(0) }

// InUse implements control.CacheUse.
func (p *Pool) InUse(shard int, pattern string) (bool, error) {
	return p.members[shard].InUse(0, pattern)
}

// CanPause implements control.CachePauser.
func (p *Pool) CanPause(shard int) error { return p.members[shard].CanPause(0) }

// Pause implements control.CachePauser.
func (p *Pool) Pause(shard int) error { return p.members[shard].Pause(0) }

// Resume implements control.CachePauser. Its shard may come from the journal of a run on a longer list.
func (p *Pool) Resume(shard int) {
	if shard >= 0 && shard < len(p.members) {
		p.members[shard].Resume(0)
	}
}

// PauseBroke implements control.CachePauser.
func (p *Pool) PauseBroke(shard int) error { return p.members[shard].PauseBroke(0) }

// Stalls implements control.CachePauser.
func (p *Pool) Stalls(shard int, wait time.Duration) (bool, error) {
	return p.members[shard].Stalls(0, wait)
}

// DownAfter implements control.CacheWatched.
func (p *Pool) DownAfter(shard int) (time.Duration, error) {
	watched, isWatched := p.members[shard].(control.CacheWatched)
	if !isWatched {
		return 0, nil
	}
	return watched.DownAfter(0)
}

// Primary implements control.CacheNodes.
func (p *Pool) Primary(shard int) (control.Node, error) { return p.members[shard].Primary(0) }

// Healthy implements control.CacheNodes.
func (p *Pool) Healthy(shard int) (int, error) { return p.members[shard].Healthy(0) }

// Servers implements control.CacheIdentities.
func (p *Pool) Servers(shard int) ([]string, error) { return p.members[shard].Servers(0) }

// AllowRestarts implements control.CacheIdentities.
func (p *Pool) AllowRestarts() {
	for _, member := range p.members {
		member.AllowRestarts()
	}
}

// at finds a server by its address, as an undo names it.
func (p *Pool) at(address string, ask func(driver.PoolMember) error) error {
	shard := slices.Index(p.addresses, address)
	if shard < 0 {
		return fmt.Errorf("%s is not in cache.url", cmp.Or(address, "the server"))
	}
	return ask(p.members[shard])
}

// Reidentify implements control.CacheIdentities.
func (p *Pool) Reidentify(address string) {
	shard := slices.Index(p.addresses, address)
	if shard >= 0 {
		p.members[shard].Reidentify(address)
	}
}

// Node implements control.CacheNodes.
func (p *Pool) Node(address string) (node control.Node, err error) {
	err = p.at(address, func(member driver.PoolMember) error {
		node, err = member.Node(address)
		return err
	})
	return node, err
}

// CanShutDown implements control.CacheNodes.
func (p *Pool) CanShutDown(address string) error {
	return p.at(address, func(member driver.PoolMember) error { return member.CanShutDown(address) })
}

// ShutDown implements control.CacheNodes.
func (p *Pool) ShutDown(address string) error {
	return p.at(address, func(member driver.PoolMember) error { return member.ShutDown(address) })
}

// CanLimit implements control.CacheLimiter.
func (p *Pool) CanLimit(address string) error {
	return p.at(address, func(member driver.PoolMember) error { return member.CanLimit(address) })
}

// Limit implements control.CacheLimiter.
func (p *Pool) Limit(limit control.MemoryLimit) error {
	return p.at(limit.Address, func(member driver.PoolMember) error { return member.Limit(limit) })
}
