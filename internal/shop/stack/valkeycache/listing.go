package valkeycache

import (
	"context"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// GetListing implements shop.ListingCache.
func (c *Cache) GetListing(key string) ([]shop.Product, error) {
	reply, err := c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return n.Do(ctx, n.B().Get().Key(key).Build())
	})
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
