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
	// MaxEntries is split evenly among the shards, and ShardMemory is each one's bytes. 0 is unlimited.
	MaxEntries, ShardMemory int64
	// Shards is 0 if it is not known where keys go, which counts as one shard.
	Shards  int
	ShardOf func(id string) int
	// Ceiling is the most queries a second that the database answers if each takes QueryTime; 0 if that is not known.
	Ceiling   float64
	QueryTime time.Duration
	// Entries are what a page looks up. If there are none, it is one entry with the TTL, ShardOf and QueryTime above.
	Entries []Entry
	// Copies has the ids that are cached under several names, which end in #0, #1 and so on.
	Copies map[string]int

	Hardware
}

// Entry is one of the cache entries that each read looks up.
type Entry struct {
	TTL, QueryTime time.Duration
	// Sent is the bytes that a hit returns, and Stored the memory that it takes.
	Sent, Stored int64
	ShardOf      func(id string) int
}

// filledIn has at least one shard and one entry.
func (s System) filledIn() System {
	if s.Shards == 0 {
		s.Shards, s.ShardOf = 1, func(string) int { return 0 }
	}
	if len(s.Entries) == 0 {
		s.Entries = []Entry{{TTL: s.TTL, QueryTime: s.QueryTime, ShardOf: s.ShardOf}}
	}
	return s
}

// room is what one shard holds, in the unit of kind.space.
func (s System) room() float64 {
	switch {
	case s.ShardMemory > 0:
		return float64(s.ShardMemory)
	case s.MaxEntries > 0:
		return float64(s.MaxEntries) / float64(s.Shards)
	}
	return math.Inf(1)
}

// kind is what the keys of one entry have in common, or those of ids that do not exist.
type kind struct {
	ttl, queryTime, sent float64
	// space is bytes if the shards' memory is given, and otherwise 1.
	space float64
	// cost is how many of the Ceiling's queries one of its own is worth.
	cost   float64
	absent bool
}

func (s System) kindOf(e Entry) *kind {
	k := &kind{ttl: seconds(e.TTL), queryTime: e.QueryTime.Seconds(), sent: float64(e.Sent), space: 1, cost: 1}
	if s.ShardMemory > 0 {
		k.space = float64(e.Stored)
	}
	if s.QueryTime > 0 {
		k.cost = k.queryTime / s.QueryTime.Seconds()
	}
	return k
}

// absentKind is the kind of an id that does not exist. The first entry's query finds that out, and no other is sent.
func (s System) absentKind(entry int) *kind {
	const markerBytes = 128
	k := &kind{}
	if entry == 0 {
		k = s.kindOf(Entry{TTL: s.AbsentTTL, QueryTime: s.Entries[0].QueryTime, Stored: markerBytes})
	}
	k.absent = true
	return k
}

// Prediction is what a load does to a system. Rates are per second.
type Prediction struct {
	// HitRatio is of the lookups of existing keys, in the steady state.
	HitRatio float64
	// Queries is the steady rate of misses, those of absent keys included. Work is the same in the Ceiling's queries.
	Queries, Work float64
	Entries       float64
	// Evicts is set if any shard is full.
	Evicts bool
	Shards []Shard
	Cold   Cold
}

// Shard is one shard's part of a prediction.
type Shard struct {
	// Reads counts each entry of a page.
	Reads float64
	// QueriesIfLost and WorkIfLost are the rate on the database while all of this shard's reads go there.
	QueriesIfLost, WorkIfLost float64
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
	system = system.filledIn()
	var p Prediction
	var shards []shard
	var existing, hits float64
	for _, asked := range spread(load, catalog, system) {
		s := shard{traffic: asked}.within(system.room())
		var own Shard
		for _, g := range s.novel {
			own.Reads += g.rate
			if g.queried() {
				p.Queries, p.Work = p.Queries+g.rate, p.Work+g.rate*g.cost
			}
		}
		for _, g := range s.groups {
			rate, missed := g.keys*g.rate, missRatio(g.rate, g.ttl, s.idle)
			own.Reads += rate
			if g.queried() {
				p.Queries, p.Work = p.Queries+rate*missed, p.Work+rate*missed*g.cost
				own.QueriesIfLost, own.WorkIfLost = own.QueriesIfLost+rate*(1-missed), own.WorkIfLost+rate*(1-missed)*g.cost
			}
			if !g.absent {
				existing, hits = existing+rate, hits+rate*(1-missed)
			}
		}
		shards, p.Shards = append(shards, s), append(p.Shards, own)
		p.Entries, p.Evicts = p.Entries+s.held(each), p.Evicts || !math.IsInf(s.idle, 1)
	}
	for i := range p.Shards {
		p.Shards[i].QueriesIfLost += p.Queries
		p.Shards[i].WorkIfLost += p.Work
	}
	if existing > 0 {
		p.HitRatio = hits / existing
	}
	p.Cold = coldStart(shards, p.Work, system.Ceiling)
	return p
}

