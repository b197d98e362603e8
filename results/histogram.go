package results

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Durations are kept in microseconds to two significant digits, which is within
// 0.8%. Three digits would cost seven times the memory for every open tick.
const (
	maxDuration       = time.Hour
	significantDigits = 2
)

// Histogram is an HdrHistogram of durations, packed for storage. The zero value is empty.
type Histogram struct {
	// Buckets holds pairs of unsigned varints: the distance from the previous
	// used index in the HdrHistogram's counts array, and the count there.
	Buckets []byte `json:"buckets"`
	// Max is the exact greatest duration.
	Max time.Duration `json:"max"`
}

// Distribution sums durations and histograms. The zero value is empty.
//
// It has HdrHistogram's buckets but its own counts, since the library gives those out only as a
// copy: a megabyte of garbage a second, whose page faults held up the schedule for milliseconds.
type Distribution struct {
	// counts ends at the last used bucket. Its spare capacity is all zeros.
	counts []int64
	total  int64
	max    time.Duration
}

// bucketFloors maps an index in the counts array to the least value counted there.
var bucketFloors = func() []int64 {
	full := hdrhistogram.New(1, maxDuration.Microseconds(), significantDigits)
	_ = full.RecordValue(maxDuration.Microseconds()) // in range by construction
	var floors []int64
	for _, bar := range full.Distribution() {
		floors = append(floors, bar.From)
	}
	return floors
}()

// bucketOf inverts bucketFloors: the first 256 values have a bucket each, and every doubling adds 128.
func bucketOf(microseconds int64) int {
	doublings := bits.Len64(uint64(microseconds) >> 8)
	return doublings<<7 + int(microseconds>>doublings)
}

// bucketLimits bounds the durations in a bucket. The last is open, and ends at the greatest duration.
func bucketLimits(index int, greatest time.Duration) (least, most time.Duration) {
	if index+1 < len(bucketFloors) {
		greatest = time.Duration(bucketFloors[index+1])*time.Microsecond - 1
	}
	return time.Duration(bucketFloors[index]) * time.Microsecond, greatest
}

// Record adds n durations of d. One of over an hour goes to the last bucket, but is exact in Max.
func (s *Distribution) Record(d time.Duration, n int64) {
	s.max = max(s.max, d)
	s.count(bucketOf(min(max(d, 0), maxDuration).Microseconds()), n)
}

func (s *Distribution) count(bucket int, n int64) {
	if bucket >= len(s.counts) {
		s.counts = slices.Grow(s.counts, bucket+1-len(s.counts))[:bucket+1]
	}
	s.counts[bucket] += n
	s.total += n
}

// Add adds all durations in h.
func (s *Distribution) Add(h Histogram) {
	s.max = max(s.max, h.Max)
	_ = h.each(s.count) // checked when it was read
}

// Count is the number of durations.
func (s *Distribution) Count() int64 { return s.total }

// Max is the exact greatest duration.
func (s *Distribution) Max() time.Duration { return s.max }

// Rank returns the limits between which the n-th shortest duration lies, counting from 1.
func (s *Distribution) Rank(n int64) (least, most time.Duration) {
	if n >= s.Count() {
		return s.max, s.max
	}
	for index, count := range s.counts {
		n -= count
		if n <= 0 && count > 0 {
			least, most = bucketLimits(index, s.max)
			return least, min(most, s.max)
		}
	}
	return least, most
}

// Percentile returns the upper limit of the p-th percentile, for p from 0 to 100.
func (s *Distribution) Percentile(p float64) time.Duration {
	_, most := s.Rank(NearestRank(p, s.Count()))
	return most
}

// NearestRank is the position, from 1, of the p-th percentile among n values.
func NearestRank(p float64, n int64) int64 {
	// In whole millionths: 99.9/100*10000 is just over 9990 in floating point.
	const whole = 1_000_000
	share := int64(p*whole/100 + 0.5)
	return max(1, (share*n+whole-1)/whole)
}

// Histogram packs the distribution.
func (s *Distribution) Histogram() Histogram {
	if s.Count() == 0 {
		return Histogram{}
	}
	packed, previous := Histogram{Max: s.max}, 0
	for index, count := range s.counts {
		if count > 0 {
			packed.Buckets = binary.AppendUvarint(packed.Buckets, uint64(index-previous))
			packed.Buckets = binary.AppendUvarint(packed.Buckets, uint64(count))
			previous = index
		}
	}
	return packed
}

// Reset empties the distribution and keeps its memory.
func (s *Distribution) Reset() {
	clear(s.counts)
	*s = Distribution{counts: s.counts[:0]}
}

// Over counts the durations that are known to be longer than d.
func (h Histogram) Over(d time.Duration) (count int64) {
	_ = h.each(func(index int, n int64) { // checked when it was read
		if bucketFloors[index] > d.Microseconds() {
			count += n
		}
	})
	return count
}

// Each visits the used buckets, shortest first, with the limits between which their durations lie.
func (h Histogram) Each(visit func(least, most time.Duration, count int64)) {
	_ = h.each(func(index int, n int64) { // checked when it was read
		least, most := bucketLimits(index, h.Max)
		visit(least, most, n)
	})
}

func (h Histogram) each(visit func(index int, count int64)) error {
	const maxCounted = 1 << 42
	index := uint64(0)
	for rest := h.Buckets; len(rest) > 0; {
		distance, used := binary.Uvarint(rest)
		count, usedToo := binary.Uvarint(rest[max(used, 0):])
		if used <= 0 || usedToo <= 0 {
			return errors.New("a histogram is cut short")
		}
		if distance >= uint64(len(bucketFloors))-index || count > maxCounted {
			return fmt.Errorf("a histogram has an impossible bucket after number %d", index)
		}
		index += distance
		visit(int(index), int64(count))
		rest = rest[used+usedToo:]
	}
	return nil
}

// plus sums two valid histograms without unpacking them. A leader spends most of its time here.
func (h Histogram) plus(other Histogram) Histogram {
	sum := Histogram{Max: max(h.Max, other.Max)}
	if size := max(len(h.Buckets), len(other.Buckets)); size > 0 {
		sum.Buckets = make([]byte, 0, size+size/8)
	}
	a, b := bucketCursor{rest: h.Buckets}, bucketCursor{rest: other.Buckets}
	a.advance()
	b.advance()
	for previous := uint64(0); min(a.index, b.index) != pastLastBucket; {
		index, count := min(a.index, b.index), uint64(0)
		if a.index == index {
			count += a.count
			a.advance()
		}
		if b.index == index {
			count += b.count
			b.advance()
		}
		sum.Buckets = binary.AppendUvarint(binary.AppendUvarint(sum.Buckets, index-previous), count)
		previous = index
	}
	return sum
}

const pastLastBucket = math.MaxUint64

// bucketCursor stands on one bucket of a packed histogram.
type bucketCursor struct {
	rest         []byte
	index, count uint64
}

func (c *bucketCursor) advance() {
	distance, used := binary.Uvarint(c.rest)
	count, usedToo := binary.Uvarint(c.rest[max(used, 0):])
	if used <= 0 || usedToo <= 0 {
		c.index = pastLastBucket
		return
	}
	c.rest, c.index, c.count = c.rest[used+usedToo:], c.index+distance, count
}
