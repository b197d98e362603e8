package valkeyctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

// parseSlots reads the reply that the node at asked gave to CLUSTER SLOTS.
func parseSlots(reply valkey.ValkeyMessage, asked string) ([]shard, error) {
	entries, err := reply.ToArray()
	if err != nil || len(entries) == 0 {
		return nil, errors.New("the cluster serves no slots; finish setting it up")
	}
	var shards []shard
	for _, entry := range entries {
		piece, err := parseSlotRange(entry, asked)
		if err != nil {
			return nil, fmt.Errorf("cannot read the reply to CLUSTER SLOTS: %w", err)
		}
		if i := slices.IndexFunc(shards, func(s shard) bool { return s.primary() == piece.primary() }); i >= 0 {
			shards[i].ranges = append(shards[i].ranges, piece.ranges...)
		} else {
			shards = append(shards, piece)
		}
	}
	for _, s := range shards {
		slices.SortFunc(s.ranges, func(a, b slotRange) int { return cmp.Compare(a.first, b.first) })
	}
	return shards, nil
}

func parseSlotRange(entry valkey.ValkeyMessage, asked string) (shard, error) {
	fields, err := entry.ToArray()
	if err != nil || len(fields) < 3 {
		return shard{}, errors.New("a range has no primary")
	}
	first, firstErr := fields[0].AsInt64()
	last, lastErr := fields[1].AsInt64()
	if errors.Join(firstErr, lastErr) != nil || first < 0 || last < first || last >= hashSlots {
		return shard{}, errors.New("a slot is out of range")
	}
	s := shard{ranges: []slotRange{{int(first), int(last)}}, clustered: true}
	for _, field := range fields[2:] {
		node, err := field.ToArray()
		if err != nil || len(node) < 2 {
			return shard{}, errors.New("a node has no address")
		}
		port, err := node[1].AsInt64()
		if err != nil {
			return shard{}, errors.New("a node has no port")
		}
		host, _ := node[0].ToString()
		address, id := announced(host, strconv.FormatInt(port, 10), asked), ""
		if len(node) > 2 {
			id, _ = node[2].ToString()
		}
		s.members = append(s.members, member{cmp.Or(id, address), address})
	}
	return s, nil
}
