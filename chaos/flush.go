package chaos

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/control"
	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/units"
)

var flushKind = kind{
	name:     "flush",
	needs:    control.Needs{Cache: true},
	instant:  true,
	evicts:   true,
	validate: func(s Step, _ time.Duration) error { return validateShard(s) },
	prepare: func(s Step, system control.System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		if s.Pattern != "" {
			return prepareFlushPattern(s, system, shards)
		}
		for _, shard := range shards {
			if s.delegated() {
				break
			}
			if err := system.Cache.CanFlush(shard); err != nil {
				return nil, problem.At("type", "cannot flush shard %d: %v", shard, err)
			}
		}
		return &flush{cache: system.Cache, shards: shards, marker: s.Name}, nil
	},
}

// flush empties shards. Counting entries could not confirm it, since traffic refills them at once.
type flush struct {
	cache  control.Cache
	shards []int
	marker string
	// address is set if there is one shard.
	address string
	// entries is what the shards held beforehand.
	entries int64
}

func (f *flush) parts() []string     { return shardNames(f.shards) }
func (f *flush) asked() string       { return shardsText(f.shards) + " emptied" }
func (f *flush) lead() time.Duration { return usualLead }

func (f *flush) variables() []string {
	if len(f.shards) != 1 {
		return nil
	}
	return shardVariables(f.shards[0], f.address)
}

func (f *flush) arm() (control.Undo, error) {
	if len(f.shards) == 1 {
		f.address = addressOf(f.cache, f.shards[0])
	}
	f.entries = 0
	for _, shard := range f.shards {
		entries, err := f.cache.Entries(shard)
		if err != nil {
			return control.Undo{}, fmt.Errorf("cannot count the entries of shard %d: %w", shard, err)
		}
		f.entries += entries
		if err := plant(f.cache, shard, f.marker); err != nil {
			return control.Undo{}, err
		}
	}
	return control.Undo{}, nil
}

func (f *flush) inject() error {
	for _, shard := range f.shards {
		if err := f.cache.Flush(shard); err != nil {
			return fmt.Errorf("shard %d: %w", shard, err)
		}
	}
	return nil
}

func (f *flush) confirm() (string, error) {
	var kept []int
	for _, shard := range f.shards {
		there, err := f.cache.Planted(shard, f.marker)
		if err != nil {
			return "", fmt.Errorf("cannot read from shard %d: %w", shard, err)
		}
		if there {
			kept = append(kept, shard)
		}
	}
	if len(kept) > 0 {
		// Waiting longer would let an eviction pass for the flush.
		return fmt.Sprintf("%d of %d emptied", len(f.shards)-len(kept), len(f.shards)),
			hopeless{fmt.Errorf("shard %d still holds the marker planted before the flush", kept[0])}
	}
	return fmt.Sprintf("%s (entries before: %s)", f.asked(), units.Count(f.entries)), nil
}
