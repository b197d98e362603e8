package workloads

import (
	"math/rand/v2"
	"strconv"
	"time"
)

// Share is one worker's part of a run. The zero value is all of it.
//
// All workers draw the same arrival times and each takes every Of-th, so that together they send
// exactly what one process would. Each draws keys only for its own. Worker 0 has all the writes.
type Share struct {
	// Index counts from 0. From Of up, the share is empty.
	Index, Of int
}

func (s Share) stride() int { return max(s.Of, 1) }

// Among returns the share if only the first so many workers take part.
func (s Share) Among(workers int) Share { return Share{s.Index, min(s.stride(), max(workers, 1))} }

// Part is how many of total things are this worker's. The first workers get the remainder.
func (s Share) Part(total int) int { return int(s.part(int64(total))) }

func (s Share) part(total int64) int64 {
	if s.Index >= s.stride() {
		return 0
	}
	return (total + int64(s.stride()-1-s.Index)) / int64(s.stride())
}

// sharedBy leaves out the workers that can send none of the workload's requests.
func (w Workload) sharedBy(s Share) Share {
	switch {
	case w.Writes():
		return s.Among(1)
	case w.ClosedLoop():
		return s.Among(w.Connections)
	}
	return s
}

// random returns a source that no other worker has.
func (s Share) random(seed uint64, purpose, name string) *rand.Rand {
	if s.Index > 0 {
		purpose += " of worker " + strconv.Itoa(s.Index)
	}
	return randomFor(seed, purpose, name)
}

// positions gives the places in a sequence that are this worker's, in order.
func (s Share) positions() func() int64 {
	step := int64(s.stride())
	at := int64(s.Index) - step
	return func() int64 {
		at += step
		return at
	}
}

// shareCounts passes over the other workers' arrivals, without working out their times.
func (s Share) shareCounts(next func() float64) func() float64 {
	if s.stride() == 1 {
		return next
	}
	others := s.Index
	return func() float64 {
		for range others {
			next()
		}
		others = s.Of - 1
		return next()
	}
}

// sharePace passes over the other workers' turns of a pacer that has to take every step.
func (s Share) sharePace(pace pacer) pacer {
	others := s.Index
	return func() (time.Duration, bool) {
		for range others {
			if _, more := pace(); !more {
				return 0, false
			}
		}
		others = s.stride() - 1
		return pace()
	}
}
