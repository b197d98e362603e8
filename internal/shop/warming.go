package shop

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// The cache counts as cold once coldMisses of coldSample lookups found no copy of a product on the list.
const coldMisses, coldSample = 10, 200

const maxWarmingRate = 1_000_000

// WarmingConfig has the limits of the warming defence.
type WarmingConfig struct {
	Top  int64      `yaml:"top" doc:"How many of the most popular products the job loads. Default 10000."`
	Rate Throughput `yaml:"rate" doc:"The most queries that the job sends, such as 400/s. Default 400/s."`
}

// SetDefaults leaves readers most of the reference replica's 1,000 queries a second.
func (c *WarmingConfig) SetDefaults() { *c = WarmingConfig{Top: 10_000, Rate: 400} }

func (c *WarmingConfig) validate() error {
	var problems problem.List
	if c.Top < 1 || c.Top > MaxProducts {
		problems.Addf("top", "%d is out of range; write a number from 1 to %s", c.Top, units.Count(MaxProducts))
	}
	if c.Rate < 1 || c.Rate > maxWarmingRate {
		problems.Addf("rate", "%s is out of range; write a rate from 1/s to %s that the database can spare", c.Rate, units.Rate(maxWarmingRate))
	}
	return problems.Err()
}

// warmer is the one warming job that all servers share.
type warmer struct {
	mu sync.Mutex
	// samples are by entry.
	samples   [MaxPageEntries]struct{ lookups, misses int }
	running   bool
	nextQuery time.Duration
}

// warming refills a cold cache without waiting for a reader to ask for each product.
// When popular products go missing, whatever the reason, a job walks them from the most
// popular down and loads those that are not cached, at a capped rate. It shortens the
// cold spell; to limit what readers send meanwhile, add capped-fills.
func warming(s *server) {
	job, catalog, config := &s.shop.warmer, s.shop.catalog, s.shop.config.Warming
	top := min(config.Top, catalog.Len())
	pass := time.Duration(float64(top) / float64(config.Rate) * float64(time.Second))
	var entries []warmedEntry
	for _, e := range s.entries {
		// One that expires before a pass can end would keep the job running for ever.
		if e.index > 0 && e.ttl() < pass {
			continue
		}
		entries = append(entries, warmedEntry{e, e.lookup})
		e.afterLookup(func(got Lookup) Lookup {
			missing := false
			if got.Err == nil && got.Found.Kind == Empty {
				rank, stocked := catalog.Rank(e.idIn(got.Key))
				missing = stocked && rank <= top
			}
			if job.shouldStart(e.index, missing) {
				s.shop.clock.Go(func() { job.run(s.shop, entries, top) })
			}
			return got
		})
	}
}

// warmedEntry has the lookup from inside the defence, so that the job's own do not count towards a cold cache.
type warmedEntry struct {
	steps  *entrySteps
	lookup func(key string) Lookup
}

func (w *warmer) shouldStart(entry int, missing bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running {
		return false
	}
	sample := &w.samples[entry]
	sample.lookups++
	if missing {
		sample.misses++
	}
	w.running = sample.misses == coldMisses
	if w.running {
		clear(w.samples[:])
	} else if sample.lookups == coldSample {
		sample.lookups, sample.misses = 0, 0
	}
	return w.running
}

// run makes one pass, on at most half of the pool's connections.
func (w *warmer) run(s *Shop, entries []warmedEntry, top int64) {
	var taken atomic.Int64
	workers := clock.NewGroup(s.clock)
	for range max(s.config.Database.Connections/2, 1) {
		workers.Go(func() {
			for rank := taken.Add(1); rank <= top; rank = taken.Add(1) {
				id := s.catalog.ID(rank)
				for _, e := range entries {
					got := e.lookup(e.steps.key(id))
					if got.Err == nil && got.Found.Kind != Copy {
						w.awaitTurn(s.clock, s.config.Warming.Rate)
						// An entry that fails to load is left to its next reader.
						_, _ = e.steps.fill(miss{id: id, key: got.Key, found: got.Found, from: Replica})
					}
				}
			}
		})
	}
	workers.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = false
}

func (w *warmer) awaitTurn(c clock.Clock, rate Throughput) {
	w.mu.Lock()
	turn := max(w.nextQuery, c.Now())
	w.nextQuery = turn + time.Duration(float64(time.Second)/float64(rate))
	w.mu.Unlock()
	c.Sleep(turn - c.Now())
}
