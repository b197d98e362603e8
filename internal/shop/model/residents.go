package model

import (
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

// ResidentsOf picks, for each shard of a real cache, the preloads that Load would leave in a model of it.
// The most popular come first, in case a real server fills early.
func ResidentsOf(of *shop.Config, seed uint64, preloads iter.Seq[shop.Preload]) iter.Seq2[int, Resident] {
	return func(yield func(int, Resident) bool) {
		config := of.Cache
		if config.MaxEntries == 0 && config.Memory == 0 {
			for p := range preloads {
				if !yield(ShardOf(p.Key, config.Shards), Resident{Preload: p, Frequency: lfuInitial}) {
					return
				}
			}
			return
		}
		all, model := slices.Collect(preloads), NewCache(clock.NewVirtual(), config).Seeded(seed).Stocking(of.PageEntries(), nil)
		model.Load(slices.Values(all))
		for _, p := range all {
			index := ShardOf(p.Key, config.Shards)
			s := model.shards()[index]
			held := s.record(s.find(model.table.nameOf(p.Key)))
			p.TTL = held.expires
			if held.entry.Kind != shop.Empty && !yield(index, Resident{p, -held.used, uint8(held.frequency.decayed(held.used, 0))}) {
				return
			}
		}
	}
}

// Load fills an empty cache, without letting time pass. Each entry is given a random history from its
// read rate, and those that the policy would evict last stay. Entries that a job has just loaded all
// rank the same, so the most popular stay. A preload without a key goes by its rank and part, which needs Stocking.
func (c *Cache) Load(preloads iter.Seq[shop.Preload]) {
	shards, now := c.shards(), c.clock.Now()
	defer lockAll(shards)()
	random, rule := rand.New(rand.NewPCG(c.seed, residentStream)), policyNamed(c.config.Policy)
	contests := make([]contest, len(shards))
	mayOverfill := c.mayOverfill()
	for p := range preloads {
		n := c.table.nameAt(p.Rank, p.Part)
		if p.Key != "" {
			n = c.table.nameOf(p.Key)
		}
		index := shardOfSlot(c.table.slotOf(n), len(shards))
		s, past := shards[index], drawHistory(&p, rule, random)
		if held := s.find(n); held != 0 {
			s.remove(held)
		}
		added := record{entry: p.Entry, expires: expiry(now, p.TTL), used: now - past.idle, frequency: lfuInitial}
		if rule.criterion == byFrequency {
			// An item's counter is as of its last use, so the decay since then is put back.
			added.frequency = frequency(min(int64(past.frequency)+ticks(added.used, now, lfuDecayPeriod), math.MaxUint8))
		}
		r := s.add(n, added)
		if mayOverfill {
			contests[index].enter(r, &p, past, rule)
		}
	}
	for i, s := range shards {
		contests[i].decide(&s.memory, random)
		s.reorder()
	}
}

// mayOverfill is false if there is sure to be room for the whole catalog, which spares Load the contests.
func (c *Cache) mayOverfill() bool {
	shards := c.shards()
	if shards[0].maxBytes == 0 || c.table.catalog == nil {
		return shards[0].maxBytes != 0
	}
	needed := make([]int64, len(shards))
	for page := range slices.Chunk(c.table.items[1:], len(c.table.parts)) {
		for i := range page {
			needed[shardOfSlot(int(page[i].slot), len(shards))] += c.table.parts[i].stored
		}
	}
	// The last shard is never the larger.
	return slices.Max(needed) > shards[len(shards)-1].maxBytes
}

// contest is the entries that compete for the room in one shard.
type contest struct {
	standings []standing
	// aged is kept only under volatile-ttl.
	aged []agedItem
}

type agedItem struct {
	item ref
	age  time.Duration
}

// standing is lower for an entry that stays longer. It is one number so that millions sort quickly. From
// the top: 9 bits that fall with the entry's priority, the top 23 of its minStay as a float32, and its ref.
type standing uint64

const (
	priorityShift, stayShift = 55, 32
	// lostBits of a float32 leave a stay that is right to one part in 30,000.
	lostBits = 8
)

func (s standing) item() ref { return ref(uint32(s)) }

func (s standing) minStay() float64 {
	return float64(math.Float32frombits(uint32(s&(1<<priorityShift-1)>>stayShift) << lostBits))
}

func (c *contest) enter(r ref, p *shop.Preload, past history, rule policy) {
	// What a job has only just loaded has had no time to be evicted, so it comes before any counter.
	var behind standing
	if p.Age != 0 {
		behind = 1 + math.MaxUint8 - standing(past.frequency)
	}
	stay := standing(math.Float32bits(float32(past.minStay)) >> lostBits)
	c.standings = append(c.standings, behind<<priorityShift|stay<<stayShift|standing(r))
	if rule.criterion == byTTL && p.Rate > 0 && p.TTL != clock.Forever {
		c.aged = append(c.aged, agedItem{r, p.Age})
	}
}

// decide removes the entries that do not fit.
func (c *contest) decide(m *memory, random *rand.Rand) {
	if !m.overfull() {
		return
	}
	slices.Sort(c.standings)
	var stay float64
	for i := len(c.standings) - 1; i >= 0 && m.overfull(); i-- {
		stay = c.standings[i].minStay()
		if r := c.standings[i].item(); m.item(r).content != vacant {
			m.remove(r)
		}
	}
	// volatile-ttl takes the oldest, so none is older than the stay.
	for _, a := range c.aged {
		if it := m.item(a.item); it.content != vacant && a.age.Seconds() > stay {
			it.expires += a.age - seconds(random.Float64()*stay)
		}
	}
	m.deadlines = deadlines{}
}

// history is how an entry was used before the start.
type history struct {
	// idle is the time since it was last used.
	idle time.Duration
	// frequency is its LFU counter at the start.
	frequency frequency
	// minStay is how many seconds a cache must keep its entries for this one to be there still.
	minStay float64
}

func drawHistory(p *shop.Preload, rule policy, random *rand.Rand) history {
	h := history{frequency: lfuInitial}
	if p.Rate == 0 || p.Age == 0 {
		return h
	}
	// Reads are a Poisson process, and the fill was one of them.
	h.minStay = min(random.ExpFloat64()/p.Rate, p.Age.Seconds(), maxIdle.Seconds())
	h.idle = seconds(h.minStay)
	lasts := p.TTL == clock.Forever
	switch {
	case lasts && (rule.volatile || rule.criterion == never):
		// Nothing is evicted, so the entries that were read first fill the cache. The wait for
		// a first read has the same distribution as the time since the last, so the draw above serves.
	case rule.criterion == byFrequency:
		h.frequency = drawFrequency(p.Rate, min(p.Age, h.idle+countedPast), h.idle, random)
	case rule.criterion != byRecency && rule.criterion != byExactRecency:
		// Use does not lengthen a stay here, so the odds of being held are rate × stay.
		// The draw is bounded by the TTL, which this entry is known to have survived.
		held := random.Float64() * (1 - 1/(1+p.Rate*(p.Age.Seconds()+p.TTL.Seconds())))
		h.minStay = held / (1 - held) / p.Rate
	}
	return h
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

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * float64(time.Second))) }
