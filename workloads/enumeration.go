package workloads

import "math"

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

	return func(request *Request) {
		n := beyond
		if left > 0 {
			n = catalog.Len() + 1 + ring.at(place)
			place, left = (place+1)%size, left-1
		} else {
			beyond += takers
		}
		request.Rank, request.ID = 0, catalog.AppendID(request.ID[:0], n)
	}
}
