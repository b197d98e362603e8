package dispatch

import (
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/results"
)

// limiter starts requests without waiting for their replies, and keeps the unanswered ones within max_in_flight.
//
// If the target takes batches, reads for one node go together when they are due together; none waits for one
// that is not yet due. A write, and any request to another kind of target, is a batch of one.
type limiter struct {
	sender   *sender
	capacity int
	// afterBatch, if set, is shown each batch that has ended.
	afterBatch func(*batch)
	// queued is indexed by node. Only the task that calls add and flush touches it and spare.
	queued [][]*call
	spare  callPool

	mu      sync.Mutex
	idle    []*pendingBatch
	all     inFlight
	nodes   []inFlight
	drained clock.Event
}

// pendingBatch is a batch and the worker that sends it. Both are reused.
type pendingBatch struct {
	batch
	task *clock.Worker
	// share is what the batch adds to the limiter's sums.
	share inFlight
}

// inFlight counts unanswered requests, and sums when they were started and how late that was.
type inFlight struct {
	count              int
	startedSum, lagSum time.Duration
}

func (f *inFlight) add(other inFlight, sign int) {
	f.count += sign * other.count
	f.startedSum += time.Duration(sign) * other.startedSum
	f.lagSum += time.Duration(sign) * other.lagSum
}

// blame returns the fate of a request that found the limiter full. Either the target is slow, or the
// generator fell behind and then sent in a burst. Whichever took more time is to blame.
func (f inFlight) blame(now, lag time.Duration) results.Fate {
	if count := time.Duration(f.count); count > 0 && (now*count-f.startedSum)/count >= lag+f.lagSum/count {
		return results.Dropped
	}
	return results.Lost
}

func newLimiter(s *sender, capacity int) *limiter { return &limiter{sender: s, capacity: capacity} }

// add takes over a call, which later comes back in spare. It reports whether the call probably has to
// open a connection, because more requests are now in flight than ever before.
func (l *limiter) add(c *call, now time.Duration) (connects bool) {
	batcher, node := l.sender.batcher, 0
	if batcher != nil {
		node = batcher.NodeOf(&c.request)
	}
	for node >= len(l.queued) {
		l.queued = append(l.queued, nil)
	}
	if c.request.Write {
		l.start(node, now)
	}
	l.queued[node] = append(l.queued[node], c)
	if batcher == nil {
		return l.start(node, now)
	}
	if c.request.Write || len(l.queued[node]) == maxBatch {
		l.start(node, now)
	}
	return false
}

// flush starts all that is queued.
func (l *limiter) flush(now time.Duration) {
	for node := range l.queued {
		l.start(node, now)
	}
}

// start sends as much of a node's queue as there is room for, and records the rest as unsent.
// It reports whether that took a new worker.
func (l *limiter) start(node int, now time.Duration) (grew bool) {
	calls := l.queued[node]
	if len(calls) == 0 {
		return false
	}
	l.queued[node] = calls[:0]

	l.mu.Lock()
	for node >= len(l.nodes) {
		l.nodes = append(l.nodes, inFlight{})
	}
	admitted, ahead := min(l.room(node), len(calls)), l.nodes[node]
	if ahead.count == 0 {
		ahead = l.all
	}
	var b *pendingBatch
	if admitted > 0 {
		grew = len(l.idle) == 0
		b = l.admit(node, calls[:admitted], now)
	}
	l.mu.Unlock()

	for _, c := range calls[admitted:] {
		l.sender.recordUnsent(&c.outcome, ahead.blame(now, now-c.outcome.Due))
		l.spare = append(l.spare, c)
	}
	if b != nil {
		b.task.Start()
	}
	return grew
}

// room is how many more requests a node may have. One of several may hold no more than it leaves
// free, so a paused shard takes at most half of the capacity, and two take two thirds.
func (l *limiter) room(node int) int {
	free := l.capacity - l.all.count
	if l.sender.batcher == nil || !l.sender.batcher.Sharded() {
		return free
	}
	return max(free-l.nodes[node].count+1, 0) / 2
}

// admit counts the calls as in flight, and gives them to an idle worker or a new one. The caller holds mu.
func (l *limiter) admit(node int, calls []*call, now time.Duration) *pendingBatch {
	if len(l.idle) == 0 {
		b := &pendingBatch{}
		b.task = clock.NewWorker(l.sender.Clock, func() { l.send(b) })
		l.idle = append(l.idle, b)
	}
	b := l.idle[len(l.idle)-1]
	l.idle, l.spare = l.idle[:len(l.idle)-1], append(l.spare, b.calls...)
	b.node, b.calls, b.share = node, append(b.calls[:0], calls...), inFlight{}
	for _, c := range calls {
		b.share.add(inFlight{1, now, now - c.outcome.Due}, 1)
	}
	l.all.add(b.share, 1)
	l.nodes[node].add(b.share, 1)
	return b
}

// send runs on the batch's worker.
func (l *limiter) send(b *pendingBatch) {
	s, first := l.sender, b.calls[0]
	switch now := s.Clock.Now(); {
	case first.request.Write:
		s.write(first, now)
	case s.batcher != nil:
		s.readBatch(&b.batch, now)
	default:
		s.read(first, now)
	}
	if l.afterBatch != nil {
		l.afterBatch(&b.batch)
	}
	first.reply.Reset() // an idle call must not hold on to a huge value

	l.mu.Lock()
	defer l.mu.Unlock()
	l.all.add(b.share, -1)
	l.nodes[b.node].add(b.share, -1)
	l.idle = append(l.idle, b)
	if l.all.count == 0 && l.drained != nil {
		l.drained.Fire()
	}
}

// wait returns when every request has its reply or has timed out.
func (l *limiter) wait() {
	l.mu.Lock()
	l.drained = l.sender.Clock.NewEvent()
	if l.all.count == 0 {
		l.drained.Fire()
	}
	l.mu.Unlock()
	l.drained.Wait(clock.Forever)
	for _, b := range l.idle {
		b.task.Close()
	}
}
