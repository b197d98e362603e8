package model

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// callTimeout is how long the shop's real client waits for a cache server.
const callTimeout = time.Second

var (
	errShardDown   = errors.New("the cache shard is down")
	errShardSlow   = errors.New("the cache shard did not answer in time")
	errReplicaDown = errors.New("the cache replica is down")
	errCutOff      = errors.New("its replicas are cut off, and cannot catch up")
	errNoReplicas  = errors.New("the modelled cache has no replicas; set shop.cache.replicas")
	errNoSuccessor = errors.New("it has no replica that is running")
)

// shard is a primary and its replicas. Its methods need mu held.
type shard struct {
	mu   sync.Mutex
	down bool
	// resumed is set while the shard is paused.
	resumed    clock.Event
	operations int64
	// tokens is the last lease that was granted.
	tokens shop.Token
	// replicaReads are among the operations.
	replicaReads [shop.MaxCacheReplicas]int64
	// load is the primary's, and replicaLoads are by a replica's number, whichever servers those are.
	load         load
	replicaLoads [shop.MaxCacheReplicas]load
	memory

	servers   []server
	primary   int
	failovers int64
	// election is when a shard that is down gets a new primary, or its restarted one back.
	election time.Duration
}

// load is what a server has been asked to do.
type load struct {
	// calls queue under max_ops, and their replies under bandwidth.
	calls, replies queue
	sentBytes      int64
}

// queue serves its work in order of arrival, so the time at which each piece ends is known when it arrives.
type queue struct {
	// idleAt is when all that was accepted will have been served, and accepted is how long that takes in all.
	idleAt, accepted time.Duration
}

// join returns when the work will be done. Work that cannot be done by the deadline waits in vain, and delays nobody.
func (q *queue) join(now, work, deadline time.Duration) (done time.Duration, err error) {
	done = max(q.idleAt, now) + work
	if done > deadline {
		return deadline, errShardSlow
	}
	q.idleAt, q.accepted = done, q.accepted+work
	return done, nil
}

// busy is the time spent serving so far.
func (q *queue) busy(now time.Duration) time.Duration { return q.accepted - max(q.idleAt-now, 0) }

// drop forgets the work that is still queued, as the death of the server does.
func (q *queue) drop(now time.Duration) { *q = queue{now, q.busy(now)} }

// backlog is what the replicas have yet to receive. They hold no data of their own:
// a replica is its primary with these changes taken back.
type backlog struct {
	// lag is 0 if there is no replica.
	lag     time.Duration
	changes []change
	// withheld is not nil while the replicas are cut off. It has the keys that have changed since.
	withheld map[name]bool
}

type change struct {
	at     time.Duration
	name   name
	before record
}

func (b *backlog) note(now time.Duration, n name, before record) {
	if b.withheld != nil {
		// Only a key's first change says what the replicas hold.
		if !b.withheld[n] {
			b.withheld[n], b.changes = true, append(b.changes, change{now, n, before})
		}
	} else if b.lag > 0 {
		b.deliver(now)
		b.changes = append(b.changes, change{now, n, before})
	}
}

func (b *backlog) deliver(now time.Duration) {
	arrived := 0
	for b.withheld == nil && arrived < len(b.changes) && b.changes[arrived].at+b.lag <= now {
		arrived++
	}
	// Moving the few that are left, as a rule, saves allocating for the next.
	const few = 64
	if len(b.changes) <= few {
		b.changes = slices.Delete(b.changes, 0, arrived)
	} else {
		b.changes = b.changes[arrived:]
	}
}

// replicated is the key's entry before any change that is still on its way to the replicas.
func (m *memory) replicated(n name, now time.Duration) shop.Entry {
	m.backlog.deliver(now)
	for _, c := range m.backlog.changes {
		if c.name != n {
			continue
		}
		if c.before.expires <= now {
			return shop.Entry{}
		}
		return c.before.entry
	}
	return m.record(m.peek(n, now)).entry
}

// loseUnreplicated takes back the changes that no replica has yet, as the death of the primary does.
func (m *memory) loseUnreplicated(now time.Duration) {
	m.backlog.deliver(now)
	for _, c := range slices.Backward(m.backlog.changes) {
		if r := m.find(c.name); r != 0 {
			m.remove(r)
		}
		if c.before.entry.Kind != shop.Empty {
			m.add(c.name, c.before)
		}
	}
	m.backlog.changes = nil
	clear(m.backlog.withheld)
}

// server is one of a shard's processes.
type server struct {
	down     bool
	restarts int
}

// successor is the replica that would take over, or -1.
func (s *shard) successor() int {
	for i, candidate := range s.servers {
		if i != s.primary && !candidate.down {
			return i
		}
	}
	return -1
}

// promote makes a replica the primary. It has seen no reads, so it cannot tell hot entries from cold.
func (s *shard) promote(replica int, now time.Duration) {
	s.primary, s.down, s.pool = replica, false, nil
	s.failovers++
	for n := range s.count() {
		it := s.item(s.nth(n))
		it.used, it.frequency = now, lfuInitial
	}
}

// serving holds any election that is due, and reports whether the shard has a primary.
func (s *shard) serving(now time.Duration) bool {
	switch {
	case !s.down || now < s.election:
	case s.servers[s.primary].down:
		s.promote(s.successor(), s.election)
	default:
		s.down = false // the restarted primary has rejoined
	}
	return !s.down
}

func (s *shard) kill(now, failoverTime time.Duration) {
	if !s.serving(now) {
		return
	}
	s.down, s.servers[s.primary].down = true, true
	s.load.calls.drop(now)
	s.load.replies.drop(now)
	if s.successor() < 0 {
		s.election = clock.Forever
		s.empty()
		return
	}
	s.election = now + failoverTime
	s.loseUnreplicated(now)
}

// restart brings the dead servers back empty. One that was replaced becomes a replica.
// One that was not is the primary still, and its replicas are emptied with it;
// it refuses keys for rejoinTime.
func (s *shard) restart(now, rejoinTime time.Duration) {
	if !s.serving(now) && s.servers[s.primary].down {
		s.election = now + rejoinTime
		s.empty()
	}
	for i, was := range s.servers {
		if was.down {
			s.servers[i] = server{restarts: was.restarts + 1}
		}
	}
}
