package valkeyctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

const (
	matchTimeout  = 3 * time.Second
	removeTimeout = 20 * time.Second
	// An expiry is set far enough ahead for every key to be told of it first.
	expiryNotice, noticePerKey = 20 * time.Millisecond, 10 * time.Microsecond
	// maxExpirySpread is how long after the others the last key may expire.
	maxExpirySpread = 500 * time.Millisecond
)

// Expiries gives the moment at which each entry ends, as time since 1970.
func (c *Control) Expiries(keys []string) (ends []time.Duration, now time.Duration, err error) {
	command := simpleCommand("PEXPIRETIME")
	if c.nodes.front.isProxy() {
		command = func(_, key string) []string { return []string{"EVAL", ExpiryScript, "1", key} }
	}
	replies, err := c.onKeys(keys, command)
	if err != nil {
		return nil, 0, err
	}
	ends = make([]time.Duration, len(keys))
	for i := range replies {
		switch ms, err := replies[i].AsInt64(); {
		case err != nil:
			return nil, 0, err
		case ms == -1 || ms > clock.Forever.Milliseconds():
			ends[i] = clock.Forever
		case ms > 0:
			ends[i] = time.Duration(ms) * time.Millisecond
		}
	}
	return ends, time.Duration(time.Now().UnixNano()), nil
}

// CanExpire checks the privileges for Expire on a key, or on a pattern.
func (c *Control) CanExpire(name string, pattern bool) error {
	if c.nodes.front.isProxy() && !pattern {
		return nil // its own user is the one that the servers see
	}
	commands := [][]string{{"PEXPIREAT", name, "1"}, {"TIME"}}
	if pattern {
		commands = append(commands, []string{"SCAN", "0"})
	}
	return c.keysPermit(name, commands...)
}

// CanRemove checks the privileges for Remove.
func (c *Control) CanRemove(pattern string) error {
	return c.keysPermit(pattern, []string{"UNLINK", pattern}, []string{"SCAN", "0"})
}

// keysPermit asks every primary, since each has users of its own.
func (c *Control) keysPermit(name string, commands ...[]string) error {
	shards, err := c.topology()
	for _, s := range shards {
		if err == nil {
			err = c.nodes.permits(s.primary().address, commands...)
		}
	}
	return forKeys(err, name)
}

// Expire gives the entries one deadline, by each server's own clock, and waits for it.
func (c *Control) Expire(keys []string) (int64, error) {
	ahead, err := c.clocksAhead(keys)
	if err != nil {
		return 0, err
	}
	moment := time.Now().Add(expiryNotice + time.Duration(len(keys))*noticePerKey)
	command := func(address, key string) []string {
		return []string{"PEXPIREAT", key, strconv.FormatInt(moment.Add(ahead[address]).UnixMilli(), 10)}
	}
	if c.nodes.front.isProxy() {
		command = expireThroughProxy(moment)
	}
	replies, err := c.onKeys(keys, command)
	if late := time.Since(moment); err == nil && late > maxExpirySpread {
		err = fmt.Errorf("the cache was too slow for one instant: the last keys expired %s after the first", units.Duration(late))
	}
	time.Sleep(time.Until(moment) + 2*time.Millisecond) // servers count whole milliseconds
	return sum(replies), err
}

// clocksAhead measures how far the clock of each primary with one of the keys is ahead of ours.
func (c *Control) clocksAhead(keys []string) (map[string]time.Duration, error) {
	shards, err := c.topology()
	if err != nil || c.nodes.front.isProxy() {
		return nil, err
	}
	ahead := map[string]time.Duration{}
	for _, s := range shards {
		if !slices.ContainsFunc(keys, func(key string) bool { return s.holds(hashslot.Of(key)) }) {
			continue
		}
		address := s.primary().address
		reply, err := c.nodes.do(address, "TIME")
		if err != nil {
			return nil, err
		}
		parts, _ := reply.AsIntSlice()
		if len(parts) != 2 {
			return nil, fmt.Errorf("%s: cannot read the reply to TIME", address)
		}
		// Leaving out the reply's travel errs early, so no entry outlives the wait.
		ahead[address] = time.Until(time.Unix(parts[0], parts[1]*int64(time.Microsecond)))
	}
	return ahead, nil
}

