package fit

import "slices"

// HitRatio is the share of reads of existing keys that an LRU cache, empty at first and without expiry, would hit.
type HitRatio struct {
	Entries int64   `json:"entries"`
	Ratio   float64 `json:"ratio"`
}

// lruStack measures stack distances: a read hits in any cache that holds as many keys as were
// read since its key last was. A Fenwick tree over the order of reads counts those.
type lruStack struct {
	order  []*key
	tree   []int64
	weight int64
	// hits[i] counts the reads that need a cache larger than sizes[i-1], but no larger than sizes[i].
	sizes, hits []int64
}

func newLRUStack() *lruStack {
	s := &lruStack{}
	for size := int64(1); size < 1e12; size *= 10 {
		s.sizes = append(s.sizes, size, 2*size, 5*size)
	}
	s.hits = make([]int64, len(s.sizes)+1)
	return s
}

func (s *lruStack) touch(k *key) {
	if k.place > 0 {
		distance := s.weight + 1
		for i := k.place; i > 0; i -= i & -i {
			distance -= s.tree[i]
		}
		size, _ := slices.BinarySearch(s.sizes, distance)
		s.hits[size] += k.weight
		s.change(k.place, -k.weight)
		s.order[k.place-1] = nil
	}
	if len(s.order)+1 >= len(s.tree) {
		s.compact()
	}
	s.push(k)
}

func (s *lruStack) push(k *key) {
	s.order = append(s.order, k)
	k.place = len(s.order)
	s.change(k.place, k.weight)
}

func (s *lruStack) change(place int, by int64) {
	s.weight += by
	for i := place; i < len(s.tree); i += i & -i {
		s.tree[i] += by
	}
}

// compact closes the gaps that repeated reads left, so that memory follows keys and not reads.
func (s *lruStack) compact() {
	live := slices.DeleteFunc(s.order, func(k *key) bool { return k == nil })
	s.order, s.tree, s.weight = live[:0], make([]int64, 3*len(live)+1024), 0
	for _, k := range live {
		s.push(k)
	}
}

// ratios goes up to the first size that holds every key. A sample says little of a cache that holds few of its keys.
func (s *lruStack) ratios(reads float64, sampling int64) []HitRatio {
	ratios := []HitRatio{}
	var hits int64
	for i, size := range s.sizes {
		hits += s.hits[i]
		if reads > 0 && (size >= 10*sampling || size >= s.weight) {
			ratios = append(ratios, HitRatio{size, min(1, float64(hits)/reads)})
		}
		if size >= s.weight {
			break
		}
	}
	return ratios
}
