// Package ratecap keeps a run's own requests, such as extra reads, logins and restores, within what its workloads leave of a rate.
// The workloads themselves never wait, since that would hide the target's latency.
package ratecap

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/workloads"
)

// Cap admits the requests that are no part of the load. It is safe for concurrent use, and a nil Cap admits all at once.
type Cap struct {
	clock clock.Clock
	rate  float64

	mu sync.Mutex
	// load is the workloads' rate, which counts until loadUntil.
	load      float64
	loadUntil time.Duration
	// admitted has the times of the last second's requests, and of those that wait for their time, in order.
	admitted []time.Duration
}

// New returns a cap of so many requests a second, or nil for a rate of 0.
func New(c clock.Clock, rate float64) *Cap {
	if rate <= 0 {
		return nil
	}
	return &Cap{clock: c, rate: rate, loadUntil: -clock.Forever}
}

// BeginLoad sets the workloads' peak aside, until a second after its result is called.
func (c *Cap) BeginLoad(peak float64) (end func()) {
	if c == nil {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.load, c.loadUntil = peak, clock.Forever
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loadUntil = c.clock.Now() + time.Second
	}
}

// Wait returns when one more request may be sent.
func (c *Cap) Wait() {
	if c != nil {
		c.admit(1, false)
	}
}

// Spare is Wait for some requests that can be left out. It reports false, at once, if they would take the second's requests
// past a third of the room: the rest is for those that cannot.
func (c *Cap) Spare(requests int) bool { return c == nil || c.admit(requests, true) }

func (c *Cap) admit(requests int, optional bool) bool {
	c.mu.Lock()
	now := c.clock.Now()
	recent, _ := slices.BinarySearch(c.admitted, now-time.Second+1)
	c.admitted = c.admitted[recent:]
	// Without a load they go evenly, so that the end of one run and the start of the next do not add up to a burst.
	room, gap := c.rate, time.Duration(float64(time.Second)/c.rate)
	if now < c.loadUntil {
		room, gap = c.rate-c.load, 0
	}
	// One request a second is always admitted, or a restore could wait for ever.
	most := max(int(room), 1)
	if optional && 3*(len(c.admitted)+requests) > most {
		c.mu.Unlock()
		return false
	}
	at := now
	for range requests {
		count := len(c.admitted)
		if count > 0 {
			at = max(at, c.admitted[count-1]+gap)
		}
		if count >= most {
			at = max(at, c.admitted[count-most]+time.Second)
		}
		c.admitted = append(c.admitted, at)
	}
	c.mu.Unlock()
	if at > now {
		c.clock.Sleep(at - now)
	}
	return true
}

// Load is the most requests that the workloads are expected to send in one second, with their read-backs.
func Load(all []workloads.Workload, catalog *workloads.Catalog, duration time.Duration) float64 {
	readBacks := slices.DeleteFunc(slices.Clone(all), func(w workloads.Workload) bool { return w.ReadBack == "" })
	all = slices.Concat(all, readBacks)
	return max(workloads.PeakRate(all, catalog, duration, 1), amidBursts(all, catalog, duration))
}

// isBurst reports whether a workload writes without a rate. A peak rate leaves such writes out.
func isBurst(w workloads.Workload) bool { return w.Writes() && w.Rate == 0 && len(w.Stages) == 0 }

// amidBursts is the most requests that the workloads are expected to send in a second in which writes without a rate are due.
func amidBursts(all []workloads.Workload, catalog *workloads.Catalog, duration time.Duration) (most float64) {
	for _, burst := range all {
		for i := 0; isBurst(burst) && i < burst.Repetitions(duration); i++ {
			for into := time.Duration(0); into <= burst.For; into += time.Second {
				from, requests := burst.At+time.Duration(i)*burst.Every+into, 0.0
				for _, w := range all {
					requests += w.Expected(catalog, duration, 1, from, from+time.Second)
				}
				most = max(most, requests)
			}
		}
	}
	return most
}
