package paged

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// batchSize is how many items a Sorter sorts in memory.
const batchSize = 1024

// Sorter puts items in order of time, and keeps the order of equals. It sorts a batch at a time, and then merges the batches.
type Sorter[T any] struct {
	store   *Store
	codec   *Codec[T]
	batch   []T
	batches []List[T]
}

// NewSorter sorts in a store, or in memory if that is nil.
func NewSorter[T any](store *Store, codec *Codec[T]) *Sorter[T] {
	return &Sorter[T]{store: store, codec: codec}
}

// Add takes in a copy of an item.
func (s *Sorter[T]) Add(item *T) {
	if len(s.batch) == batchSize && s.store != nil {
		s.storeBatch()
	}
	s.batch = append(s.batch, *item)
}

func (s *Sorter[T]) storeBatch() {
	sorted := NewBuilder(s.store, s.codec)
	for item := range s.sortBatch() {
		sorted.Add(item)
	}
	s.batch, s.batches = s.batch[:0], append(s.batches, sorted.List())
}

// sortBatch sorts indexes, since items are large.
func (s *Sorter[T]) sortBatch() iter.Seq[*T] {
	order := make([]place, len(s.batch))
	for i := range order {
		order[i] = place{s.codec.Time(&s.batch[i]), i}
	}
	slices.SortFunc(order, place.compare)
	return func(yield func(*T) bool) {
		for _, p := range order {
			if !yield(&s.batch[p.index]) {
				return
			}
		}
	}
}

// place is a time, with an index that decides among equals.
type place struct {
	at    time.Duration
	index int
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.at, other.at), p.index-other.index)
}

// cursor stands on an item of a sorted batch. Its place has that item's time, and the batch's number.
type cursor struct {
	place
	pages []pageRef
	// page is nil until the merge reaches it, so that only batches which overlap take memory.
	page *page
	next int
}

// Sorted ends the sort, and yields the items as List.All does.
func (s *Sorter[T]) Sorted() iter.Seq[*T] {
	if len(s.batches) == 0 {
		return s.sortBatch()
	}
	s.storeBatch()
	return func(yield func(*T) bool) {
		var queue []*cursor
		for i, batch := range s.batches {
			queue = append(queue, &cursor{place: place{s.store.load(&batch.pages[0]).entries[0].at, i}, pages: batch.pages})
		}
		byPlace := func(a, b *cursor) int { return a.compare(b.place) }
		slices.SortFunc(queue, byPlace)
		var u unpacker[T]
		for len(queue) > 0 {
			c := queue[0]
			if c.page == nil {
				c.page = s.store.load(&c.pages[0])
			}
			if !yield(u.unpack(s.codec, c.page.fields(c.next))) {
				return
			}
			if !c.advance(s.store) {
				queue = queue[1:]
				continue
			}
			after, _ := slices.BinarySearchFunc(queue[1:], c, byPlace)
			copy(queue, queue[1:after+1])
			queue[after] = c
		}
	}
}

// advance is false at the end of the batch.
func (c *cursor) advance(store *Store) bool {
	c.next++
	if c.next == len(c.page.entries) {
		c.pages, c.page, c.next = c.pages[1:], nil, 0
		if len(c.pages) == 0 {
			return false
		}
		c.page = store.load(&c.pages[0])
	}
	c.at = c.page.entries[c.next].at
	return true
}
