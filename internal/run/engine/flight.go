package engine

import (
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/results"
)

// flight holds the open loop's unanswered requests to max_in_flight.
type flight struct {
	run *execution
	// places is this worker's part of max_in_flight.
	places int
	// batches takes every request instead, if the target takes batches.
	batches *batchFlight

	mu     sync.Mutex
	idle   []*sender
	active int
	// Sums over the active requests, of when they were started and how late that was.
	startedSum, lagSum time.Duration
	drained            clock.Event
}

func newFlight(r *execution) *flight {
	places := max(r.env.Share.Part(r.profile.Target.MaxInFlight), 1)
	return &flight{run: r, places: places, batches: newBatchFlight(r, places)}
}

// start sends the lane's next request on a worker of its own, or records why not.
// It reports whether more requests are now in flight than ever before.
func (f *flight) start(l *lane, now time.Duration) (grew bool) {
	if f.batches != nil {
		f.batches.add(l, now)
		return false
	}
	s, fate := f.admit(now, now-l.next.Due)
	if s == nil {
		f.run.recordUnsent(l, fate)
		return false
	}
	grew, s.used = !s.used, true
	s.load(l)
	s.worker.Start()
	return grew
}

func (f *flight) admit(now, lag time.Duration) (*sender, results.Fate) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.active >= f.places {
		// The places are full either because the target is slow or because the generator
		// fell behind and then sent in a burst. Whichever took more time is to blame.
		active := time.Duration(f.active)
		if waited := (now*active - f.startedSum) / active; waited >= lag+f.lagSum/active {
			return nil, results.Dropped
		}
		return nil, results.Lost
	}
	var s *sender
	if last := len(f.idle) - 1; last >= 0 {
		s, f.idle = f.idle[last], f.idle[:last]
	} else {
		s = f.newSender()
	}
	s.started, s.lag = now, lag
	f.active, f.startedSum, f.lagSum = f.active+1, f.startedSum+now, f.lagSum+lag
	return s, results.Answered
}

func (f *flight) newSender() *sender {
	s := &sender{run: f.run}
	s.worker = clock.NewWorker(f.run.clock, func() {
		if now := f.run.clock.Now(); s.request.Write {
			s.write(now)
		} else {
			s.read(now)
		}
		f.release(s)
	})
	return s
}

func (f *flight) release(s *sender) {
	s.reply.Reset() // an idle sender must not hold on to a huge value
	f.mu.Lock()
	defer f.mu.Unlock()
	f.idle = append(f.idle, s)
	f.active, f.startedSum, f.lagSum = f.active-1, f.startedSum-s.started, f.lagSum-s.lag
	if f.active == 0 && f.drained != nil {
		f.drained.Fire()
	}
}

// wait returns when every request has its reply or has timed out.
func (f *flight) wait() {
	f.batches.wait()
	f.mu.Lock()
	f.drained = f.run.clock.NewEvent()
	if f.active == 0 {
		f.drained.Fire()
	}
	f.mu.Unlock()
	f.drained.Wait(clock.Forever)
	for _, s := range f.idle {
		s.worker.Close()
	}
}
