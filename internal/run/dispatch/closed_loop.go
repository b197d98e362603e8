package dispatch

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// pauseAfterFailure keeps a loop from spinning, and from using up the local ports,
	// while a server refuses connections at once.
	pauseAfterFailure = 10 * time.Millisecond
	// minRoundTrip is about a round trip over loopback.
	minRoundTrip = 100 * time.Microsecond
	// minYielding is how many connections it takes for replies to come in together.
	minYielding = 16
)

// startClosedLoop gives each connection a task that sends as soon as it has a reply.
func startClosedLoop(s *sender, l *Lane, tasks *clock.Group) {
	var mu sync.Mutex
	span := s.Plan.Workloads[l.Workload].Span
	loadNext := func(c *call) bool {
		mu.Lock()
		defer mu.Unlock()
		more := l.advance(s.Plan, s.Stop)
		c.load(l)
		return more
	}
	for range l.Connections {
		tasks.Go(func() {
			c := &call{}
			clock.Until(s.Clock, span.From, s.Stop.Event())
			for now := s.Clock.Now(); now < span.To && !s.Stop.Fired() && loadNext(c); {
				c.outcome.Due = now
				s.read(c, now)
				now = c.outcome.Ended
				// Reading all replies that have come, and then sending all requests, keeps each part's code in the processor's cache.
				if l.Connections >= minYielding && clock.Yield(s.Clock) {
					now = s.Clock.Now()
				}
				// A reply from a server's own memory takes no virtual time, so the loop would never reach its end.
				if s.Simulated && now == c.outcome.Due {
					s.Clock.Sleep(minRoundTrip)
					now = s.Clock.Now()
				}
				if c.reply.Err != nil {
					s.Clock.Sleep(pauseAfterFailure)
					now = s.Clock.Now()
				}
			}
		})
	}
}

// batchedLoop is the closed loop for a target that takes batches. It keeps as many reads in flight as it has connections.
//
// A shard that does not answer would soon hold all of those connections. So the loop takes them back, and until
// that shard answers again sends its reads as an open loop does, through a limiter.
type batchedLoop struct {
	sender  *sender
	lane    *Lane
	span    results.Span
	running *clock.Group

	mu          sync.Mutex
	tasks       []*loopTask
	nodes       []loopNode
	streamEnded bool
	// bypass takes the reads of silent nodes. Its spare calls serve the whole loop.
	bypass *limiter
	// bypassed counts the reads for silent nodes since the last read for another.
	bypassed int
}

const (
	healthCheckEvery = 10 * time.Millisecond
	// A node is silent once it has not answered for minSilence, nor for silentTrips of the others' round trips.
	minSilence  = 50 * time.Millisecond
	silentTrips = 10
	// maxBypassed in a row show that the loop has nothing for the other nodes, and may as well wait.
	maxBypassed = 1000
)

// loopTask holds size of the loop's connections, and sends a batch of that many reads at a time.
type loopTask struct {
	batch
	size int
	// waiting is set while it has a batch in flight, and replaced once another task has taken over its connections.
	waiting, replaced bool
}

type loopNode struct {
	// queued has the reads that wait for enough others to fill a batch. They are not due until they are sent.
	queued []*call
	nodeHealth
}

// nodeHealth is what the loop knows of a node's replies.
type nodeHealth struct {
	hasAnswered, silent bool
	roundTrip           time.Duration
	// waited counts health checks and not time, so that a generator which stood still blames no node.
	waited time.Duration
}

// update takes in a batch that has ended. An error from the node is an answer too.
func (h *nodeHealth) update(b *batch) {
	if last := b.last(); last.reply.Fate == results.Answered || last.reply.Fate == results.Unexpected {
		*h = nodeHealth{hasAnswered: true, roundTrip: last.outcome.Ended - last.outcome.Sent}
	}
}

