package target

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

const (
	// bodyWays is how many bodies share a set of the table.
	bodyWays = 8
	// entryOverhead is about what an entry takes beside its answers.
	entryOverhead = 48
)

// BodyTable has what was read from earlier bodies. It takes no lock, and does not keep the bodies.
// Which of them it knows is a matter of chance, and changes only how long a reply takes to read.
type BodyTable struct {
	// sets makes them when they are first needed, which for small replies is never.
	sets     func() []bodySet
	maxBytes int64
	held     atomic.Int64
	// turn picks the way to give up next.
	turn atomic.Uint32
}

// NewBodyTable has room for about so many bodies, and so many bytes of what was read from them.
func NewBodyTable(bodies int, maxBytes int64) *BodyTable {
	return &BodyTable{maxBytes: maxBytes, sets: sync.OnceValue(func() []bodySet { return make([]bodySet, max(bodies/bodyWays, 1)) })}
}

// bodySet gives a body a tag when it first comes, and as a rule an entry only when it comes again. So pages that never repeat take no memory.
// A tag is a hint: two requests may race to fill one way, and only the key in the entry says whose that is.
type bodySet struct {
	tags    [bodyWays]atomic.Uint32
	entries [bodyWays]atomic.Pointer[bodyEntry]
}

// bodyEntry never changes once it is in the table.
type bodyEntry struct {
	key     bodyKey
	answers string
}

func (e *bodyEntry) size() int64 {
	if e == nil {
		return 0
	}
	return entryOverhead + int64(len(e.answers))
}

// bodyKey is two hashes under separate random seeds. At 128 bits, a million million replies have less than one chance in 10^20
// of meeting another's key in the table. Comparing bytes instead would mean keeping them: 5.7 GB for 100,000 pages of 57 KB.
type bodyKey [2]uint64

// keyOf takes in the two headers that change what the bytes mean: the encoding, and the type with its character set.
func keyOf(seeds [2]maphash.Seed, body, encoding []byte, contentType string) bodyKey {
	// Comparable hashes a string in one pass, and so is several times quicker than maphash.Bytes.
	all := struct{ body, encoding, contentType string }{nocopy.String(body), nocopy.String(encoding), contentType}
	return bodyKey{maphash.Comparable(seeds[0], all), maphash.Comparable(seeds[1], all)}
}

// find returns the place of a body's entry, which may be empty or another's. A new body is given a place.
func (t *BodyTable) find(key bodyKey) (at *atomic.Pointer[bodyEntry], isNew bool) {
	sets := t.sets()
	set, tag := &sets[key[0]%uint64(len(sets))], uint32(key[1])|1
	for way := range set.tags {
		if set.tags[way].Load() == tag {
			return &set.entries[way], false
		}
	}
	way := set.leastUseful(t.turn.Add(1))
	t.put(&set.entries[way], nil)
	set.tags[way].Store(tag)
	return &set.entries[way], true
}

// leastUseful prefers a way that was never used, and then one whose body came only once.
func (s *bodySet) leastUseful(turn uint32) uint32 {
	chosen := turn % bodyWays
	for i := range uint32(bodyWays) {
		way := (turn + i) % bodyWays
		if s.tags[way].Load() == 0 {
			return way
		}
		if s.entries[way].Load() == nil {
			chosen = way
		}
	}
	return chosen
}

func (t *BodyTable) put(at *atomic.Pointer[bodyEntry], entry *bodyEntry) {
	if at.Load() != entry {
		t.held.Add(entry.size() - at.Swap(entry).size())
	}
}

// store drops other entries, in turn, until all fit.
func (t *BodyTable) store(at *atomic.Pointer[bodyEntry], entry *bodyEntry) {
	t.put(at, entry)
	sets := t.sets()
	for tries := len(sets) * bodyWays; tries > 0 && t.held.Load() > t.maxBytes; tries-- {
		turn := t.turn.Add(1)
		t.put(&sets[turn/bodyWays%uint32(len(sets))].entries[turn%bodyWays], nil)
	}
}
