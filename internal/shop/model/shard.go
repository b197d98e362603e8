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
	// busyUntil is when the calls that are queued under max_ops will all have been served.
	busyUntil time.Duration
	memory

	servers   []server
	primary   int
	failovers int64
	// election is when a shard that is down gets a new primary, or its restarted one back.
	election time.Duration
}

// awaitResume lets go of mu while the shard is paused. It returns what is left of the timeout.
func (s *shard) awaitResume(c clock.Clock, timeout time.Duration) (time.Duration, error) {
	resumed := s.resumed
	if resumed == nil {
		return timeout, nil
	}
	s.mu.Unlock()
	start := c.Now()
	inTime := resumed.Wait(timeout)
	s.mu.Lock()
	if !inTime {
		return 0, errShardSlow
	}
	return timeout - (c.Now() - start), nil
}

// awaitTurn lets go of mu until the calls ahead, and then this one, have had their
// service time. A call that cannot be served in time waits in vain, and delays nobody.
func (s *shard) awaitTurn(c clock.Clock, service, timeout time.Duration) error {
	if !s.serving(c.Now()) {
		return errShardDown
	}
	return s.queue(c, &s.busyUntil, service, timeout)
}

func (s *shard) queue(c clock.Clock, busyUntil *time.Duration, service, timeout time.Duration) (err error) {
	now := c.Now()
	wait := max(*busyUntil-now, 0) + service
	if wait > timeout {
		wait, err = timeout, errShardSlow
	} else {
		*busyUntil = now + wait
	}
	s.mu.Unlock()
	c.Sleep(wait)
	s.mu.Lock()
	return err
}

// backlog is what the replicas have yet to receive. They hold no data of their own:
// a replica is its primary with these changes taken back.
type backlog struct {
	// lag is 0 if there is no replica.
	lag     time.Duration
	changes []change
	// withheld is not nil while the replicas are cut off. It has the keys that have changed since.
	withheld map[string]bool
}

type change struct {
	at  time.Duration
	key string
	// before is shop.Empty if the key was not held.
	before item
}

func (b *backlog) note(now time.Duration, key string, before *item) {
	if b.withheld != nil {
		// Only a key's first change says what the replicas hold.
		if !b.withheld[key] {
			b.withheld[key], b.changes = true, append(b.changes, change{now, key, *before})
		}
	} else if b.lag > 0 {
		b.deliver(now)
		b.changes = append(b.changes, change{now, key, *before})
	}
}

func (b *backlog) deliver(now time.Duration) {
	for b.withheld == nil && len(b.changes) > 0 && b.changes[0].at+b.lag <= now {
		b.changes = b.changes[1:]
	}
}

// replicated is the key's entry before any change that is still on its way to the replicas.
func (m *memory) replicated(key string, now time.Duration) shop.Entry {
	m.backlog.deliver(now)
	for _, c := range m.backlog.changes {
		if c.key != key {
			continue
		}
		if c.before.expires <= now {
			return shop.Entry{}
		}
		return c.before.entry()
	}
	if r := m.peek(key, now); r != 0 {
		return m.items[r].entry()
	}
	return shop.Entry{}
}

// loseUnreplicated takes back the changes that no replica has yet, as the death of the primary does.
func (m *memory) loseUnreplicated(now time.Duration) {
	m.backlog.deliver(now)
	for _, c := range slices.Backward(m.backlog.changes) {
		if r := m.byKey[c.key]; r != 0 {
			m.remove(r)
		}
		if c.before.kind != shop.Empty {
			m.add(c.before)
		}
	}
	m.backlog.changes = nil
	clear(m.backlog.withheld)
}

// server is one of a shard's processes.
type server struct {
	down     bool
	restarts int
	// busyUntil is when its queued reads will all have been served, while it is a replica.
	busyUntil time.Duration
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
	for i := 1; i < len(s.items); i++ {
		s.items[i].used, s.items[i].frequency = now, lfuInitial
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
	s.down, s.servers[s.primary].down, s.busyUntil = true, true, now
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
