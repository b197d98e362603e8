package model

import (
	"cmp"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

const (
	// countedPast is how much of an entry's past goes into its LFU counter.
	countedPast = 10 * time.Minute
	longestIdle = 365 * 24 * time.Hour
)

// Resident is an entry that a warm cache has room for, with the marks of its past use.
type Resident struct {
	shop.Preload
	// Idle is the time since it was last used.
	Idle time.Duration
	// Frequency is its LFU counter now.
	Frequency uint8
}

// Residents picks, for each shard, the preloads that the policy would have left in it. Each
// entry draws a past from its read rate, and those with the best claim to their place stay.
// Entries that a job has just loaded have equal claims, so the most popular stay.
func Residents(config shop.CacheConfig, seed uint64, preloads iter.Seq[shop.Preload]) iter.Seq2[int, Resident] {
	return func(yield func(int, Resident) bool) {
		random, rule := rand.New(rand.NewPCG(seed, residentStream)), policyNamed(config.Policy)
		claims := make([][]claim, config.Shards)
		for p := range preloads {
			shard, c := ShardOf(p.Key, config.Shards), drawClaim(p, rule, random)
			if config.MaxEntries != 0 || rule.criterion == byExactRecency {
				claims[shard] = append(claims[shard], c)
			} else if !yield(shard, c.Resident) {
				return
			}
		}
		for shard, all := range claims {
			kept := strongest(all, config.ShardEntries(shard), rule, random)
			// The hottest come first, in case a real server fills early; but exact-lru learns its order from the loading.
			if rule.criterion == byExactRecency {
				slices.Reverse(kept)
			}
			for _, c := range kept {
				if !yield(shard, c.Resident) {
					return
				}
			}
		}
	}
}

type claim struct {
	Resident
	// needs is the shortest stay, in seconds, that a cache could grant its entries and still hold this one.
	needs float64
}

// standing comes before needs. What a job has only just loaded has had no time to be evicted.
func (c *claim) standing() int {
	if c.Age == 0 {
		return math.MaxInt
	}
	return int(c.Frequency)
}

func drawClaim(p shop.Preload, rule policy, random *rand.Rand) claim {
	c := claim{Resident: Resident{Preload: p, Frequency: lfuInitial}}
	if p.Rate == 0 || p.Age == 0 {
		return c
	}
	// Reads are a Poisson process, and the fill was one of them.
	c.needs = min(random.ExpFloat64()/p.Rate, p.Age.Seconds(), longestIdle.Seconds())
	c.Idle = seconds(c.needs)
	lasts := p.TTL == clock.Forever
	switch {
	case lasts && (rule.volatile || rule.criterion == never):
		// The first to be read stay for good, and the wait for a first read is drawn as the time since the last.
	case rule.criterion == byFrequency:
		c.Frequency = uint8(drawFrequency(p.Rate, min(p.Age, c.Idle+countedPast), c.Idle, random))
	case rule.criterion != byRecency && rule.criterion != byExactRecency:
		// Use does not lengthen a stay here, so the odds of being held are rate × stay.
		// The draw is bounded by the TTL, which this entry is known to have survived.
		held := random.Float64() * (1 - 1/(1+p.Rate*(p.Age.Seconds()+p.TTL.Seconds())))
		c.needs = held / (1 - held) / p.Rate
	}
	return c
}

// drawFrequency plays the counter from an entry's fill to its last use, skipping the reads that leave it alone.
func drawFrequency(rate float64, age, idle time.Duration, random *rand.Rand) frequency {
	f, at := frequency(lfuInitial), -age
	for at < -idle {
		nextMinute := at - at%lfuDecayPeriod
		if nextMinute == at {
			nextMinute += lfuDecayPeriod
		}
		until := min(nextMinute, -idle)
		if wait := random.ExpFloat64() / (rate * f.chanceToGrow()); wait < (until - at).Seconds() {
			f, at = f+1, at+seconds(wait)
		} else {
			f, at = f.decayed(at, until), until
		}
	}
	if age > idle && random.Float64() < f.chanceToGrow() {
		f++
	}
	return f.decayed(-idle, 0)
}

// strongest returns the claims that fit, most recently used first.
func strongest(all []claim, room int64, rule policy, random *rand.Rand) []claim {
	if room > 0 && int64(len(all)) > room {
		slices.SortStableFunc(all, func(a, b claim) int {
			return cmp.Or(cmp.Compare(b.standing(), a.standing()), cmp.Compare(a.needs, b.needs))
		})
		stay := all[room].needs
		all = all[:room]
		for i := range all {
			// volatile-ttl takes the oldest, so none is older than the stay.
			if c := &all[i]; rule.criterion == byTTL && c.Rate > 0 && c.TTL != clock.Forever && c.Age.Seconds() > stay {
				c.TTL += c.Age - seconds(random.Float64()*stay)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b claim) int { return cmp.Compare(a.Idle, b.Idle) })
	return all
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * float64(time.Second))) }

// Load fills an empty cache with the preloads that it has room for, without letting time pass.
func (c *Cache) Load(preloads iter.Seq[shop.Preload]) {
	for index, r := range Residents(c.config, c.seed, preloads) {
		s, now := &c.shards[index], c.clock.Now()
		// An item's counter is as of its last use, so the decay since then is put back.
		counter := min(int64(r.Frequency)+ticks(now-r.Idle, now, lfuDecayPeriod), math.MaxUint8)
		if s.policy.criterion != byFrequency {
			counter = lfuInitial
		}
		s.mu.Lock()
		if held := s.byKey[r.Key]; held != 0 {
			s.remove(held)
		}
		s.add(item{
			key: r.Key, kind: r.Entry.Kind, product: r.Entry.Product,
			expires: expiry(now, r.TTL), used: now - r.Idle, frequency: frequency(counter),
		})
		s.mu.Unlock()
	}
}
