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
	// A step's repetitions are kept together, by its index.
	networks := map[int][]*network{}
	for _, s := range p.steps {
		if n, isNetwork := s.fault.(*network); isNetwork {
			networks[s.index] = append(networks[s.index], n)
		}
	}
	return func(cells []results.Cell) {
		for _, repetitions := range networks {
			for i := range cells {
				// What one repetition does to the load is not the usual trouble that another must stand out from.
				during := slices.IndexFunc(repetitions, func(n *network) bool { return n.load.covers(cells[i].At) })
				for place, n := range repetitions {
					if during < 0 || during == place {
						n.load.add(cells[i:i+1], n.noticeable())
					}
				}
			}
		}
	}
}

// These are the troubles that a network fault may give a request.
const (
	missed = iota
	// failed is an error or a degraded reply.
	failed
	// slowed is taking over one noticeable time, slowed+1 over two, and so on. An application
	// may be slow to begin with, or have a timeout that cuts the fault's delay short.
	slowed
	troubles = slowed + 32
)

// minTroubledTicks keeps one stall of a busy machine from passing for the fault.
const minTroubledTicks = 3

// loadTally counts the load's troubled requests, to show whether a fault reached them.
type loadTally struct {
	mu sync.Mutex
	// span is empty before the fault, and has no end during it.
	span      results.Span
	workloads []workloadTroubles
}

type workloadTroubles struct {
	inside, outside troubleCounts
	// ticks has the first few in which requests had each trouble during the fault.
	ticks [troubles][]time.Duration
}

type troubleCounts struct {
	sent     int64
	troubled [troubles]int64
}

func (t *loadTally) setSpan(from, to time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.span = results.Span{From: from, To: to}
}

func (t *loadTally) covers(at time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.span.From <= at && at < t.span.To
}

func (t *loadTally) add(cells []results.Cell, noticeable time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range cells {
		cell := &cells[i]
		for len(t.workloads) <= cell.Workload {
			t.workloads = append(t.workloads, workloadTroubles{})
		}
		troubled := [troubles]int64{missed: max(cell.HitField-cell.Hits, 0), failed: cell.Errors() + cell.Degraded}
		cell.Service.Each(func(least, _ time.Duration, count int64) {
			for trouble := range min(int(least/noticeable), troubles-slowed) {
				troubled[slowed+trouble] += count
			}
		})
		t.workloads[cell.Workload].add(cell, troubled, t.span.From <= cell.At && cell.At < t.span.To)
	}
}

func (w *workloadTroubles) add(cell *results.Cell, troubled [troubles]int64, inside bool) {
	counts := &w.outside
	if inside {
		counts = &w.inside
	}
	counts.sent += cell.Sent
	for trouble, n := range troubled {
		counts.troubled[trouble] += n
		if ticks := w.ticks[trouble]; inside && n > 0 && len(ticks) < minTroubledTicks && !slices.Contains(ticks, cell.At) {
			w.ticks[trouble] = append(ticks, cell.At)
		}
	}
}

// shows reports whether a trouble, from first on, struck at least the given share of a workload during the fault, and was
// four times as common as in the rest of the run. With 3 slow requests of 4 during it, and none of 10 outside, it does.
func (t *loadTally) shows(first int, share float64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.workloads {
		w := &t.workloads[i]
		for trouble := first; trouble < troubles && w.inside.sent > 0; trouble++ {
			// Comparing with the rung below keeps a drift across one threshold from counting.
			rival := trouble
			if trouble > slowed {
				rival--
			}
			// The small additions keep a short quiet spell from counting as proof that there is never any trouble.
			usual := (float64(w.outside.troubled[rival]) + 0.1) / float64(w.outside.sent+1)
			if int64(len(w.ticks[trouble])) >= min(minTroubledTicks, (w.inside.sent+1)/2) &&
				float64(w.inside.troubled[trouble])/float64(w.inside.sent) >= max(share, 4*usual) {
				return true
			}
		}
	}
	return false
}
