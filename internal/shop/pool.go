package shop

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

var (
	// ErrTimeout means that the database did not answer within the shop's timeout.
	ErrTimeout = errors.New("the database did not answer in time")
	// ErrShed means that a query was refused because too many were waiting.
	ErrShed = errors.New("the database's queue is full")
	// ErrNoReplica means that a query's replica was lost while it ran, or that none is left.
	ErrNoReplica = errors.New("the database replica is down")
)

// PoolCounters describes the queries to the primary, or to all replicas together.
type PoolCounters struct {
	// Demand counts queries sent, queued or shed, and Queries those that got a connection.
	Demand, Queries int64
	// Each query of Demand ends as one of these four. Timeouts counts readers that gave
	// up, whether or not their query ran, and Lost the queries that a lost replica failed.
	InTime, Timeouts, Shed, Lost int64
	// Waiting is the length of the queue now.
	Waiting int64
	// Connections and Cores are those of the live servers. Cores stays zero without database.cores.
	Connections, Cores BusyTime
	// Waited is the seconds that queries have spent in the queue, all added up.
	Waited float64
}

// BusyTime adds up the seconds for which each unit of a resource was in use, and for which
// it was there. Over any span, the rise of Busy ÷ the rise of Available is the share in use.
type BusyTime struct{ Busy, Available float64 }

func (b *BusyTime) add(busy, available int, seconds float64) {
	b.Busy += float64(min(busy, available)) * seconds
	b.Available += float64(available) * seconds
}

// pool shares the connections to one or more servers through one queue, as a balancer
// does that picks the server with the fewest running queries.
//
// A query that has started runs to its end. Under overload the oldest query is
// always about to time out, so by the default rules the database works flat out
// on answers that nobody receives.
type pool struct {
	clock   clock.Clock
	timeout time.Duration
	rules   Overload

	mu sync.Mutex
	// size and cores are each server's.
	size, cores int
	// hosts are the servers. A pool that follows no DatabaseConfig has one.
	hosts []*host
	queue deque
	count PoolCounters
	// counted is the moment up to which count has the busy times.
	counted time.Duration
}

// host is one of a pool's servers.
type host struct {
	busy int
	// A lost server fails its running queries, and a removed one answers them. Neither gets more.
	lost, removed bool
	// losses tells a query whether the server was lost while it ran, even if it is back by now.
	losses int
	cores  sharedCores
}

// newDatabasePool returns the connections to all the servers of a role.
func newDatabasePool(c clock.Clock, config *Config, role Role) *pool {
	p := &pool{clock: c, timeout: config.Timeout, rules: config.Database.Overload, counted: c.Now()}
	p.follow(config.Database, role)
	return p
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
	// losses is its host's count when it started.
	losses   int
	answered clock.Event
	// settled is set by the answer or the timeout, whichever comes first.
	settled bool
	product Product
	err     error
}

// run waits for a connection and the answer. late may be nil.
func (p *pool) run(run statement, id string, late lateAnswer) (Product, error) {
	q, err := p.submit(run, id, late)
	if err != nil {
		return Product{}, err
	}
	if !q.answered.Wait(p.timeout) && p.abandon(q) {
		return Product{}, ErrTimeout
	}
	return q.product, q.err
}

func (p *pool) submit(run statement, id string, late lateAnswer) (*query, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hosts == nil {
		p.addHost()
	}
	now, h := p.tally(), p.leastBusy()
	p.count.Demand++
	switch {
	case h == nil:
		p.count.Lost++
		return nil, ErrNoReplica
	case p.queue.length >= cmp.Or(p.rules.MaxQueue, maxQueue):
		p.count.Shed++
		return nil, ErrShed
	}
	q := &query{run: run, id: id, late: late, deadline: now + p.timeout, answered: p.clock.NewEvent()}
	if h.busy >= p.size {
		p.queue.push(q)
	} else {
		p.start(h, q)
	}
	return q, nil
}

func (p *pool) addHost() { p.hosts = append(p.hosts, &host{cores: sharedCores{clock: p.clock}}) }

