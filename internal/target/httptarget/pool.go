package httptarget

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	// A connection is checked before its second request, and whenever it has rested for checkAfter. It is
	// not reused after maxIdle, which is below the common keep-alive timeouts.
	checkAfter = 25 * time.Millisecond
	maxIdle    = 4 * time.Second
	// maxNumberedIdle is below the time after which the common balancers forget a connection.
	maxNumberedIdle = 55 * time.Second
	// maxWriteIdle is below the shortest keep-alive timeouts, so that none runs out while a write is on its way.
	maxWriteIdle = 900 * time.Millisecond
	// closesWithin is how soon a server that serves one request for each connection is taken to close it.
	closesWithin = 250 * time.Millisecond

	// starvedAfter is how long a new connection may go unanswered while numbered ones lie idle.
	starvedAfter = 50 * time.Millisecond
	// maxNumbered is how many numbers have a connection of their own. Higher ones start again from the first.
	maxNumbered = 256
	// maxSpares is how many further connections all numbers together keep open.
	maxSpares = 128
)

// poolID says whose connections a request uses: the load's, the writer's or those of one number.
type poolID int

const (
	loadPool poolID = iota
	writerPool
	firstNumberedPool
)

func poolOf(request *target.Request) poolID {
	switch {
	case request.Write, request.Purge, request.AsWriter:
		return writerPool
	case request.Connection > 0:
		return firstNumberedPool + poolID((request.Connection-1)%maxNumbered)
	}
	return loadPool
}

func (id poolID) numbered() bool { return id >= firstNumberedPool }

func (id poolID) maxIdle() time.Duration {
	if id.numbered() {
		return maxNumberedIdle
	}
	return maxIdle
}

// pool holds one client's connections to one server. The origin's mutex guards it.
//
// A read whose numbered connection is busy takes a spare one. It must not wait: its caller has noted
// when it was sent, and a fresh value read later than that would hide a stale window.
type pool struct {
	id     poolID
	server *server
	// idle is a stack, so that a few connections stay busy and the rest expire.
	idle []*connection
	// sessions are its HTTP/2 connections.
	sessions []*session
}

func (s *server) pool(id poolID) *pool {
	for len(s.pools) <= int(id) {
		s.pools = append(s.pools, &pool{id: poolID(len(s.pools)), server: s})
	}
	return s.pools[id]
}

func (p *pool) pop() (c *connection) {
	last := len(p.idle) - 1
	if last >= 0 {
		c, p.idle[last], p.idle = p.idle[last], nil, p.idle[:last]
	}
	return c
}

// push keeps a number's oldest connection on top, so that the number goes on reaching the server that it reached first.
func (p *pool) push(c *connection) {
	at := len(p.idle)
	for p.id.numbered() && at > 0 && p.idle[at-1].serial < c.serial {
		at--
	}
	p.idle = slices.Insert(p.idle, at, c)
}

// keep puts a connection back, and returns one that has to be closed instead, if any. The caller holds the mutex.
func (o *origin) keep(c *connection) (surplus *connection) {
	p := c.pool
	if p.server.retired || p.id.numbered() && o.shortOfThreads {
		return c
	}
	p.push(c)
	if p.id.numbered() && len(p.idle) > 1 && o.handler == nil && o.spares() > maxSpares {
		surplus = p.idle[0]
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	return surplus
}

// sendFirst sends a new connection's first request. A server with a thread for each connection, such as Apache with 25 workers,
// leaves that waiting while our idle numbered connections hold its threads. So those are then closed, and no longer kept.
func (o *origin) sendFirst(c *connection, a *attempt) error {
	starved := time.AfterFunc(o.starvedAfter, func() {
		o.mu.Lock()
		idle := c.pool.server.removeIdle(func(other *connection) bool { return other.pool.id.numbered() })
		o.shortOfThreads = o.shortOfThreads || len(idle) > 0
		o.mu.Unlock()
		closeAll(idle)
	})
	defer starved.Stop()
	return c.send(a)
}

func (o *origin) spares() (count int) {
	for _, s := range o.servers {
		for _, p := range s.pools {
			if p.id.numbered() {
				count += max(len(p.idle)-1, 0)
			}
		}
	}
	return count
}

// removeIdle takes out the idle connections that are unwanted, for the caller to close.
func (s *server) removeIdle(unwanted func(*connection) bool) (removed []*connection) {
	for _, p := range s.pools {
		p.idle = slices.DeleteFunc(p.idle, func(c *connection) bool {
			goes := unwanted(c)
			if goes {
				removed = append(removed, c)
			}
			return goes
		})
	}
	return removed
}

func anyConnection(*connection) bool { return true }

// suits reports whether an idle connection may carry the attempt.
//
// Some servers, such as uWSGI, close after each reply without saying so, and their close can cross the next request. A read
// is then sent again. A write cannot be, so it takes a used connection only from a server that is known to keep them open.
func (o *origin) suits(c *connection, a *attempt) bool {
	rested := a.began.Sub(c.lastUsed)
	if a.repeatable() {
		return rested < checkAfter && c.replies > 1 || rested < c.pool.id.maxIdle() && c.detector.isOpen()
	}
	if rested > maxWriteIdle || o.closesUnannounced.Load() {
		return false
	}
	if !c.detector.isOpen() {
		o.closesUnannounced.Store(true)
		return false
	}
	return o.keepsAlive.Load() || rested > closesWithin
}
