package shop

import (
	"slices"
	"sync"
	"time"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const (
	bloomFilterName = "bloom-filter"
	bypassName      = "bypass-uncertain-filter"
	// spareFilterIDs is added to the filter's size. Beyond it more absent ids get through, and no product is lost.
	spareFilterIDs = 1000
)

// BloomFilter describes the filter of the ids that exist.
type BloomFilter struct {
	FalsePositives float64       `yaml:"false_positives" doc:"The share of absent ids that the filter lets through, from 0.000001 to 0.5. Default 0.01."`
	UpdateLag      time.Duration `yaml:"update_lag" doc:"How long a new id takes to reach the filter, as through a queue. Default 0s: it is there before the product is."`
}

// SetDefaults describes a current filter of about ten bits an id.
func (b *BloomFilter) SetDefaults() { *b = BloomFilter{FalsePositives: 0.01} }

func (c *Config) validateFilter() error {
	var problems problem.List
	if share := c.Filter.FalsePositives; !(share >= 1e-6 && share <= 0.5) {
		problems.Addf("bloom_filter.false_positives", "%v is out of range; write a share from 0.000001 to 0.5", share)
	}
	if slices.Contains(c.Defences, bypassName) && !slices.Contains(c.Defences, bloomFilterName) {
		problems.Addf("defences", "%s has no filter to bypass; add %s, or remove it", bypassName, bloomFilterName)
	}
	return problems.Err()
}

// idFilter knows every id that exists, and takes a few others for existing. All servers share it.
type idFilter struct {
	clock clock.Clock
	lag   time.Duration

	mu  sync.RWMutex
	ids *bloom.BloomFilter
	// missing counts the ids that were announced and have not arrived.
	missing int
}

func newIDFilter(config BloomFilter, on Backends) *idFilter {
	count := on.Catalog.Len()
	f := &idFilter{clock: on.Clock, lag: config.UpdateLag, ids: bloom.NewWithEstimates(uint(count+spareFilterIDs), config.FalsePositives)}
	for rank := range count {
		f.ids.AddString(on.Catalog.ID(rank + 1))
	}
	return f
}

func (f *idFilter) rulesOut(id string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return !f.ids.TestString(id)
}

// announce tells the filter of an id that is about to be created.
func (f *idFilter) announce(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lag == 0 {
		f.ids.AddString(id)
		return
	}
	f.missing++
	f.clock.Go(func() {
		f.clock.Sleep(f.lag)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ids.AddString(id)
		f.missing--
	})
}

// bloomFilter answers a miss on an id that never existed without a query or a cache
// entry, however seldom ids repeat. It is asked only after a miss, so a hit pays nothing,
// and only for the first entry, since the page of an absent product reads no others.
//
// A filter cannot forget, so a deleted product still needs negative-cache.
func bloomFilter(s *server) {
	s.ruledOut = s.shop.filter.rulesOut
	first := s.entries[0]
	fill := first.fill
	first.fill = func(m miss) (Answer, error) {
		if s.ruledOut(m.id) {
			return Answer{Source: Miss}, nil
		}
		return fill(m)
	}
}
