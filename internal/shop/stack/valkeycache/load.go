package valkeycache

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.uber.org/ratelimit"

	"github.com/cachedrill/cachedrill/internal/shop/model"
)

const (
	// loadBatch is small, because a server's buffers count towards its maxmemory.
	loadBatch            = 100
	loadBatchesPerSecond = 3000
	loadTimeout          = 10 * time.Second
)

// Load stores entries, each given with its shard, in throttled, pipelined batches.
// A cache that is limited also gets their idle times or LFU counters.
func (c *Cache) Load(ctx context.Context, residents iter.Seq2[int, model.Resident]) error {
	throttle := ratelimit.New(loadBatchesPerSecond)
	batches := make([][]model.Resident, len(c.shards))
	for shard, r := range residents {
		batches[shard] = append(batches[shard], r)
		if len(batches[shard]) == loadBatch {
			throttle.Take()
			if err := c.load(ctx, c.shards[shard].primary(), batches[shard]); err != nil {
				return err
			}
			batches[shard] = batches[shard][:0]
		}
	}
	for shard, rest := range batches {
		if err := c.load(ctx, c.shards[shard].primary(), rest); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache) load(ctx context.Context, server valkey.Client, batch []model.Resident) error {
	var sets, dumps, restores []valkey.Completed
	for _, r := range batch {
		sets = append(sets, set(server, r.Key, r.Entry, r.TTL))
	}
	if _, err := sendAll(ctx, server, sets); err != nil || c.limits == nil {
		return err
	}
	// Only RESTORE can give a key a past.
	for _, r := range batch {
		dumps = append(dumps, server.B().Dump().Key(r.Key).Build())
	}
	replies, err := sendAll(ctx, server, dumps)
	for i, reply := range replies {
		dump, missing := reply.ToString()
		if missing != nil {
			continue
		}
		restore := server.B().Restore().Key(batch[i].Key).Ttl(milliseconds(batch[i].TTL)).SerializedValue(dump).Replace()
		if c.countsUse {
			restores = append(restores, restore.Freq(int64(batch[i].Frequency)).Build())
		} else {
			restores = append(restores, restore.Idletime(int64(batch[i].Idle/time.Second)).Build())
		}
	}
	if err == nil {
		_, err = sendAll(ctx, server, restores)
	}
	return err
}

// sendAll takes a full server's refusals in its stride: it has all that fits.
func sendAll(ctx context.Context, server valkey.Client, batch []valkey.Completed) ([]valkey.ValkeyResult, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	replies := server.DoMulti(ctx, batch...)
	for _, reply := range replies {
		if err := reply.Error(); err != nil && !valkey.IsValkeyNil(err) && !isFull(err) {
			return nil, fmt.Errorf("filling the cache: %w", err)
		}
	}
	return replies, nil
}
