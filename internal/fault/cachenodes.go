package fault

import (
	"fmt"
	"net"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// offered returns the cache as one of its optional interfaces.
func offered[T any](s Step, system control.System) (T, error) {
	cache, offers := system.Cache.(T)
	if !offers {
		return cache, problem.At("type", "this cache offers no way to inject %s; use exec with a command of your own", s.Type)
	}
	return cache, nil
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

// takesWrites uses a marker of its own, so that the step's stays as the fault left it.
func takesWrites(cache control.Cache, shard int, marker string) error {
	return plant(cache, shard, marker+".write")
}

// atFullStrength checks that the shard takes writes, and has as many working servers as before.
func atFullStrength(cache control.Cache, nodes control.CacheNodes, shard int, marker string, before int) error {
	switch healthy, err := nodes.Healthy(shard); {
	case err != nil:
		return fmt.Errorf("shard %d still fails reads: %w", shard, err)
	case healthy < before:
		return fmt.Errorf("only %d of shard %d's %d servers are up and in step", healthy, shard, before)
	default:
		return takesWrites(cache, shard, marker)
	}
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

// validateOneShard checks a step that is to verb exactly one shard.
func validateOneShard(s Step, verb string) error {
	if !s.picksShard() {
		return problem.At("shard_of", "the step does not say which shard to %s; give shard_of (a key's id) or shard (a number from 0)", verb)
	}
	return validateShard(s)
}