func runBatchedLoop(s *sender, l *Lane, maxInFlight int) {
	// With fewer tasks the server would rest while the replies are recorded.
	const minTasks = 16
	p := &batchedLoop{sender: s, lane: l, span: s.Plan.Workloads[l.Workload].Span, running: clock.NewGroup(s.Clock), bypass: newLimiter(s, maxInFlight)}
	p.bypass.afterBatch = func(b *batch) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.nodes[b.node].update(b)
	}
	clock.Until(s.Clock, p.span.From, s.Stop.Event())
	p.tasks = make([]*loopTask, max(min(l.Connections, minTasks), (l.Connections+maxBatch-1)/maxBatch))
	for i := range p.tasks {
		p.startTask(i, (l.Connections+i)/len(p.tasks))
	}
	done, healthChecks := s.Clock.NewEvent(), clock.NewGroup(s.Clock)
	if s.batcher.Sharded() {
		healthChecks.Go(func() {
			for !done.Wait(healthCheckEvery) {
				p.checkHealth()
			}
		})
	}
	p.running.Wait()
	done.Fire()
	healthChecks.Wait()
	p.bypass.wait()
}

func (p *batchedLoop) startTask(index, size int) {
	t := &loopTask{size: size}
	p.tasks[index] = t
	p.running.Go(func() {
		for now, more := p.refill(t); more; now, more = p.refill(t) {
			for _, c := range t.calls {
				c.outcome.Due = now
			}
			p.sender.readBatch(&t.batch, now)
			if t.last().reply.Fate == results.Failed {
				p.sender.Clock.Sleep(pauseAfterFailure)
			}
		}
	})
}

// refill takes back the task's last batch, and gives it the next, which is due now.
func (p *batchedLoop) refill(t *loopTask) (now time.Duration, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.waiting {
		p.nodes[t.node].update(&t.batch)
	}
	p.bypass.spare, t.calls = append(p.bypass.spare, t.calls...), t.calls[:0]
	filled := !t.replaced && !p.sender.Stop.Fired() && p.fill(t)
	now = p.sender.Clock.Now()
	p.bypass.flush(now)
	t.waiting = filled && now < p.span.To
	return now, t.waiting
}

// fill queues reads until one node has enough for the task, or takes what is left after the stream's end.
func (p *batchedLoop) fill(t *loopTask) bool {
	for !p.streamEnded {
		p.streamEnded = !p.lane.advance(p.sender.Plan, p.sender.Stop)
		if p.streamEnded {
			break
		}
		c := p.bypass.spare.take(p.lane)
		node := p.sender.batcher.NodeOf(&c.request)
		for node >= len(p.nodes) {
			p.nodes = append(p.nodes, loopNode{})
		}
		n := &p.nodes[node]
		if !n.silent {
			p.bypassed = 0
		} else if p.tryBypass(c) {
			continue
		}
		n.queued = append(n.queued, c)
		if len(n.queued) >= t.size {
			p.dequeue(t, node)
			return true
		}
	}
	for node := range p.nodes {
		if len(p.nodes[node].queued) > 0 {
			p.dequeue(t, node)
			return true
		}
	}
	return false
}

func (p *batchedLoop) dequeue(t *loopTask, node int) {
	queued := p.nodes[node].queued
	count := min(t.size, len(queued))
	t.node, t.calls = node, append(t.calls, queued[:count]...)
	p.nodes[node].queued = queued[:copy(queued, queued[count:])]
}

// tryBypass reports whether the bypass has taken over the read of a silent node.
func (p *batchedLoop) tryBypass(c *call) bool {
	now := p.sender.Clock.Now()
	if p.bypassed >= maxBypassed || now >= p.span.To {
		return false
	}
	p.bypassed++
	c.outcome.Due = now
	p.bypass.add(c, now)
	return true
}

// checkHealth replaces the tasks that wait for a node which has just become silent.
func (p *batchedLoop) checkHealth() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for node := range p.nodes {
		n := &p.nodes[node]
		waitsForNode := func(t *loopTask) bool { return t.waiting && t.node == node }
		if n.silent || !slices.ContainsFunc(p.tasks, waitsForNode) {
			continue
		}
		n.waited += healthCheckEvery
		n.silent = p.lagsBehind(node)
		for i, t := range p.tasks {
			if n.silent && waitsForNode(t) {
				t.replaced = true
				p.startTask(i, t.size)
			}
		}
	}
}

// lagsBehind is never true of the last node that answers, or of one of many that are all slow.
func (p *batchedLoop) lagsBehind(node int) bool {
	othersAnswer, limit := false, minSilence
	for i := range p.nodes {
		if n := &p.nodes[i]; i != node && n.hasAnswered && !n.silent {
			othersAnswer, limit = true, max(limit, silentTrips*n.roundTrip)
		}
	}
	return othersAnswer && p.nodes[node].waited > limit
}
