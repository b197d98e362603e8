package fault

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// FollowLoad says that an application will be under load while the plan runs, so each fault must
// also be shown to be on something that it uses. It comes before Run, and returns what takes the load's cells.
func (p *Plan) FollowLoad() func([]results.Cell) {
	p.underLoad = true
	return func(cells []results.Cell) {
		for _, s := range p.steps {
			if n, isNetwork := s.fault.(*network); isNetwork {
				n.load.add(cells, n.noticeable())
			}
		}
	}
}

// Trouble is what a request may suffer from a network fault.
const (
	// slowed took a good part of what the fault adds. An application with a timeout of its own does not wait for all of it.
	slowed = iota
	// failed got an error or a degraded reply.
	failed
	missed
	troubles
)

// loadTally counts the load's troubled requests, to show whether a fault reached them.
type loadTally struct {
	mu sync.Mutex
	// from and to are when the fault is in force. Both are 0 before it, and to is clock.Forever during it.
	from, to        time.Duration
	inside, outside troubleCounts
	// ticks has the first few in which requests had each trouble during the fault.
	ticks [troubles][]time.Duration
}

type troubleCounts struct {
	sent     int64
	troubled [troubles]int64
}

// minTroubledTicks keeps one stall of a busy machine from passing for the fault.
const minTroubledTicks = 3

func (t *loadTally) setSpan(from, to time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.from, t.to = from, to
}

func (t *loadTally) add(cells []results.Cell, slow time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range cells {
		cell, counts := &cells[i], &t.outside
		if t.from <= cell.At && cell.At < t.to {
			counts = &t.inside
		}
		counts.sent += cell.Sent
		for trouble, n := range [troubles]int64{cell.Service.Over(slow), cell.Errors() + cell.Degraded, max(cell.HitField-cell.Hits, 0)} {
			counts.troubled[trouble] += n
			if ticks := t.ticks[trouble]; n > 0 && counts == &t.inside && len(ticks) < minTroubledTicks && !slices.Contains(ticks, cell.At) {
				t.ticks[trouble] = append(ticks, cell.At)
			}
		}
	}
}

// shows reports whether one of the troubles struck at least the given share of requests during the fault,
// and was four times as common as in the rest of the run. With 3 slow requests of 4 during it, and none of 10 outside, it does.
func (t *loadTally) shows(share float64, kinds ...int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(kinds, func(trouble int) bool {
		if t.inside.sent == 0 || int64(len(t.ticks[trouble])) < min(minTroubledTicks, (t.inside.sent+1)/2) {
			return false
		}
		// The small additions keep a short quiet spell from counting as proof that there is never any trouble.
		usual := (float64(t.outside.troubled[trouble]) + 0.1) / float64(t.outside.sent+1)
		return float64(t.inside.troubled[trouble])/float64(t.inside.sent) >= max(share, 4*usual)
	})
}
