package fault

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var killShardKind = kind{
	name:     "kill-shard",
	needs:    control.Needs{Cache: true, Processes: true},
	evicts:   true,
	effects:  ReplacesNode,
	validate: func(s Step, _ time.Duration) error { return validateOneShard(s, "kill") },
	prepare: func(s Step, system control.System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		own := !s.delegated() && !s.RestartsItself
		switch nodes, addressed := system.Cache.(control.CacheNodes); {
		case s.RestartsItself && !s.delegated() && (system.Processes != nil || !addressed):
			return nil, problem.At("restarts_itself", "cachedrill restarts the shop's servers itself; remove this key")
		case addressed && !own:
			return prepareKillServer(s, system, nodes, shards[0])
		default:
			radius, err := newBlastRadius(s, system, shards, control.LosesEverything)
			return &killShard{blastRadius: radius, shard: shards[0], marker: s.Name, returnsEmpty: own}, err
		}
	},
}

// killShard ends a shard's primary, and later brings it back empty. A replica may take over meanwhile.
type killShard struct {
	blastRadius
	shard  int
	marker string
	// returnsEmpty is set if cachedrill restarts it.
	returnsEmpty bool
	// healthy is how many servers the shard had beforehand, if cachedrill restarts it.
	healthy int
}

func (k *killShard) parts() []string     { return []string{shardName(k.shard)} }
func (k *killShard) asked() string       { return shardName(k.shard) + " dead" }
func (k *killShard) variables() []string { return shardVariables(k.shard, "") }

func (k *killShard) arm() (_ control.Undo, err error) {
	if nodes, addressed := k.system.Cache.(control.CacheNodes); addressed && k.returnsEmpty {
		k.healthy, err = nodes.Healthy(k.shard)
		if err != nil {
			return control.Undo{}, fmt.Errorf("cannot look at shard %d: %w", k.shard, err)
		}
	}
	return control.Undo{RestartShard: &k.shard}, plant(k.system.Cache, k.shard, k.marker)
}

func (k *killShard) inject() error { return k.system.Processes.Kill(k.shard) }

func (k *killShard) confirm() (string, error) {
	// One failure could be a broken connection to a living server.
	for range 2 {
		if _, err := k.system.Cache.Planted(k.shard, k.marker); err == nil {
			return shardName(k.shard) + " answering reads", fmt.Errorf("shard %d still answers reads", k.shard)
		}
	}
	return shardName(k.shard) + " failing reads", nil
}

func (k *killShard) recovered() error {
	switch there, err := k.system.Cache.Planted(k.shard, k.marker); {
	case err != nil:
		return fmt.Errorf("shard %d still fails reads: %w", k.shard, err)
	case k.healthy > 1:
		return atFullStrength(k.system.Cache, k.system.Cache.(control.CacheNodes), k.shard, k.marker, k.healthy)
	case there && k.returnsEmpty:
		return hopeless{fmt.Errorf("shard %d did not return empty", k.shard)}
	default:
		return nil
	}
}
