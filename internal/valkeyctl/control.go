package valkeyctl

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/problem"
)

// markerLife bounds how long a killed run's markers stay in the cache.
const markerLife = 10 * time.Minute

// Control is a chaos.Cache. It is safe for concurrent use.
type Control struct {
	nodes nodes
	// run keeps this run's markers apart from those of others on the same cache.
	run string

	mu     sync.Mutex
	shards []shard
	// suspect is the address of a node that failed since the topology was read.
	suspect string
	// planted has the shard of each marker that may still be there, by key.
	planted map[string]int
}

// Open connects to the server and, if it is part of a cluster, finds the primaries.
func Open(config Config) (*Control, error) {
	s, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	c := &Control{
		nodes:   nodes{server: s, clients: map[string]valkey.Client{}},
		run:     rand.Text(),
		planted: map[string]int{},
	}
	if c.shards, err = c.discover(s.address()); err != nil {
		c.nodes.close()
		return nil, problem.At("url", "cannot use the cache at %v", err)
	}
	return c, nil
}

// Close removes the markers that no fault removed, and disconnects.
func (c *Control) Close() error {
	c.mu.Lock()
	planted, shards := c.planted, c.shards
	c.planted = map[string]int{}
	c.mu.Unlock()
	var deleting sync.WaitGroup
	for key, index := range planted {
		deleting.Go(func() {
			// A marker that cannot be deleted expires.
			_ = c.nodes.call(shards[index].address, func(ctx context.Context, client valkey.Client) error {
				return client.Do(ctx, client.B().Del().Key(key).Build()).Error()
			})
		})
	}
	deleting.Wait()
	c.nodes.close()
	return nil
}

// Shards counts the primaries.
func (c *Control) Shards() (int, error) { return len(c.topology()), nil }

// ShardOf finds the shard that serves a key.
func (c *Control) ShardOf(key string) (int, error) {
	slot := slotOf(key)
	index := slices.IndexFunc(c.topology(), func(s shard) bool { return s.holds(slot) })
	if index < 0 {
		return 0, fmt.Errorf("no shard serves slot %d; repair the cluster", slot)
	}
	return index, nil
}

func (c *Control) onShard(index int, commands func(context.Context, valkey.Client, shard) error) error {
	shards := c.topology()
	if index < 0 || index >= len(shards) {
		return fmt.Errorf("there is no shard %d; use 0 to %d", index, len(shards)-1)
	}
	s := shards[index]
	err := c.nodes.call(s.address, func(ctx context.Context, client valkey.Client) error { return commands(ctx, client, s) })
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.suspect = s.address
	}
	return err
}

func (c *Control) markerKey(s shard, marker string) string {
	return "cachedrill:{" + s.tag + "}:" + c.run + ":" + marker
}

func setMarker(b valkey.Builder, key string) valkey.Completed {
	return b.Set().Key(key).Value("1").Ex(markerLife).Build()
}

// Plant stores a marker on the shard.
func (c *Control) Plant(index int, marker string) error {
	return c.onShard(index, func(ctx context.Context, client valkey.Client, s shard) error {
		key := c.markerKey(s, marker)
		c.mu.Lock()
		c.planted[key] = index
		c.mu.Unlock()
		return client.Do(ctx, setMarker(client.B(), key)).Error()
	})
}

// Planted reports whether the marker is still on the shard.
func (c *Control) Planted(index int, marker string) (there bool, err error) {
	err = c.onShard(index, func(ctx context.Context, client valkey.Client, s shard) error {
		key := c.markerKey(s, marker)
		err := client.Do(ctx, client.B().Get().Key(key).Build()).Error()
		if valkey.IsValkeyNil(err) {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.planted, key)
			return nil
		}
		there = err == nil
		return err
	})
	return there, err
}

// Entries counts the keys in the shard's database.
func (c *Control) Entries(index int) (entries int64, err error) {
	err = c.onShard(index, func(ctx context.Context, client valkey.Client, _ shard) (err error) {
		entries, err = client.Do(ctx, client.B().Dbsize().Build()).AsInt64()
		return err
	})
	return entries, err
}

// CanFlush queues a flush's commands in a transaction and discards it. The server
// checks privileges as it queues, which managed services allow where ACL DRYRUN is not.
func (c *Control) CanFlush(index int) error {
	return c.onShard(index, func(ctx context.Context, client valkey.Client, s shard) error {
		return client.Dedicated(func(conn valkey.DedicatedClient) error {
			// Send nothing before MULTI is acknowledged: without it the flush would be real.
			if err := conn.Do(ctx, conn.B().Multi().Build()).Error(); err != nil {
				return err
			}
			defer conn.Close() // if DISCARD is refused, nobody may inherit the transaction
			for _, command := range []valkey.Completed{
				conn.B().Dbsize().Build(),
				setMarker(conn.B(), c.markerKey(s, "preflight")),
				flushCommand(conn.B()),
			} {
				reply, err := conn.Do(ctx, command).ToMessage()
				if err != nil {
					return err
				}
				if text, _ := reply.ToString(); text != "QUEUED" {
					return errors.New("the server does not queue commands after MULTI")
				}
			}
			return conn.Do(ctx, conn.B().Discard().Build()).Error()
		})
	})
}

// Flush empties the database that the URL names, and no other.
func (c *Control) Flush(index int) error {
	return c.onShard(index, func(ctx context.Context, client valkey.Client, _ shard) error {
		return client.Do(ctx, flushCommand(client.B())).Error()
	})
}

// flushCommand frees memory in the background, or a large cache would also stall.
func flushCommand(b valkey.Builder) valkey.Completed { return b.Flushdb().Async().Build() }
