package model

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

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

// loseUnreplicated leaves what a replica holds now.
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
	// busyUntil ends its queue of reads while it is a replica.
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
// One that was not is the primary still, and its replicas copy its emptiness;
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