// queried is false for the later entries of an id that does not exist.
func (k *kind) queried() bool { return k.space > 0 }

// A weight says how much a key of some kind counts in a sum.
type weight func(*kind) float64

func bySpace(k *kind) float64 { return k.space }
func byCost(k *kind) float64  { return k.cost }
func each(k *kind) float64    { return min(k.space, 1) }

func coldStart(shards []shard, steady, ceiling float64) Cold {
	after := func(at float64, by weight) (rate, misses float64) {
		for _, s := range shards {
			r, m := s.cold(at, by)
			rate, misses = rate+r, misses+m
		}
		return rate, misses
	}
	var cold Cold
	_, cold.FirstSecond = after(1, each)
	switch opening, _ := after(0, byCost); {
	case ceiling == 0 || opening <= ceiling:
	case steady >= ceiling:
		cold.Over, cold.AtCeiling = clock.Forever, clock.Forever
	default:
		over := firstTime(func(at float64) bool {
			rate, _ := after(at, byCost)
			return rate <= ceiling
		})
		// A full pool answers a fair sample of the misses, so the cache passes
		// through the same states, and only takes longer to make the same fills.
		_, fills := after(over, byCost)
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
	// idle is Che's characteristic time: how long an unread entry escapes eviction.
	idle float64
}

// held sums up what the shard holds in the steady state.
func (s shard) held(by weight) (total float64) {
	for _, g := range s.novel {
		total += by(g.kind) * g.rate * min(g.ttl, s.idle)
	}
	for _, g := range s.groups {
		total += by(g.kind) * g.keys * (1 - missRatio(g.rate, g.ttl, s.idle))
	}
	return total
}

// within returns the shard with the idle time at which it holds no more than it has room for.
func (s shard) within(room float64) shard {
	s.idle = math.Inf(1)
	if !math.IsInf(room, 1) && s.held(bySpace) > room {
		s.idle = firstTime(func(idle float64) bool {
			s.idle = idle
			return s.held(bySpace) >= room
		})
	}
	return s
}

// cold gives the rate of misses at a time after the shard was emptied, and their number until then.
// Until its entry can first expire or be evicted, a key misses only once; from then on it is steady.
func (s shard) cold(at float64, by weight) (rate, misses float64) {
	for _, g := range s.novel {
		rate, misses = rate+by(g.kind)*g.rate, misses+by(g.kind)*g.rate*at
	}
	for _, g := range s.groups {
		keys, settled := by(g.kind)*g.keys, min(g.ttl, s.idle)
		read := -math.Expm1(-g.rate * min(at, settled))
		misses += keys * read
		if at < settled {
			rate += keys * g.rate * (1 - read)
			continue
		}
		steady := keys * g.rate * missRatio(g.rate, g.ttl, s.idle)
		rate, misses = rate+steady, misses+steady*(at-settled)
	}
	return rate, misses
}

// firstTime finds when a condition starts to hold, to a millionth.
func firstTime(holds func(seconds float64) bool) float64 { return bisect(1e-9, 1e18, 1e-6, holds) }

// bisect halves the logarithm of the gap between a value at which a condition does not hold, and one at which it does.
func bisect(low, high, precision float64, holds func(float64) bool) float64 {
	for high > low*(1+precision) {
		middle := math.Sqrt(low * high)
		if holds(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
