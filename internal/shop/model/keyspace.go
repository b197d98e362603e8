package model

import (
	"container/heap"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// ref is an item's place in keyspace.items, which it keeps for life. 0 is no item.
type ref int32

// item fills one 64-byte line of the processor's cache, which is why the shop.Entry is taken apart.
type item struct {
	key     string
	product shop.Product
	expires time.Duration
	// used is when it was last read or written.
	used time.Duration
	// listed is its place in keyspace.expiring or keyspace.lasting.
	listed int32
	// older and newer are its neighbours in order of use, if the keyspace keeps that.
	older, newer ref
	kind         shop.EntryKind
	frequency    frequency
}

func (it *item) entry() shop.Entry { return shop.Entry{Kind: it.kind, Product: it.product} }

func (it *item) volatile() bool { return it.expires != clock.Forever }

// keyspace holds a server's items so that they can be found by key, at random, by
// expiry and by age. Nothing depends on the order of its map.
type keyspace struct {
	byKey map[string]ref
	// items[0] closes the ring of older and newer: its newer is the oldest item.
	items []item
	free  []ref
	// expiring is a heap of the items that have a TTL, soonest first; lasting has the others.
	expiring, lasting []ref
	// ordered keeps the ring, which costs every hit two more lines of memory.
	ordered bool
}

func newKeyspace(ordered bool) keyspace {
	return keyspace{byKey: map[string]ref{}, items: make([]item, 1), ordered: ordered}
}

func (k *keyspace) count() int { return len(k.byKey) }

// add stores an item whose key is not held.
func (k *keyspace) add(it item) {
	r := ref(len(k.items))
	if last := len(k.free) - 1; last >= 0 {
		r, k.free = k.free[last], k.free[:last]
		k.items[r] = it
	} else {
		k.items = append(k.items, it)
	}
	k.byKey[it.key] = r
	if !it.volatile() {
		k.items[r].listed, k.lasting = int32(len(k.lasting)), append(k.lasting, r)
	} else {
		k.items[r].listed, k.expiring = int32(len(k.expiring)), append(k.expiring, r)
		heap.Fix(byExpiry{k}, len(k.expiring)-1)
	}
	if k.ordered {
		k.link(r)
	}
}

func (k *keyspace) remove(r ref) {
	it := &k.items[r]
	if !it.volatile() {
		last := len(k.lasting) - 1
		moved := k.lasting[last]
		k.lasting[it.listed], k.items[moved].listed = moved, it.listed
		k.lasting = k.lasting[:last]
	} else {
		heap.Remove(byExpiry{k}, int(it.listed))
	}
	if k.ordered {
		k.unlink(r)
	}
	delete(k.byKey, it.key)
	*it, k.free = item{}, append(k.free, r)
}

// dropExpired stands for Valkey's background expiry, which leaves few dead keys in memory.
func (k *keyspace) dropExpired(now time.Duration) {
	for len(k.expiring) > 0 && k.items[k.expiring[0]].expires <= now {
		k.remove(k.expiring[0])
	}
}

// nth numbers the items from 0, those with a TTL first.
func (k *keyspace) nth(n int) ref {
	if n < len(k.expiring) {
		return k.expiring[n]
	}
	return k.lasting[n-len(k.expiring)]
}

// link makes r the newest item.
func (k *keyspace) link(r ref) {
	newest := k.items[0].older
	k.items[r].older, k.items[r].newer = newest, 0
	k.items[newest].newer, k.items[0].older = r, r
}

func (k *keyspace) unlink(r ref) {
	older, newer := k.items[r].older, k.items[r].newer
	k.items[older].newer, k.items[newer].older = newer, older
}

func (k *keyspace) oldest() ref { return k.items[0].newer }

// byExpiry is keyspace.expiring as a heap.Interface.
type byExpiry struct{ *keyspace }

func (h byExpiry) Len() int { return len(h.expiring) }

func (h byExpiry) Less(i, j int) bool {
	return h.items[h.expiring[i]].expires < h.items[h.expiring[j]].expires
}

func (h byExpiry) Swap(i, j int) {
	h.expiring[i], h.expiring[j] = h.expiring[j], h.expiring[i]
	h.items[h.expiring[i]].listed, h.items[h.expiring[j]].listed = int32(i), int32(j)
}

// Push does nothing: add appends for itself, since passing a ref as any would allocate.
func (byExpiry) Push(any) {}

func (h byExpiry) Pop() any {
	h.expiring = h.expiring[:len(h.expiring)-1]
	return nil
}
