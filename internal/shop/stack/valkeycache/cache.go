// Package valkeycache is the shop's cache on a real Valkey or Redis cluster.
package valkeycache

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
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
)

var (
	errShardDown = errors.New("the cache shard is down")
	errShardBusy = errors.New("the cache shard has too many calls in flight")
)

// Cache implements shop.Cache. It has a client for each server and routes by hash
// slot, since slots never move between shards: a shard that returns is used again at
// once, without waiting for anyone to learn the cluster's layout anew.
type Cache struct {
	script *valkey.Lua
	clock  *clock.Real
	shards []*shard

	// Configure sets these. limits has each shard's maxmemory, and is nil for an unlimited cache.
	settings  [][2]string
	limits    []int64
	countsUse bool
	sizes     sizes
	// skipsTTL spares GetAll a script for each key, where the shop would not read Lookup.Left.
	skipsTTL bool

	polls     sync.WaitGroup
	stopPolls context.CancelFunc
}

// Open connects to a cluster whose shards split the slots evenly. addrs has their
// primaries in order, and then a replica for each in turn.
func Open(addrs []string, shards int) (*Cache, error) {
	ctx, stop := context.WithCancel(context.Background())
	c := &Cache{script: valkey.NewLuaScript(setUnlessOlder), clock: clock.NewReal(), stopPolls: stop}
	for range shards {
		c.shards = append(c.shards, &shard{})
	}
	for place, addr := range addrs {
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
			return nil, errors.Join(fmt.Errorf("connecting the shop to cache shard %d: %w", place%shards, err), c.Close())
		}
		s := c.shards[place%shards]
		s.addrs, s.servers = append(s.addrs, addr), append(s.servers, client)
	}
	for _, s := range c.shards {
		c.polls.Go(func() { s.pollStats(ctx) })
	}
	return c, nil
}

// Close drops the connections; calls in flight fail.
func (c *Cache) Close() error {
	c.stopPolls()
	for _, s := range c.shards {
		for _, server := range s.servers {
			server.Close()
		}
	}
	c.polls.Wait()
	return nil
}

// Get implements shop.Cache.
func (c *Cache) Get(key string) (shop.Entry, error) { return entryIn(c.get(key)) }

// GetAll implements shop.Cache. The client joins calls that are made together into one write for each server.
func (c *Cache) GetAll(lookups []shop.Lookup) {
	get := func(l *shop.Lookup) {
		if c.skipsTTL {
			l.Found, l.Err = c.Get(l.Key)
		} else {
			l.Found, l.Left, l.Err = c.GetWithTTL(l.Key)
		}
	}
	var all sync.WaitGroup
	for i := range lookups {
		all.Go(func() { get(&lookups[i]) })
	}
	all.Wait()
}

func (c *Cache) get(key string) (valkey.ValkeyMessage, error) {
	return c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return n.Do(ctx, n.B().Get().Key(key).Build())
	})
}

// entryIn decodes the reply to a GET.
func entryIn(reply valkey.ValkeyMessage, err error) (shop.Entry, error) {
	if reply.IsNil() {
		return shop.Entry{}, nil
	}
	if err != nil {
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
	_, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return n.Do(ctx, setText(n, key, c.sizes.encode(key, e), ttl))
	})
	return err
}

// SetIfAbsent implements shop.Cache.
func (c *Cache) SetIfAbsent(key string, e shop.Entry, ttl time.Duration) error {
	_, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		command := n.B().Set().Key(key).Value(c.sizes.encode(key, e)).Nx()
		if ms := milliseconds(ttl); ms > 0 {
			return n.Do(ctx, command.PxMilliseconds(ms).Build())
		}
		return n.Do(ctx, command.Build())
	})
	return err
}

// SetUnlessOlder implements shop.Cache.
func (c *Cache) SetUnlessOlder(key string, e shop.Entry, ttl time.Duration) (bool, error) {
	reply, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return c.script.Exec(ctx, n, []string{key}, []string{c.sizes.encode(key, e), strconv.FormatInt(milliseconds(ttl), 10)})
	})
	if err != nil {
		return false, err
	}
	return reply.AsBool()
}

// Delete implements shop.Cache.
func (c *Cache) Delete(key string) error {
	_, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return deleteWithLease(ctx, n, key)
	})
	return err
}

// ShardOf implements shop.Cache.
func (c *Cache) ShardOf(key string) (int, error) { return model.ShardOf(key, len(c.shards)), nil }

