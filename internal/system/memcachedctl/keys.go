package memcachedctl

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

const (
	batchSize = 1000
	// maxExpirySpread is how long after the first the last key may expire.
	maxExpirySpread = 500 * time.Millisecond
	maxPeekedBytes  = 1 << 20
)

// metaCommands refuses all the keys if one of them cannot be sent.
func metaCommands(verb string, keys []string) ([]string, error) {
	commands := make([]string, len(keys))
	for i, key := range keys {
		var err error
		commands[i], err = metaCommand(verb, key)
		if err != nil {
			return nil, err
		}
	}
	return commands, nil
}

// describe gives what the server knows of each entry, or nil. That counts as neither a use nor a hit.
func (c *Control) describe(through route, keys []string) ([]fields, error) {
	commands, err := metaCommands("me", keys)
	if err != nil {
		return nil, err
	}
	entries := make([]fields, 0, len(keys))
	for batch := range slices.Chunk(commands, batchSize) {
		var lines []string
		err = through(func(conn *conn) (err error) {
			lines, err = conn.pipeline(batch)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			// The key is left out, as it may look like a pair itself.
			switch words := strings.SplitN(line, " ", 3); {
			case line == "EN":
				entries = append(entries, nil)
			case words[0] == "ME" && len(words) == 3:
				entries = append(entries, pairs(words[2]))
			default:
				return nil, c.explain(errNotMemcached)
			}
		}
	}
	return entries, nil
}

// timeLeft is negative for an entry that never ends. Some versions put a minus before the seconds,
// so there an entry in its last second looks like one without an end, until findLastSeconds has asked again.
func (f fields) timeLeft() time.Duration {
	seconds := f.number("exp")
	if seconds == -1 {
		return -1
	}
	return time.Duration(max(seconds, -seconds)) * time.Second
}

// Expiries implements control.CacheKeys. The ends are right to a second.
func (c *Control) Expiries(keys []string) (ends []time.Duration, now time.Duration, err error) {
	entries, err := c.describe(c.act, keys)
	if err == nil {
		err = c.findLastSeconds(keys, entries)
	}
	now = time.Duration(time.Now().UnixNano())
	ends = make([]time.Duration, len(entries))
	for i, entry := range entries {
		switch {
		case entry == nil:
		case entry.timeLeft() < 0:
			ends[i] = clock.Forever
		default:
			ends[i] = now + entry.timeLeft()
		}
	}
	return ends, now, err
}

// findLastSeconds reads the TTL of each entry that seems to have none with mg, which has no such doubt.
func (c *Control) findLastSeconds(keys []string, entries []fields) error {
	var doubted []int
	for i, entry := range entries {
		if entry.timeLeft() < 0 {
			doubted = append(doubted, i)
		}
	}
	for batch := range slices.Chunk(doubted, batchSize) {
		var commands []string
		for _, i := range batch {
			commands = append(commands, quietGet(keys[i]))
		}
		err := c.act(func(conn *conn) error {
			return c.footprint.record(conn, func(added map[string]int64) error {
				lines, err := conn.pipeline(commands)
				for n := 0; n < len(lines) && err == nil; n++ {
					entries[batch[n]], err = conn.settleGet(keys[batch[n]], lines[n], added)
				}
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Versions implements control.CacheVersions with each entry's CAS number.
func (c *Control) Versions(keys []string) ([]uint64, error) {
	entries, err := c.describe(c.act, keys)
	versions := make([]uint64, len(entries))
	for i, entry := range entries {
		versions[i], _ = strconv.ParseUint(entry["cas"], 10, 64) // 0 stands for none
	}
	return versions, err
}

// CanExpire implements control.CacheKeys. memcached has no privileges.
func (*Control) CanExpire(string, bool) error { return nil }

// CanRemove implements control.CacheKeys.
func (*Control) CanRemove(string) error { return nil }

// Expire implements control.CacheKeys. It deletes, which a client cannot tell from an expiry: memcached's own deadlines are whole seconds.
func (c *Control) Expire(keys []string) (int64, error) {
	began := time.Now()
	removed, err := c.delete(keys)
	spread := time.Since(began)
	if err == nil && len(keys) > batchSize && spread > maxExpirySpread {
		err = fmt.Errorf("the cache was too slow for one instant: the last keys expired %s after the first; expire fewer, or use flush", units.Duration(spread))
	}
	return removed, err
}

func (c *Control) delete(keys []string) (removed int64, err error) {
	commands, err := metaCommands("md", keys)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(commands, batchSize) {
		err = c.act(func(conn *conn) error {
			return c.footprint.record(conn, func(added map[string]int64) error {
				lines, err := conn.pipeline(batch)
				for _, line := range lines {
					switch line {
					case "NF":
						added["delete_misses"]++
					case "HD", "OK": // the second with -o meta_response_old
						added["delete_hits"]++
						removed++
					default:
						return errNotMemcached
					}
				}
				return err
			})
		})
		if err != nil {
			break
		}
	}
	return removed, err
}

// Peek implements driver.EntryPeeker.
func (c *Control) Peek(key string) (content layers.Content, err error) {
	entries, err := c.describe(c.read, []string{key})
	if err != nil || entries[0] == nil {
		return content, err
	}
	if entries[0].number("size") > maxPeekedBytes {
		return layers.Content{Found: true, TTL: entries[0].timeLeft()}, errors.New("the entry has over 1mb, and is not read")
	}
	err = c.read(func(conn *conn) error {
		return c.footprint.record(conn, func(added map[string]int64) (err error) {
			content, err = conn.peek(key, added)
			return err
		})
	})
	return content, err
}

// quietGet has the flag u, which leaves the entry's rank for eviction as it is. describe must have sent the key.
func quietGet(key string) string {
	get, _ := metaCommand("mg", key)
	return get + " u t c"
}

// settleGet follows the whole reply to a quietGet, of which line is the first. It returns the entry's TTL as describe would, or nil.
func (c *conn) settleGet(key, line string, added map[string]int64) (entry fields, err error) {
	added["cmd_get"]++
	if line == "EN" {
		added["get_misses"]++
		return nil, nil
	}
	added["get_hits"]++
	flags := fields{}
	for word := range strings.FieldsSeq(line) {
		flags[word[:1]] = word[1:]
	}
	if flags["t"] == "" {
		return nil, errNotMemcached
	}
	_, won := flags["W"]
	if won {
		// The first reader of an entry that is marked stale is told to refill it. Marking it again leaves that to the application.
		mark, _ := metaCommand("md", key)
		_, err = c.do(mark + " I C" + flags["c"])
	}
	return fields{"exp": flags["t"]}, err
}

func (c *conn) peek(key string, added map[string]int64) (layers.Content, error) {
	line, err := c.do(quietGet(key) + " v")
	var value []byte
	if err == nil && line != "EN" {
		value, err = c.value(line)
	}
	if err != nil {
		return layers.Content{}, err
	}
	entry, err := c.settleGet(key, line, added)
	if entry == nil {
		return layers.Content{}, err
	}
	return layers.Content{Found: true, Texts: []string{string(value)}, TTL: entry.timeLeft()}, err
}

// value reads the data that a line announces.
func (c *conn) value(line string) ([]byte, error) {
	var size int
	_, err := fmt.Sscanf(line, "VA %d", &size)
	if err != nil || size < 0 || size > maxPeekedBytes {
		return nil, errNotMemcached
	}
	value := make([]byte, size+len(endLine))
	_, err = io.ReadFull(c.replies, value)
	if err == nil && string(value[size:]) != endLine {
		err = errNotMemcached
	}
	return value[:size], err
}
