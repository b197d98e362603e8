package model

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

var errFull = errors.New("the cache shard is full, and its policy allows no eviction")

// memory is a shard's data, within its limit.
type memory struct {
	keyspace
	// maxBytes is 0 if there is no limit.
	maxBytes int64
	policy   policy
	samples  int
	pool     []candidate
	random   *rand.Rand
	backlog  backlog
	// listings has the rows of the entries that are listings, and of some that have gone.
	listings map[string][]shop.Product

	evicted, refused int64
}

func (m *memory) empty() {
	m.clear()
	m.pool, m.backlog.changes = nil, nil
}

// peek finds a living item without using it.
func (m *memory) peek(n name, now time.Duration) ref {
	r := m.find(n)
	if r == 0 || now >= m.item(r).expires {
		return 0
	}
	return r
}

func (m *memory) get(n name, now time.Duration) shop.Entry {
	found, _ := m.getWithTTL(n, now)
	return found
}

func (m *memory) getWithTTL(n name, now time.Duration) (shop.Entry, time.Duration) {
	r := m.peek(n, now)
	if r == 0 {
		return shop.Entry{}, 0
	}
	m.use(r, now)
	it := m.item(r)
	if !it.volatile() {
		return m.entry(r), clock.Forever
	}
	return m.entry(r), it.expires - now
}

// leaseOn names the lease on a key.
func leaseOn(key string) name { return name{key: shop.LeaseKey(key), part: noPart} }

// leaseHolder is the token of a lease, or 0.
func (m *memory) leaseHolder(lease name, now time.Duration) shop.Token {
	return shop.Token(m.get(lease, now).Version)
}

// use notes the time even without a limit, since limit-memory may bring one.
func (m *memory) use(r ref, now time.Duration) {
	it := m.item(r)
	if m.policy.criterion == byFrequency {
		it.frequency = it.frequency.decayed(it.used, now)
		if m.random.Float64() < it.frequency.chanceToGrow() {
			it.frequency++
		}
	}
	it.used = now
	if m.ordered {
		m.unlink(r)
		m.link(r)
	}
}

// set makes room first. Like Valkey, a shard that is full and cannot evict refuses even to overwrite.
func (m *memory) set(n name, e shop.Entry, now, ttl time.Duration) error {
	m.dropExpired(now)
	if !m.makeRoom(n, e, now) {
		m.refused++
		return errFull
	}
	fresh, held := record{entry: e, expires: expiry(now, ttl), used: now, frequency: lfuInitial}, m.find(n)
	m.backlog.note(now, n, m.record(held))
	if held != 0 {
		m.use(held, now)
		fresh.frequency = m.item(held).frequency
		m.remove(held)
	}
	m.add(n, fresh)
	return nil
}

// makeRoom evicts until the entry fits in place of what its name holds, and reports whether it may be stored.
func (m *memory) makeRoom(n name, e shop.Entry, now time.Duration) bool {
	if m.maxBytes == 0 {
		return true
	}
	needed, _ := m.table.sizeOf(n, e)
	if needed > m.maxBytes {
		return false
	}
	for m.evictable() > 0 {
		if m.usedBytes-m.bytes(m.find(n))+needed <= m.maxBytes {
			return true
		}
		m.evict(now)
	}
	return m.usedBytes+needed <= m.maxBytes
}

func (m *memory) delete(n name, now time.Duration) {
	m.dropExpired(now)
	if r := m.find(n); r != 0 {
		m.discard(r, now)
	}
}

func (m *memory) discard(r ref, now time.Duration) {
	m.backlog.note(now, m.name(r), m.record(r))
	m.remove(r)
}

func (m *memory) evict(now time.Duration) {
	m.discard(m.victim(now), now)
	m.evicted++
}

func (m *memory) overfull() bool { return m.maxBytes != 0 && m.usedBytes > m.maxBytes }

// limit evicts what no longer fits, as far as the policy allows.
func (m *memory) limit(maxBytes int64, p policy, now time.Duration) {
	if p != m.policy {
		m.pool = nil
	}
	m.maxBytes, m.policy = maxBytes, p
	m.dropExpired(now)
	for m.overfull() && m.evictable() > 0 {
		m.evict(now)
	}
}

func (m *memory) entries(now time.Duration) int64 {
	m.dropExpired(now)
	return int64(m.count())
}

