package engine

import (
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// batchFlight is the open loop's flight to a target that takes batches. Reads for one node go together
// if they are already due together; none waits for one that is not.
type batchFlight struct {
	run    *execution
	to     target.Batcher
	places int
	// landed, if set, is shown each batch that has ended.
	landed func(*batch)
	// forming is indexed by node. Only the task that adds touches it and spare.
	forming []*voyage
	spare   []*sender

	mu      sync.Mutex
	idle    []*voyage
	all     unanswered
	nodes   []unanswered
	drained clock.Event
}

// voyage is a batch, or a single write, with a worker.
type voyage struct {
	batch
	worker *clock.Worker
	// started and lagSum are for the flight's accounts.
	started, lagSum time.Duration
}

// unanswered counts requests, and sums when they were started and how late that was.
type unanswered struct {
	count              int
	startedSum, lagSum time.Duration
}

func (u *unanswered) add(t *voyage, sign int) {
	count := sign * len(t.senders)
	u.count, u.startedSum, u.lagSum = u.count+count, u.startedSum+t.started*time.Duration(count), u.lagSum+t.lagSum*time.Duration(sign)
}

// blame says whether the target's slowness or the generator's own burst filled the places.
func (u unanswered) blame(now, lag time.Duration) results.Fate {
	if count := time.Duration(u.count); count > 0 && (now*count-u.startedSum)/count >= lag+u.lagSum/count {
		return results.Dropped
	}
	return results.Lost
}

// newBatchFlight is nil unless the target takes batches.
func newBatchFlight(r *execution, places int) *batchFlight {
	to, batches := r.env.Target.(target.Batcher)
	if !batches {
		return nil
	}
	return &batchFlight{run: r, to: to, places: places}
}

// add takes over the lane's next request.
func (f *batchFlight) add(l *lane, now time.Duration) {
	s := takeSender(f.run, &f.spare)
	s.load(l)
	f.take(s, now)
}

// take takes over a loaded sender. It comes back in spare.
func (f *batchFlight) take(s *sender, now time.Duration) {
	node := f.to.NodeOf(&s.request)
	for node >= len(f.forming) {
		f.forming = append(f.forming, nil)
	}
	if s.request.Write {
		f.launch(node, now)
	}
	if f.forming[node] == nil {
		f.forming[node] = f.takeVoyage(node)
	}
	t := f.forming[node]
	t.senders = append(t.senders, s)
	if s.request.Write || len(t.senders) == largestBatch {
		f.launch(node, now)
	}
}

// flush sends all that was added. A nil flight has nothing.
func (f *batchFlight) flush(now time.Duration) {
	if f != nil {
		for node := range f.forming {
			f.launch(node, now)
		}
	}
}

func (f *batchFlight) takeVoyage(node int) (t *voyage) {
	f.mu.Lock()
	if last := len(f.idle) - 1; last >= 0 {
		t, f.idle = f.idle[last], f.idle[:last]
	}
	f.mu.Unlock()
	if t == nil {
		t = &voyage{batch: batch{run: f.run}}
		t.worker = clock.NewWorker(f.run.clock, func() { f.travel(t) })
	}
	f.spare = append(f.spare, t.senders...)
	t.node, t.senders = node, t.senders[:0]
	return t
}

// room is how many more requests a node may have. One of several may hold no more than it leaves
// free, so a paused shard takes at most half of the places, and two take two thirds.
func (f *batchFlight) room(node int) int {
	free := f.places - f.all.count
	if !f.to.Sharded() {
		return free
	}
	return max(free-f.nodes[node].count+1, 0) / 2
}

// launch sends as much of the node's batch as there is room for, and records the rest.
func (f *batchFlight) launch(node int, now time.Duration) {
	t := f.forming[node]
	if t == nil {
		return
	}
	f.forming[node] = nil
	f.mu.Lock()
	for node >= len(f.nodes) {
		f.nodes = append(f.nodes, unanswered{})
	}
	admitted, inTheWay := min(f.room(node), len(t.senders)), f.nodes[node]
	if inTheWay.count == 0 {
		inTheWay = f.all
	}
	refused := t.senders[admitted:]
	t.senders, t.started, t.lagSum = t.senders[:admitted], now, 0
	for _, s := range t.senders {
		t.lagSum += now - s.outcome.Due
	}
	f.all.add(t, 1)
	f.nodes[node].add(t, 1)
	if admitted == 0 {
		f.idle = append(f.idle, t)
	}
	f.mu.Unlock()

	for _, s := range refused {
		s.outcome.Fate = inTheWay.blame(now, now-s.outcome.Due)
		if s.outcome.Fate == results.Lost {
			s.outcome.Cause = "generator too far behind"
		}
		f.run.recorder.Request(&s.outcome)
	}
	f.spare = append(f.spare, refused...)
	if admitted > 0 {
		t.worker.Start()
	}
}

func (f *batchFlight) travel(t *voyage) {
	if now := f.run.clock.Now(); t.senders[0].request.Write {
		t.senders[0].write(now)
	} else {
		t.read(f.to, now)
	}
	if f.landed != nil {
		f.landed(&t.batch)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all.add(t, -1)
	f.nodes[t.node].add(t, -1)
	f.idle = append(f.idle, t)
	if f.all.count == 0 && f.drained != nil {
		f.drained.Fire()
	}
}

// wait returns when every request has its reply or has timed out.
func (f *batchFlight) wait() {
	if f == nil {
		return
	}
	f.mu.Lock()
	f.drained = f.run.clock.NewEvent()
	if f.all.count == 0 {
		f.drained.Fire()
	}
	f.mu.Unlock()
	f.drained.Wait(clock.Forever)
	for _, t := range f.idle {
		t.worker.Close()
	}
}
