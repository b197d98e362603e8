package fit

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	sketchSize = 1 << 22
	// A key is busy if it has busyReads among chunkReads consecutive reads, however rare it is otherwise.
	chunkReads = 8192
	busyReads  = 4
	maxBusy    = 2000
)

// survey is the first pass: it finds what the second needs to know in advance, in fixed memory.
type survey struct {
	keyed int64
	last  time.Duration
	// sketch counts reads by a few bits of the key's hash, so it never counts too few.
	sketch []uint32
	filled int
	// chunk counts the latest reads, and busy has each busy key's highest count in a chunk.
	chunk, busy map[uint64]int
}

func newSurvey() *survey {
	return &survey{sketch: make([]uint32, sketchSize), chunk: map[uint64]int{}, busy: map[uint64]int{}}
}

func (s *survey) add(r read) {
	s.last = r.at
	if len(r.id) == 0 {
		return
	}
	hash := xxhash.Sum64(r.id)
	s.sketch[hash%sketchSize]++
	if s.sketch[hash%sketchSize] == 1 {
		s.filled++
	}
	s.chunk[hash]++
	s.keyed++
	if s.keyed%chunkReads == 0 {
		s.closeChunk(2 * maxBusy)
	}
}

// closeChunk keeps only the busiest keys once there are more than limit.
func (s *survey) closeChunk(limit int) {
	for hash, count := range s.chunk {
		if count >= busyReads {
			s.busy[hash] = max(s.busy[hash], count)
		}
	}
	clear(s.chunk)
	if len(s.busy) <= limit {
		return
	}
	hashes := slices.SortedFunc(maps.Keys(s.busy), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(s.busy[b], s.busy[a]), cmp.Compare(a, b))
	})
	for _, hash := range hashes[maxBusy:] {
		delete(s.busy, hash)
	}
}

// share is at least the key's share of all reads.
func (s *survey) share(hash uint64) float64 {
	return float64(s.sketch[hash%sketchSize]) / float64(s.keyed)
}

// distinct estimates the number of keys by linear counting.
func (s *survey) distinct() float64 {
	return min(float64(s.keyed), -sketchSize*math.Log1p(-float64(s.filled)/sketchSize))
}
