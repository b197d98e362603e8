package shop

import (
	"math"
	"sync/atomic"
	"time"
)

// Pace is how long a Store's queries take. A fault may change it while they run.
// A Store embeds it, and the shop that uses the Store seeds it.
type Pace struct {
	mean   atomic.Int64
	sigma  float64
	chance *random
}

// Follow sets the distribution. It comes before any query.
func (p *Pace) Follow(q QueryTime) {
	p.sigma = q.sigma()
	p.SetQueryTime(q.Mean())
	p.seedPace(0)
}

type paced interface{ seedPace(seed uint64) }

func (p *Pace) seedPace(seed uint64) { p.chance = newRandom(seed, queryStream) }

// NextQueryTime draws how long a query that starts now holds its connection.
func (p *Pace) NextQueryTime() time.Duration {
	if p.sigma == 0 {
		return p.QueryTime()
	}
	return time.Duration(float64(p.QueryTime()) * math.Exp(p.sigma*(p.chance.normal()-p.sigma/2)))
}

// QueryTime is the mean. A fault's probes take exactly this long, so that chance
// neither confirms a slowdown nor hides one.
func (p *Pace) QueryTime() time.Duration { return time.Duration(p.mean.Load()) }

// SetQueryTime stretches the distribution to a new mean, for queries that have not started.
func (p *Pace) SetQueryTime(d time.Duration) { p.mean.Store(int64(d)) }
