package predict

import "math"

// All times here are in seconds, and may be infinite.

// lifetime is how long an entry stays on average, if it is read rate times a second,
// expires ttl after its fill and is evicted once it has not been read for idle.
func lifetime(rate, ttl, idle float64) float64 {
	if ttl <= idle {
		return ttl
	}
	reads := rate * idle
	// The entry stays for idle. If it was read by then, the rest of its stay is taken as
	// exponential, with the mean that makes the whole exact where there is no TTL.
	rest := math.Expm1(reads)/rate - idle
	switch {
	case rest <= 0:
		return idle
	case math.IsInf(rest, 1): // never evicted
		return ttl
	}
	return idle - rest*math.Expm1((ttl-idle)*math.Expm1(-reads)/rest)
}

// missRatio follows from a key's cycle: one miss, then the hits of one lifetime.
func missRatio(rate, ttl, idle float64) float64 { return 1 / (1 + rate*lifetime(rate, ttl, idle)) }

// shard is traffic on a cache.
type shard struct {
	traffic
	ttl, absentTTL float64
	// idle is Che's characteristic time: how long an unread entry escapes eviction.
	idle float64
}

func (s shard) ttlOf(g group) float64 {
	if g.absent {
		return s.absentTTL
	}
	return s.ttl
}

// entries is how many the shard holds in the steady state.
func (s shard) entries() float64 {
	entries := s.uniqueAbsent * min(s.absentTTL, s.idle)
	for _, g := range s.groups {
		entries += g.keys * (1 - missRatio(g.rate, s.ttlOf(g), s.idle))
	}
	return entries
}

// within returns the shard with the idle time at which it holds no more than room entries.
func (s shard) within(room float64) shard {
	s.idle = math.Inf(1)
	if s.entries() > room {
		s.idle = firstTime(func(idle float64) bool {
			s.idle = idle
			return s.entries() >= room
		})
	}
	return s
}

// cold gives the rate of misses at a time after the shard was emptied, and their number until then.
// Until its entry can first expire or be evicted, a key misses only once; from then on it is steady.
func (s shard) cold(at float64) (rate, misses float64) {
	rate, misses = s.uniqueAbsent, s.uniqueAbsent*at
	for _, g := range s.groups {
		settled := min(s.ttlOf(g), s.idle)
		read := -math.Expm1(-g.rate * min(at, settled))
		misses += g.keys * read
		if at < settled {
			rate += g.keys * g.rate * (1 - read)
			continue
		}
		steady := g.keys * g.rate * missRatio(g.rate, s.ttlOf(g), s.idle)
		rate, misses = rate+steady, misses+steady*(at-settled)
	}
	return rate, misses
}

// firstTime finds when a condition starts to hold, to a millionth, by bisecting the logarithm.
func firstTime(holds func(seconds float64) bool) float64 {
	early, late := 1e-9, 1e18
	for late > early*(1+1e-6) {
		if middle := math.Sqrt(early * late); holds(middle) {
			late = middle
		} else {
			early = middle
		}
	}
	return late
}
