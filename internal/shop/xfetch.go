package shop

import (
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const (
	maxBeta             = 100
	xfetchStream uint64 = 0x786665746368
)

// XFetchConfig has the setting of the xfetch defence.
type XFetchConfig struct {
	Beta float64 `yaml:"beta" doc:"How eager early refreshes are; above 1 they come sooner. Default 1."`
}

// SetDefaults takes the value that XFetch's authors recommend.
func (c *XFetchConfig) SetDefaults() { c.Beta = 1 }

func (c *XFetchConfig) validate() error {
	if c.Beta > 0 && c.Beta <= maxBeta {
		return nil
	}
	return problem.At("beta", "%v is out of range; write a number above 0 and up to %d", c.Beta, maxBeta)
}

// xfetch has each read refresh a copy with probability exp(-left / (beta × fill time)).
// The hotter the key and the slower the fill, the sooner some reader draws the
// refresh, so there is no threshold to tune (Vattani, Chierichetti and Lowenstein, 2015).
func xfetch(s *server) {
	clock, beta := s.shop.clock, s.shop.config.XFetch.Beta
	chance := newRandom(s.shop.seed+uint64(s.index)<<32, xfetchStream)
	for _, e := range s.entries {
		e.refreshInBackground()
		// An entry costs the same query for all products, so the server's last fill of it stands for each key's own.
		var fillTime atomic.Int64
		fillTime.Store(int64(e.settings().QueryTime.Median))
		fill, due := e.fill, e.due
		e.fill = func(m miss) (Answer, error) {
			began := clock.Now()
			answer, err := fill(m)
			if err == nil {
				fillTime.Store(int64(clock.Now() - began))
			}
			return answer, err
		}
		e.due = func(left time.Duration) bool {
			return float64(left) <= float64(fillTime.Load())*beta*chance.exponential() || due(left)
		}
	}
}

// exponential draws -ln(U), whose mean is 1.
func (d *random) exponential() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.ExpFloat64()
}
