package workloads

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

// A census stops taking new ids at either limit.
const maxLoggedKeys, maxLoggedKeyBytes = 1_000_000, 32 << 20

// Census makes a catalog of the ids in logs. Its zero value is empty.
type Census struct {
	// places indexes keys, which are in order of first appearance.
	places  map[string]int32
	keys    []countedKey
	bytes   int
	leftOut int64
}

type countedKey struct {
	id    string
	reads int64
}

func (c *Census) add(id []byte) {
	if place, known := c.places[string(id)]; known {
		c.keys[place].reads++
		return
	}
	if len(c.keys) == maxLoggedKeys || c.bytes > maxLoggedKeyBytes {
		c.leftOut++
		return
	}
	if c.places == nil {
		c.places = map[string]int32{}
	}
	key := countedKey{string(id), 1}
	c.places[key.id], c.keys, c.bytes = int32(len(c.keys)), append(c.keys, key), c.bytes+len(id)
}

// LeftOut counts the reads of ids that came after the census was full.
func (c *Census) LeftOut() int64 { return c.leftOut }

// Catalog ranks the ids by their reads, and ends the census. It is nil if there were none.
func (c *Census) Catalog() *Catalog {
	if len(c.keys) == 0 {
		return nil
	}
	keys := c.keys
	c.places, c.keys = nil, nil
	slices.SortStableFunc(keys, func(a, b countedKey) int { return cmp.Compare(b.reads, a.reads) })
	return catalogOf(keyfile.Of(len(keys), func(row int) string { return keys[row].id }))
}
