package paged

import (
	"encoding/binary"
	"iter"
	"sort"
	"time"
)

// List is a sequence of items that does not change. The zero value is empty.
type List[T any] struct {
	codec *Codec[T]
	// The items are those from "from" up to "to", in pages if there is a store, and otherwise in items.
	store    *Store
	pages    []pageRef
	items    []T
	from, to int
}

// pageRef is all that stays in memory of a page.
type pageRef struct {
	offset      int64
	size, count int32
	// first is the index of its first item in the list, and last the time of its last.
	first int
	last  time.Duration
}

// page is a run of items. Each is its time, its size and its fields.
type page struct {
	offset  int64
	text    []byte
	entries []entry
}

type entry struct {
	at         time.Duration
	start, end int32
}

func (p *page) findEntries() {
	next := 0
	for i := range p.entries {
		at, used := binary.Varint(p.text[next:])
		size, usedToo := binary.Uvarint(p.text[next+used:])
		start := next + used + usedToo
		next = start + int(size)
		p.entries[i] = entry{time.Duration(at), int32(start), int32(next)}
	}
}

func (p *page) fields(i int) []byte { return p.text[p.entries[i].start:p.entries[i].end] }

// Of wraps a slice, without a copy.
func Of[T any](codec *Codec[T], items []T) List[T] {
	return List[T]{codec: codec, items: items, to: len(items)}
}

// StoreOf is where lists that derive from l belong. It is nil if l is in memory.
func StoreOf[T any](l List[T]) *Store { return l.store }

// Items returns the slice of a list that has no store.
func Items[T any](l List[T]) []T { return l.items[l.from:l.to] }

// Len is the number of items.
func (l List[T]) Len() int { return l.to - l.from }

// Slice returns the items from index i up to, but not including, j.
func (l List[T]) Slice(i, j int) List[T] {
	l.from, l.to = l.from+i, l.from+j
	return l
}

// Item returns the one at an index below Len.
func (l List[T]) Item(i int) T {
	i += l.from
	if l.store == nil {
		return l.items[i]
	}
	ref := &l.pages[l.pageOf(i)]
	var u unpacker[T]
	return *u.unpack(l.codec, l.store.load(ref).fields(i-ref.first))
}

func (l List[T]) pageOf(i int) int {
	return sort.Search(len(l.pages), func(p int) bool { return l.pages[p].first > i }) - 1
}

// unpacker has room for one item.
type unpacker[T any] struct {
	coder Coder
	item  T
}

func (u *unpacker[T]) unpack(codec *Codec[T], fields []byte) *T {
	u.coder = Coder{text: fields, unpacking: true}
	codec.Fields(&u.coder, &u.item)
	return &u.item
}

// All yields the items in order. One must not be changed, and only a copy may be kept.
func (l List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if l.store != nil {
			l.eachStored(yield)
			return
		}
		for i := l.from; i < l.to; i++ {
			if !yield(&l.items[i]) {
				return
			}
		}
	}
}

func (l List[T]) eachStored(yield func(*T) bool) {
	if l.from >= l.to {
		return
	}
	var u unpacker[T]
	for i, number := l.from, l.pageOf(l.from); i < l.to; number++ {
		ref := &l.pages[number]
		p := l.store.load(ref)
		for ; i < min(l.to, ref.first+len(p.entries)); i++ {
			if !yield(u.unpack(l.codec, p.fields(i-ref.first))) {
				return
			}
		}
	}
}

// FirstFrom returns the index of the first item at or after a moment, or Len. The list must be in order of time.
func (l List[T]) FirstFrom(at time.Duration) int {
	if l.store == nil {
		return sort.Search(l.Len(), func(i int) bool { return l.codec.Time(&l.items[l.from+i]) >= at })
	}
	number := sort.Search(len(l.pages), func(p int) bool { return l.pages[p].last >= at })
	if number == len(l.pages) {
		return l.Len()
	}
	ref := &l.pages[number]
	entries := l.store.load(ref).entries
	i := ref.first + sort.Search(len(entries), func(i int) bool { return entries[i].at >= at })
	return min(max(i, l.from), l.to) - l.from
}

// Between returns the items from one moment up to, but not including, another. The list must be in order of time.
func (l List[T]) Between(from, to time.Duration) List[T] {
	first := l.FirstFrom(from)
	return l.Slice(first, max(first, l.FirstFrom(to)))
}

// Err is not nil if some items could not be read back from their file, and so seemed empty.
func (l List[T]) Err() error {
	if l.store == nil {
		return nil
	}
	return l.store.Err()
}
