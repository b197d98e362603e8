package workloads

import (
	"math"
	"math/rand/v2"
	"time"
)

// pacer returns when the next request is due, or false if no more are.
type pacer func() (time.Duration, bool)

func (w Workload) pacer(s schedule, random *rand.Rand, share Share) pacer {
	switch {
	case w.ClosedLoop():
		return func() (time.Duration, bool) { return s.from, true }
	case w.writesOnce():
		return s.spread()
	case w.Arrivals == Even:
		return s.follow(share.shareCounts(evenCounts()))
	case s.exactly > 0:
		return s.follow(share.shareCounts(poissonCountsOf(s.exactly, random)))
	}
	return s.follow(share.shareCounts(poissonCounts(random)))
}

// follow turns arrivals at a rate of 1 into arrivals along the curve: a request that comes
// at x is due when the curve expects x requests. That is exact however steep a ramp is.
func (s schedule) follow(nextCount func() float64) pacer {
	rest, last := s.curve, s.from
	return func() (time.Duration, bool) {
		count := nextCount()
		for len(rest) > 1 && count >= rest[0].after {
			rest = rest[1:]
		}
		if len(rest) == 0 || s.exactly == 0 && count*(1+roundingError) >= s.curve.total() {
			return 0, false
		}
		// Rounding must neither reorder requests nor push one out of the span.
		last = min(max(last, rest[0].timeOf(count)), s.to-1)
		return last, true
	}
}

func evenCounts() func() float64 {
	count := -1.0
	return func() float64 {
		count++
		return count
	}
}

func poissonCounts(random *rand.Rand) func() float64 {
	var count float64
	return func() float64 {
		count += random.ExpFloat64()
		return count
	}
}

// poissonCountsOf gives Poisson arrivals on condition that exactly n come before n, so
// that a scan ends when planned. They are n uniform draws, produced in ascending order.
func poissonCountsOf(n int64, random *rand.Rand) func() float64 {
	count, left := 0.0, float64(n)
	return func() float64 {
		count -= (float64(n) - count) * math.Expm1(-random.ExpFloat64()/left)
		left--
		return count
	}
}
