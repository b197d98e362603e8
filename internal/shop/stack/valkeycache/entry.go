package valkeycache

import (
	"errors"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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
