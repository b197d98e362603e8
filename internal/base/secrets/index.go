package secrets

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// index finds any of a great many values in a text, in a time that does not grow with their number.
// It keeps a hash of each and not the value: about 12 bytes, and no pointer.
type index struct {
	seed maphash.Seed
	// hashes is open-addressed, and holds 0 where it is free.
	hashes []uint64
	// starts has a bit for the first bytes of each value, which rules out most places in a text at once.
	starts []uint64
	// lengths are sorted.
	lengths []int
}

func newIndex(capacity int) *index {
	return &index{seed: maphash.MakeSeed(), hashes: make([]uint64, capacity+capacity/3+1), starts: make([]uint64, capacity/8+256)}
}

// add takes a value of at least shortest bytes.
func (x *index) add(value []byte) {
	hash := maphash.Bytes(x.seed, value) | 1
	*x.slot(hash) = hash
	word, bit := x.start(string(value[:shortest]))
	*word |= bit
	at, known := slices.BinarySearch(x.lengths, len(value))
	if !known {
		x.lengths = slices.Insert(x.lengths, at, len(value))
	}
}

// slot holds the hash, or is the free one where it belongs.
func (x *index) slot(hash uint64) *uint64 {
	at, _ := bits.Mul64(hash, uint64(len(x.hashes)))
	for x.hashes[at] != 0 && x.hashes[at] != hash {
		at = (at + 1) % uint64(len(x.hashes))
	}
	return &x.hashes[at]
}

func (x *index) start(text string) (word *uint64, bit uint64) {
	const goldenRatio = 0x9e3779b97f4a7c15
	first := uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24
	at, _ := bits.Mul64(first*goldenRatio, uint64(len(x.starts))*64)
	return &x.starts[at/64], 1 << (at % 64)
}

// appendMatches appends the longest value that starts at each place in text.
func (x *index) appendMatches(spans []span, text string) []span {
	for from := 0; from+shortest <= len(text); from++ {
		word, bit := x.start(text[from:])
		if *word&bit == 0 {
			continue
		}
		for _, length := range slices.Backward(x.lengths) {
			if from+length <= len(text) && *x.slot(maphash.String(x.seed, text[from:from+length]) | 1) != 0 {
				spans = append(spans, span{from, from + length})
				break
			}
		}
	}
	return spans
}