func sum(replies []valkey.ValkeyMessage) (total int64) {
	for i := range replies {
		if replies[i].IsInt64() {
			n, _ := replies[i].AsInt64() // it is one
			total += n
		}
	}
	return total
}

// Matching lists up to limit keys, spread over the shards, and reports whether those are all.
func (c *Control) Matching(shards []int, pattern string, limit int) ([]string, bool, error) {
	var mu sync.Mutex
	found := map[string]bool{} // SCAN may give a key twice
	var keys []string
	all, err := c.scan(shards, pattern, matchTimeout, func(page []string) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range page {
			if !found[key] {
				found[key], keys = true, append(keys, key)
			}
		}
		return len(keys) <= limit, nil
	})
	keys, kept := control.Spread(keys, limit)
	return keys, all && kept, err
}

// Remove unlinks the entries that match, and counts them.
func (c *Control) Remove(shards []int, pattern string, only func(name string) bool) (int64, error) {
	var removed atomic.Int64
	all, err := c.scan(shards, pattern, removeTimeout, func(page []string) (bool, error) {
		page = slices.DeleteFunc(page, func(key string) bool { return only != nil && !only(key) })
		replies, err := c.onKeys(page, simpleCommand("UNLINK"))
		removed.Add(sum(replies))
		return true, err
	})
	if err == nil && !all {
		err = fmt.Errorf("the scan was not over after %s and %s entries; if everything on these servers may go, add disposable: true to cache and flush without a pattern", units.Duration(removeTimeout), units.Count(removed.Load()))
	}
	return removed.Load(), err
}

// pageVisitor is given each page of a scan that has keys.
type pageVisitor func(keys []string) (more bool, err error)

