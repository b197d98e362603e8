package valkeycache

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.uber.org/ratelimit"
	"golang.org/x/sync/errgroup"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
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
		sets = append(sets, setText(server, r.Key, c.sizes.encode(r.Key, r.Entry), r.TTL))
	}
	if _, err := sendAll(ctx, server, sets); err != nil || c.limits == nil {
		return err
	}
	// Only RESTORE can set a key's idle time or LFU counter.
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

// sendAll ignores a full server's refusals, since it then holds all that fits.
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

// A shard is filled with at most so many entries and bytes to size it. More are estimated from those.
const maxMeasured, maxMeasuredBytes = 50_000, int64(64 * units.MB)

// Size is what max_entries came to on real servers.
type Size struct {
	// Entries is how many the shards held when they were full.
	Entries int64
	// EntryBytes is the memory that each took, with its part of the server's tables.
	EntryBytes int64
	// Estimated is set if the shards were too large to fill, so that Entries was not counted.
	Estimated bool
}

// Configure gives the servers of an empty cache their policy and their maxmemory. An entry's
// cost depends on the version, the allocator and how many share a slot, so each shard is
// filled with entries like the catalog's, measured, overfilled, counted, and emptied again.
func (c *Cache) Configure(ctx context.Context, config shop.Config, catalog shop.Catalog) (Size, error) {
	cache := config.Cache
	c.settings = [][2]string{{"maxmemory-policy", cache.Policy}, {"maxmemory-samples", strconv.Itoa(cache.Samples)}}
	c.countsUse = strings.HasSuffix(cache.Policy, "-lfu")
	entries := config.PageEntries()
	c.sizes, c.skipsTTL = sizesOf(entries), !config.Refreshes()
	limited := cache.MaxEntries != 0 || cache.Memory != 0
	if limited {
		// These would grow during the run, at the entries' expense.
		c.settings = append(c.settings, [2]string{"latency-tracking", "no"}, [2]string{"repl-backlog-size", "16384"}, [2]string{"slowlog-max-len", "0"})
	}
	for index := range c.shards {
		if err := c.Reconfigure(ctx, index); err != nil {
			return Size{}, err
		}
	}
	if !limited {
		return Size{}, nil
	}
	c.limits = make([]int64, len(c.shards))
	shardSizes := make([]Size, len(c.shards))
	all, ctx := errgroup.WithContext(ctx)
	for index := range c.shards {
		all.Go(func() (err error) {
			f := &filler{server: c.shards[index].primary(), shard: index, shards: len(c.shards), catalog: catalog, entries: entries, sizes: c.sizes}
			if cache.Memory != 0 {
				return c.limitBytes(ctx, f, cache.Memory)
			}
			shardSizes[index], err = c.limit(ctx, f, cache.ShardEntries(index))
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return Size{}, fmt.Errorf("sizing the cache: %w", err)
	}
	total := Size{EntryBytes: shardSizes[0].EntryBytes, Estimated: shardSizes[0].Estimated}
	for _, size := range shardSizes {
		total.Entries += size.Entries
	}
	return total, nil
}

// limitBytes gives the entries this much, on top of what the empty server uses.
func (c *Cache) limitBytes(ctx context.Context, f *filler, memory units.Bytes) error {
	empty, err := f.fillTo(ctx, 0)
	if err != nil {
		return err
	}
	c.limits[f.shard] = empty + int64(memory)
	return c.Reconfigure(ctx, f.shard)
}

func (c *Cache) limit(ctx context.Context, f *filler, entries int64) (Size, error) {
	measured := min(entries, maxMeasured, max(maxMeasuredBytes/f.meanBytes(), loadBatch))
	// Resetting frees the latency histograms of earlier commands, which would pass for room.
	if _, err := sendAll(ctx, f.server, []valkey.Completed{f.server.B().ConfigResetstat().Build()}); err != nil {
		return Size{}, err
	}
	var used [3]int64
	for i, count := range []int64{0, measured / 2, measured} {
		var err error
		used[i], err = f.fillTo(ctx, count)
		if err != nil {
			return Size{}, err
		}
	}
	// The second half shows what a further entry costs once the tables exist.
	c.limits[f.shard] = used[2] + (entries-measured)*((used[2]-used[1])/(measured-measured/2))
	size := Size{Entries: entries, EntryBytes: (c.limits[f.shard] - used[0]) / entries, Estimated: measured < entries}
	err := c.Reconfigure(ctx, f.shard)
	if err == nil && !size.Estimated {
		_, err = f.fillTo(ctx, measured+measured/4+loadBatch)
		if err == nil {
			size.Entries, err = f.server.Do(ctx, f.server.B().Dbsize().Build()).AsInt64()
		}
	}
	_, emptyErr := sendAll(ctx, f.server, []valkey.Completed{f.server.B().Flushall().Sync().Build(), f.server.B().ConfigResetstat().Build()})
	return size, errors.Join(err, emptyErr)
}

// Reconfigure sends a shard's servers their settings, which one that restarts has forgotten.
func (c *Cache) Reconfigure(ctx context.Context, index int) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for _, server := range c.shards[index].servers {
		// This uses up a connection to the process that died.
		_ = server.Do(ctx, server.B().Ping().Build())
		command := server.B().ConfigSet().ParameterValue()
		for _, setting := range c.settings {
			command = command.ParameterValue(setting[0], setting[1])
		}
		if c.limits != nil {
			command = command.ParameterValue("maxmemory", strconv.FormatInt(c.limits[index], 10))
		}
		if err := server.Do(ctx, command.Build()).Error(); err != nil {
			return fmt.Errorf("configuring cache shard %d: %w", index, err)
		}
	}
	return nil
}

// filler writes a shard's part of each product's entries, most popular first, and made-up ones when those run out.
type filler struct {
	server        valkey.Client
	shard, shards int
	catalog       shop.Catalog
	entries       []shop.PageEntry
	sizes         sizes
	// tried counts the keys of all shards, and written those of this one.
	tried, written int64
}

// fillTo returns the memory that counts towards maxmemory, once count entries have been written.
func (f *filler) fillTo(ctx context.Context, count int64) (int64, error) {
	for f.written < count {
		var batch []valkey.Completed
		for len(batch) < loadBatch && f.written < count {
			key, copied, ttl := f.next()
			if model.ShardOf(key, f.shards) == f.shard {
				batch = append(batch, setText(f.server, key, f.sizes.encode(key, copied), ttl))
				f.written++
			}
		}
		if _, err := sendAll(ctx, f.server, batch); err != nil {
			return 0, err
		}
	}
	state, err := readInfo(ctx, f.server, "memory")
	return state.number("used_memory:") - state.number("mem_not_counted_for_evict:"), err
}

func (f *filler) next() (key string, copied shop.Entry, ttl time.Duration) {
	parts := int64(len(f.entries))
	rank, entry := f.tried/parts+1, f.entries[f.tried%parts]
	f.tried++
	id := fmt.Sprint("-", rank)
	if rank <= f.catalog.Len() {
		id = f.catalog.ID(rank)
	}
	ttl = time.Hour
	if entry.TTL == shop.NoTTL {
		ttl = clock.Forever
	}
	return entry.Key(id), shop.Entry{Kind: shop.Copy, Product: shop.Original(rank)}, ttl
}

func (f *filler) meanBytes() (total int64) {
	for _, e := range f.entries {
		total += e.StoredBytes()
	}
	return total / int64(len(f.entries))
}
