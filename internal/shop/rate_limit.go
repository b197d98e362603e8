package shop

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	limiterCells                 = 1 << 11
	minClientRate, maxClientRate = 0.01, 1_000_000
	largestBurst                 = 1_000_000
)

// RateLimit is what one client may ask of the whole shop under rate-limit.
type RateLimit struct {
	Rate  Throughput `yaml:"rate" doc:"The reads that each named client may keep up. Default 20/s."`
	Burst int        `yaml:"burst" doc:"The reads that a client may send at once after a rest; at least one for each server. Default 40."`
}

// SetDefaults allows far more than a person clicks.
func (l *RateLimit) SetDefaults() { *l = RateLimit{Rate: 20, Burst: 40} }

func (l *RateLimit) validate() error {
	var problems problem.List
	if l.Rate < minClientRate || l.Rate > maxClientRate {
		problems.Addf("rate", "%s is out of range; write a rate from %s to %s", l.Rate, units.Rate(minClientRate), units.Rate(maxClientRate))
	}
	problems.Add("burst", between(l.Burst, 1, largestBurst))
	return problems.Err()
}

// rateLimit refuses a client's reads beyond its rate, before they cost a lookup. Each
// server enforces its own share, so the limit needs no shared store that could fail.
//
// Clients are hashed into two fixed tables, so that no number of names can exhaust memory.
// A cell holds the time until which its clients have spent their allowance. A client is
// judged by the better of its two cells, and so suffers for another only if they share both.
//
// Reads that name no client stand for a crowd of visitors, and pass. A real service
// would use the address or the API key, which a caller cannot leave out.
func rateLimit(s *server) {
	limit, servers := s.shop.config.RateLimit, s.shop.config.Servers
	cost := time.Duration(float64(servers) * float64(time.Second) / float64(limit.Rate))
	credit := cost * time.Duration(max(limit.Burst/servers, 1)-1)
	var mu sync.Mutex
	var spentUntil [2][limiterCells]time.Duration
	allow := func(client string) bool {
		hash, now := xxhash.Sum64String(client), s.shop.clock.Now()
		mu.Lock()
		defer mu.Unlock()
		a, b := &spentUntil[0][hash%limiterCells], &spentUntil[1][hash>>32%limiterCells]
		spent := max(min(*a, *b), now)
		if spent-now > credit {
			return false
		}
		*a, *b = max(*a, spent+cost), max(*b, spent+cost)
		return true
	}

	admit := s.admit
	s.admit = func(r Request) error {
		if r.Client != "" && !allow(r.Client) {
			return ErrLimited
		}
		return admit(r)
	}
}
