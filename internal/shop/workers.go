package shop

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxWorkers = 100_000
	// maxWaiting is how many requests may queue at one server. It is Linux's default for a socket's backlog.
	maxWaiting = 4096

	pageStream uint64 = 0x70616765
)

// ErrBusy means that an app server had no worker or core for a request in time, or no room in its queue.
var ErrBusy = errors.New("the app server has no free worker")

func (c *Config) validateWorkers() error {
	var problems problem.List
	problems.Add("workers", between(c.Workers, 0, maxWorkers))
	problems.Add("cores", between(c.Cores, 0, maxCores))
	problems.Add("page_time.p99", c.PageTime.validateSpread())
	problems.Add("page_time", upToTimeout(c.PageTime.Median))
	problems.Add("network_time", upToTimeout(c.NetworkTime))
	return problems.Err()
}

func upToTimeout(d time.Duration) error {
	if d < 0 || d > maxTimeout {
		return problem.At("", "%s is out of range; write a time up to %s", units.Duration(d), units.Duration(maxTimeout))
	}
	return nil
}

// reachServer draws an app server at random, and waits for a worker there. The server is nil if none came free.
// The caller must call release in its turn, unless that is nil because workers have no limit.
func (s *Shop) reachServer() (srv *server, release func()) {
	srv = s.anyServer()
	if s.config.NetworkTime > 0 {
		s.clock.Sleep(s.config.NetworkTime)
	}
	if s.tuning.Load().workers == 0 {
		return srv, nil
	}
	w := &s.workers[srv.index]
	if !w.take() {
		return nil, nil
	}
	return srv, w.releaser
}

// handle runs a request on an app server, once that has a worker for it.
func handle[T any](s *Shop, request func(*server) (T, error)) (none T, _ error) {
	srv, release := s.reachServer()
	if srv == nil {
		return none, ErrBusy
	}
	if release != nil {
		defer clock.InTurn(s.clock, release)
	}
	return request(srv)
}

// servePage is handle for a product's page, on which the server also spends its own time.
//
// It does not call handle, to keep the stack shallow. Under overload tens of thousands of readers wait below this
// call, each on a stack of 4 KB, and a few hundred bytes more would double them all. scripts/bench-simulator shows that.
func (s *Shop) servePage(read func(*server) (Answer, error)) (Answer, error) {
	srv, release := s.reachServer()
	if srv == nil {
		return s.counted(Answer{}, ErrBusy)
	}
	if release != nil {
		defer clock.InTurn(s.clock, release)
	}
	answer, err := read(srv)
	if err == nil {
		err = s.spendPageTime(srv)
	}
	return s.counted(answer, err)
}

// spendPageTime first waits for one of the server's cores, if those have a limit.
func (s *Shop) spendPageTime(srv *server) error {
	work := s.tuning.Load().pageTime
	if work.Median == 0 {
		return nil
	}
	if s.config.Cores > 0 {
		clock.CatchUp(s.clock)
		cores := &s.cores[srv.index]
		if !cores.take() {
			return ErrBusy
		}
		defer clock.InTurn(s.clock, cores.releaser)
	}
	clock.SleepAhead(s.clock, s.pageTimes.draw(work))
	return nil
}

func (d *random) draw(q QueryTime) time.Duration {
	sigma := q.sigma()
	if sigma == 0 {
		return q.Median
	}
	return time.Duration(float64(q.Median) * math.Exp(sigma*d.normal()))
}

// WorkerCounters describes the workers, or the cores, of all app servers together. Nothing is counted while they have no limit.
type WorkerCounters struct {
	// Limit is how many there are now, or 0 for no limit.
	Limit int64
	// Busy is the time for which they have held a request, its waits for the cache and the database included.
	Busy time.Duration
	// Active and Waiting are the requests that have a worker now, and that queue for one.
	Active, Waiting int64
	// Waited counts the requests that had to queue, Timeouts those that gave up there, and Shed those that found the queue full.
	Waited, Timeouts, Shed int64
}

// workerPool is one app server's workers, or its cores. A request runs on its own task, so a worker is only a permit.
type workerPool struct {
	clock   clock.Clock
	timeout time.Duration
	// releaser is release, made into a value once so that no page allocates one.
	releaser func()

	mu sync.Mutex
	// queue is oldest first. An event that has fired has been given a worker.
	queue []clock.Event
	count WorkerCounters
	// counted is the moment up to which count.Busy is complete.
	counted time.Duration
}

// newWorkerPools has one for each server.
func newWorkerPools(c clock.Clock, config *Config, size int) []workerPool {
	pools := make([]workerPool, config.Servers)
	for i := range pools {
		w := &pools[i]
		w.clock, w.timeout, w.releaser, w.count.Limit = c, config.Timeout, w.release, int64(size)
	}
	return pools
}

// take reports whether the request got a worker.
func (w *workerPool) take() bool {
	turn, admitted := w.join()
	if turn == nil {
		return admitted
	}
	return turn.Wait(w.timeout) || !w.leave(turn)
}

// join returns the event to wait for, or nil if the request has a worker or is refused at once.
func (w *workerPool) join() (turn clock.Event, admitted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.hasFree():
		w.tally()
		w.count.Active++
		return nil, true
	case len(w.queue) >= maxWaiting:
		w.count.Shed++
		return nil, false
	}
	w.count.Waited++
	turn = w.clock.NewEvent()
	w.queue = append(w.queue, turn)
	return turn, true
}

// leave reports false if a worker came after all.
func (w *workerPool) leave(turn clock.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if turn.Fired() {
		return false
	}
	// Whoever gives up is at the front or near it, so it is the front that moves.
	copy(w.queue[1:], w.queue[:slices.Index(w.queue, turn)])
	w.queue = w.queue[1:]
	w.count.Timeouts++
	return true
}

func (w *workerPool) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally()
	w.count.Active--
	w.serveWaiting()
}

// resize lets the requests that have a worker finish.
func (w *workerPool) resize(workers int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally()
	w.count.Limit = int64(workers)
	w.serveWaiting()
}

func (w *workerPool) hasFree() bool { return w.count.Limit == 0 || w.count.Active < w.count.Limit }

func (w *workerPool) serveWaiting() {
	for len(w.queue) > 0 && w.hasFree() {
		w.count.Active++
		w.queue[0].Fire()
		w.queue = w.queue[1:]
	}
}

func (w *workerPool) tally() {
	now := w.clock.Now()
	w.count.Busy += time.Duration(w.count.Active) * (now - w.counted)
	w.counted = now
}

func countWorkers(pools []workerPool) (all WorkerCounters) {
	for i := range pools {
		w := &pools[i]
		w.mu.Lock()
		w.tally()
		all.Limit += w.count.Limit
		all.Busy += w.count.Busy
		all.Active += w.count.Active
		all.Waiting += int64(len(w.queue))
		all.Waited += w.count.Waited
		all.Timeouts += w.count.Timeouts
		all.Shed += w.count.Shed
		w.mu.Unlock()
	}
	return all
}
