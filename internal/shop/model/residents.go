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
	maxIdle     = 365 * 24 * time.Hour
)

// Resident is an entry that a warm cache has room for, with what eviction knows of its past use.
type Resident struct {
	shop.Preload
	// Idle is the time since it was last used.
	Idle time.Duration
	// Frequency is its LFU counter now.
	Frequency uint8
}

// Residents picks, for each shard, the preloads that the policy would have left in it. Each
// entry is given a random history from its read rate, and those that the policy would evict last stay.
// Entries that a job has just loaded all rank the same, so the most popular stay.
func Residents(config shop.CacheConfig, seed uint64, preloads iter.Seq[shop.Preload]) iter.Seq2[int, Resident] {
	return func(yield func(int, Resident) bool) {
		random, rule := rand.New(rand.NewPCG(seed, residentStream)), policyNamed(config.Policy)
		contenders := make([][]contender, config.Shards)
		for p := range preloads {
			shard, c := ShardOf(p.Key, config.Shards), drawContender(p, rule, random)
			if config.MaxEntries != 0 || rule.criterion == byExactRecency {
				contenders[shard] = append(contenders[shard], c)
			} else if !yield(shard, c.Resident) {
				return
			}
		}
		for shard, all := range contenders {
			kept := thatFit(all, config.ShardEntries(shard), rule, random)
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

// contender is an entry that competes for a place in a shard.
type contender struct {
	Resident
	// minStay is how many seconds a cache must keep its entries for this one to be there still.
	minStay float64
}

// priority counts before minStay. What a job has only just loaded has had no time to be evicted.
func (c *contender) priority() int {
	if c.Age == 0 {
		return math.MaxInt
	}
	return int(c.Frequency)
}

func drawContender(p shop.Preload, rule policy, random *rand.Rand) contender {
	c := contender{Resident: Resident{Preload: p, Frequency: lfuInitial}}
	if p.Rate == 0 || p.Age == 0 {
		return c
	}
	// Reads are a Poisson process, and the fill was one of them.
	c.minStay = min(random.ExpFloat64()/p.Rate, p.Age.Seconds(), maxIdle.Seconds())
	c.Idle = seconds(c.minStay)
	lasts := p.TTL == clock.Forever
	switch {
	case lasts && (rule.volatile || rule.criterion == never):
		// Nothing is evicted, so the entries that were read first fill the cache. The wait for
		// a first read has the same distribution as the time since the last, so the draw above serves.
	case rule.criterion == byFrequency:
		c.Frequency = uint8(drawFrequency(p.Rate, min(p.Age, c.Idle+countedPast), c.Idle, random))
	case rule.criterion != byRecency && rule.criterion != byExactRecency:
		// Use does not lengthen a stay here, so the odds of being held are rate × stay.
		// The draw is bounded by the TTL, which this entry is known to have survived.
		held := random.Float64() * (1 - 1/(1+p.Rate*(p.Age.Seconds()+p.TTL.Seconds())))
		c.minStay = held / (1 - held) / p.Rate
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

// thatFit returns the entries that fit, most recently used first.
func thatFit(all []contender, capacity int64, rule policy, random *rand.Rand) []contender {
	if capacity > 0 && int64(len(all)) > capacity {
		slices.SortStableFunc(all, func(a, b contender) int {
			return cmp.Or(cmp.Compare(b.priority(), a.priority()), cmp.Compare(a.minStay, b.minStay))
		})
		stay := all[capacity].minStay
		all = all[:capacity]
		for i := range all {
			// volatile-ttl takes the oldest, so none is older than the stay.
			if c := &all[i]; rule.criterion == byTTL && c.Rate > 0 && c.TTL != clock.Forever && c.Age.Seconds() > stay {
				c.TTL += c.Age - seconds(random.Float64()*stay)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b contender) int { return cmp.Compare(a.Idle, b.Idle) })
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
