package chaos

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/problem"
)

var killShardKind = kind{
	name:   "kill-shard",
	needs:  Needs{Cache: true, Processes: true},
	evicts: true,
	validate: func(s Step, _ time.Duration) error {
		if !s.picksShard() {
			return problem.At("shard_of", "the step does not say which shard to kill; give shard_of (a key's id) or shard (a number from 0)")
		}
		return validateShard(s)
	},
	prepare: func(s Step, system System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		return &killShard{system: system, shard: shards[0], marker: s.Name}, nil
	},
}

// killShard ends a shard's process, and later brings it back empty.
type killShard struct {
	system System
	shard  int
	marker string
}

func (k *killShard) parts() []string     { return []string{shardName(k.shard)} }
func (k *killShard) asked() string       { return shardName(k.shard) + " dead" }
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
	case there:
		return hopeless{fmt.Errorf("shard %d did not return empty", k.shard)}
	default:
		return nil
	}
}
