package paged

import "encoding/binary"

// pageSize weighs the cost of reading one item against the size of a list's index.
const pageSize = 16 << 10

// Builder makes a List, item by item.
type Builder[T any] struct {
	list List[T]
	// open is the page that is being filled, and text its bytes.
	open  pageRef
	text  []byte
	coder Coder
}

// NewBuilder begins a list in a store, or in memory if that is nil.
func NewBuilder[T any](store *Store, codec *Codec[T]) *Builder[T] {
	return &Builder[T]{list: List[T]{codec: codec, store: store}}
}

// Like begins a list of the same kind as another, in the same place.
func Like[T any](other List[T]) *Builder[T] { return NewBuilder(other.store, other.codec) }

// Add appends a copy of an item.
func (b *Builder[T]) Add(item *T) {
	l := &b.list
	l.to++
	if l.store == nil {
		l.items = append(l.items, *item)
		return
	}
	b.coder.text = b.coder.text[:0]
	l.codec.Fields(&b.coder, item)
	b.open.last = l.codec.Time(item)
	b.open.count++
	b.text = binary.AppendUvarint(binary.AppendVarint(b.text, int64(b.open.last)), uint64(len(b.coder.text)))
	b.text = append(b.text, b.coder.text...)
	if len(b.text) >= pageSize {
		b.closePage()
	}
}

func (b *Builder[T]) closePage() {
	if b.open.count == 0 {
		return
	}
	b.open.offset, b.open.size = b.list.store.add(b.text), int32(len(b.text))
	b.list.pages = append(b.list.pages, b.open)
	b.open, b.text = pageRef{first: b.list.to}, b.text[:0]
}

// List returns all that was added.
func (b *Builder[T]) List() List[T] {
	b.closePage()
	return b.list
}

// Filter returns the items of a list that keep is true of.
func Filter[T any](l List[T], keep func(*T) bool) List[T] {
	kept := Like(l)
	for item := range l.All() {
		if keep(item) {
			kept.Add(item)
		}
	}
	return kept.List()
}
