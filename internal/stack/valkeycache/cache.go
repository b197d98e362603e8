// Package valkeycache is the shop's cache on a real Valkey or Redis cluster.
package valkeycache

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.uber.org/ratelimit"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/model"
	"github.com/cachedrill/cachedrill/internal/shop"
)

const (
	// callTimeout is long, so that a busy machine's pauses do not look like a dead
	// cache. A killed shard refuses connections, and so fails at once anyway.
	callTimeout = time.Second
	// The client ignores deadlines once a connection's ring is full, and an abandoned
	// call keeps its slot until the connection is given up, so the ring is far larger.
	maxInFlight = 2048
	ringScale   = 13
	// redialPause keeps thousands of readers a second from each dialling a dead shard.
	redialPause = 50 * time.Millisecond

	loadBatch            = 1000
	loadBatchesPerSecond = 300
	loadTimeout          = 10 * time.Second
)

var (
	errShardDown = errors.New("the cache shard is down")
	errShardBusy = errors.New("the cache shard has too many calls in flight")
)

// Cache implements shop.Cache. It has a client for each shard and routes by hash
// slot, since the slots never move: a shard that returns is used again at once,
// without waiting for anyone to learn the cluster's layout anew.
type Cache struct {
	script *valkey.Lua
	clock  *clock.Real
	nodes  []*node
}

type node struct {
	valkey.Client
	inFlight  atomic.Int64
	downUntil atomic.Int64
}

// Open connects to a cluster whose shards, in the order given, split the slots evenly.
func Open(addrs []string) (*Cache, error) {
	c := &Cache{script: valkey.NewLuaScript(setUnlessOlder), clock: clock.NewReal()}
	for shard, addr := range addrs {
		client, err := valkey.NewClient(valkey.ClientOption{
			InitAddress:       []string{addr},
			ForceSingleClient: true,
			Dialer:            net.Dialer{Timeout: callTimeout},
			ConnWriteTimeout:  callTimeout,
			DisableRetry:      true,
			DisableCache:      true,
			PipelineMultiplex: -1,
			RingScaleEachConn: ringScale,
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("connecting the shop to cache shard %d: %w", shard, err), c.Close())
		}
		c.nodes = append(c.nodes, &node{Client: client})
	}
	return c, nil
}

// Close drops the connections; calls in flight fail.
func (c *Cache) Close() error {
	for _, n := range c.nodes {
		n.Close()
	}
	return nil
}

// Get implements shop.Cache.
func (c *Cache) Get(key string) (shop.Entry, error) {
	reply, err := c.call(key, func(ctx context.Context, n *node) valkey.ValkeyResult {
		return n.Do(ctx, n.B().Get().Key(key).Build())
	})
	if err != nil || reply.IsNil() {
		return shop.Entry{}, err
	}
	text, err := reply.ToString()
	if err != nil {
		return shop.Entry{}, err
	}
	return decode(text)
}

// Set implements shop.Cache.
func (c *Cache) Set(key string, e shop.Entry, ttl time.Duration) error {
	_, err := c.call(key, func(ctx context.Context, n *node) valkey.ValkeyResult {
		return n.Do(ctx, n.set(key, e, ttl))
	})
	return err
}

// SetUnlessOlder implements shop.Cache.
func (c *Cache) SetUnlessOlder(key string, e shop.Entry, ttl time.Duration) (bool, error) {
	reply, err := c.call(key, func(ctx context.Context, n *node) valkey.ValkeyResult {
		return c.script.Exec(ctx, n.Client, []string{key}, []string{encode(e), strconv.FormatInt(milliseconds(ttl), 10)})
	})
	if err != nil {
		return false, err
	}
	return reply.AsBool()
}

// Delete implements shop.Cache.
func (c *Cache) Delete(key string) error {
	_, err := c.call(key, func(ctx context.Context, n *node) valkey.ValkeyResult {
		return n.Do(ctx, n.B().Del().Key(key).Build())
	})
	return err
}

func (c *Cache) call(key string, send func(context.Context, *node) valkey.ValkeyResult) (valkey.ValkeyMessage, error) {
	n := c.nodes[model.ShardOf(key, len(c.nodes))]
	if c.clock.Now() < time.Duration(n.downUntil.Load()) {
		return valkey.ValkeyMessage{}, errShardDown
	}
	defer n.inFlight.Add(-1)
	if n.inFlight.Add(1) > maxInFlight {
		return valkey.ValkeyMessage{}, errShardBusy
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	reply, err := send(ctx, n).ToMessage()
	if err == nil || valkey.IsValkeyNil(err) {
		return reply, nil
	}
	if isDown(err) {
		n.downUntil.Store(int64(c.clock.Now() + redialPause))
	}
	return reply, err
}

// isDown tells a dead or restarting server from a slow one, or one that refused a command.
func isDown(err error) bool {
	if refusal, answered := valkey.IsValkeyErr(err); answered {
		return refusal.IsClusterDown()
	}
	return !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded)
}

func (n *node) set(key string, e shop.Entry, ttl time.Duration) valkey.Completed {
	set := n.B().Set().Key(key).Value(encode(e))
	if ms := milliseconds(ttl); ms > 0 {
		return set.PxMilliseconds(ms).Build()
	}
	return set.Build()
}

// milliseconds is 0 only for no expiry.
func milliseconds(ttl time.Duration) int64 {
	if ttl == clock.Forever {
		return 0
	}
	return max(ttl.Milliseconds(), 1)
}

// Load stores entries in throttled, pipelined batches.
func (c *Cache) Load(ctx context.Context, preloads iter.Seq[shop.Preload]) error {
	throttle := ratelimit.New(loadBatchesPerSecond)
	batches := make([][]valkey.Completed, len(c.nodes))
	for p := range preloads {
		shard := model.ShardOf(p.Key, len(c.nodes))
		n := c.nodes[shard]
		if batches[shard] = append(batches[shard], n.set(p.Key, p.Entry, p.TTL)); len(batches[shard]) == loadBatch {
			throttle.Take()
			if err := n.send(ctx, batches[shard]); err != nil {
				return err
			}
			batches[shard] = batches[shard][:0]
		}
	}
	for shard, rest := range batches {
		if err := c.nodes[shard].send(ctx, rest); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) send(ctx context.Context, batch []valkey.Completed) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for _, result := range n.DoMulti(ctx, batch...) {
		if err := result.Error(); err != nil {
			return fmt.Errorf("warming the cache: %w", err)
		}
	}
	return nil
}
