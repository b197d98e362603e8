package shop

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

var (
	// ErrTimeout means that the database did not answer within the shop's timeout.
	ErrTimeout = errors.New("the database did not answer in time")
	// ErrShed means that a query was refused because too many were waiting.
	ErrShed = errors.New("the database's queue is full")
)

// PoolCounters describes the queries to one database server.
type PoolCounters struct {
	// Demand counts queries sent, queued or shed, and Queries those that got a connection.
	Demand, Queries int64
	// Each query of Demand ends as one of these three. Timeouts counts readers
	// that gave up, whether or not their query ran.
	InTime, Timeouts, Shed int64
	// Waiting is the length of the queue now.
	Waiting int64
}

// pool shares a fixed number of connections through one queue.
//
// A query that has started runs to its end. Under overload the oldest query is
// always about to time out, so by the default rules the database works flat out
// on answers that nobody receives.
type pool struct {
	clock   clock.Clock
	size    int
	timeout time.Duration
	rules   Overload

	mu    sync.Mutex
	busy  int
	queue deque
	count PoolCounters
}

// statement is a query on one product. Taking the id lets reads share one function.
type statement func(id string) (Product, error)

// lateAnswer receives a row whose reader has gone. It must not block.
type lateAnswer func(id string, product Product)

type query struct {
	run      statement
	id       string
	late     lateAnswer
	deadline time.Duration
	answered clock.Event
	// settled is set by the answer or the timeout, whichever comes first.
	settled bool
	product Product
	err     error
}

// run waits for a connection and the answer. late may be nil.
func (p *pool) run(run statement, id string, late lateAnswer) (Product, error) {
	q := p.submit(run, id, late)
	if q == nil {
		return Product{}, ErrShed
	}
	if !q.answered.Wait(p.timeout) && p.abandon(q) {
		return Product{}, ErrTimeout
	}
	return q.product, q.err
}

// submit returns nil if the queue is full.
func (p *pool) submit(run statement, id string, late lateAnswer) *query {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.count.Demand++
	if p.queue.length >= cmp.Or(p.rules.MaxQueue, maxQueue) {
		p.count.Shed++
		return nil
	}
	q := &query{run: run, id: id, late: late, deadline: p.clock.Now() + p.timeout, answered: p.clock.NewEvent()}
	if p.busy == p.size {
		p.queue.push(q)
		return q
	}
	p.busy++
	p.count.Queries++
	p.clock.Go(func() { p.serve(q) })
	return q
}

// abandon reports false if the answer came after all.
func (p *pool) abandon(q *query) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.settled {
		return false
	}
	q.settled = true
	p.count.Timeouts++
	p.dropAbandoned()
	return true
}

// serve holds one connection until the queue is empty.
func (p *pool) serve(q *query) {
	for ; q != nil; q = p.next() {
		q.product, q.err = q.run(q.id)
		if p.deliver(q) {
			q.answered.Fire()
		} else if p.rules.LateFills && q.late != nil && q.err == nil {
			q.late(q.id, q.product)
		}
	}
}

// deliver reports whether the reader is still there.
func (p *pool) deliver(q *query) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.settled {
		return false
	}
	q.settled = true
	p.count.InTime++
	return true
}

func (p *pool) next() *query {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropAbandoned()
	if p.queue.length == 0 {
		p.busy--
		return nil
	}
	p.count.Queries++
	if p.rules.Queue == LIFO {
		return p.queue.popNewest()
	}
	return p.queue.popOldest()
}

// dropAbandoned looks only at the oldest, since deadlines rise along the queue.
func (p *pool) dropAbandoned() {
	if !p.rules.DropAbandoned {
		return
	}
	for now := p.clock.Now(); p.queue.length > 0 && p.queue.oldest().deadline <= now; {
		p.queue.popOldest()
	}
}

func (p *pool) counters() PoolCounters {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := p.count
	count.Waiting = int64(p.queue.length)
	return count
}

// deque is a ring of queries, oldest first. It allocates only to double in size.
type deque struct {
	ring          []*query
	first, length int
}

func (d *deque) at(i int) **query { return &d.ring[(d.first+i)&(len(d.ring)-1)] }

func (d *deque) push(q *query) {
	if d.length == len(d.ring) {
		grown := make([]*query, max(16, 2*d.length))
		copied := copy(grown, d.ring[d.first:])
		copy(grown[copied:], d.ring[:d.first])
		d.ring, d.first = grown, 0
	}
	*d.at(d.length) = q
	d.length++
}

func (d *deque) oldest() *query { return *d.at(0) }

func (d *deque) popOldest() *query {
	q := d.take(0)
	d.first = (d.first + 1) & (len(d.ring) - 1)
	return q
}

func (d *deque) popNewest() *query { return d.take(d.length - 1) }

func (d *deque) take(i int) (q *query) {
	slot := d.at(i)
	q, *slot = *slot, nil
	d.length--
	return q
}

// Pace is how long a Store's queries take. A fault may change it while they run.
// A Store embeds it, and the shop that uses the Store seeds it.
type Pace struct {
	mean   atomic.Int64
	sigma  float64
	chance *random
}

// Follow sets the distribution. It comes before any query.
func (p *Pace) Follow(q QueryTime) {
	p.sigma = q.sigma()
	p.SetQueryTime(q.Mean())
	p.seedPace(0)
}

type paced interface{ seedPace(seed uint64) }

func (p *Pace) seedPace(seed uint64) { p.chance = newRandom(seed, queryStream) }

// NextQueryTime draws how long a query that starts now holds its connection.
func (p *Pace) NextQueryTime() time.Duration {
	if p.sigma == 0 {
		return p.QueryTime()
	}
	return time.Duration(float64(p.QueryTime()) * math.Exp(p.sigma*(p.chance.normal()-p.sigma/2)))
}

// QueryTime is the mean. A fault's probes take exactly this long, so that chance
// neither confirms a slowdown nor hides one.
func (p *Pace) QueryTime() time.Duration { return time.Duration(p.mean.Load()) }

// SetQueryTime stretches the distribution to a new mean, for queries that have not started.
func (p *Pace) SetQueryTime(d time.Duration) { p.mean.Store(int64(d)) }
