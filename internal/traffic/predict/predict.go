// Package predict works out by arithmetic what a load does to a cache and its database.
// It sends nothing and draws nothing. docs/reference/simulation.md has the formulas and their assumptions.
package predict

import (
	"math"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/workloads"
)

// System is a cache-aside cache that evicts the least recently used entry, and its database.
type System struct {
	// TTL counts from an entry's fill. It is clock.Forever if entries do not expire.
	TTL time.Duration
	// AbsentTTL is how long the cache remembers that a key does not exist; 0 if it does not.
	AbsentTTL time.Duration
	// MaxEntries is split evenly among the shards; 0 is unlimited.
	MaxEntries int64
	// Shards is 0 if it is not known where keys go, which counts as one shard.
	Shards  int
	ShardOf func(id string) int
	// Ceiling is the most queries a second that the database answers; 0 if that is not known.
	Ceiling float64
}

// Prediction is what a load does to a system. Rates are per second.
type Prediction struct {
	// HitRatio is of the reads of existing keys, in the steady state.
	HitRatio float64
	// Queries is the steady rate of misses, those of absent keys included.
	Queries float64
	Entries float64
	// Evicts is set if any shard is full.
	Evicts bool
	Shards []Shard
	Cold   Cold
}

// Shard is one shard's part of a prediction.
type Shard struct {
	Reads float64
	// QueriesIfLost is the rate on the database while all of this shard's reads go there.
	QueriesIfLost float64
}

// Cold is what follows when the whole cache is emptied.
type Cold struct {
	// FirstSecond counts the misses in it, if each is filled at once.
	FirstSecond float64
	// Over is how long misses come faster than the ceiling, if each is still filled at once.
	// AtCeiling is the same if fills come only as fast as the ceiling. Both are 0
	// without a ceiling, and clock.Forever if the steady state is above it.
	Over, AtCeiling time.Duration
}

// Predict takes about as long for a billion keys as for a million.
func Predict(load Load, catalog *workloads.Catalog, system System) Prediction {
	if system.Shards == 0 {
		system.Shards, system.ShardOf = 1, func(string) int { return 0 }
	}
	room := math.Inf(1)
	if system.MaxEntries > 0 {
		room = float64(system.MaxEntries) / float64(system.Shards)
	}
	var p Prediction
	var shards []shard
	var existing, hits float64
	for _, asked := range spread(load, catalog, system) {
		s := shard{traffic: asked, ttl: seconds(system.TTL), absentTTL: seconds(system.AbsentTTL)}.within(room)
		reads, misses := s.uniqueAbsent, s.uniqueAbsent
		for _, g := range s.groups {
			rate, missed := g.keys*g.rate, missRatio(g.rate, s.ttlOf(g), s.idle)
			reads, misses = reads+rate, misses+rate*missed
			if !g.absent {
				existing, hits = existing+rate, hits+rate*(1-missed)
			}
		}
		shards, p.Shards = append(shards, s), append(p.Shards, Shard{Reads: reads, QueriesIfLost: reads - misses})
		p.Queries, p.Entries, p.Evicts = p.Queries+misses, p.Entries+s.entries(), p.Evicts || !math.IsInf(s.idle, 1)
	}
	for i := range p.Shards {
		p.Shards[i].QueriesIfLost += p.Queries
	}
	if existing > 0 {
		p.HitRatio = hits / existing
	}
	p.Cold = coldStart(shards, p.Queries, system.Ceiling)
	return p
}

func coldStart(shards []shard, steady, ceiling float64) Cold {
	after := func(at float64) (rate, misses float64) {
		for _, s := range shards {
			r, m := s.cold(at)
			rate, misses = rate+r, misses+m
		}
		return rate, misses
	}
	var cold Cold
	_, cold.FirstSecond = after(1)
	switch opening, _ := after(0); {
	case ceiling == 0 || opening <= ceiling:
	case steady >= ceiling:
		cold.Over, cold.AtCeiling = clock.Forever, clock.Forever
	default:
		over := firstTime(func(at float64) bool {
			rate, _ := after(at)
			return rate <= ceiling
		})
		// A full pool answers a fair sample of the misses, so the cache passes
		// through the same states, and only takes longer to make the same fills.
		_, fills := after(over)
		cold.Over, cold.AtCeiling = duration(over), duration(fills/ceiling)
	}
	return cold
}

func seconds(d time.Duration) float64 {
	if d == clock.Forever {
		return math.Inf(1)
	}
	return d.Seconds()
}

func duration(seconds float64) time.Duration {
	if seconds >= clock.Forever.Seconds() {
		return clock.Forever
	}
	return time.Duration(seconds * float64(time.Second))
}

// All times here are in seconds, and may be infinite.

// lifetime is how long an entry stays on average, if it is read rate times a second,
// expires ttl after its fill and is evicted once it has not been read for idle.
func lifetime(rate, ttl, idle float64) float64 {
	if ttl <= idle {
		return ttl
	}
	reads := rate * idle
	// The entry stays for idle. If it was read by then, the rest of its stay is taken as
	// exponential, with the mean that makes the whole exact where there is no TTL.
	rest := math.Expm1(reads)/rate - idle
	switch {
	case rest <= 0:
		return idle
	case math.IsInf(rest, 1): // never evicted
		return ttl
	}
	return idle - rest*math.Expm1((ttl-idle)*math.Expm1(-reads)/rest)
}

// missRatio follows from a key's cycle: one miss, then the hits of one lifetime.
func missRatio(rate, ttl, idle float64) float64 { return 1 / (1 + rate*lifetime(rate, ttl, idle)) }

// shard is traffic on a cache.
type shard struct {
	traffic
	ttl, absentTTL float64
	// idle is Che's characteristic time: how long an unread entry escapes eviction.
	idle float64
}

func (s shard) ttlOf(g group) float64 {
	if g.absent {
		return s.absentTTL
	}
	return s.ttl
}

// entries is how many the shard holds in the steady state.
func (s shard) entries() float64 {
	entries := s.uniqueAbsent * min(s.absentTTL, s.idle)
	for _, g := range s.groups {
		entries += g.keys * (1 - missRatio(g.rate, s.ttlOf(g), s.idle))
	}
	return entries
}

// within returns the shard with the idle time at which it holds no more than room entries.
func (s shard) within(room float64) shard {
	s.idle = math.Inf(1)
	if s.entries() > room {
		s.idle = firstTime(func(idle float64) bool {
			s.idle = idle
			return s.entries() >= room
		})
	}
	return s
}

// cold gives the rate of misses at a time after the shard was emptied, and their number until then.
// Until its entry can first expire or be evicted, a key misses only once; from then on it is steady.
func (s shard) cold(at float64) (rate, misses float64) {
	rate, misses = s.uniqueAbsent, s.uniqueAbsent*at
	for _, g := range s.groups {
		settled := min(s.ttlOf(g), s.idle)
		read := -math.Expm1(-g.rate * min(at, settled))
		misses += g.keys * read
		if at < settled {
			rate += g.keys * g.rate * (1 - read)
			continue
		}
		steady := g.keys * g.rate * missRatio(g.rate, s.ttlOf(g), s.idle)
		rate, misses = rate+steady, misses+steady*(at-settled)
	}
	return rate, misses
}

// firstTime finds when a condition starts to hold, to a millionth, by bisecting the logarithm.
func firstTime(holds func(seconds float64) bool) float64 {
	early, late := 1e-9, 1e18
	for late > early*(1+1e-6) {
		if middle := math.Sqrt(early * late); holds(middle) {
			late = middle
		} else {
			early = middle
		}
	}
	return late
}
