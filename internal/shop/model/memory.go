package model

import (
	"errors"
	"math"
	"math/rand/v2"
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
