package results

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

const (
	keySlots    = 1024
	hotKeysKept = 10
)

// keyCounter finds frequent keys in constant time and memory. Keys that hash to
// one slot hold a majority vote for it, and a key is counted only while it holds
// the slot: a count is never too high, and nearly exact for a key that is hot.
type keyCounter struct {
	slots [keySlots]struct {
		key          []byte
		votes, count int64
	}
}

func (c *keyCounter) add(key []byte) {
	// FNV-1a, since a simulation needs the same hash in every process.
	hash := uint32(2166136261)
	for _, b := range key {
		hash = (hash ^ uint32(b)) * 16777619
	}
	slot := &c.slots[(hash^hash>>16)%keySlots]
	switch {
	case bytes.Equal(slot.key, key):
		slot.votes++
		slot.count++
	case slot.votes > 0:
		slot.votes--
	default:
		slot.key, slot.votes, slot.count = append(slot.key[:0], key...), 1, 1
	}
}

// drain returns the most frequent keys and starts afresh.
func (c *keyCounter) drain() []KeyCount {
	var top []KeyCount
	// floor is a count that enough keys have reached. Below it, a key is not worth a string.
	floor := int64(1)
	for i := range c.slots {
		slot := &c.slots[i]
		if slot.count >= floor {
			top = append(top, KeyCount{string(slot.key), slot.count})
		}
		if len(top) == 4*hotKeysKept {
			top = hottest(top)
			floor = top[hotKeysKept-1].Count
		}
		slot.votes, slot.count = 0, 0
	}
	return hottest(top)
}

func hottest(top []KeyCount) []KeyCount {
	slices.SortFunc(top, func(a, b KeyCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key)) })
	return top[:min(len(top), hotKeysKept)]
}
