package chaos

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/problem"
)

var killShardKind = kind{
	name:     "kill-shard",
	needs:    Needs{Cache: true, Processes: true},
	evicts:   true,
	validate: func(s Step, _ time.Duration) error { return validateOneShard(s, "kill") },
	prepare: func(s Step, system System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		own := !s.Delegated() && !s.RestartsItself
		switch nodes, addressed := system.Cache.(CacheNodes); {
		case s.RestartsItself && !s.Delegated() && (system.Processes != nil || !addressed):
			return nil, problem.At("restarts_itself", "cachedrill restarts the shop's servers itself; remove this key")
		case addressed && !own:
			return prepareKillServer(s, system, nodes, shards[0])
		default:
			return &killShard{system: system, shard: shards[0], marker: s.Name, returnsEmpty: own}, nil
		}
	},
}

// killShard ends a shard's process, and later brings it back empty.
type killShard struct {
	system System
	shard  int
	marker string
	// returnsEmpty is set if cachedrill restarts it.
	returnsEmpty bool
}

func (k *killShard) parts() []string     { return []string{shardName(k.shard)} }
func (k *killShard) asked() string       { return shardName(k.shard) + " dead" }
func (k *killShard) variables() []string { return shardVariables(k.shard, "") }
func (k *killShard) lead() time.Duration { return usualLead }

func (k *killShard) arm() (Undo, error) {
	return Undo{RestartShard: &k.shard}, plant(k.system.Cache, k.shard, k.marker)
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
	case there && k.returnsEmpty:
		return hopeless{fmt.Errorf("shard %d did not return empty", k.shard)}
	default:
		return nil
	}
}