func (c *Cache) call(key string, r request) (valkey.ValkeyMessage, error) {
	s := c.shards[model.ShardOf(key, len(c.shards))]
	s.operations.Add(1)
	if c.clock.Now() < time.Duration(s.downUntil.Load()) {
		return valkey.ValkeyMessage{}, errShardDown
	}
	defer s.inFlight.Add(-1)
	if s.inFlight.Add(1) > maxInFlight {
		return valkey.ValkeyMessage{}, errShardBusy
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	reply, err := s.send(ctx, r)
	switch {
	case err == nil:
	case isFull(err):
		s.refused.Add(1)
	case isDown(err):
		s.downUntil.Store(int64(c.clock.Now() + redialPause))
	}
	return reply, err
}

func setText(n valkey.Client, key, text string, ttl time.Duration) valkey.Completed {
	command := n.B().Set().Key(key).Value(text)
	if ms := milliseconds(ttl); ms > 0 {
		return command.PxMilliseconds(ms).Build()
	}
	return command.Build()
}

// milliseconds is 0 only for no expiry.
func milliseconds(ttl time.Duration) int64 {
	if ttl == clock.Forever {
		return 0
	}
	return max(ttl.Milliseconds(), 1)
}

var errForeignEntry = errors.New("the cache holds an entry that the shop did not write")

// encode writes JSON, so that an entry explains itself in valkey-cli.
func encode(e shop.Entry) string {
	text := strconv.AppendInt(append(make([]byte, 0, 64), `{"version":`...), e.Version, 10)
	switch {
	case e.Kind == shop.Tombstone:
		text = append(text, `,"tombstone":true`...)
	case e.Exists():
		text = strconv.AppendInt(append(text, `,"price":`...), e.Price, 10)
	default:
		text = append(text, `,"absent":true`...)
	}
	return string(append(text, '}'))
}

func decode(text string) (shop.Entry, error) {
	version := gjson.Get(text, "version")
	if version.Type != gjson.Number {
		return shop.Entry{}, errForeignEntry
	}
	e := shop.Entry{Kind: shop.Copy, Product: shop.Product{Version: version.Int()}}
	if price := gjson.Get(text, "price"); price.Exists() {
		e.Price = price.Int()
	} else if gjson.Get(text, "tombstone").Bool() {
		e.Kind = shop.Tombstone
	} else if gjson.Get(text, "absent").Bool() {
		e.Deleted = e.Version > 0
	}
	return e, nil
}

// setUnlessOlder is shop.Entry.OlderThan, run inside the server because SET has no
// "only if newer". ARGV is the entry, and its lifetime in milliseconds or 0 for none.
const setUnlessOlder = `
local held = redis.call('GET', KEYS[1])
if held then
  local old, new = cjson.decode(held), cjson.decode(ARGV[1])
  if new.version < old.version or (new.version == old.version and new.tombstone and not old.tombstone) then
    return 0
  end
end
if ARGV[2] == '0' then
  redis.call('SET', KEYS[1], ARGV[1])
else
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return 1`

// Count implements shop.Counting.
func (c *Cache) Count(key string, step int64) error {
	_, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return n.Do(ctx, n.B().Incrby().Key(key).Increment(step).Build())
	})
	return err
}

// TakeCount implements shop.Counting.
func (c *Cache) TakeCount(key string) (int64, error) {
	reply, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return n.Do(ctx, n.B().Getdel().Key(key).Build())
	})
	if err != nil || reply.IsNil() {
		return 0, err
	}
	return reply.AsInt64()
}

// GetListing implements shop.ListingCache.
func (c *Cache) GetListing(key string) ([]shop.Product, error) {
	reply, err := c.get(key)
	if err != nil || reply.IsNil() {
		return nil, err
	}
	text, err := reply.ToString()
	if err != nil {
		return nil, err
	}
	var rows []shop.Product
	for _, row := range gjson.Parse(text).Array() {
		entry, err := decode(row.Raw)
		if err != nil {
			return nil, err
		}
		rows = append(rows, entry.Product)
	}
	return rows, nil
}

// SetListing implements shop.ListingCache.
func (c *Cache) SetListing(key string, rows []shop.Product, ttl time.Duration) error {
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = encode(shop.Entry{Kind: shop.Copy, Product: row})
	}
	_, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return n.Do(ctx, setText(n, key, "["+strings.Join(texts, ",")+"]", ttl))
	})
	return err
}
