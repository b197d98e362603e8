package shop

import (
	"math"
	"sync/atomic"
	"time"
)

// Pace is how long a Store's queries take on an idle server. A fault may change it while they run.
// A Store embeds it, and the shop that uses the Store seeds it.
type Pace struct {
	usual atomic.Pointer[QueryTime]
	// slowed is the mean that slow-database has asked for, or zero.
	slowed atomic.Int64
	chance *random
}

// Follow sets the distribution. It comes before any query.
func (p *Pace) Follow(q QueryTime) {
	p.setUsual(q)
	p.seedPace(0)
}

type paced interface {
	seedPace(seed uint64)
	setUsual(QueryTime)
	usualTime() QueryTime
}

func (p *Pace) seedPace(seed uint64) { p.chance = newRandom(seed, queryStream) }
func (p *Pace) setUsual(q QueryTime) { p.usual.Store(&q) }
func (p *Pace) usualTime() QueryTime { return *p.usual.Load() }

// NextQueryTime draws the time of a query that has no distribution of its own.
func (p *Pace) NextQueryTime() time.Duration { return p.Draw(*p.usual.Load()) }

// Draw draws the time of a query that starts now. A slowdown stretches the distribution to its own mean.
func (p *Pace) Draw(q QueryTime) time.Duration {
	mean, sigma := max(q.Mean(), time.Duration(p.slowed.Load())), q.sigma()
	if sigma == 0 {
		return mean
	}
	return time.Duration(float64(mean) * math.Exp(sigma*(p.chance.normal()-sigma/2)))
}

// QueryTime is the mean of NextQueryTime. A fault's probes take exactly this long, so that chance
// neither confirms a slowdown nor hides one.
func (p *Pace) QueryTime() time.Duration {
	return max(p.usual.Load().Mean(), time.Duration(p.slowed.Load()))
}

// SetQueryTime slows every query that has not started to a mean of d. The usual mean, or less, ends the slowdown.
func (p *Pace) SetQueryTime(d time.Duration) {
	if d <= p.usual.Load().Mean() {
		d = 0
	}
	p.slowed.Store(int64(d))
}
