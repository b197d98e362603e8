package workloads

import (
	"math"
	"sort"
	"time"
)

// curve is a rate over time: ramps that follow each other without a gap.
type curve []ramp

// ramp is a stretch of time, never empty, over which the rate changes linearly.
type ramp struct {
	from, to time.Duration
	// rate holds at from, and changes by slope every second.
	rate, slope float64
	// before and after count the requests expected up to from and up to to.
	before, after float64
}

func (r *ramp) rateAt(t time.Duration) float64 { return r.rate + r.slope*(t-r.from).Seconds() }

func (r *ramp) countAt(t time.Duration) float64 {
	return r.before + (r.rate+r.rateAt(t))/2*(t-r.from).Seconds()
}

// timeOf is the inverse of countAt.
func (r *ramp) timeOf(count float64) time.Duration {
	n := count - r.before
	if n <= 0 {
		return r.from
	}
	// This form of the root of rate*t + slope*t²/2 = n keeps its precision as the slope nears 0.
	seconds := 2 * n / (r.rate + math.Sqrt(max(0, r.rate*r.rate+2*r.slope*n)))
	return r.from + time.Duration(math.Round(min(seconds*float64(time.Second), float64(r.to-r.from))))
}

// then adds a ramp between two rates that lasts over, or until end if that is sooner.
func (c curve) then(from, over, end time.Duration, opening, closing float64) curve {
	if over <= 0 || from >= end {
		return c
	}
	r := ramp{from: from, to: from + min(over, end-from), rate: opening, slope: (closing - opening) / over.Seconds(), before: c.total()}
	r.after = r.countAt(r.to)
	return append(c, r)
}

func (c curve) total() float64 {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].after
}

// around returns the ramp that holds t, or nil.
func (c curve) around(t time.Duration) *ramp {
	i := sort.Search(len(c), func(i int) bool { return c[i].to > t })
	if i == len(c) || t < c[i].from {
		return nil
	}
	return &c[i]
}

// countAt is the number of requests expected before t.
func (c curve) countAt(t time.Duration) float64 {
	if len(c) == 0 || t <= c[0].from {
		return 0
	}
	if r := c.around(t); r != nil {
		return r.countAt(t)
	}
	return c.total()
}

// upTo ends the curve when count requests are expected, and reports whether it gets that far.
func (c curve) upTo(count float64) (curve, bool) {
	for i, r := range c {
		if r.after*(1+roundingError) >= count {
			r.to, r.after = max(r.timeOf(count), r.from+1), count
			return append(c[:i:i], r), true
		}
	}
	return c, false
}

// roundingError is the relative error allowed in a count. Without it, 6/m for
// 30s would expect 3.0000000000000004 requests and so send a fourth.
const roundingError = 1e-14
