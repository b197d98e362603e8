package shop

import (
	"container/heap"
	"math"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// sharedCores slows the queries of one server once more are running than it has cores: with
// 12 queries on 4 cores, each goes at a third of its speed for as long as that lasts.
//
// A query first runs as on an idle server, which shows how much work it is. It then
// keeps its connection until its share of the cores has covered that work. So this needs
// nothing of the Store, and costs no wait while there are cores to spare.
type sharedCores struct {
	clock clock.Clock

	mu sync.Mutex
	// cores is zero for a server on which no query slows another.
	cores, running int
	// progress is the work that a query would have got done had it run from the start until updated.
	progress, updated time.Duration
	// behind are the running queries whose work is known, the first to end on top.
	behind slowedQueries
}

// coreShare is the moment and the progress at which a query began.
type coreShare struct{ began, progress time.Duration }

type slowedQuery struct {
	// ends is the progress at which its work is done.
	ends time.Duration
	done bool
	// changed fires when it is done, or may be done sooner than it expected.
	changed clock.Event
}

func (c *sharedCores) resize(cores int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.cores = cores
	c.wakeFirst()
}

func (c *sharedCores) begin() coreShare {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.running++
	return coreShare{c.updated, c.progress}
}

// finish waits for as long as the other queries have held this one up.
func (c *sharedCores) finish(share coreShare) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	ends := share.progress + c.updated - share.began
	if ends <= c.progress {
		c.running--
		c.wakeFirst()
		return
	}
	q := &slowedQuery{ends: ends}
	heap.Push(&c.behind, q)
	for !q.done {
		// Only the first to end keeps a timer, since the others' times change with every arrival.
		wait, changed := clock.Forever, c.clock.NewEvent()
		if c.behind[0] == q {
			wait = c.timeFor(q.ends - c.progress)
		}
		q.changed = changed
		c.mu.Unlock()
		func() {
			// Deferred, because the end of a simulation unwinds a waiting task.
			defer c.mu.Lock()
			changed.Wait(wait)
		}()
		c.advance()
	}
}

// advance brings progress up to now, and ends on the way each query whose work is done.
func (c *sharedCores) advance() {
	now, ended := c.clock.Now(), false
	for len(c.behind) > 0 {
		first := c.behind[0]
		at := c.updated + c.timeFor(first.ends-c.progress)
		if at > now {
			break
		}
		c.progress, c.updated = max(c.progress, first.ends), at
		heap.Pop(&c.behind)
		c.running--
		first.done, ended = true, true
		first.changed.Fire()
	}
	elapsed := now - c.updated
	if c.contended() {
		elapsed = time.Duration(float64(elapsed) * float64(c.cores) / float64(c.running))
	}
	c.progress, c.updated = c.progress+elapsed, now
	if ended {
		c.wakeFirst()
	}
}

func (c *sharedCores) contended() bool { return c.cores > 0 && c.running > c.cores }

// timeFor is how long so much work takes while nothing else starts or ends.
func (c *sharedCores) timeFor(work time.Duration) time.Duration {
	if work <= 0 || !c.contended() {
		return max(work, 0)
	}
	return time.Duration(math.Ceil(float64(work) * float64(c.running) / float64(c.cores)))
}

func (c *sharedCores) wakeFirst() {
	if len(c.behind) > 0 {
		c.behind[0].changed.Fire()
	}
}

// slowedQueries implements heap.Interface.
type slowedQueries []*slowedQuery

func (s slowedQueries) Len() int           { return len(s) }
func (s slowedQueries) Less(i, j int) bool { return s[i].ends < s[j].ends }
func (s slowedQueries) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *slowedQueries) Push(q any)        { *s = append(*s, q.(*slowedQuery)) }

func (s *slowedQueries) Pop() any {
	last := len(*s) - 1
	q := (*s)[last]
	*s = (*s)[:last]
	return q
}
