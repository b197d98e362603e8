package valkeyctl

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// The most that Peek reads of a string, and the largest hash that it reads at all.
const (
	mostPeekedBytes  = 1 << 20
	mostPeekedFields = 1000
)

// Peek reads an entry on its primary, and leaves its TTL and its rank for eviction as they
// were. If the server cannot promise that, the error comes with the TTL alone.
func (c *Control) Peek(key string) (entry layers.Content, err error) {
	for range 2 {
		var index int
		var s shard
		index, err = c.ShardOf(key)
		if err == nil {
			s, err = c.shard(index)
		}
		if err != nil {
			return layers.Content{}, err
		}
		address := s.primary().address
		err = c.observers.call(address, func(ctx context.Context, client valkey.Client) error {
			// NO-TOUCH belongs to a connection, so everything has to go over the same one.
			return client.Dedicated(func(conn valkey.DedicatedClient) (err error) {
				entry, err = peek(key, func(words ...string) valkey.ValkeyResult {
					return conn.Do(ctx, conn.B().Arbitrary(words...).Build())
				})
				return err
			})
		})
		if !redirected(err) && !unreachable(err) {
			break
		}
		c.distrust(address)
	}
	return entry, forKeys(err, key)
}

func peek(key string, do func(words ...string) valkey.ValkeyResult) (layers.Content, error) {
	const noEntry = -2
	left, err := do("PTTL", key).AsInt64()
	if err != nil || left == noEntry {
		return layers.Content{}, err
	}
	const century = 100 * 365 * 24 * time.Hour
	entry := layers.Content{Found: true, TTL: time.Duration(min(left, century.Milliseconds())) * time.Millisecond}
	if err := do("CLIENT", "NO-TOUCH", "ON").Error(); err != nil {
		return entry, fmt.Errorf("without CLIENT NO-TOUCH a read would count as a use of the entry: %w", err)
	}
	kind, err := do("TYPE", key).ToString()
	if err != nil {
		return entry, err
	}
	var text string
	switch kind {
	case "none":
		return layers.Content{}, nil
	case "string":
		text, err = do("GETRANGE", key, "0", strconv.Itoa(mostPeekedBytes-1)).ToString()
	case "ReJSON-RL":
		text, err = do("JSON.GET", key).ToString()
	case "hash":
		fields, err := do("HLEN", key).AsInt64()
		if err == nil && fields > mostPeekedFields {
			err = fmt.Errorf("the entry is a hash of over %d fields, which is not read", mostPeekedFields)
		}
		if err == nil {
			entry.Texts, err = do("HVALS", key).AsStrSlice()
		}
		return entry, err
	default:
		return entry, fmt.Errorf("the entry is a %s, and only strings, hashes and JSON are read", kind)
	}
	entry.Texts = []string{text}
	return entry, err
}
