package model

import (
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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
	byChance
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
		return policy{name, byChance, name == shop.VolatileRandom}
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
	if m.policy.criterion == byChance {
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
