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

// entryBytes turns entries into memory, for limit-memory. Every entry has this size, and an empty server none.
const entryBytes = 128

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
	m.keyspace, m.pool, m.backlog.changes = newKeyspace(m.ordered), nil, nil
}

// peek finds a living item without using it.
func (m *memory) peek(key string, now time.Duration) ref {
	if r := m.byKey[key]; r != 0 && now < m.items[r].expires {
		return r
	}
	return 0
}

func (m *memory) get(key string, now time.Duration) shop.Entry {
	r := m.peek(key, now)
	if r == 0 {
		return shop.Entry{}
	}
	m.use(r, now)
	return m.items[r].entry()
}

func (m *memory) getWithTTL(key string, now time.Duration) (shop.Entry, time.Duration) {
	r := m.peek(key, now)
	if r == 0 {
		return shop.Entry{}, 0
	}
	m.use(r, now)
	it := &m.items[r]
	if !it.volatile() {
		return it.entry(), clock.Forever
	}
	return it.entry(), it.expires - now
}

// leaseHolder is the token of the lease on the key, or 0.
func (m *memory) leaseHolder(key string, now time.Duration) shop.Token {
	return shop.Token(m.get(shop.LeaseKey(key), now).Version)
}

// use notes the time even without a limit, since limit-memory may bring one.
func (m *memory) use(r ref, now time.Duration) {
	it := &m.items[r]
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
func (m *memory) set(key string, e shop.Entry, now, ttl time.Duration) error {
	m.dropExpired(now)
	fresh := item{key: key, kind: e.Kind, product: e.Product, expires: expiry(now, ttl), used: now, frequency: lfuInitial}
	held := m.byKey[key]
	if held == 0 {
		m.evictDownTo(m.capacity()-1, now)
	}
	if int64(m.count()) >= m.capacity() && m.evictable() == 0 {
		m.refused++
		return errFull
	}
	m.backlog.note(now, key, &m.items[held])
	if held != 0 {
		m.use(held, now)
		fresh.frequency = m.items[held].frequency
		m.remove(held)
	}
	m.add(fresh)
	return nil
}

func (m *memory) delete(key string, now time.Duration) {
	m.dropExpired(now)
	if r := m.byKey[key]; r != 0 {
		m.discard(r, now)
	}
}

func (m *memory) discard(r ref, now time.Duration) {
	m.backlog.note(now, m.items[r].key, &m.items[r])
	m.remove(r)
}

func (m *memory) capacity() int64 {
	if m.maxBytes == 0 {
		return math.MaxInt64
	}
	return m.maxBytes / entryBytes
}

// evictDownTo stops early if the policy allows no more.
func (m *memory) evictDownTo(count int64, now time.Duration) {
	for int64(m.count()) > count && m.evictable() > 0 {
		m.discard(m.victim(now), now)
		m.evicted++
	}
}

func (m *memory) limit(maxBytes int64, p policy, now time.Duration) {
	if p != m.policy {
		m.pool = nil
	}
	m.maxBytes, m.policy = maxBytes, p
	m.dropExpired(now)
	m.evictDownTo(m.capacity(), now)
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
	key   string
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
			it := &m.items[m.sample()]
			m.consider(candidate{it.key, m.score(it, now)})
		}
		for len(m.pool) > 0 {
			best := len(m.pool) - 1
			r := m.byKey[m.pool[best].key]
			m.pool = m.pool[:best]
			if r != 0 && (!m.policy.volatile || m.items[r].volatile()) {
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
