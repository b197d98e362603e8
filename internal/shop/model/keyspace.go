package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// ref is an item's place in the table or, counting on from the table's end, in keyspace.extras.
// An item keeps it for life. 0 is no item.
type ref int32

// item is what eviction and expiry know of an entry. A large shop has tens of millions,
// so it is small, and has no pointer for the garbage collector to follow.
type item struct {
	expires time.Duration
	// used is when it was last read or written.
	used time.Duration
	// listed is its place in keyspace.expiring or keyspace.lasting.
	listed int32
	// slot is set only in the table. It is read without a lock, so nothing may assign a whole item there.
	slot      uint16
	content   content
	frequency frequency
}

func (it *item) volatile() bool { return it.expires != clock.Forever }

// content says where an item's entry is.
type content uint8

const (
	vacant content = iota
	// original is a copy of the product as it was before any write, which follows from its rank.
	original
	// spelledOut is any other entry. It is in keyspace.edited, or in the extra.
	spelledOut
)

// link has an item's neighbours in order of use.
type link struct{ older, newer ref }

// extra is an item whose key has no place in the table.
type extra struct {
	item
	link
	name  name
	entry shop.Entry
}

// record is all there is to an entry, apart from any keyspace. The zero record is no entry.
type record struct {
	entry         shop.Entry
	expires, used time.Duration
	frequency     frequency
}

// keyspace holds a server's items so that they can be found by name, at random, by
// expiry and by age. Nothing depends on the order of its maps.
type keyspace struct {
	table *table
	// edited has the entries in the table that are not originals.
	edited map[ref]shop.Entry
	extras []extra
	byKey  map[string]ref
	free   []ref
	// expiring lists the items that have a TTL, and lasting the others.
	expiring, lasting []ref
	deadlines         deadlines
	// ring closes the ring of links: its newer is the oldest item.
	ring link
	// ordered keeps the ring, which costs every hit three more fetches from memory.
	ordered   bool
	usedBytes int64
}

func newKeyspace(t *table, ordered bool) keyspace {
	return keyspace{table: t, edited: map[ref]shop.Entry{}, byKey: map[string]ref{}, ordered: ordered}
}

// clear gives the table's places back.
func (k *keyspace) clear() {
	for n := range k.count() {
		k.item(k.nth(n)).content = vacant
	}
	*k = newKeyspace(k.table, k.ordered)
}

func (k *keyspace) count() int { return len(k.expiring) + len(k.lasting) }

func (k *keyspace) inTable(r ref) bool { return int(r) < len(k.table.items) }

func (k *keyspace) extra(r ref) *extra { return &k.extras[int(r)-len(k.table.items)] }

func (k *keyspace) item(r ref) *item {
	if k.inTable(r) {
		return &k.table.items[r]
	}
	return &k.extra(r).item
}

// find returns the item that is held under a name, even if it has expired.
func (k *keyspace) find(n name) ref {
	switch {
	case n.place == 0:
		return k.byKey[n.key]
	case k.table.items[n.place].content == vacant:
		return 0
	}
	return n.place
}

func (k *keyspace) name(r ref) name {
	if k.inTable(r) {
		return k.table.nameAt(k.table.locate(r))
	}
	return k.extra(r).name
}

func (k *keyspace) entry(r ref) shop.Entry {
	switch {
	case !k.inTable(r):
		return k.extra(r).entry
	case k.table.items[r].content == spelledOut:
		return k.edited[r]
	}
	return k.table.original(r)
}

func (t *table) original(place ref) shop.Entry {
	rank, _ := t.locate(place)
	return shop.Entry{Kind: shop.Copy, Product: shop.Original(rank)}
}

func (k *keyspace) record(r ref) record {
	if r == 0 {
		return record{}
	}
	it := k.item(r)
	return record{k.entry(r), it.expires, it.used, it.frequency}
}

// add stores a record under a name that is not held.
func (k *keyspace) add(n name, added record) ref {
	added.entry.Lease = 0
	r, content := n.place, spelledOut
	switch {
	case r == 0:
		r = k.addExtra(n, added.entry)
	case added.entry == k.table.original(r):
		content = original
	default:
		k.edited[r] = added.entry
	}
	it := k.item(r)
	it.content, it.expires, it.used, it.frequency = content, added.expires, added.used, added.frequency
	list := k.listOf(it)
	it.listed, *list = int32(len(*list)), append(*list, r)
	k.deadlines.note(r, it.expires)
	if k.ordered {
		k.link(r)
	}
	stored, _ := k.table.sizeOf(n, added.entry)
	k.usedBytes += stored
	return r
}

func (k *keyspace) addExtra(n name, e shop.Entry) ref {
	r := ref(len(k.table.items) + len(k.extras))
	if last := len(k.free) - 1; last >= 0 {
		r, k.free = k.free[last], k.free[:last]
	} else {
		k.extras = append(k.extras, extra{})
	}
	*k.extra(r), k.byKey[n.key] = extra{name: n, entry: e}, r
	return r
}

func (k *keyspace) listOf(it *item) *[]ref {
	if it.volatile() {
		return &k.expiring
	}
	return &k.lasting
}

// bytes is the memory that an item takes, and 0 for no item.
func (k *keyspace) bytes(r ref) int64 {
	if r == 0 {
		return 0
	}
	stored, _ := k.table.sizeOf(k.name(r), k.entry(r))
	return stored
}

func (k *keyspace) remove(r ref) {
	k.usedBytes -= k.bytes(r)
	it := k.item(r)
	list := k.listOf(it)
	last := len(*list) - 1
	moved := (*list)[last]
	(*list)[it.listed], k.item(moved).listed = moved, it.listed
	*list = (*list)[:last]
	if k.ordered {
		k.unlink(r)
	}
	if !k.inTable(r) {
		delete(k.byKey, k.extra(r).name.key)
		*k.extra(r), k.free = extra{}, append(k.free, r)
	} else if it.content == spelledOut {
		delete(k.edited, r)
	}
	it.content = vacant
}

// nth numbers the items from 0, those with a TTL first.
func (k *keyspace) nth(n int) ref {
	if n < len(k.expiring) {
		return k.expiring[n]
	}
	return k.lasting[n-len(k.expiring)]
}

// refs lists the items in a slice of its own, so the caller may remove them as it goes.
func (k *keyspace) refs() []ref { return slices.Concat(k.expiring, k.lasting) }

// key spells out an item's name.
func (k *keyspace) key(r ref) string { return k.table.keyOf(k.name(r)) }

func (k *keyspace) neighbours(r ref) *link {
	switch {
	case r == 0:
		return &k.ring
	case k.inTable(r):
		return &k.table.links[r]
	}
	return &k.extra(r).link
}

// link makes r the newest item.
func (k *keyspace) link(r ref) {
	newest := k.ring.older
	*k.neighbours(r) = link{older: newest}
	k.neighbours(newest).newer, k.ring.older = r, r
}

func (k *keyspace) unlink(r ref) {
	was := *k.neighbours(r)
	k.neighbours(was.older).newer, k.neighbours(was.newer).older = was.newer, was.older
}

func (k *keyspace) oldest() ref { return k.ring.newer }

// reorder mends the ring after items were added out of their order of use. Of two
// that were used together, the one with the lower ref is the more popular, and counts as newer.
func (k *keyspace) reorder() {
	if !k.ordered {
		return
	}
	all := k.refs()
	slices.SortFunc(all, func(a, b ref) int { return cmp.Or(cmp.Compare(k.item(a).used, k.item(b).used), cmp.Compare(b, a)) })
	k.ring = link{}
	for _, r := range all {
		k.link(r)
	}
}
