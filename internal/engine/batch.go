package engine

import (
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// largestBatch bounds how long a batch's first reply waits for its last.
const largestBatch = 64

// batch is reads for one node, which one task sends and records together.
type batch struct {
	run     *run
	node    int
	senders []*sender

	exchanges []target.Exchange
	outcomes  []*results.Outcome
}

// read reports whether the last of the reads failed on the way.
func (b *batch) read(to target.Batcher, now time.Duration) (failed bool) {
	r := b.run
	b.exchanges, b.outcomes = b.exchanges[:0], b.outcomes[:0]
	for _, s := range b.senders {
		b.exchanges = append(b.exchanges, target.Exchange{Request: &s.request, Reply: &s.reply})
		b.outcomes = append(b.outcomes, &s.outcome)
	}
	stalledBefore := r.stalls.total(now)
	to.DoBatch(b.node, b.exchanges)
	ended := r.clock.Now()
	stalled := r.stalls.total(ended) - stalledBefore
	for i, s := range b.senders {
		s.conclude(now, ended-b.exchanges[i].Early, stalled)
		key := r.written.byID[string(s.request.ID)]
		if s.judgeExistence(key); key != nil {
			key.observe(key.views[s.request.Route], &s.reply, now, s.outcome.Ended)
		}
		failed = s.reply.Fate == results.Failed
	}
	r.recorder.Requests(b.outcomes)
	return failed
}

// batchedLoop is a closed loop that keeps as many reads in flight as it has connections, in batches.
type batchedLoop struct {
	run  *run
	lane *lane
	to   target.Batcher

	mu sync.Mutex
	// drawn has, by node, the reads that wait for enough others. They are not due until they are sent.
	drawn [][]*sender
	spare []*sender
	ended bool
}

func (r *run) startBatchedLoop(l *lane, to target.Batcher, loops *clock.Group) {
	// With fewer tasks the server would rest while the replies are recorded.
	const leastTasks = 16
	loop := &batchedLoop{run: r, lane: l, to: to}
	tasks := max(min(l.connections, leastTasks), (l.connections+largestBatch-1)/largestBatch)
	for i := range tasks {
		loops.Go(func() { loop.drive((l.connections + i) / tasks) })
	}
}

func (p *batchedLoop) drive(size int) {
	// A node that refuses connections answers at once, which would make the loop spin.
	const pauseAfterFailure = 10 * time.Millisecond
	r, b := p.run, &batch{run: p.run}
	span := r.Plan.Workloads[p.lane.workload].Span
	clock.Until(r.clock, span.From, r.stop.event)
	for !r.stop.fired() && p.refill(b, size) {
		now := r.clock.Now()
		if now >= span.To {
			return
		}
		for _, s := range b.senders {
			s.outcome.Due = now
		}
		if b.read(p.to, now) {
			r.clock.Sleep(pauseAfterFailure)
		}
	}
}

// refill draws until one node has size reads, or takes what is left after the stream's end.
func (p *batchedLoop) refill(b *batch, size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare, b.senders = append(p.spare, b.senders...), b.senders[:0]
	for !p.ended {
		if p.ended = !p.run.advance(p.lane); p.ended {
			break
		}
		s := takeSender(p.run, &p.spare)
		s.load(p.lane)
		node := p.to.NodeOf(&s.request)
		for node >= len(p.drawn) {
			p.drawn = append(p.drawn, nil)
		}
		if p.drawn[node] = append(p.drawn[node], s); len(p.drawn[node]) >= size {
			p.hand(b, node, size)
			return true
		}
	}
	for node, left := range p.drawn {
		if len(left) > 0 {
			p.hand(b, node, min(size, len(left)))
			return true
		}
	}
	return false
}

func (p *batchedLoop) hand(b *batch, node, count int) {
	drawn := p.drawn[node]
	b.node, b.senders = node, append(b.senders, drawn[:count]...)
	p.drawn[node] = append(drawn[:0], drawn[count:]...)
}

func takeSender(r *run, spare *[]*sender) *sender {
	last := len(*spare) - 1
	if last < 0 {
		return &sender{run: r}
	}
	s := (*spare)[last]
	*spare = (*spare)[:last]
	return s
}
