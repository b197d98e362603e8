// Package predict works out by arithmetic what a load does to a cache and its database.
// It sends nothing and draws nothing. docs/predictions.md has the formulas and their assumptions.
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
