package fault

import (
	"fmt"
	"net"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func (s Step) picksShard() bool { return s.Shard != nil || s.ShardOf != "" }

func validateShard(s Step) error {
	switch {
	case s.Shard != nil && s.ShardOf != "":
		return problem.At("shard", "both shard and shard_of pick the shard; keep one")
	case s.picksBusiest() && s.At < earliestChoice:
		return problem.At("at", "the busiest shard is found by watching the load before the step; start at %s or later", units.Duration(earliestChoice))
	case s.Shard != nil && *s.Shard < 0 && !s.picksBusiest() && !s.rolls():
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
	case s.Shard != nil && int(*s.Shard) >= count:
		return nil, problem.At("shard", "there is no shard %d; the cache has %d, so use 0 to %d", *s.Shard, count, count-1)
	case s.Shard != nil:
		return []int{int(*s.Shard)}, nil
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

// plant stores a marker key on the shard. It reads it back, because one that was never there proves nothing by its absence.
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

// cacheCapability returns the cache as the interface T, or refuses the step. T may be declared in the fault's own file.
func cacheCapability[T any](s Step, system control.System) (T, error) {
	cache, offers := system.Cache.(T)
	if !offers {
		return cache, problem.At("type", "this cache offers no way to inject %s; add run, undo and check, to inject and confirm it with commands of your own", s.Type)
	}
	return cache, nil
}

// capableShards is cacheCapability and then resolveShards.
func capableShards[T any](s Step, system control.System) (cache T, shards []int, err error) {
	cache, err = cacheCapability[T](s, system)
	if err == nil {
		shards, err = resolveShards(s, system)
	}
	return cache, shards, err
}

func primaryOf(nodes control.CacheNodes, shard int) (control.Node, error) {
	node, err := nodes.Primary(shard)
	if err != nil {
		return control.Node{}, problem.At("type", "cannot look at shard %d: %v", shard, err)
	}
	return node, nil
}

// addressOf is the address of the shard's primary, or empty if it cannot be known.
func addressOf(cache control.Cache, shard int) string {
	nodes, addressed := cache.(control.CacheNodes)
	if !addressed {
		return ""
	}
	node, _ := nodes.Primary(shard) // the address comes even if INFO is refused
	return node.Address
}

// shardVariables tells a command which server to act on.
func shardVariables(shard int, address string) []string {
	variables := []string{"CACHEDRILL_SHARD=" + strconv.Itoa(shard)}
	if host, port, err := net.SplitHostPort(address); err == nil {
		variables = append(variables, "CACHEDRILL_HOST="+host, "CACHEDRILL_PORT="+port)
	}
	return variables
}

func shardNames(shards []int) []string {
	names := make([]string, len(shards))
	for i, shard := range shards {
		names[i] = shardName(shard)
	}
	return names
}

func shardsText(shards []int) string {
	if len(shards) == 1 {
		return shardName(shards[0])
	}
	return fmt.Sprintf("%d shards", len(shards))
}

// validateOneShard checks a step that must pick exactly one shard. verb words the error.
func validateOneShard(s Step, verb string) error {
	if !s.picksShard() {
		return problem.At("shard_of", "the step does not say which shard to %s; give shard_of (a key's id) or shard (a number from 0, or busiest)", verb)
	}
	return validateShard(s)
}
