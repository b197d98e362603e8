package shop

import (
	"math/bits"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	// SmallValueBytes is the size of a value that the profile gives none for: a price and a version.
	SmallValueBytes = 16
	// SmallEntryBytes is the memory that such a value takes with its key, and so do a lease and a tombstone.
	SmallEntryBytes = 128
	// keyBytes is what Valkey spends beside the value: the object with its key and expiry, and a place in two hash tables.
	keyBytes = 96
)

// SentBytes is what a hit on the entry sends over its shard's network.
func (e PageEntry) SentBytes() int64 {
	if e.Size == 0 {
		return SmallValueBytes
	}
	return int64(e.Size)
}

// StoredBytes is the memory that the entry takes in Valkey. The allocator rounds each value up,
// to one of four sizes between two powers of two, so 4kb and its header take 5kb.
func (e PageEntry) StoredBytes() int64 {
	header := units.Bytes(4)
	if e.Size >= 64*units.KB {
		header = 10
	} else if e.Size >= 256 {
		header = 6
	}
	needed := uint64(e.Size + header)
	step := max(uint64(1)<<bits.Len64(needed-1)/8, 16)
	return max(int64((needed+step-1)/step*step)+keyBytes, SmallEntryBytes)
}
