package model

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// errPaused marks the keys of a page that have yet to wait for their shards. No caller sees it.
var errPaused = errors.New("the cache shard is paused")

// trip is one round trip of the shop's, with a call to one shard or to several at once.
//
// A call takes effect as it is made, and its task then sleeps once, for the queueing and for both network
// legs. Every call is equally early, and a shard serves them in order of arrival, so each sees what it
// would have seen after its wait. The caller acts on an answer that is out of date, which is what lets refills race.
type trip struct {
	*Cache
	// deadline is when the shop's client gives up, and done when the last reply has left its shard.
	deadline, done time.Duration
}

func (c *Cache) depart() trip {
	clock.CatchUp(c.clock)
	return trip{Cache: c, deadline: c.clock.Now() + callTimeout}
}

// left is the time until the last reply is back.
func (t *trip) left() time.Duration { return max(t.done-t.clock.Now(), 0) + 2*t.leg }

func (t *trip) comeBack() { t.clock.Sleep(t.left()) }

// awaitResume takes a locked shard, and returns the one that has the name once that is not paused, locked even if it fails.
func (t *trip) awaitResume(s *shard, n name) (*shard, error) {
	for s.resumed != nil {
		resumed := s.resumed
		s.mu.Unlock()
		inTime := resumed.Wait(t.deadline - t.clock.Now())
		s = t.lockHome(n)
		if !inTime {
			return s, errShardSlow
		}
	}
	return s, nil
}

// admit queues a call at the primary of a locked shard.
func (t *trip) admit(s *shard, now time.Duration) error {
	if s.down && !s.serving(now) {
		return errShardDown
	}
	return t.work(&s.load, now)
}

func (t *trip) work(server *load, now time.Duration) error {
	if t.service == 0 {
		return nil
	}
	done, err := server.calls.join(now, t.service, t.deadline)
	t.done = max(t.done, done)
	return err
}

// send queues a reply for the network. Only values take time there, but an empty reply waits its turn too.
func (t *trip) send(server *load, n name, found shop.Entry, now time.Duration) error {
	_, bytes := t.table.sizeOf(n, found)
	if t.nanosPerByte > 0 {
		done, err := server.replies.join(now, time.Duration(float64(bytes)*t.nanosPerByte+0.5), t.deadline)
		t.done = max(t.done, done)
		if err != nil {
			return err
		}
	}
	server.sentBytes += bytes
	return nil
}

// call makes a round trip to one key's shard. The effect runs under its lock, and returns the entry that the reply has, if any.
func (c *Cache) call(key string, effect func(s *shard, n name, now time.Duration) (shop.Entry, error)) error {
	t, n := c.depart(), c.table.nameOf(key)
	s := c.lockHome(n)
	s.operations++
	s, err := t.awaitResume(s, n)
	now := c.clock.Now()
	if err == nil {
		err = t.admit(s, now)
	}
	var reply shop.Entry
	if err == nil {
		reply, err = effect(s, n, now)
	}
	if err == nil {
		err = t.send(&s.load, n, reply, now)
	}
	s.mu.Unlock()
	t.comeBack()
	return err
}

// change is a call whose reply has no value.
func (c *Cache) change(key string, effect func(s *shard, n name, now time.Duration) error) error {
	return c.call(key, func(s *shard, n name, now time.Duration) (shop.Entry, error) { return shop.Entry{}, effect(s, n, now) })
}

// GetAll implements shop.Cache.
func (c *Cache) GetAll(lookups []shop.Lookup) {
	c.getAll(lookups, func(i int) name { return c.table.nameOf(lookups[i].Key) })
}

// GetPage implements shop.PageCache.
func (c *Cache) GetPage(id string, lookups []shop.Lookup) bool {
	rank := c.table.rankOf(id)
	if rank != 0 {
		c.getAll(lookups, func(part int) name { return c.table.nameAt(rank, part) })
	}
	return rank != 0
}

// getAll returns with the slowest shard's reply.
func (c *Cache) getAll(lookups []shop.Lookup, nameOf func(lookup int) name) {
	t, paused, hit := c.depart(), false, true
	for i := range lookups {
		l, n := &lookups[i], nameOf(i)
		s := c.lockHome(n)
		s.operations++
		l.Found, l.Left, l.Err = shop.Entry{}, 0, nil
		if s.resumed == nil {
			t.lookUp(s, n, l)
		} else {
			l.Err, paused = errPaused, true
		}
		s.mu.Unlock()
		hit = hit && l.Found.Kind == shop.Copy
	}
	if hit {
		clock.SleepAhead(c.clock, t.left())
		return
	}
	for i := 0; paused && i < len(lookups); i++ {
		if errors.Is(lookups[i].Err, errPaused) {
			t.lookUpOnceResumed(nameOf(i), &lookups[i])
		}
	}
	t.comeBack()
}

func (t *trip) lookUpOnceResumed(n name, l *shop.Lookup) {
	s, err := t.awaitResume(t.lockHome(n), n)
	defer s.mu.Unlock()
	l.Err = err
	if err == nil {
		t.lookUp(s, n, l)
	}
}

func (t *trip) lookUp(s *shard, n name, l *shop.Lookup) {
	now := t.clock.Now()
	l.Err = t.admit(s, now)
	if l.Err != nil {
		return
	}
	found, left := s.getWithTTL(n, now)
	l.Err = t.send(&s.load, n, found, now)
	if l.Err == nil {
		l.Found, l.Left = found, left
	}
}

// GetFromReplica implements shop.Cache. The primary does not see the read, so it does not keep the entry from eviction.
func (c *Cache) GetFromReplica(key string, replica int) (shop.Entry, error) {
	if replica < 0 || replica >= c.config.Replicas {
		return shop.Entry{}, errNoReplicas
	}
	t, n := c.depart(), c.table.nameOf(key)
	defer t.comeBack()
	s := c.lockHome(n)
	defer s.mu.Unlock()
	now := c.clock.Now()
	s.operations++
	s.replicaReads[replica]++
	s.serving(now) // an election may be due
	if s.servers[(s.primary+1+replica)%len(s.servers)].down {
		return shop.Entry{}, errReplicaDown
	}
	found, server := s.replicated(n, now), &s.replicaLoads[replica]
	err := t.work(server, now)
	if err == nil {
		err = t.send(server, n, found, now)
	}
	if err != nil {
		return shop.Entry{}, err
	}
	return found, nil
}