// scan walks one server until visit wants no more or the time is up. It skips markers.
func (n *nodes) scan(address, pattern string, deadline time.Time, visit pageVisitor) (all bool, err error) {
	for cursor, more := uint64(0), true; more && time.Now().Before(deadline); {
		reply, err := n.do(address, "SCAN", strconv.FormatUint(cursor, 10), "MATCH", pattern, "COUNT", strconv.Itoa(batchSize))
		if err != nil {
			return false, err
		}
		page, err := reply.AsScanEntry()
		if keys := slices.DeleteFunc(page.Elements, func(key string) bool { return strings.HasPrefix(key, markerPrefix) }); len(keys) > 0 {
			more, err = visit(keys)
		}
		cursor = page.Cursor
		if err != nil || cursor == 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// scan walks the shards' primaries at once.
func (c *Control) scan(shards []int, pattern string, limit time.Duration, visit pageVisitor) (all bool, err error) {
	deadline := time.Now().Add(limit)
	walk := func(index int) (bool, error) {
		address, err := c.primaryOf(index)
		if err != nil {
			return false, err
		}
		return c.nodes.scan(address, pattern, deadline, visit)
	}
	finished, errs := make([]bool, len(shards)), make([]error, len(shards))
	var walking sync.WaitGroup
	for i, index := range shards {
		walking.Go(func() { finished[i], errs[i] = walk(index) })
	}
	walking.Wait()
	return !slices.Contains(finished, false), cmp.Or(errs...)
}

const (
	batchSize    = 1000
	maxRedirects = 5
)

// keyCommand builds the command for a key on the node at an address.
type keyCommand func(address, key string) []string

func simpleCommand(name string) keyCommand {
	return func(_, key string) []string { return []string{name, key} }
}

// onKeys sends a command for each key to the node that has it, on all nodes at once.
func (c *Control) onKeys(keys []string, command keyCommand) ([]valkey.ValkeyMessage, error) {
	shards, err := c.topology()
	if err != nil {
		return nil, err
	}
	if c.nodes.front.balancer.Load() {
		return nil, errBalancer(c.nodes.server.address())
	}
	places := make([][]int, len(shards))
	for place, key := range keys {
		index, err := owner(shards, hashslot.Of(key))
		if err != nil {
			return nil, err
		}
		places[index] = append(places[index], place)
	}
	b := batch{c, keys, command, make([]valkey.ValkeyMessage, len(keys))}
	errs := make([]error, len(shards))
	var sending sync.WaitGroup
	for index, s := range shards {
		sending.Go(func() {
			for chunk := range slices.Chunk(places[index], batchSize) {
				errs[index] = b.send(hop{address: s.primary().address}, chunk, maxRedirects)
				if errs[index] != nil {
					return
				}
			}
		})
	}
	sending.Wait()
	return b.replies, cmp.Or(errs...)
}

type batch struct {
	control *Control
	keys    []string
	command keyCommand
	replies []valkey.ValkeyMessage
}

// hop is where to send a command. asking is set for a slot that the node is still importing.
type hop struct {
	address string
	asking  bool
}

// send fills in the replies at places, following the keys that have moved.
func (b batch) send(to hop, places []int, redirectsLeft int) error {
	moved, refusedKey := map[hop][]int{}, ""
	name, own := b.command(to.address, "")[0], b.control.footprintOn(to.address)
	if inBulk(name) {
		own.batchLock.Lock()
	}
	err := b.control.nodes.call(to.address, func(ctx context.Context, client valkey.Client) error {
		var commands valkey.Commands
		for _, place := range places {
			if to.asking {
				commands = append(commands, client.B().Asking().Build())
			}
			commands = append(commands, client.B().Arbitrary(b.command(to.address, b.keys[place])...).Build())
		}
		results := client.DoMulti(ctx, commands...)
		if inBulk(name) {
			own.count(name, results)
		}
		each := len(results) / len(places)
		for i, place := range places {
			if err := results[i*each].Error(); to.asking && err != nil {
				return err
			}
			reply, err := results[(i+1)*each-1].ToMessage()
			if address, asking, ok := Redirect(err, to.address); ok && redirectsLeft > 0 {
				moved[hop{address, asking}] = append(moved[hop{address, asking}], place)
				continue
			}
			b.replies[place] = reply
			if err != nil && !valkey.IsValkeyNil(err) {
				refusedKey = b.keys[place]
				return err
			}
		}
		return nil
	})
	if inBulk(name) {
		own.batchLock.Unlock()
	}
	err = forKeys(err, refusedKey)
	if err != nil || len(moved) > 0 {
		b.control.markSuspect(to.address)
	}
	for next, places := range moved {
		if err == nil {
			err = b.send(next, places, redirectsLeft-1)
		}
	}
	return err
}

// The most that Peek reads of a string, and the largest hash that it reads at all.
const (
	maxPeekedBytes  = 1 << 20
	maxPeekedFields = 1000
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
		err = c.nodes.front.hidesServers(address)
		if err != nil {
			return layers.Content{}, err
		}
		err = c.readers.call(address, func(ctx context.Context, client valkey.Client) error {
			// NO-TOUCH belongs to a connection, so everything has to go over the same one.
			return client.Dedicated(func(conn valkey.DedicatedClient) (err error) {
				entry, err = peek(key, func(words ...string) valkey.ValkeyResult {
					defer c.readers.lookups.count(address, words[0])()
					return conn.Do(ctx, conn.B().Arbitrary(words...).Build())
				})
				return err
			})
		})
		if !redirected(err) && !unreachable(err) {
			break
		}
		c.markSuspect(address)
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
		text, err = do("GETRANGE", key, "0", strconv.Itoa(maxPeekedBytes-1)).ToString()
	case "ReJSON-RL":
		text, err = do("JSON.GET", key).ToString()
	case "hash":
		fields, err := do("HLEN", key).AsInt64()
		if err == nil && fields > maxPeekedFields {
			err = fmt.Errorf("the entry is a hash of over %d fields, which is not read", maxPeekedFields)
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
