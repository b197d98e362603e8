package shop

import (
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// HoldUp stalls one request between the database and the cache, as a garbage
// collection or a busy host would. It makes a rare race happen on every run.
type HoldUp struct {
	Key   string        `yaml:"key" doc:"The id of the product."`
	Pause time.Duration `yaml:"pause" doc:"How long the request stalls, up to 1m."`
}

func (h HoldUp) validate() error {
	var problems problem.List
	if h == (HoldUp{}) {
		return nil
	}
	if h.Key == "" {
		problems.Addf("key", "the pause has no product; name one, such as key: k7")
	}
	problems.Add("pause", lasting(h.Pause, time.Minute))
	return problems.Err()
}

// holdUp stalls only the first caller for the product. Were all as slow, they would
// stay in order, and the last to reach the cache would put it right.
func (s *Shop) holdUp(h HoldUp, spent *atomic.Bool, id string) {
	if h.Pause > 0 && id == h.Key && spent.CompareAndSwap(false, true) {
		s.closed.Wait(h.Pause)
	}
}
