package model

import "github.com/cachedrill/cachedrill/internal/base/hashslot"

// ShardOf places a key in a cluster whose shard i starts at slot i*16384/shards.
func ShardOf(key string, shards int) int { return shardOfSlot(hashslot.Of(key), shards) }

func shardOfSlot(slot, shards int) int { return ((slot+1)*shards - 1) / hashslot.Count }