func expiry(now, ttl time.Duration) time.Duration {
	if ttl == clock.Forever {
		return ttl
	}
	return now + ttl
}

// These are Valkey's: EVPOOL_SIZE, LRU_CLOCK_RESOLUTION, LFU_INIT_VAL, and the
// defaults of lfu-log-factor and lfu-decay-time.
const (
	poolSize       = 16
	lruResolution  = time.Second
	lfuInitial     = 5
	lfuLogFactor   = 10
	lfuDecayPeriod = time.Minute
)

// criterion is what makes an entry the next to go.
type criterion uint8

const (
	byRecency criterion = iota
	byExactRecency
	byFrequency
	atRandom
	byTTL
	never
)

type policy struct {
	name      string
	criterion criterion
	// volatile spares the entries that have no TTL.
	volatile bool
}

func policyNamed(name string) policy {
	switch name {
	case shop.VolatileLRU:
		return policy{name, byRecency, true}
	case shop.AllKeysLFU, shop.VolatileLFU:
		return policy{name, byFrequency, name == shop.VolatileLFU}
	case shop.AllKeysRandom, shop.VolatileRandom:
		return policy{name, atRandom, name == shop.VolatileRandom}
	case shop.VolatileTTL:
		return policy{name, byTTL, true}
	case shop.NoEviction:
		return policy{name, never, false}
	case shop.ExactLRU:
		return policy{name, byExactRecency, false}
	default:
		return policy{shop.AllKeysLRU, byRecency, false}
	}
}

// ticks is how often a clock of that resolution moves on between two moments, which may precede the start.
func ticks(from, to, resolution time.Duration) int64 {
	reading := func(t time.Duration) int64 {
		if t < 0 {
			t -= resolution - 1
		}
		return int64(t / resolution)
	}
	return reading(to) - reading(from)
}

// frequency is LFU's counter, which grows with the logarithm of an entry's use.
type frequency uint8

// decayed takes one off for each minute that began after the entry was used.
func (f frequency) decayed(used, now time.Duration) frequency {
	return f - frequency(min(ticks(used, now, lfuDecayPeriod), int64(f)))
}

// chanceToGrow is the probability that one more use adds one.
func (f frequency) chanceToGrow() float64 {
	if f == math.MaxUint8 {
		return 0
	}
	return 1 / float64(max(int(f)-lfuInitial, 0)*lfuLogFactor+1)
}

// candidate is an entry in the eviction pool. As in Valkey, it keeps the score that it
// had when it was sampled, and goes by name: it may since have been read, or replaced.
type candidate struct {
	name  name
	score int64
}

// evictable counts the entries that the policy may take, which come first in keyspace.nth.
func (m *memory) evictable() int {
	switch {
	case m.policy.criterion == never:
		return 0
	case m.policy.volatile:
		return len(m.expiring)
	default:
		return m.count()
	}
}

// victim picks the entry to evict. There must be an evictable one.
func (m *memory) victim(now time.Duration) ref {
	if m.policy.criterion == byExactRecency {
		return m.oldest()
	}
	if m.policy.criterion == atRandom {
		return m.sample()
	}
	for {
		for range max(m.samples, 1) {
			r := m.sample()
			m.consider(candidate{m.name(r), m.score(m.item(r), now)})
		}
		for len(m.pool) > 0 {
			best := len(m.pool) - 1
			r := m.find(m.pool[best].name)
			m.pool = m.pool[:best]
			if r != 0 && (!m.policy.volatile || m.item(r).volatile()) {
				return r
			}
		}
	}
}

func (m *memory) sample() ref { return m.nth(m.random.IntN(m.evictable())) }

// score is higher for an entry that should go sooner.
func (m *memory) score(it *item, now time.Duration) int64 {
	if m.policy.criterion == byFrequency {
		return -int64(it.frequency.decayed(it.used, now))
	}
	if m.policy.criterion == byTTL {
		return -it.expires.Milliseconds()
	}
	return ticks(it.used, now, lruResolution)
}

// consider keeps the pool in rising order of score. Among equals, the first to be sampled goes first.
func (m *memory) consider(c candidate) {
	place := 0
	for place < len(m.pool) && m.pool[place].score < c.score {
		place++
	}
	if len(m.pool) < poolSize {
		m.pool = slices.Insert(m.pool, place, c)
	} else if place > 0 {
		copy(m.pool, m.pool[1:place])
		m.pool[place-1] = c
	}
}
