package shop

import (
	"errors"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
)

// ErrTimeout means that the database did not answer within the shop's timeout.
var ErrTimeout = errors.New("the database did not answer in time")

// PoolCounters describes the queries to one database server.
type PoolCounters struct {
	// Demand counts queries sent or queued, and Queries those that got a connection.
	Demand, Queries int64
	// Timeouts counts readers that gave up, whether or not their query ran.
	Timeouts int64
	// Waiting is the length of the queue now.
	Waiting int64
}

// pool shares a fixed number of connections through one FIFO queue.
//
// A queued query whose reader has gone is dropped, but one that has started runs
// to its end. Under overload the head of the queue is always about to time out, so
// the database works flat out on answers that nobody receives.
type pool struct {
	clock   clock.Clock
	size    int
	timeout time.Duration

	mu    sync.Mutex
	busy  int
	queue []*query
	count PoolCounters
}

type query struct {
	run      func() (Product, error)
	deadline time.Duration
	answered clock.Event
	product  Product
	err      error
}

func (p *pool) run(run func() (Product, error)) (Product, error) {
	q := &query{run: run, answered: p.clock.NewEvent()}
	p.submit(q)
	if !q.answered.Wait(p.timeout) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.count.Timeouts++
		p.dropAbandoned()
		return Product{}, ErrTimeout
	}
	return q.product, q.err
}

func (p *pool) submit(q *query) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.count.Demand++
	if p.busy == p.size {
		q.deadline = p.clock.Now() + p.timeout
		p.queue = append(p.queue, q)
		return
	}
	p.busy++
	p.count.Queries++
	p.clock.Go(func() { p.serve(q) })
}

// serve holds one connection until the queue is empty.
func (p *pool) serve(q *query) {
	for ; q != nil; q = p.next() {
		q.product, q.err = q.run()
		q.answered.Fire()
	}
}

func (p *pool) next() *query {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropAbandoned()
	if len(p.queue) == 0 {
		p.busy--
		return nil
	}
	p.count.Queries++
	return p.pop()
}

// dropAbandoned looks only at the head, since deadlines rise along the queue.
func (p *pool) dropAbandoned() {
	for now := p.clock.Now(); len(p.queue) > 0 && p.queue[0].deadline <= now; {
		p.pop()
	}
}

func (p *pool) pop() *query {
	head := p.queue[0]
	p.queue[0], p.queue = nil, p.queue[1:]
	return head
}

func (p *pool) counters() PoolCounters {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := p.count
	count.Waiting = int64(len(p.queue))
	return count
}
