package valkeycache

import (
	"context"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// The lease scripts take the key and its lease as KEYS. Those that answer with an entry
// pair it with a number, and send an empty string for none.
var (
	getWithTTL = valkey.NewLuaScript(`return {redis.call('GET', KEYS[1]) or '', redis.call('PTTL', KEYS[1])}`)

	// ARGV is the lease's life and the spare time, in milliseconds. The token is the
	// server's time in microseconds, which unlike a counter survives a flush.
	lease = valkey.NewLuaScript(`
local held, left = redis.call('GET', KEYS[1]), redis.call('PTTL', KEYS[1])
if held and not cjson.decode(held).tombstone and (left < 0 or left > tonumber(ARGV[2])) then
  return {held, 0}
end
local now = redis.call('TIME')
local token = now[1] .. string.format('%06d', tonumber(now[2]))
if redis.call('SET', KEYS[2], token, 'NX', 'PX', ARGV[1]) then
  return {'', tonumber(token)}
end
return {'', 0}`)

	// ARGV is that of setUnlessOlder, and then the token.
	redeem = valkey.NewLuaScript(`
local function store()` + setUnlessOlder + `
end
if redis.call('GET', KEYS[2]) ~= ARGV[3] or store() == 0 then
  return 0
end
redis.call('DEL', KEYS[2])
return 1`)

	release = valkey.NewLuaScript(`
if redis.call('GET', KEYS[2]) == ARGV[1] then
  redis.call('DEL', KEYS[2])
end
return 0`)
)

// GetWithTTL implements shop.Cache.
func (c *Cache) GetWithTTL(key string) (shop.Entry, time.Duration, error) {
	found, ms, err := entryAndNumber(c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return getWithTTL.Exec(ctx, n, []string{key}, nil)
	}))
	if ms == -1 {
		return found, clock.Forever, err
	}
	return found, time.Duration(max(ms, 0)) * time.Millisecond, err
}

// Lease implements shop.Cache.
func (c *Cache) Lease(key string, life, spare time.Duration) (shop.Entry, shop.Token, error) {
	found, token, err := entryAndNumber(c.onLease(lease, key, decimal(milliseconds(life)), decimal(spare.Milliseconds())))
	return found, shop.Token(token), err
}

// Redeem implements shop.Cache.
func (c *Cache) Redeem(key string, e shop.Entry, ttl time.Duration) (bool, error) {
	reply, err := c.onLease(redeem, key, c.sizes.encode(key, e), decimal(milliseconds(ttl)), decimal(int64(e.Lease)))
	if err != nil {
		return false, err
	}
	return reply.AsBool()
}

// Release implements shop.Cache.
func (c *Cache) Release(key string, token shop.Token) error {
	_, err := c.onLease(release, key, decimal(int64(token)))
	return err
}

func (c *Cache) onLease(script *valkey.Lua, key string, args ...string) (valkey.ValkeyMessage, error) {
	return c.call(key, func(ctx context.Context, n valkey.Client) valkey.ValkeyResult {
		return script.Exec(ctx, n, []string{key, shop.LeaseKey(key)}, args)
	})
}

// deleteWithLease voids the lease first, so that its holder cannot slip in between. They are two
// commands because a key without a hash tag has its lease in another slot, and so never has one.
func deleteWithLease(ctx context.Context, n valkey.Client, key string) valkey.ValkeyResult {
	return n.DoMulti(ctx, n.B().Del().Key(shop.LeaseKey(key)).Build(), n.B().Del().Key(key).Build())[1]
}

func entryAndNumber(reply valkey.ValkeyMessage, err error) (shop.Entry, int64, error) {
	if err != nil {
		return shop.Entry{}, 0, err
	}
	pair, err := reply.ToArray()
	if err != nil {
		return shop.Entry{}, 0, err
	}
	number, err := pair[1].AsInt64()
	if err != nil {
		return shop.Entry{}, 0, err
	}
	text, err := pair[0].ToString()
	if err != nil || text == "" {
		return shop.Entry{}, number, err
	}
	found, err := decode(text)
	return found, number, err
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
