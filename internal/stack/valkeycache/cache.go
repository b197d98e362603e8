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

// Cache implements shop.Cache.
type Cache struct {
	client valkey.Client
	script *valkey.Lua
	clock  *clock.Real
	nodes  []node
}

type node struct {
	inFlight  atomic.Int64
	downUntil atomic.Int64
}

// Open connects to a cluster, given the address of each shard.
func Open(addrs []string) (*Cache, error) {
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress:       append([]string(nil), addrs...),
		Dialer:            net.Dialer{Timeout: callTimeout},
		ConnWriteTimeout:  callTimeout,
		DisableRetry:      true,
		DisableCache:      true,
		PipelineMultiplex: -1,
		RingScaleEachConn: ringScale,
		ClusterOption:     valkey.ClusterOption{ShardsRefreshInterval: time.Second, MaxMovedRedirections: 3},
	})
	if err != nil {
		return nil, fmt.Errorf("connecting the shop to its cache: %w", err)
	}
	return &Cache{
		client: client, script: valkey.NewLuaScript(setUnlessOlder), clock: clock.NewReal(), nodes: make([]node, len(addrs)),
	}, nil
}

// Close drops the connections; calls in flight fail.
func (c *Cache) Close() error {
	c.client.Close()
	return nil
}

// Get implements shop.Cache.
func (c *Cache) Get(key string) (shop.Entry, error) {
	reply, err := c.call(key, func(ctx context.Context) valkey.ValkeyResult {
		return c.client.Do(ctx, c.client.B().Get().Key(key).Build())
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
	_, err := c.call(key, func(ctx context.Context) valkey.ValkeyResult { return c.client.Do(ctx, c.set(key, e, ttl)) })
	return err
}

// SetUnlessOlder implements shop.Cache.
func (c *Cache) SetUnlessOlder(key string, e shop.Entry, ttl time.Duration) (bool, error) {
	reply, err := c.call(key, func(ctx context.Context) valkey.ValkeyResult {
		return c.script.Exec(ctx, c.client, []string{key}, []string{encode(e), strconv.FormatInt(milliseconds(ttl), 10)})
	})
	if err != nil {
		return false, err
	}
	return reply.AsBool()
}

// Delete implements shop.Cache.
func (c *Cache) Delete(key string) error {
	_, err := c.call(key, func(ctx context.Context) valkey.ValkeyResult {
		return c.client.Do(ctx, c.client.B().Del().Key(key).Build())
	})
	return err
}

func (c *Cache) call(key string, send func(context.Context) valkey.ValkeyResult) (valkey.ValkeyMessage, error) {
	n := &c.nodes[model.ShardOf(key, len(c.nodes))]
	if c.clock.Now() < time.Duration(n.downUntil.Load()) {
		return valkey.ValkeyMessage{}, errShardDown
	}
	defer n.inFlight.Add(-1)
	if n.inFlight.Add(1) > maxInFlight {
		return valkey.ValkeyMessage{}, errShardBusy
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	reply, err := send(ctx).ToMessage()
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

func (c *Cache) set(key string, e shop.Entry, ttl time.Duration) valkey.Completed {
	set := c.client.B().Set().Key(key).Value(encode(e))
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
	batch := make([]valkey.Completed, 0, loadBatch)
	for p := range preloads {
		if batch = append(batch, c.set(p.Key, p.Entry, p.TTL)); len(batch) == loadBatch {
			throttle.Take()
			if err := c.send(ctx, batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return c.send(ctx, batch)
}

func (c *Cache) send(ctx context.Context, batch []valkey.Completed) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for _, result := range c.client.DoMulti(ctx, batch...) {
		if err := result.Error(); err != nil {
			return fmt.Errorf("warming the cache: %w", err)
		}
	}
	return nil
}
