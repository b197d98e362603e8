package model

import (
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/base/machine"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// noPart is the part of a key that is none of the page's entries.
const noPart = -1

// name is a key as the model knows it. Equal keys have equal names.
type name struct {
	// key is empty if the key has a place in the table, and place is 0 if it has none.
	key   string
	place ref
	// part is the key's index among the page's entries.
	part int32
}

// part is one of the page's entries.
type part struct {
	shop.KeyForm
	// family begins its keys in every release.
	family string
	// stored is the memory that a copy takes, and sent is what a hit on it returns.
	stored, sent int64
}

// table has a place for every entry of every product, whether it is cached or not, under the key that
// the first release gives it. Those are nearly all of a run's keys. They need no map and no string, and
// a page's entries lie side by side, so that a page costs about one fetch from main memory.
//
// All shards share the table. A place belongs to the shard that has its slot, and that shard's lock guards it.
type table struct {
	catalog shop.Catalog
	parts   []part
	// items[0] is not used.
	items []item
	// links is nil unless the shards keep their items in order of use.
	links []link
}

// stock gives the table its places. It hashes each key to its slot, once and for all.
func (t *table) stock(catalog shop.Catalog, ordered bool) {
	t.catalog, t.items = catalog, make([]item, 1+catalog.Len()*int64(len(t.parts)))
	machine.UseHugePages(t.items)
	if ordered {
		t.links = make([]link, len(t.items))
	}
	for rank := int64(1); rank <= catalog.Len(); rank++ {
		id := catalog.ID(rank)
		// The id begins each of its keys' hash tags, unless a brace in it ends the tag early.
		crc, endsTag := hashslot.Checksum(0, id), strings.Contains(id, "}")
		for i := range t.parts {
			p, it := &t.parts[i], &t.items[t.nameAt(rank, i).place]
			it.slot = hashslot.Checksum(crc, strings.TrimSuffix(p.Suffix, "}")) % hashslot.Count
			if endsTag {
				it.slot = uint16(hashslot.Of(p.Prefix + id + p.Suffix))
			}
		}
	}
}

func (t *table) nameAt(rank int64, part int) name {
	return name{place: ref(1 + (rank-1)*int64(len(t.parts)) + int64(part)), part: int32(part)}
}

// locate is the reverse of nameAt.
func (t *table) locate(place ref) (rank int64, part int) {
	parts := ref(len(t.parts))
	return int64((place-1)/parts) + 1, int((place - 1) % parts)
}

func (t *table) nameOf(key string) name {
	for i := range t.parts {
		id, begins := strings.CutPrefix(key, t.parts[i].Prefix)
		if !begins {
			continue
		}
		id, ends := strings.CutSuffix(id, t.parts[i].Suffix)
		if rank := t.rankOf(id); ends && rank != 0 {
			return t.nameAt(rank, i)
		}
	}
	return name{key: key, part: t.partOf(key)}
}

// rankOf is 0 for a product that has no places.
func (t *table) rankOf(id string) int64 {
	if t.catalog == nil {
		return 0
	}
	rank, exists := t.catalog.Rank(id)
	if !exists {
		return 0
	}
	return rank
}

// partOf also knows the keys of later releases, of split copies, and of versions, which begin as in "v3:product:".
func (t *table) partOf(key string) int32 {
	unversioned := strings.TrimPrefix(strings.TrimLeft(strings.TrimPrefix(key, "v"), "0123456789"), ":")
	for i := range t.parts {
		if family := t.parts[i].family; strings.HasPrefix(key, family) || strings.HasPrefix(unversioned, family) {
			return int32(i)
		}
	}
	return noPart
}

// keyOf is the reverse of nameOf.
func (t *table) keyOf(n name) string {
	if n.place == 0 {
		return n.key
	}
	rank, i := t.locate(n.place)
	return t.parts[i].Prefix + t.catalog.ID(rank) + t.parts[i].Suffix
}

func (t *table) slotOf(n name) int {
	if n.place == 0 {
		return hashslot.Of(n.key)
	}
	return int(t.items[n.place].slot)
}

// sizeOf is the memory that an entry takes, and what a read of it returns. Only a copy
// of a product that exists has its part's size: a lease, a tombstone or a "not found" is small.
func (t *table) sizeOf(n name, e shop.Entry) (stored, sent int64) {
	switch {
	case e.Kind == shop.Empty:
		return 0, 0
	case n.part == noPart || e.Kind != shop.Copy || !e.Exists():
		return shop.SmallEntryBytes, shop.SmallValueBytes
	}
	return t.parts[n.part].stored, t.parts[n.part].sent
}
