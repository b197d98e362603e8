package engine

import (
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
)

// batchedLoop is a closed loop that keeps as many reads in flight as it has connections, in batches.
type batchedLoop struct {
	run     *execution
	lane    *lane
	to      target.Batcher
	running *clock.Group

	mu      sync.Mutex
	drivers []*driver
	nodes   []loopNode
	spare   []*sender
	ended   bool
	// bypass takes the reads of silent nodes, and bypassed counts those drawn since the last for another.
	bypass   *batchFlight
	bypassed int
}

// driver is a task that holds size of the loop's connections.
type driver struct {
	batch
	size int
	// away is set while it has a batch, and relieved once another has taken over its connections.
	away, relieved bool
}

type loopNode struct {
	// drawn has the reads that wait for enough others. They are not due until they are sent.
	drawn []*sender
	hearing
}

func (r *execution) runBatchedLoop(l *lane, to target.Batcher) {
	// With fewer tasks the server would rest while the replies are recorded.
	const leastTasks = 16
	p := &batchedLoop{run: r, lane: l, to: to, running: clock.NewGroup(r.clock), bypass: newBatchFlight(r, r.flight.places)}
	p.bypass.landed = func(b *batch) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.nodes[b.node].note(b)
	}
	clock.Until(r.clock, r.Plan.Workloads[l.workload].Span.From, r.stop.event)
	tasks := max(min(l.connections, leastTasks), (l.connections+largestBatch-1)/largestBatch)
	p.drivers = make([]*driver, tasks)
	for i := range tasks {
		p.startDriver(i, (l.connections+i)/tasks)
	}
	done, listener := r.clock.NewEvent(), clock.NewGroup(r.clock)
	if to.Sharded() {
		listener.Go(func() {
			for !done.Wait(listenEvery) {
				p.relieveSilent()
			}
		})
	}
	p.running.Wait()
	done.Fire()
	listener.Wait()
	p.bypass.wait()
}

func (p *batchedLoop) startDriver(place, size int) {
	d := &driver{batch: batch{run: p.run}, size: size}
	p.drivers[place] = d
	p.running.Go(func() { p.drive(d) })
}

func (p *batchedLoop) drive(d *driver) {
	// A node that refuses connections answers at once, which would make the loop spin.
	const pauseAfterFailure = 10 * time.Millisecond
	for {
		now, more := p.refill(d)
		if !more {
			return
		}
		for _, s := range d.senders {
			s.outcome.Due = now
		}
		if d.read(p.to, now) {
			p.run.clock.Sleep(pauseAfterFailure)
		}
	}
}

// refill takes back the driver's last batch, and gives it the next, which is due now.
func (p *batchedLoop) refill(d *driver) (now time.Duration, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.away {
		p.nodes[d.node].note(&d.batch)
	}
	p.spare, d.senders = append(p.spare, d.senders...), d.senders[:0]
	drawn := !d.relieved && !p.run.stop.fired() && p.draw(d)
	now = p.run.clock.Now()
	p.bypass.flush(now)
	d.away = drawn && p.lasts(now)
	return now, d.away
}

func (p *batchedLoop) lasts(now time.Duration) bool {
	return now < p.run.Plan.Workloads[p.lane.workload].Span.To
}

// draw goes on until one node has enough reads for the driver, or takes what is left after the stream's end.
func (p *batchedLoop) draw(d *driver) bool {
	for !p.ended {
		p.ended = !p.run.advance(p.lane)
		if p.ended {
			break
		}
		s := takeSender(p.run, &p.spare)
		s.load(p.lane)
		node := p.to.NodeOf(&s.request)
		for node >= len(p.nodes) {
			p.nodes = append(p.nodes, loopNode{})
		}
		n := &p.nodes[node]
		if !n.silent {
			p.bypassed = 0
		} else if p.passBy(s) {
			continue
		}
		n.drawn = append(n.drawn, s)
		if len(n.drawn) >= d.size {
			p.hand(d, node)
			return true
		}
	}
	for node := range p.nodes {
		if len(p.nodes[node].drawn) > 0 {
			p.hand(d, node)
			return true
		}
	}
	return false
}

func (p *batchedLoop) hand(d *driver, node int) {
	drawn := p.nodes[node].drawn
	count := min(d.size, len(drawn))
	d.node, d.senders = node, append(d.senders, drawn[:count]...)
	p.nodes[node].drawn = drawn[:copy(drawn, drawn[count:])]
}
