package workloads

import (
	"hash/crc32"
	"math"
)

// pickEnumerated keeps the run's enumerations apart. Patterns can overlap in any way,
// so where there is one, a hash of each id decides which of them may ask for it.
func (w Workload) pickEnumerated(options Options) picker {
	var pick picker
	patterns := w.drawsPattern(options.Catalog)
	if patterns {
		pick = w.pickMatching(options)
	} else {
		pick = pickAbsent(w.Name, options)
	}
	turn, takers := uint64(0), uint64(1)
	for _, other := range options.Workloads {
		if other.Type == Enumeration && other.Name != w.Name {
			takers++
			patterns = patterns || other.drawsPattern(options.Catalog)
			if other.Name < w.Name {
				turn++
			}
		}
	}
	if !patterns || takers == 1 {
		return pick
	}
	return func(request *Request) {
		pick(request)
		for scramble(uint64(crc32.ChecksumIEEE(request.ID)))%takers != turn {
			pick(request)
		}
	}
}

// roomToEnumerate is the number of ids that an enumeration has before they grow longer.
func (w Workload) roomToEnumerate(catalog *Catalog) int64 {
	if !w.drawsPattern(catalog) {
		return catalog.absentIDs()
	}
	ids, _ := w.language(catalog) // Validate has accepted it
	return int64(catalog.absentIn(ids))
}

// absentIDs counts the numbers after the last key that a target should still take for ids:
// those that fit the padding, or else a 32-bit column if the keys themselves easily do.
func (c *Catalog) absentIDs() int64 {
	if padded := int64(math.Pow10(c.width)) - 1; padded >= c.count {
		return padded - c.count
	}
	if c.count <= math.MaxInt32/2 {
		return math.MaxInt32 - c.count
	}
	return 999 * c.count
}

// pickAbsent never repeats an id. The seed shuffles the absent ids into a ring that all
// enumerations share. Each walks it from a place that its name fixes up to the next one's
// place, so another workload changes its ids only where the two would have met.
// Beyond that, they take turns at the numbers after the ring.
func pickAbsent(name string, options Options) picker {
	catalog := options.Catalog
	size := catalog.absentIDs()
	ring := newPermutation(size, randomFor(options.Seed, "absent ids", ""))
	placeOf := func(name string) int64 { return randomFor(options.Seed, "place", name).Int64N(max(size, 1)) }

	place, left := placeOf(name), size
	beyond, takers := catalog.Len()+size+1, int64(1)
	for _, other := range options.Workloads {
		if other.Type != Enumeration || other.Name == name {
			continue
		}
		takers++
		if other.Name < name {
			beyond++
		}
		// Of two that start in the same place, the first by name walks on.
		if distance := (placeOf(other.Name) - place + size) % max(size, 1); distance > 0 || other.Name < name {
			left = min(left, distance)
		}
	}

	next := options.Share.positions()
	return func(request *Request) {
		step := next()
		n := beyond + (step-left)*takers
		if step < left {
			n = catalog.Len() + 1 + ring.at((place+step)%size)
		}
		request.Rank, request.ID = 0, catalog.appendID(request.ID[:0], n)
	}
}
