package valkeycache

import (
	"context"

	"github.com/valkey-io/valkey-go"
)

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
