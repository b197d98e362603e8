package results

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"time"
)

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

func (c *Cell) merge(part Cell) {
	c.Add(part.Counts)
	c.Latency, c.Service, c.Lag = c.Latency.plus(part.Latency), c.Service.plus(part.Service), c.Lag.plus(part.Lag)
}

func compareCells(a, b Cell) int { return cmp.Or(cmp.Compare(a.At, b.At), a.Workload-b.Workload) }

func compareLeaks(a, b Leak) int {
	return cmp.Or(cmp.Compare(a.First, b.First), a.Workload-b.Workload, a.Rule-b.Rule, cmp.Compare(a.Viewer, b.Viewer), cmp.Compare(a.Owner, b.Owner))
}

// compareSightings keeps those of one key and route together, in order of appearance.
func compareSightings(a, b Sighting) int {
	if byPlace := cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Route, b.Route), cmp.Compare(a.FirstEnd, b.FirstEnd)); byPlace != 0 {
		return byPlace
	}
	flags := func(s Sighting) int64 { return one(s.Value.Absent) + 2*one(s.Version.Known) + 4*one(s.Overflow) }
	return cmp.Or(cmp.Compare(a.Value.Text, b.Value.Text), cmp.Compare(a.Version.Number, b.Version.Number), cmp.Compare(flags(a), flags(b)))
}

// reconcile takes the order of arrival out of a recording of many workers, and adds what no one of them could see.
func (r *Recording) reconcile() {
	slices.SortFunc(r.Workers, func(a, b Worker) int { return cmp.Compare(a.Index, b.Index) })
	slices.SortFunc(r.Leaks, compareLeaks)
	slices.SortFunc(r.Sightings, compareSightings)
	for rest := r.Sightings; len(rest) > 0; {
		n := sort.Search(len(rest), func(i int) bool { return rest[i].Key != rest[0].Key || rest[i].Route != rest[0].Route })
		relate(rest[:n])
		rest = rest[n:]
	}
}

// relate dates the changes between the values of one key and route, where the read before
// was one worker's and the read after another's.
//
// Only each value's first and last reads are known. So Replaced can be later than one process
// would have found, or missing, but never earlier: that would credit a cache with a fault's eviction.
func relate(values []Sighting) {
	byFirst := slices.SortedFunc(slices.Values(values), func(a, b Sighting) int { return cmp.Compare(a.FirstSent, b.FirstSent) })
	for i := len(byFirst) - 2; i >= 0; i-- {
		byFirst[i].FirstEnd = min(byFirst[i].FirstEnd, byFirst[i+1].FirstEnd)
	}
	lastReads := make([]time.Duration, len(values))
	for i := range values {
		lastReads[i] = values[i].LastSent
	}
	slices.Sort(lastReads)
	for i := range values {
		s := &values[i]
		if next := sort.Search(len(byFirst), func(j int) bool { return byFirst[j].FirstSent > s.LastSent }); next < len(byFirst) {
			s.Replaced = earliestSet(s.Replaced, byFirst[next].FirstEnd)
		}
		if before, _ := slices.BinarySearch(lastReads, s.LastSent); before > 0 {
			s.Resumed = max(s.Resumed, lastReads[before-1], s.FirstSent)
		}
	}
}

// earliestSet takes 0 for no time at all.
func earliestSet(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }
