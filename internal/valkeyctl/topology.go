package valkeyctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

// shard is a primary and the slots that it serves.
type shard struct {
	address string
	// ranges are in order.
	ranges []slotRange
	// tag puts a key on this shard.
	tag string
}

type slotRange struct{ first, last int }

func (s shard) holds(slot int) bool {
	return slices.ContainsFunc(s.ranges, func(r slotRange) bool { return r.first <= slot && slot <= r.last })
}

// discover asks one node for the primaries, in order of their lowest slot.
func (c *Control) discover(address string) (shards []shard, err error) {
	err = c.nodes.call(address, func(ctx context.Context, client valkey.Client) error {
		// HELLO needs no privilege, but old servers and some proxies lack it.
		hello, _ := client.Do(ctx, client.B().Arbitrary("HELLO").Build()).AsMap()
		field := hello["mode"]
		mode, _ := field.ToString()
		if mode == "sentinel" {
			return errors.New("this is a Sentinel; give the URL of the primary")
		}
		if mode != "standalone" {
			entries, err := client.Do(ctx, client.B().ClusterSlots().Build()).ToArray()
			if err == nil {
				shards, err = parseSlots(entries, address)
				return err
			}
			if _, refused := valkey.IsValkeyErr(err); !refused || mode == "cluster" || deniedAccess(err) {
				return err
			}
		}
		shards = []shard{{address: address, ranges: []slotRange{{0, hashSlots - 1}}}}
		return nil
	})
	for i := range shards {
		shards[i].tag = tagFor(shards[i].ranges[0].first)
	}
	return shards, err
}

// parseSlots reads the reply that the node at asked gave to CLUSTER SLOTS.
func parseSlots(entries []valkey.ValkeyMessage, asked string) ([]shard, error) {
	var pieces []shard
	for _, entry := range entries {
		piece, err := parseSlotRange(entry, asked)
		if err != nil {
			return nil, fmt.Errorf("cannot read the reply to CLUSTER SLOTS: %w", err)
		}
		pieces = append(pieces, piece)
	}
	if len(pieces) == 0 {
		return nil, errors.New("the cluster serves no slots; finish setting it up")
	}
	slices.SortFunc(pieces, func(a, b shard) int { return cmp.Compare(a.ranges[0].first, b.ranges[0].first) })
	var shards []shard
	for _, piece := range pieces {
		if i := slices.IndexFunc(shards, func(s shard) bool { return s.address == piece.address }); i >= 0 {
			shards[i].ranges = append(shards[i].ranges, piece.ranges...)
		} else {
			shards = append(shards, piece)
		}
	}
	return shards, nil
}

func parseSlotRange(entry valkey.ValkeyMessage, asked string) (shard, error) {
	fields, err := entry.ToArray()
	if err != nil || len(fields) < 3 {
		return shard{}, errors.New("a range has no primary")
	}
	primary, err := fields[2].ToArray()
	if err != nil || len(primary) < 2 {
		return shard{}, errors.New("a primary has no address")
	}
	first, firstErr := fields[0].AsInt64()
	last, lastErr := fields[1].AsInt64()
	port, portErr := primary[1].AsInt64()
	if errors.Join(firstErr, lastErr, portErr) != nil || first < 0 || last < first || last >= hashSlots {
		return shard{}, errors.New("a slot or port is out of range")
	}
	// A node that announces no host is on the host that we asked.
	host, _ := primary[0].ToString()
	if host == "" {
		host, _, _ = net.SplitHostPort(asked)
	}
	address := net.JoinHostPort(host, strconv.FormatInt(port, 10))
	return shard{address: address, ranges: []slotRange{{int(first), int(last)}}}, nil
}

// topology returns the primaries. After a failure it first asks another node,
// since a replica may have taken over or slots may have moved.
func (c *Control) topology() []shard {
	c.mu.Lock()
	shards, suspect := c.shards, c.suspect
	c.suspect = ""
	c.mu.Unlock()
	if suspect == "" {
		return shards
	}
	witness := c.nodes.server.address()
	if i := slices.IndexFunc(shards, func(s shard) bool { return s.address != suspect }); i >= 0 {
		witness = shards[i].address
	}
	// A plan knows shards by number, so a cluster of another size is not followed.
	if fresh, err := c.discover(witness); err == nil && len(fresh) == len(shards) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.shards = fresh
		return fresh
	}
	return shards
}
