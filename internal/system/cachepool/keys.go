package cachepool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// onlyShard is how a member numbers itself.
var onlyShard = []int{0}

// Holders implements control.CachePool.
func (p *Pool) Holders(key string) ([]int, error) {
	holds := make([]bool, len(p.members))
	err := p.onAll(func(shard int, member driver.PoolMember) error {
		ends, _, err := member.Expiries([]string{key})
		holds[shard] = err == nil && ends[0] != 0
		return err
	})
	var holders []int
	for shard, held := range holds {
		if held {
			holders = append(holders, shard)
		}
	}
	return holders, first(err)
}

// ShardOf implements control.Cache. A key that is found is not in doubt because another server is down.
func (p *Pool) ShardOf(key string) (int, error) {
	switch holders, err := p.Holders(key); {
	case len(holders) == 1:
		return holders[0], nil
	case len(holders) > 1:
		return 0, fmt.Errorf("%w; pick one with shard", p.heldBySeveral(holders))
	case err != nil:
		return 0, err
	default:
		return 0, errors.New("no server of the pool holds it; check cache.key, pick a key that the load reads, or start later")
	}
}

// heldBySeveral happens when clients keep copies, disagree on the hash, or have moved on from a server that was down.
func (p *Pool) heldBySeveral(holders []int) error {
	var addresses []string
	for _, shard := range holders {
		addresses = append(addresses, p.addresses[shard])
	}
	return fmt.Errorf("it is on several servers (%s), and there is no telling which the clients read", strings.Join(addresses, ", "))
}

// Peek implements driver.EntryPeeker.
func (p *Pool) Peek(key string) (layers.Content, error) {
	contents, errs := make([]layers.Content, len(p.members)), make([]error, len(p.members))
	err := p.onAll(func(shard int, member driver.PoolMember) error {
		contents[shard], errs[shard] = member.Peek(key)
		return errs[shard]
	})
	var holders []int
	for shard, content := range contents {
		if content.Found {
			holders = append(holders, shard)
		}
	}
	if len(holders) == 0 {
		return layers.Content{}, first(err)
	}
	one := holders[0]
	if slices.ContainsFunc(holders, func(shard int) bool { return !slices.Equal(contents[shard].Texts, contents[one].Texts) }) {
		return layers.Content{}, p.heldBySeveral(holders)
	}
	return contents[one], errs[one]
}

// Expiries implements control.CacheKeys. Of a key's copies, the one that lasts longest counts.
func (p *Pool) Expiries(keys []string) (ends []time.Duration, now time.Duration, err error) {
	each, nows := make([][]time.Duration, len(p.members)), make([]time.Duration, len(p.members))
	err = p.onAll(func(shard int, member driver.PoolMember) (err error) {
		each[shard], nows[shard], err = member.Expiries(keys)
		return err
	})
	if err != nil {
		return nil, 0, first(err)
	}
	ends = make([]time.Duration, len(keys))
	for _, own := range each {
		for i, end := range own {
			ends[i] = max(ends[i], end)
		}
	}
	return ends, slices.Max(nows), nil
}

// Versions implements control.CacheVersions. The sum changes when any copy does.
func (p *Pool) Versions(keys []string) ([]uint64, error) {
	each := make([][]uint64, len(p.members))
	err := p.onAll(func(shard int, member driver.PoolMember) (err error) {
		versioned, has := member.(control.CacheVersions)
		if has {
			each[shard], err = versioned.Versions(keys)
		}
		return err
	})
	if err != nil || each[0] == nil {
		return nil, first(err)
	}
	sums := make([]uint64, len(keys))
	for _, own := range each {
		for i, version := range own {
			sums[i] += version
		}
	}
	return sums, nil
}

// Matching implements control.CacheKeys.
func (p *Pool) Matching(shards []int, pattern string, limit int) (keys []string, all bool, err error) {
	each := make([][]string, len(p.members))
	var cut atomic.Bool
	err = p.on(shards, func(shard int, member driver.PoolMember) error {
		own, all, err := member.Matching(onlyShard, pattern, limit)
		each[shard] = own
		cut.CompareAndSwap(false, !all)
		return err
	})
	keys, all = control.Spread(slices.Concat(each...), limit)
	slices.Sort(keys)
	return slices.Compact(keys), all && !cut.Load(), first(err)
}

// CanExpire implements control.CacheKeys.
func (p *Pool) CanExpire(name string, pattern bool) error {
	return first(p.onAll(func(_ int, member driver.PoolMember) error { return member.CanExpire(name, pattern) }))
}

// Expire implements control.CacheKeys. Every server gets every key, since asking first would miss one that is filled meanwhile.
func (p *Pool) Expire(keys []string) (int64, error) {
	var total atomic.Int64
	err := p.onAll(func(_ int, member driver.PoolMember) error {
		count, err := member.Expire(keys)
		total.Add(count)
		return err
	})
	return total.Load(), first(err)
}

// CanRemove implements control.CacheKeys.
func (p *Pool) CanRemove(pattern string) error {
	return first(p.onAll(func(_ int, member driver.PoolMember) error { return member.CanRemove(pattern) }))
}

// Remove implements control.CacheKeys.
func (p *Pool) Remove(shards []int, pattern string, only func(name string) bool) (int64, error) {
	var total atomic.Int64
	err := p.on(shards, func(_ int, member driver.PoolMember) error {
		count, err := member.Remove(onlyShard, pattern, only)
		total.Add(count)
		return err
	})
	return total.Load(), first(err)
}

// Census implements control.CacheCensus.
func (p *Pool) Census(shards []int, loss control.Loss, pattern string, isEntry func(name string) bool, limit time.Duration) (control.Census, error) {
	each := make([]control.Census, len(p.members))
	err := p.on(shards, func(shard int, member driver.PoolMember) (err error) {
		each[shard], err = member.Census(onlyShard, loss, pattern, isEntry, limit)
		return err
	})
	if err != nil {
		return control.Census{}, first(err)
	}
	all, others := control.Census{Complete: true}, control.KeyGroups{}
	for _, shard := range shards {
		own := each[shard]
		all.Entries = append(all.Entries, own.Entries...)
		all.Complete, all.Seen, all.Took = all.Complete && own.Complete, all.Seen+own.Seen, max(all.Took, own.Took)
		for _, group := range own.Others {
			others[control.KeyGroup{Database: group.Database, Shape: group.Shape}] += group.Count
		}
	}
	all.Entries, _ = control.Spread(all.Entries, control.CensusSample)
	all.Others = others.Sorted()
	return all, nil
}

// OtherDatabase implements control.CacheCensus.
func (p *Pool) OtherDatabase(shards []int, pattern string) (int, error) {
	numbers := make([]int, len(p.members))
	err := p.on(shards, func(shard int, member driver.PoolMember) (err error) {
		numbers[shard], err = member.OtherDatabase(onlyShard, pattern)
		return err
	})
	return slices.Max(numbers), first(err)
}