// leastBusy is nil if every server is lost.
func (p *pool) leastBusy() (least *host) {
	for _, h := range p.hosts {
		if !h.lost && (least == nil || h.busy < least.busy) {
			least = h
		}
	}
	return least
}

func (p *pool) start(h *host, q *query) {
	h.busy++
	p.count.Queries++
	q.losses = h.losses
	p.clock.Go(func() { p.serve(h, q) })
}

// tally brings the busy times up to now, which it returns. It comes before any change to what they count.
func (p *pool) tally() time.Duration {
	now := p.clock.Now()
	if now == p.counted {
		return now
	}
	seconds := (now - p.counted).Seconds()
	p.counted = now
	p.count.Waited += float64(p.queue.length) * seconds
	for _, h := range p.hosts {
		if !h.lost {
			p.count.Connections.add(h.busy, p.size, seconds)
			p.count.Cores.add(h.busy, p.cores, seconds)
		}
	}
	return now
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
	p.tally()
	p.dropAbandoned()
	return true
}

// serve holds one connection until the queue is empty.
func (p *pool) serve(h *host, q *query) {
	for ; q != nil; q = p.next(h) {
		share := h.cores.begin()
		q.product, q.err = q.run(q.id)
		h.cores.finish(share)
		if p.deliver(h, q) {
			q.answered.Fire()
		} else if p.rules.LateFills && q.late != nil && q.err == nil {
			q.late(q.id, q.product)
		}
	}
}

// deliver reports whether the reader is still there.
func (p *pool) deliver(h *host, q *query) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	outcome := &p.count.InTime
	if q.losses != h.losses {
		q.product, q.err, outcome = Product{}, ErrNoReplica, &p.count.Lost
	}
	if q.settled {
		return false
	}
	q.settled = true
	*outcome++
	return true
}

// next gives a connection its next query, or frees it and returns nil.
func (p *pool) next(h *host) *query {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tally()
	p.dropAbandoned()
	if p.queue.length == 0 || h.lost || h.removed || h.busy > p.size {
		h.busy--
		return nil
	}
	p.count.Queries++
	q := p.pop()
	q.losses = h.losses
	return q
}

func (p *pool) pop() *query {
	if p.rules.Queue == LIFO {
		return p.queue.popNewest()
	}
	return p.queue.popOldest()
}

// follow takes effect at once for waiting queries. Running ones end on the connections that they have.
func (p *pool) follow(config DatabaseConfig, role Role) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tally()
	p.size, p.cores = config.Connections, config.Cores
	p.rules.Queue, p.rules.MaxQueue = config.Overload.Queue, config.Overload.MaxQueue
	servers := config.Servers(role)
	for len(p.hosts) < servers {
		p.addHost()
	}
	for _, h := range p.hosts[servers:] {
		h.removed = true
	}
	p.hosts = p.hosts[:servers]
	for _, h := range p.hosts {
		h.cores.resize(p.cores)
	}
	p.placeWaiting()
}

// describe is the reverse of follow.
func (p *pool) describe(into *DatabaseConfig) {
	p.mu.Lock()
	defer p.mu.Unlock()
	into.Replicas, into.Connections, into.Cores, into.Overload = len(p.hosts), p.size, p.cores, p.rules
}

func (p *pool) live() []bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	live := make([]bool, len(p.hosts))
	for i, h := range p.hosts {
		live[i] = !h.lost
	}
	return live
}

// setLost takes a server away, or brings it back. It does nothing to one that the pool does not have.
func (p *pool) setLost(server int, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if server >= len(p.hosts) {
		return
	}
	p.tally()
	h := p.hosts[server]
	h.lost = lost
	if lost {
		h.losses++
	}
	p.placeWaiting()
}

// placeWaiting gives free connections to waiting queries, and fails them all if no server is left.
func (p *pool) placeWaiting() {
	p.dropAbandoned()
	for p.queue.length > 0 {
		h := p.leastBusy()
		if h != nil && h.busy >= p.size {
			return
		}
		q := p.pop()
		if h != nil {
			p.start(h, q)
		} else if !q.settled {
			q.settled, q.err = true, ErrNoReplica
			p.count.Lost++
			q.answered.Fire()
		}
	}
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
	p.tally()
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
