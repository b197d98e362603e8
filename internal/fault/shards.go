package fault

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func (s Step) picksShard() bool { return s.Shard != nil || s.ShardOf != "" }

func validateShard(s Step) error {
	switch {
	case s.Shard != nil && s.ShardOf != "":
		return problem.At("shard", "both shard and shard_of pick the shard; keep one")
	case s.Shard != nil && *s.Shard < 0:
		return problem.At("shard", "there is no shard %d; shards are numbered from 0", *s.Shard)
	default:
		return nil
	}
}

// resolveShards returns the shard that the step picks, or all if it picks none.
// Each has answered a keyed read, as confirming will need it to.
func resolveShards(s Step, system control.System) ([]int, error) {
	shards, err := pickShards(s, system)
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		if _, err := system.Cache.Planted(shard, s.Name); err != nil {
			return nil, problem.At("type", "cannot read from shard %d: %v", shard, err)
		}
	}
	return shards, nil
}

func pickShards(s Step, system control.System) ([]int, error) {
	count, err := system.Cache.Shards()
	if err != nil {
		return nil, problem.At("type", "cannot list the cache's shards: %v", err)
	}
	switch {
	case s.Shard != nil && *s.Shard >= count:
		return nil, problem.At("shard", "there is no shard %d; the cache has %d, so use 0 to %d", *s.Shard, count, count-1)
	case s.Shard != nil:
		return []int{*s.Shard}, nil
	case s.ShardOf != "":
		key, err := system.CacheKey(s.ShardOf)
		if err != nil {
			return nil, problem.At("shard_of", "cannot name %q in the cache: %v", s.ShardOf, err)
		}
		shard, err := system.Cache.ShardOf(key)
		if err != nil {
			return nil, problem.At("shard_of", "cannot find the shard of %q: %v", s.ShardOf, err)
		}
		return []int{shard}, nil
	}
	all := make([]int, count)
	for shard := range all {
		all[shard] = shard
	}
	return all, nil
}

func shardName(shard int) string { return fmt.Sprintf("shard %d", shard) }

// plant reads the marker back, because one that was never there proves nothing by its absence.
func plant(cache control.Cache, shard int, marker string) error {
	if err := cache.Plant(shard, marker); err != nil {
		return fmt.Errorf("cannot plant a marker on shard %d: %w", shard, err)
	}
	switch there, err := cache.Planted(shard, marker); {
	case err != nil:
		return fmt.Errorf("cannot read from shard %d: %w", shard, err)
	case !there:
		return fmt.Errorf("shard %d does not keep the marker planted on it", shard)
	default:
		return nil
	}
}
