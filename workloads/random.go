package workloads

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// randomFor returns a random source that is independent of those for any other purpose or name.
func randomFor(seed uint64, purpose, name string) *rand.Rand {
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, seed), purpose+"\x00"+name...))
	return rand.New(rand.NewPCG(binary.BigEndian.Uint64(sum[:8]), binary.BigEndian.Uint64(sum[8:16])))
}

// permutation shuffles the numbers below size without storing them. It is a Feistel
// network over the next even power of two, applied again until the result is in range.
type permutation struct {
	size      uint64
	halfBits  int
	roundKeys [8]uint64
}

func newPermutation(size int64, random *rand.Rand) *permutation {
	// Narrower halves mix too little for small catalogs to be sampled evenly.
	const minHalfBits = 4
	p := &permutation{size: uint64(size), halfBits: max(minHalfBits, (bits.Len64(uint64(size))+1)/2)}
	for i := range p.roundKeys {
		p.roundKeys[i] = random.Uint64()
	}
	return p
}

// at returns the number at the given position, which must be below size.
func (p *permutation) at(position int64) int64 {
	mask := uint64(1)<<p.halfBits - 1
	for n := uint64(position); ; {
		left, right := n>>p.halfBits, n&mask
		for _, key := range &p.roundKeys {
			left, right = right, left^(scramble(right+key)&mask)
		}
		n = left<<p.halfBits | right
		if n < p.size {
			return int64(n)
		}
	}
}

// scramble is the output function of SplitMix64.
func scramble(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}
