package results

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"time"
)

// plus sums two valid histograms without unpacking them.
func (h Histogram) plus(other Histogram) Histogram {
	type bucket struct {
		index int
		count int64
	}
	var rest []bucket
	_ = other.each(func(index int, n int64) { rest = append(rest, bucket{index, n}) })
	sum, previous := Histogram{Max: max(h.Max, other.Max)}, 0
	put := func(b bucket) {
		sum.Buckets = binary.AppendUvarint(binary.AppendUvarint(sum.Buckets, uint64(b.index-previous)), uint64(b.count))
		previous = b.index
	}
	_ = h.each(func(index int, n int64) {
		for ; len(rest) > 0 && rest[0].index <= index; rest = rest[1:] {
			if rest[0].index == index {
				n += rest[0].count
			} else {
				put(rest[0])
			}
		}
		put(bucket{index, n})
	})
	for _, b := range rest {
		put(b)
	}
	return sum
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
