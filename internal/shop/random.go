package shop

import (
	"math/rand/v2"
	"sync"
)

// Each use of chance has its own stream, so that switching a defence on changes
// neither the routing of requests nor which products start in the cache.
const (
	routingStream uint64 = 0x73686f70<<32 + iota
	warmStream
	jitterStream
	queryStream
)

// random is a seeded random source that tasks can share.
type random struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newRandom(seed, stream uint64) *random {
	return &random{random: rand.New(rand.NewPCG(seed, stream))}
}

// normal draws from the standard normal distribution.
func (d *random) normal() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.NormFloat64()
}

// below draws evenly from 0 to n-1.
func (d *random) below(n int64) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.Int64N(n)
}
